import pytest


@pytest.fixture(autouse=True)
def as_the_product_starts_them(cold_start):
    """These tests are about the processes themselves."""
