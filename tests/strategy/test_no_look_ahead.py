"""Rewrite the raw data from an instant on: nothing before that instant may change."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.forecasting.walk_forward import forecast
from pennant.strategy.times import MINUTE, SECOND
from pennant.strategy.trading.events import Signal
from tests.strategy.markets import (
    GATED,
    T0,
    Run,
    as_candles,
    assert_same_forecasts,
    at,
    instants,
    settings_with,
    tape_of,
    walk,
    without,
)

HOURS = 9
EVERY_GATE = GATED | {
    "spo.enabled": True,
    "model.min_history": "1h",
    "rule.apex": "4min",
    "rule.slow_average": "3min",
    "rule.fast_average": "1min",
    # A short record swings often, so each of the guard's checks both passes and fails.
    "guard.window": "1h",
    "guard.min_trades": 4,
    "guard.min_t": -0.3,
    "guard.max_drawdown": 0.002,
}
GATES = ("spo", "guard_trades", "guard_edge", "guard_drawdown", "cooldown", "filter")


def the_past():
    frames = walk(HOURS, seed=1, coins="AB")
    frames["B"] = without(frames["B"], at(200), at(245))
    random, known = np.random.default_rng(2), T0 + np.arange(HOURS * 60) * MINUTE + 20 * SECOND
    return frames, [
        SideSeries("mood", None, known, random.normal(size=len(known))),
        SideSeries("funding", "B", known[::7], random.normal(size=len(known[::7]))),
    ]


def another_future(frames, sides, cut, random):
    """From `cut` on, one coin has other trades at other times, and the other falls silent."""
    changed = {}
    silences = random.permutation([0, 45])
    for (symbol, frame), silence in zip(frames.items(), silences, strict=True):
        later = walk(2, random.integers(1000), "X", start=cut + int(silence) * MINUTE)["X"]
        later = later.assign(price=later["price"] * random.choice([0.7, 1.4]), size=50.0)
        changed[symbol] = pd.concat([frame[instants(frame["time"]) < cut], later])
    rewritten = [np.where(side.known > cut, random.normal(0, 50), side.values) for side in sides]
    return changed, [
        SideSeries(side.name, side.symbol, side.known, values)
        for side, values in zip(sides, rewritten, strict=True)
    ]


def known_by(cut, run):
    """All that the engine had said and done by `cut`."""
    story = [decision for decision in run.decisions if decision.time <= cut]
    for trade in (*run.trades, *run.ungated):
        if trade.signal_time <= cut:
            story.append([(x.symbol, x.weight, x.half_spread) for x in trade.legs])
            if trade.closed_at and trade.closed_at <= cut:
                story.append((trade.sell, trade.exit_time, trade.net_return))
    buys = [e for e in run.ungated_events if isinstance(e, Signal) and e.action == "buy"]
    return story, [signal for signal in buys if signal.time <= cut]


@pytest.mark.parametrize("kind", ["ticks", "candles"])
@pytest.mark.parametrize("recipe", ["pooled", "paper"])
def test_no_forecast_or_decision_depends_on_what_came_later(recipe, kind):
    rules = [
        settings_with(EVERY_GATE, {"model.recipe": recipe, "rule.entry": entry})
        for entry in ("threshold", "crossover")
    ]

    def run(frames, sides, end):
        tape = tape_of(frames if kind == "ticks" else as_candles(frames), side_series=sides)
        forecasts = forecast(tape.market, rules[0], T0, end)
        return forecasts, [Run(tape, forecasts, settings) for settings in rules]

    frames, sides = the_past()
    forecasts, stories = run(frames, sides, at(HOURS * 60))
    random = np.random.default_rng([len(recipe), len(kind)])
    cuts = []
    for decisions in (story.decisions for story in stories):
        outcomes = defaultdict(set)
        for decision in decisions:
            for check in (*decision.checks, *decision.gate_checks):
                outcomes[check.name].add(check.passed)
        assert {name: outcomes[name] for name in GATES} == {name: {True, False} for name in GATES}
        # A leak shows best just after a buy that every gate judged, while the fit is still new.
        judged = [d.time for d in decisions if any(c.name == "filter" for c in d.gate_checks)]
        fresh = [time for time in judged if 2 <= time // MINUTE % 60 < 25]
        cuts.append(int(random.choice(fresh) + random.integers(15 * SECOND)))
    cuts += [at(60 * random.integers(3, 6) + 2), int(random.integers(at(150), at(300)))]

    for cut in cuts:
        end = cut + 10 * MINUTE
        other, other_stories = run(*another_future(frames, sides, cut, random), end)
        assert_same_forecasts(forecasts.between(T0, cut + 1), other.between(T0, cut + 1))
        assert [known_by(cut, s) for s in stories] == [known_by(cut, s) for s in other_stories]
        later = [one.between(cut + 1, end).sigma for one in (forecasts, other)]
        assert not np.array_equal(*later, equal_nan=True)
