from types import SimpleNamespace

import numpy as np
import pytest
import scipy

from pennant.strategy.gates import gates_of
from pennant.strategy.gates.cooldown import Cooldown
from pennant.strategy.gates.guard import Guard
from pennant.strategy.gates.record import Record, ShadowTrade, closed_within
from pennant.strategy.gates.trade_filter import TradeFilter
from tests.strategy.markets import at, settings_with

SETTINGS = settings_with(
    {
        "guard": {"window": "1h", "min_trades": 3, "min_t": 2, "max_drawdown": 0.1},
        "cooldown": {"losses": 2, "pause": "10min"},
        "filter": {"window": "1d", "min_trades": 10, "ridge": 10, "margin": 0},
    }
)


class ToldFilter(TradeFilter):
    def context(self, view, weights):
        return np.array(view.context)


def closed(returns, contexts=None):
    """A trade closing at each minute from 0."""
    contexts = contexts or [[0.0]] * len(returns)
    return [
        ShadowTrade(at(i), at(i - 1), value, context={"filter": contexts[i]})
        for i, value in enumerate(returns)
    ]


def ask(gate, trades, now, context=None):
    view = SimpleNamespace(time=now, settings=SETTINGS, context=context)
    return gate.check(view, {"A": 1}, closed_within(trades, now, gate.window(SETTINGS)))


def failed(checks):
    return [check.name for check in checks if not check.passed]


def test_a_record_has_students_statistics_and_its_present_drawdown():
    returns = [0.5, -0.25, 0.2, 0.1]
    record, test = Record.of(closed(returns)), scipy.stats.ttest_1samp(returns, 0)
    assert (record.trades, record.net_mean) == (4, pytest.approx(0.1375))
    assert record.t_statistic == pytest.approx(test.statistic)
    assert record.interval == pytest.approx(tuple(test.confidence_interval()))
    assert record.drawdown == pytest.approx(1 - 0.75 * 1.2 * 1.1)


@pytest.mark.parametrize(
    ("returns", "shut_by"),
    [
        ([0.01, 0.02, 0.03], []),
        ([], ["guard_trades", "guard_edge"]),
        ([0.02, 0.03], ["guard_trades"]),
        ([-0.01, 0.02, 0.03], ["guard_edge"]),
        ([0, 0, 0], ["guard_edge"]),
        ([0.1] * 20 + [-0.11], ["guard_drawdown"]),
    ],
)
def test_the_guard_names_what_keeps_it_shut(returns, shut_by):
    assert failed(ask(Guard(), closed(returns), at(30))) == shut_by


def test_the_guard_counts_only_what_closed_within_its_window():
    trades = closed([0.01, 0.02, 0.03])
    counts = [ask(Guard(), trades, now)[0] for now in (at(2) - 1, at(2), at(60) - 1, at(60))]
    assert [count.value for count in counts] == [2, 3, 3, 2]
    assert "guard.enabled=false" in counts[0].detail


@pytest.mark.parametrize(
    ("returns", "minute", "paused"),
    [
        ([], 0, False),
        ([1, -1], 1, False),
        ([-1, 1, -1], 2, False),
        ([1, -1, -1], 11, True),
        ([1, -1, -1], 12, False),
        ([-1, -1, 1], 2, False),
    ],
)
def test_the_cooldown_pauses_after_a_run_of_losses(returns, minute, paused):
    assert failed(ask(Cooldown(), closed(returns), at(minute))) == ["cooldown"] * paused


def test_the_filter_shrinks_what_it_learned_and_does_not_extrapolate():
    # The mean is 1% and the slope 4%. Ten trades against a ridge of ten keep half of the slope.
    trades = closed([0.05, -0.03] * 5, [[7.0, 1.0], [3.0, 1.0]] * 5)
    checks = [ask(ToldFilter(), trades, at(9), [x, 2.0])[1] for x in (3, 5, 7, 700)]
    assert [check.value for check in checks] == pytest.approx([-0.01, 0.01, 0.03, 0.03])
    assert [check.passed for check in checks] == [False, True, True, True]


def test_the_filter_passes_nothing_until_enough_trades_have_finished():
    assert failed(ask(ToldFilter(), closed([0.05] * 10), at(9) - 1, [0.0])) == ["filter_trades"]


def test_the_filter_raises_the_win_rate_where_the_context_tells():
    random = np.random.default_rng(0)
    contexts = random.normal(size=(400, 7))
    returns = 0.01 * (contexts[:, 2] + random.normal(size=400))
    trades = closed(returns, contexts.tolist())
    passed = [not failed(ask(ToldFilter(), trades, at(i - 1), contexts[i])) for i in range(400)]
    assert (returns[passed] > 0).mean() > 0.7 > 0.55 > (returns > 0).mean()


def test_turning_the_guard_off_turns_off_every_gate():
    assert len(gates_of(settings_with({"guard.enabled": True, "filter.enabled": True}))) == 3
    assert gates_of(settings_with({"guard.enabled": False, "filter.enabled": True})) == {}
