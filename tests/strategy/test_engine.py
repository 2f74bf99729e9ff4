import pickle
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from pennant.strategy.engine import Books, Engine
from pennant.strategy.market_view import MarketView
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.checks import check
from pennant.strategy.times import DAY, MINUTE
from pennant.strategy.trading.book import Book
from tests.strategy.markets import (
    GATED,
    T0,
    Run,
    as_candles,
    at,
    candles,
    guesses,
    instants,
    positions_of,
    settings_with,
    tape_of,
    ticks,
    told,
    walk,
    without,
)

LENIENT = {"guard.min_t": -2, "guard.max_drawdown": 0.05, "filter.margin": -0.0005}


def engine_of(settings, books):
    return Engine(Strategy.of(settings), books)


def gates_at(engine, tape, time, weights):
    seen = MarketView(tape.market, told(tape.market, time, time + 1), engine.strategy.settings)
    return engine.gate_checks(seen, 0, weights)


def test_there_is_no_second_buy_while_a_position_is_held():
    tape = tape_of({"A": candles(*[100] * 40)})
    trades = Run(tape, told(tape.market, at(1), at(30)), settings_with()).trades
    # Each apex sells at a bar's open, which is known at that bar's close.
    assert [trade.signal_time for trade in trades] == [at(1), at(12), at(23)]


@cache
def backtested(kind):
    """Across midnight, where the paper book begins afresh, and through an outage."""
    frames = walk(6, coins="AB", start=at(-240))
    frames["B"] = without(frames["B"], at(-100), at(-20))
    moments = np.sort(np.concatenate([instants(frame["time"]) for frame in frames.values()]))
    frames |= as_candles({s: frames[s] for s in {"ticks": "", "candles": "AB", "both": "B"}[kind]})
    tape, settings = tape_of(frames), settings_with(GATED, LENIENT, {"rule.apex": "5min"})
    forecasts = guesses(tape.market, at(-200), at(120))
    return moments, tape, forecasts, settings, Run(tape, forecasts, settings)


@pytest.mark.parametrize("kind", ["ticks", "candles", "both"])
@pytest.mark.parametrize("pace", ["bar by bar", "tick by tick", "restarted at every bar"])
def test_a_live_run_makes_the_trades_of_a_backtest(kind, pace):
    moments, tape, forecasts, settings, expected = backtested(kind)
    assert 0 < len(expected.trades) < len(expected.ungated)

    engine, published, ungated = engine_of(settings, Books(at(-200))), [], []

    def advance(until):
        # Only the bars that have closed; the bar in progress too where it will be a candle.
        held = tape.market.between(T0 - DAY, until + 1 + (kind != "ticks") * (-until % MINUTE))
        engine.advance(replace(tape, market=held), until)
        return held

    for close in forecasts.times.tolist():
        engine.decide(MarketView(advance(close), forecasts.between(close, close + 1), settings), 0)
        if pace == "restarted at every bar":
            engine = engine_of(settings, pickle.loads(pickle.dumps(engine.books)))
            # Each event goes through one restart, and not through all that follow.
            published += engine.books.published.take_events()
            ungated += engine.books.ungated.take_events()
        if pace == "tick by tick":
            for moment in moments[(moments >= close) & (moments < close + MINUTE)].tolist():
                advance(moment + 1)
    advance(at(120))
    engine.books.published.events[:0], engine.books.ungated.events[:0] = published, ungated
    found = positions_of(engine.books.published), positions_of(engine.books.ungated)
    for trade in (*found[0], *found[1], *expected.trades, *expected.ungated):
        trade.watch.clock = 0  # How far a closed position had read is no part of its trade.
    assert found == (expected.trades, expected.ungated)
    assert engine.books.record == expected.engine.books.record


def test_what_the_gates_say_does_not_depend_on_when_the_run_began():
    tape = tape_of(as_candles(walk(54, coins="A")))
    # Every trade runs to its apex, and a day is no whole number of them, so runs that begin
    # apart never fall into step by chance.
    wide = {"rule.stop_profit": 0.9, "rule.stop_loss": 0.9, "rule.up_multiple": 0}
    settings = settings_with(GATED, wide, {"rule.apex": "16min"})
    start, said = T0 + 2 * DAY + 330 * MINUTE, []
    assert Strategy.of(settings).warm_up_start(start) == T0 + 2 * DAY
    for began in (at(7), at(1501), start):
        forecasts = told(tape.market, max(Strategy.of(settings).warm_up_start(began), T0), start)
        engine = Run(tape, forecasts, settings, began).engine
        said.append((engine.record(start), gates_at(engine, tape, start, {"A": 1})))
    assert said[0][0].trades >= 8
    assert said[0] == said[1] == said[2]


def test_a_gate_stops_the_real_buy_and_the_paper_one_goes_on():
    tape = tape_of({"A": candles(*100 * 1.03 ** np.arange(30))})
    settings = settings_with({"guard.enabled": True, "guard.min_trades": 3})
    run = Run(tape, told(tape.market, at(1), at(11)), settings)
    published = [trade.signal_time for trade in run.trades]
    assert [trade.signal_time in published for trade in run.ungated] == [False] * 3 + [True] * 2
    counts = [c.value for one in run.decisions for c in one.gate_checks if c.name == "guard_trades"]
    assert counts == [0, 1, 2, 3, 4]


def test_a_pause_longer_than_the_guards_window_is_served_in_full():
    tape = tape_of({"A": candles(100, 100, 90, 90, 80, *[80] * 100)})
    changes = {"guard.enabled": True, "guard.check_record": False, "guard.window": "10min"}
    settings = settings_with(changes, {"cooldown.pause": "1h"})
    engine = Run(tape, told(tape.market, at(1), at(4)), settings).engine
    engine.advance(tape, at(9))
    # The second loss is known at minute 5, though the engine has already read past it.
    passed = [gates_at(engine, tape, at(minute), {})[0].passed for minute in (4, 5, 64, 65)]
    assert passed == [True, False, False, True]


def holding(frames):
    """An engine that bought at minute 1 and has followed the position to minute 2."""
    tape, settings = tape_of(frames), settings_with()
    engine = engine_of(settings, Books(T0, ungated=Book()))
    seen = MarketView(tape.market, told(tape.market, at(1), at(60)), settings)
    engine.decide(seen, 0)
    engine.advance(tape, at(2))
    return engine, tape, seen


def both_trades(engine):
    return *positions_of(engine.books.published), *positions_of(engine.books.ungated)


def test_a_veto_stops_a_real_buy_while_exits_go_on():
    engine, tape, seen = holding({"A": candles(100, 100, 90, 90)})
    (held,) = engine.books.published.positions
    engine.advance(tape, at(3))
    decision = engine.decide(seen, 2, [check("model_age", 9, "below", 2, "")])
    assert held.sell.reason == "stop_loss"
    assert engine.books.ungated.positions and not engine.books.published.positions
    checks = [*decision.checks, *decision.gate_checks]
    assert [one.name for one in checks if not one.passed] == ["model_age"]


FALL = ticks((0, 100), (65, 100), (200, 97), (210, 96), (900, 91), (1805, 90))


def defer_exits(engine, now):
    """As the service does before it catches up on a downtime."""
    for position in engine.books.published.positions:
        position.watch.exits_deferred_until = now


def test_a_copy_of_the_books_trades_on_without_changing_them():
    engine, tape, _ = holding({"A": FALL})
    before = repr(engine.books)
    (other := Engine(engine.strategy, engine.books.copy())).advance(tape, at(31))
    assert repr(engine.books) == before != repr(other.books)
    engine.advance(tape, at(31))
    assert repr(engine.books) == repr(other.books)


def test_an_exit_missed_in_a_downtime_is_issued_late_at_the_later_price():
    engine, tape, _ = holding({"A": FALL})
    defer_exits(engine, at(30))
    engine.advance(tape, at(31))
    real, paper = both_trades(engine)
    assert (real.sell.time, real.sell.reason, real.sell.late) == (at(30), "stop_loss", True)
    assert (real.sell.prices, real.net_return) == ({"A": 91}, pytest.approx(-0.1))
    assert (paper.sell.time, paper.sell.late) == (at(seconds=200), False)
    assert paper.net_return == pytest.approx(-0.04)


def test_a_late_exit_on_candles_does_not_get_the_lines_price():
    engine, tape, _ = holding({"A": candles(100, 100, (100, 105, 100, 100), 100, 99, 98, 97)})
    defer_exits(engine, at(5))
    engine.advance(tape, at(7))
    real, paper = both_trades(engine)
    assert (real.sell.late, real.exit_time) == (True, at(5))
    assert (real.gross_return, paper.gross_return) == pytest.approx((-0.02, 0.018))


def test_a_restart_that_misses_nothing_keeps_the_lines_and_costs_of_the_entry():
    engine, tape, _ = holding({"A": FALL})
    edited = settings_with({"rule.stop_loss": 0.5, "costs.fee": 0.01})
    engine = engine_of(edited, deepcopy(engine.books))
    for now in (at(2.5), at(3)):
        defer_exits(engine, now)
    engine.advance(tape, at(31))
    real, paper = both_trades(engine)
    assert (real.sell, real.net_return) == (paper.sell, pytest.approx(-0.04))
