"""A daily model's process starts afresh each night, from whatever is installed by then."""

import pickle

import pytest

from pennant.service.live import fitting
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY


def test_a_process_with_other_code_than_the_service_fits_nothing(store, monkeypatch):
    course = pickle.loads(pickle.dumps(fitting.Course(Settings(), ("BTCUSDT",), None)))
    monkeypatch.setattr("pennant.service.forecasts.fingerprint.STRATEGY_CODE", "newer")
    with pytest.raises(PennantError, match="restart the service"):
        fitting.fit_from_store(store, course, range(DAY, DAY + 1), print)
