"""With no edge and no costs, a t above 2 should be seen at about 2.3% of decisions at most."""

import numpy as np
import pandas as pd
import pytest

from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.gates.record import Record, ShadowTrade, before_open
from pennant.strategy.plugins.plan import Plan
from pennant.strategy.rules.rule import Rule
from pennant.strategy.times import DAY, HOUR
from tests.strategy.markets import T0, Run, at, settings_with, stamps, tape_of


class Always(Rule):
    def decide(self, view):
        held = view.weights
        return Plan([{s: 0.9 / len(view.symbols)} for s in view.symbols if s not in held])


def noise(seed, coins, days):
    """Hourly candles of driftless coins that share most of their moves."""
    random, frames, count = np.random.default_rng(seed), {}, days * 24
    shared = random.standard_normal(count * 30)
    for coin in coins:
        steps = 0.0008 * (0.9 * shared + 0.44 * random.standard_normal(len(shared)))
        prices = 100 * np.cumprod(1 + steps).reshape(count, -1)
        table = {"open": prices[:, 0], "high": prices.max(1), "low": prices.min(1)}
        times = stamps(T0 + np.arange(count) * HOUR)
        frames[coin] = pd.DataFrame(table).assign(close=prices[:, -1], volume=1.0, time=times)
    return frames


def share_open(lines, coins="A", seeds=range(1), days=100, window="5d", min_trades=10):
    """Of the decisions after the first window at which the rule would buy."""
    guard = {"enabled": True, "window": window, "min_trades": min_trades, "min_t": 2}
    changes = {"data.bar": "1h", "guard": guard, "exit.kind": "lines", "exit.options": lines}
    settings, opened = settings_with(changes, {"cooldown.enabled": False}), []
    for seed in seeds:
        tape = tape_of(noise(seed, coins, days), HOUR)
        closes = Forecasts.blank(tape.market.symbols, HOUR, T0, T0 + days * DAY)
        run = Run(tape, closes, settings, T0 + settings.guard.window, Always())
        opened += [
            all(one.passed for one in decision.gate_checks if one.name != "guard_drawdown")
            for decision in run.decisions
            if decision.gate_checks
        ]
    return np.mean(opened)


@pytest.mark.parametrize(
    ("lines", "coins", "window"),
    [
        ({"time_limit": "1h"}, "A", "2d"),
        ({"time_limit": "6h"}, "ABC", "4d"),
        ({"time_limit": "7d"}, "A", "30d"),
        ({"take_profit": 0.004, "stop_loss": 0.1, "time_limit": "7d"}, "AB", "5d"),
    ],
)
def test_noise_seldom_opens_the_guard(lines, coins, window):
    # One walk is a small sample, so this allows twice the level.
    assert share_open(lines, coins, window=window) < 0.05


@pytest.mark.parametrize(("count", "odds"), [(30, 1), (30, 5), (30, 20), (100, 20), (300, 50)])
def test_small_wins_and_rare_large_losses_open_it_no_more_often(count, odds):
    random, opened = np.random.default_rng(0), []
    for _ in range(1000):
        lost = random.random(count) < 1 / (1 + odds)
        # How far a driftless price falls before it first gains one step, given that it does.
        reached = 1 / (1 - random.random(count) * odds / (1 + odds)) - 1
        returns, worsts = np.where(lost, -odds, 1) / 1000, -np.where(lost, odds, reached) / 1000
        pairs = enumerate(zip(returns.tolist(), worsts.tolist(), strict=True))
        trades = [ShadowTrade(i + 1, i, gain, worst=worst) for i, (gain, worst) in pairs]
        opened.append(Record.of(trades).t_statistic > 2)
    assert np.mean(opened) < 0.035


def test_trades_of_one_decision_count_once_and_not_as_the_quickest():
    record = Record.of([ShadowTrade(at(1), at(0), 0.01), ShadowTrade(at(9), at(0), -0.05)])
    assert (record.trades, record.net_mean) == (1, pytest.approx(-0.02))


def test_wins_beside_a_trade_that_is_still_open_do_not_count_yet():
    trades = [ShadowTrade(at(minute + 1), at(minute), 0.01) for minute in (0, 5, 1441)]
    assert before_open(trades, [at(3)], at(1450)) == [trades[0], trades[2]]
    assert before_open(trades, [at(3)], at(1600)) == trades[:1]
