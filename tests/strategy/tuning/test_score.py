import math
from types import SimpleNamespace

import numpy as np
import pytest

from pennant.strategy.times import DAY, HOUR
from pennant.strategy.tuning.intervals import Interval
from pennant.strategy.tuning.score import Outcome

INTERVALS = [Interval(0, 4 * HOUR), Interval(6 * HOUR, 10 * HOUR)]
ANNUAL = math.sqrt(365 * 24)


def outcome_of(trades):
    """Each trade is its signal's time and the return that it makes within that hour."""
    growth = np.ones(11)
    for time, gain in trades:
        growth[time // HOUR + 1] *= 1 + gain
    positions = [SimpleNamespace(signal_time=time, filled=True) for time, _ in trades]
    track = SimpleNamespace(times=np.arange(11) * HOUR, equity=growth.cumprod(), trades=positions)
    return Outcome.of(track, INTERVALS)


def test_trades_compound_and_those_in_a_gap_are_purged():
    outcome = outcome_of([(0, 0.1), (4 * HOUR, 0.5), (9 * HOUR, -0.1)])
    assert outcome.trades == (1, 1)
    assert outcome.net_return == pytest.approx(-0.01)
    assert outcome.sharpe.periods == 8


def test_a_steady_gain_outscores_a_larger_one_in_a_single_interval():
    steady = outcome_of([(0, 0.01), (6 * HOUR, 0.01)])
    once = outcome_of([(0, 0.2), (6 * HOUR, -0.01)])
    assert (steady.score, once.score) == pytest.approx((0.5 * ANNUAL, -0.5 * ANNUAL))


def test_long_intervals_are_judged_by_the_day():
    times = np.arange(60 * 24 + 1) * HOUR
    track = SimpleNamespace(times=times, equity=1 + times / times[-1], trades=[])
    outcome = Outcome.of(track, [Interval(0, 30 * DAY), Interval(30 * DAY, 60 * DAY)])
    assert (outcome.period, outcome.sharpe.periods) == (DAY, 60)
    assert outcome.net_return == pytest.approx(1)


def test_many_trades_in_one_interval_do_not_make_up_for_none_in_another():
    assert outcome_of([(HOUR, 0.01)] * 9).shortfall(3) == 3
    assert outcome_of([]).shortfall(3) == 6
