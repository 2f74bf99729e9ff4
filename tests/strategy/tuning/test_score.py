import math
from types import SimpleNamespace

import numpy as np
import pytest

from pennant.strategy.times import DAY, HOUR
from pennant.strategy.tuning.intervals import Interval
from pennant.strategy.tuning.score import Outcome, Quota

INTERVALS = [Interval(0, 4 * HOUR), Interval(6 * HOUR, 10 * HOUR)]
ANNUAL = math.sqrt(365 * 24)


def position(start, end):
    return SimpleNamespace(signal_time=start, entry_time=start + 1, exit_time=end + 1, filled=True)


def outcome_of(trades):
    """Each trade is its signal's time and the return that it makes within that hour."""
    growth = np.ones(11)
    for time, gain in trades:
        growth[time // HOUR + 1] *= 1 + gain
    positions = [position(time, time + HOUR) for time, _ in trades]
    track = SimpleNamespace(times=np.arange(11) * HOUR, equity=growth.cumprod(), trades=positions)
    return Outcome.of(track, INTERVALS, HOUR)


def test_trades_compound_and_those_in_a_gap_are_purged():
    outcome = outcome_of([(0, 0.1), (4 * HOUR, 0.5), (9 * HOUR, -0.1)])
    assert outcome.trades == (1, 1)
    assert outcome.net_return == pytest.approx(-0.01)
    assert outcome.sharpe.periods == 8


def test_a_steady_gain_outscores_a_larger_one_in_a_single_interval():
    steady = outcome_of([(0, 0.01), (6 * HOUR, 0.01)])
    once = outcome_of([(0, 0.2), (6 * HOUR, -0.01)])
    assert (steady.score, once.score) == pytest.approx((0.5 * ANNUAL, -0.5 * ANNUAL))


def test_hourly_equity_can_be_judged_by_the_day():
    times = np.arange(60 * 24 + 1) * HOUR
    track = SimpleNamespace(times=times, equity=1 + times / times[-1], trades=[])
    outcome = Outcome.of(track, [Interval(0, 30 * DAY), Interval(30 * DAY, 60 * DAY)], DAY)
    assert (outcome.period, outcome.sharpe.periods) == (DAY, 60)
    assert outcome.net_return == pytest.approx(1)


def test_many_trades_in_one_interval_do_not_make_up_for_none_in_another():
    assert Quota(3, in_each=True).shortfall(outcome_of([(HOUR, 0.01)] * 9)) == 3
    assert Quota(3, in_each=True).shortfall(outcome_of([])) == 6


def test_a_rule_that_trades_in_bursts_is_held_to_the_average():
    burst, quota = outcome_of([(HOUR, 0.01)] * 9), Quota(5, in_each=False)
    assert (quota.shortfall(burst), quota.reached(burst)) == (1, 4)
    assert not Quota(4, in_each=False).shortfall(burst)


def test_no_quota_lets_a_trial_win_that_never_trades():
    assert Quota(0, in_each=False).shortfall(outcome_of([]))


def test_days_in_the_market_count_once_however_many_coins_are_held():
    holds = [position(5 * DAY, 42 * DAY), position(10 * DAY, 20 * DAY)]
    track = SimpleNamespace(times=np.arange(61) * DAY, equity=np.ones(61), trades=holds)
    outcome = Outcome.of(track, [Interval(0, 30 * DAY + 1), Interval(32 * DAY, 60 * DAY)], DAY)
    assert (outcome.trades, outcome.activity) == ((2, 0), [25, 10])
    assert not Quota(10, in_each=True).shortfall(outcome)
