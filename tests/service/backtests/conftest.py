import pytest

from pennant.strategy.forecasting.walk_forward import WalkForward
from tests.service.backtests.markets import candles, store_of


@pytest.fixture
def store(tmp_path):
    return store_of(tmp_path / "data", candles())


@pytest.fixture
def fitted(monkeypatch):
    """The times of the fits made in this process, in order."""
    times, fit = [], WalkForward.fit

    def watched(self, time):
        if refit := fit(self, time):
            times.append(time)
        return refit

    monkeypatch.setattr(WalkForward, "fit", watched)
    return times
