"""`neutral`'s smallest trade follows the number of coins, as its weights do."""

import numpy as np
import pytest

from tests.strategy.rules.test_neutral import in_order


def gross_after_ten_closes(coins, **options):
    held = np.zeros(coins)
    for _ in range(10):
        held = in_order(held).wanted(model=False, **options)
    return np.abs(held).sum()


def test_it_is_as_fully_invested_in_500_coins_as_in_50():
    assert gross_after_ten_closes(500) == pytest.approx(gross_after_ten_closes(50), abs=0.02)
    assert gross_after_ten_closes(500) > 0.6


def test_a_min_trade_that_a_user_chose_is_used_as_given():
    assert gross_after_ten_closes(500, min_trade=0.002) == 0


@pytest.mark.parametrize("coins", [10, 50])
def test_with_up_to_50_coins_the_default_is_a_quarter_of_a_percent(coins):
    view = in_order(np.linspace(-0.03, 0.02, coins))
    nearly = view.wanted(model=False, min_trade=np.nextafter(0.0025, 1))
    assert view.wanted(model=False) == pytest.approx(nearly, abs=1e-15)
