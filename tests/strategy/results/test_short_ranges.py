"""A range of a few days has no Sharpe ratio of daily returns."""

import numpy as np
import pytest

from pennant.strategy.results.performance import benchmark, sortino
from pennant.strategy.times import DAY, HOUR


def curve(days, bar):
    times = np.arange(0, days * DAY + 1, bar)
    return np.exp(np.random.default_rng(0).normal(0, 0.01, len(times)).cumsum()), times


@pytest.mark.parametrize("days", [2, 9])
def test_under_ten_days_there_is_none_whatever_the_bar(days):
    hourly, daily = benchmark(*curve(days, HOUR)), benchmark(*curve(days, DAY))
    assert hourly.daily_sharpe is daily.daily_sharpe is daily.sharpe is None
    assert hourly.sharpe is not None
    assert sortino(np.linspace(-0.01, 0.02, days), DAY) is None


def test_ten_days_have_one():
    equity, times = curve(10, HOUR)
    returns = equity[24::24] / equity[:-24:24] - 1
    expected = returns.mean() / returns.std(ddof=1) * 365**0.5
    assert benchmark(equity, times).daily_sharpe == pytest.approx(expected)
