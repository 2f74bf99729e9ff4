import sys

import pytest

from pennant.service.patience import PatientCaller
from pennant.service.store import Store
from pennant.strategy.plugins.plugin import Caller
from pennant.strategy.times import MINUTE
from tests.doors.market import candles


@pytest.fixture
def store(tmp_path):
    """Where a command looks by default."""
    Store(tmp_path / "pennant-data").add_candles(candles(), 5 * MINUTE, "simulated")
    return tmp_path / "pennant-data"


@pytest.fixture
def plugins_on_this_thread(monkeypatch):
    """For a test in which none hangs. Handing each call to a thread costs more than most calls."""
    monkeypatch.setattr(PatientCaller, "run", Caller.run)


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
