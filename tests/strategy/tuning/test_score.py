import math

import pytest

from pennant.strategy.times import HOUR
from pennant.strategy.tuning.intervals import Interval
from pennant.strategy.tuning.score import Outcome

INTERVALS = [Interval(0, 4 * HOUR), Interval(6 * HOUR, 10 * HOUR)]
ANNUAL = math.sqrt(365 * 24)


def test_trades_compound_and_those_in_a_gap_are_purged():
    outcome = Outcome.of([(0, 0.1), (4 * HOUR, 0.5), (9 * HOUR, -0.1)], INTERVALS)
    assert outcome.trades == (1, 1)
    assert outcome.net_return == pytest.approx(-0.01)
    assert outcome.sharpe.periods == 8


def test_a_steady_gain_outscores_a_larger_one_in_a_single_interval():
    steady = Outcome.of([(0, 0.01), (6 * HOUR, 0.01)], INTERVALS)
    once = Outcome.of([(0, 0.2), (6 * HOUR, -0.01)], INTERVALS)
    assert (steady.score, once.score) == pytest.approx((0.5 * ANNUAL, -0.5 * ANNUAL))


def test_many_trades_in_one_interval_do_not_make_up_for_none_in_another():
    assert Outcome.of([(HOUR, 0.01)] * 9, INTERVALS).shortfall(3) == 3
    assert Outcome.of([], INTERVALS).shortfall(3) == 6
