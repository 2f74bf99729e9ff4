import pytest

from pennant.service.backtests import fitting
from tests.service.backtests.markets import candles, store_of


@pytest.fixture
def store(tmp_path):
    return store_of(tmp_path / "data", candles())


@pytest.fixture
def fitted(monkeypatch):
    """The times of the fits made in this process, in order."""
    times, fit_models = [], fitting.fit_models

    def watched(*arguments):
        for model in fit_models(*arguments):
            times.append(model.fit.time)
            yield model

    monkeypatch.setattr(fitting, "fit_models", watched)
    return times
