import numpy as np
import pytest

from pennant.strategy.forecasting.volatility import sigma
from pennant.strategy.forecasting.walk_forward import forecast
from tests.strategy.markets import at, candles, market_of, settings_with


def test_the_volatility_rule_equals_a_plain_loop():
    close = 100 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.001, 1600)))
    squares = np.diff(np.log(close)) ** 2

    def volatility(i):
        means = [squares[max(i - span, 0) : i].mean() for span in (30, 240, 1440)]
        return np.sqrt(means).mean() * np.sqrt(30)

    def label(i):
        moves = close[i + 1 : i + 31] / close[i] - 1
        return np.maximum([moves.max(), -moves.min()], 0)

    # Row i closes at minute i + 1. The fit at minute 1560 knows the labels up to minute 1530.
    multiples = np.mean([label(i) / volatility(i) for i in range(1, 1530)], axis=0)
    found = forecast(market_of({"A": candles(*close)}), settings_with(), at(1590), at(1591))
    np.testing.assert_allclose(found.values[0, 0], multiples * volatility(1589), rtol=1e-6)
    np.testing.assert_array_equal(found.baseline, found.values)


def test_an_outage_does_not_read_as_calm():
    swings = [100, 101] * 50
    market = market_of({"A": candles(*swings, *[None] * 600, *swings)})
    values = sigma(market, settings_with({"data.stale_after": "1min"}), at(400), at(801))[:, 0]
    assert np.isnan(values[0])
    assert values[-1] == pytest.approx(np.log(1.01) * np.sqrt(30))
