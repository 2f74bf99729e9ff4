"""The bars that are spared their quantiles must be those that could not have been marked."""

import numpy as np
import pytest

from pennant.strategy.data import anomalies
from pennant.strategy.times import HOUR


def wild(volatility):
    random, count = np.random.default_rng(0), 20_000
    spells = np.repeat(random.lognormal(0, 0.7, count // 8), 8) * volatility
    moves = np.clip(random.standard_t(1.5, (3, count)) * spells, -3, 3)
    close = np.exp(moves[0].cumsum() % 40)
    opens = np.append(close[0], close[:-1])
    high, low = np.exp(spells + np.abs(moves[1:]) * (random.random((2, count)) < 0.03))
    return np.stack([opens, np.maximum(opens, close) * high, np.minimum(opens, close) / low, close])


def steady():
    """The narrowest bar is the usual one, and the wicks are just either side of the limit."""
    prices = np.ones((4, 4000))
    prices[1] = np.exp(0.01)
    prices[1, 20::20] = np.exp(np.linspace(0.075, 0.085, 199))
    return prices


@pytest.mark.parametrize("prices", [*map(wild, (0.002, 0.008, 0.03, 0.1)), steady()])
def test_the_marks_are_those_of_judging_every_bar(prices, monkeypatch):
    count = prices.shape[1]
    bars = np.arange(count) * HOUR, prices, np.resize([1.0, 1.0, 1.0, 4.0], count), HOUR
    found = anomalies.mark(*bars)
    monkeypatch.setattr(anomalies, "_wide_rows", lambda ranges: np.flatnonzero(ranges > 1.05))
    np.testing.assert_equal(found, anomalies.mark(*bars))
    assert (found["suspect"] > 0).sum() > 50
