import numpy as np
import pytest

from pennant.strategy.forecasting.paper import PaperForecaster
from tests.strategy.markets import at, candles, market_of, settings_with, ticks

SETTINGS = settings_with({"model.recipe": "paper", "model.lags": 6})
TICKS = ticks((0, 100), (30, 104), (70, 110), (80, 99), (200, 98)).assign(side=-1)


def row(frame, minute):
    features = PaperForecaster().features(
        market_of({"A": frame}), SETTINGS, at(minute), at(minute + 1)
    )
    return dict(zip(features.names, features.values[0, 0].tolist(), strict=True))


def test_the_features_are_the_papers():
    found = row(TICKS, 2)
    # Eight columns, SAR, three of MACD, the fell flag, four returns, and six lags of thirteen.
    assert len(found) == 8 + 1 + 3 + 1 + 4 + 6 * 13
    expected = {"open": 110, "close": 99, "vwap": 104.5, "signed_volume": -2, "fell": 1}
    expected |= {"open_return": 0.1, "low_return": -0.01, "close_lag1": 104, "fell_lag1": 0}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_an_empty_minute_has_the_last_close_no_volume_and_no_vwap():
    found = row(TICKS, 3)
    names = ("high", "close_return", "volume", "trades", "signed_volume")
    assert [found[name] for name in names] == [99, 0, 0, 0, 0]
    assert np.isnan(found["vwap"])


@pytest.mark.parametrize("minute", [2, 3])
def test_what_candles_lack_is_missing(minute):
    found = row(candles(1, 2, None, 3), minute)
    assert np.isnan([found["vwap"], found["trades"], found["signed_volume"]]).all()
