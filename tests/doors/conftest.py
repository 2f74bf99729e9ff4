import sys

import pytest

from pennant.service.store import Store
from pennant.strategy.times import MINUTE
from tests.doors.market import candles


@pytest.fixture
def store(tmp_path):
    """Where a command looks by default."""
    Store(tmp_path / "pennant-data").add_candles(candles(), 5 * MINUTE, "simulated")
    return tmp_path / "pennant-data"


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
