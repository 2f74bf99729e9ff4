from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter

from pennant.strategy.checks import check
from pennant.strategy.engine import Books, Engine, warm_up_start
from pennant.strategy.outlook import Outlook
from pennant.strategy.times import DAY, MINUTE
from tests.strategy.markets import (
    GATED,
    T0,
    as_candles,
    at,
    candles,
    decisions_of,
    guesses,
    instants,
    settings_with,
    tape_of,
    ticks,
    told,
    trades_of,
    walk,
    without,
)

BOOKS = TypeAdapter(Books)
LENIENT = {"guard.min_t": -2, "guard.max_drawdown": 0.05, "filter.margin": -0.0005}


def test_there_is_no_second_buy_while_a_position_is_held():
    tape = tape_of({"A": candles(*[100] * 40)})
    trades = trades_of(tape, told(tape.market, at(1), at(30)), settings_with())
    # Each apex sells at a bar's open, which is known at that bar's close.
    assert [trade.position.signal_time for trade in trades] == [at(1), at(12), at(23)]


@pytest.mark.parametrize("kind", ["ticks", "candles", "both"])
@pytest.mark.parametrize("pace", ["bar by bar", "tick by tick", "restarted at every bar"])
def test_a_live_run_makes_the_trades_of_a_backtest(kind, pace):
    # Across midnight, where the paper book begins afresh, and through an outage.
    frames = walk(6, coins="AB", start=at(-240))
    frames["B"] = without(frames["B"], at(-100), at(-20))
    moments = np.sort(np.concatenate([instants(frame["time"]) for frame in frames.values()]))
    frames |= as_candles({s: frames[s] for s in {"ticks": "", "candles": "AB", "both": "B"}[kind]})
    tape, settings = tape_of(frames), settings_with(GATED, LENIENT, {"rule.apex": "5min"})
    forecasts = guesses(tape.market, at(-200), at(120))
    expected = trades_of(tape, forecasts, settings)
    assert {trade.real for trade in expected} == {True, False}

    engine, trades = Engine(settings, Books(at(-200))), {}

    def follow(until):
        # Only the bars that have closed; the bar in progress too where it will be a candle.
        held = tape.market.between(T0 - DAY, until + 1 + (kind != "ticks") * (-until % MINUTE))
        engine.follow(replace(tape, market=held), until)
        trades.update({trade.position.signal_time: trade for trade in engine.books.trades})
        return held

    for close in forecasts.times.tolist():
        outlook = Outlook(follow(close), forecasts.between(close, close + 1), settings)
        engine.decide(outlook, 0)
        if pace == "restarted at every bar":
            engine = Engine(settings, BOOKS.validate_json(BOOKS.dump_json(engine.books)))
        if pace == "tick by tick":
            for moment in moments[(moments >= close) & (moments < close + MINUTE)].tolist():
                follow(moment + 1)
    follow(at(120))
    for trade in (*trades.values(), *expected):
        trade.position.clock = 0  # How far a closed position had read is no part of its trade.
    assert list(trades.values()) == expected


def test_what_the_gates_say_does_not_depend_on_when_the_run_began():
    tape = tape_of(as_candles(walk(54, coins="A")))
    # Every trade runs to its apex, and a day is no whole number of them, so runs that begin
    # apart never fall into step by chance.
    wide = {"rule.stop_profit": 0.9, "rule.stop_loss": 0.9, "rule.up_multiple": 0}
    settings = settings_with(GATED, wide, {"rule.apex": "16min"})
    start, said = T0 + 2 * DAY + 330 * MINUTE, []
    assert warm_up_start(settings, start) == T0 + 2 * DAY
    for began in (at(7), at(1501), start):
        engine = Engine(settings, Books(began))
        forecasts = told(tape.market, max(warm_up_start(settings, began), T0), start)
        list(engine.run(Outlook(tape.market, forecasts, settings), tape, start))
        said.append((engine.record(start), engine.gate_checks(start, [1.0] * 7)))
    assert said[0][0].trades >= 8
    assert said[0] == said[1] == said[2]


def test_a_gate_stops_the_real_buy_and_the_paper_one_goes_on():
    tape = tape_of({"A": candles(*100 * 1.03 ** np.arange(30))})
    settings = settings_with({"guard.enabled": True, "guard.min_trades": 3})
    decisions = decisions_of(tape, told(tape.market, at(1), at(11)), settings)
    buys = [decision for decision in decisions if decision.trade]
    assert [buy.trade.real for buy in buys] == [False, False, False, True, True]
    counts = [c.value for buy in buys for c in buy.checks if c.name == "guard_trades"]
    assert counts == [0, 1, 2, 3, 4]


def test_a_pause_longer_than_the_guards_window_is_served_in_full():
    tape = tape_of({"A": candles(100, 100, 90, 90, 80, *[80] * 100)})
    changes = {"guard.enabled": True, "guard.check_record": False, "guard.window": "10min"}
    settings = settings_with(changes, {"cooldown.pause": "1h"})
    engine = Engine(settings, Books(T0))
    list(engine.run(Outlook(tape.market, told(tape.market, at(1), at(4)), settings), tape, at(9)))
    # The second loss is known at minute 5, though the engine has already read past it.
    passed = [engine.gate_checks(at(minute))[0].passed for minute in (4, 5, 64, 65)]
    assert passed == [True, False, False, True]


def holding(frames):
    """An engine that bought at minute 1 and has followed the position to minute 2."""
    tape, settings = tape_of(frames), settings_with()
    engine = Engine(settings, Books(T0))
    outlook = Outlook(tape.market, told(tape.market, at(1), at(60)), settings)
    engine.decide(outlook, 0)
    engine.follow(tape, at(2))
    return engine, tape, outlook


def test_a_veto_stops_a_real_buy_while_exits_go_on():
    engine, tape, outlook = holding({"A": candles(100, 100, 90, 90)})
    held = engine.books.trades[0].position
    engine.follow(tape, at(3))
    decision = engine.decide(outlook, 2, [check("model_age", 9, "below", 2, "")])
    assert held.sell.reason == "stop_loss"
    assert (decision.trade.bare, decision.trade.real) == (True, False)
    assert [one.name for one in decision.checks if not one.passed] == ["model_age"]


FALL = ticks((0, 100), (65, 100), (200, 97), (210, 96), (900, 91), (1805, 90))


def test_an_exit_missed_in_a_downtime_is_issued_late_at_the_later_price():
    engine, tape, _ = holding({"A": FALL})
    engine.resume(at(30))
    engine.follow(tape, at(31))
    real, paper = (trade.position for trade in engine.books.trades)
    assert [(t.real, t.bare, t.paper) for t in engine.books.trades] == [(1, 0, 0), (0, 1, 1)]
    assert (real.sell.time, real.sell.reason, real.sell.late) == (at(30), "stop_loss", True)
    assert (real.sell.prices, real.net_return) == ({"A": 91}, pytest.approx(-0.1))
    assert (paper.sell.time, paper.sell.late) == (at(seconds=200), False)
    assert [trade.net_return for trade in engine.books.record] == [pytest.approx(-0.04)]


def test_a_late_exit_on_candles_does_not_get_the_lines_price():
    engine, tape, _ = holding({"A": candles(100, 100, (100, 105, 100, 100), 100, 99, 98, 97)})
    engine.resume(at(5))
    engine.follow(tape, at(7))
    real, paper = (trade.position for trade in engine.books.trades)
    assert (real.sell.late, real.exit_time) == (True, at(5))
    assert (real.gross_return, paper.gross_return) == pytest.approx((-0.02, 0.018))


def test_a_restart_that_misses_nothing_keeps_the_lines_and_costs_of_the_entry():
    engine, tape, _ = holding({"A": FALL})
    edited = settings_with({"rule.stop_loss": 0.5, "costs.fee": 0.01})
    engine = Engine(edited, BOOKS.validate_json(BOOKS.dump_json(engine.books)))
    for now in (at(2.5), at(3)):
        engine.resume(now)
    engine.follow(tape, at(31))
    real, paper = (trade.position for trade in engine.books.trades)
    assert (real.sell, real.net_return) == (paper.sell, pytest.approx(-0.04))
