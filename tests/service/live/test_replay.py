import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from pennant.service.config.loading import ConfigSource
from pennant.service.history import load_market
from pennant.service.store import SIMULATED
from pennant.strategy.data.bars import bars_from_ticks, nanoseconds, timestamps
from pennant.strategy.data.simulation import simulate
from pennant.strategy.forecasting.walk_forward import forecast
from pennant.strategy.times import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    from_datetime,
    parse_range,
    parse_time,
    to_datetime,
)
from tests.service.live.harness import EAGER, Running, backtest, signals_in, signals_of

START = parse_time("2025-03-03T20:00")
END = START + 8 * HOUR
TICKS = simulate(START - 2 * DAY, END + HOUR, coins=3, edge=3, seed=4)
TINY = (*EAGER[1:], "model.trees=3", "model.depth=2", "model.window=1d", "rule.up_multiple=0.3")
GUARDED = (*TINY, "guard.enabled=true", "guard.window=1d", "guard.min_trades=5", "guard.min_t=-99")
GUARDED += ("guard.max_drawdown=1",)


def fill(store, candles=()):
    """Coins named in `candles` are stored without their ticks."""
    store.add_ticks({s: t for s, t in TICKS.items() if s not in candles}, SIMULATED)
    if candles:
        store.add_candles(
            {s: bars_from_ticks(TICKS[s], MINUTE) for s in candles}, MINUTE, SIMULATED
        )


@pytest.mark.parametrize(
    ("settings", "candles", "speed"),
    [
        pytest.param((*GUARDED, "cooldown.losses=1"), (), None, id="pooled under the guard"),
        pytest.param((*TINY, "model.recipe=paper"), (), None, id="paper"),
        pytest.param(EAGER, tuple(TICKS), 40_000, id="candles only"),
        pytest.param((*EAGER, "data.bar=5min"), ("SIM.B",), 40_000, id="ticks and candles"),
    ],
)
def test_a_replay_gives_the_backtests_trades(store, settings, candles, speed):
    fill(store, candles)
    start, end = START + 90 * SECOND, END + 25 * SECOND
    expected = backtest(store, settings, start, end)
    with Running(store, settings, (start, end, speed)) as service:
        events = service.finish()
        performance = service.snapshots.performance("threshold")

    assert len(expected.trades) >= 5
    assert expected.guarded == (len(expected.bare_trades) > len(expected.trades))
    assert signals_in(events) == signals_of(expected.trades)
    assert [event.id for event in events] == list(range(1, len(events) + 1))
    assert {event.market for event in events} == {"simulated"}
    real = [trade.net_return for trade in performance.trades if trade.real]
    assert real == [trade.net_return for trade in expected.trades]
    assert performance.worth[-1] == pytest.approx(1 + expected.summary.net_return)
    assert performance.bare_worth[-1] == pytest.approx(1 + expected.bare.net_return)
    assert not performance.unrepeatable


def test_a_replay_of_real_ticks_gives_the_backtests_trades(real_ticks):
    settings = (*EAGER[:3], "compute.workers=1", "rule.up_multiple=0.25")
    start, end = parse_range("2019-08-06", "2019-08-08")
    expected = backtest(real_ticks, settings, start, end).trades
    with Running(real_ticks, settings, (start, end, None)) as service:
        events = service.finish()

    assert len(expected) >= 20
    assert signals_in(events) == signals_of(expected)
    assert {event.market for event in events} == {"replay"}


def test_each_decision_is_journalled_with_its_inputs_and_its_model(store):
    fill(store)
    with Running(store, EAGER, (START, START + 2 * HOUR, None)) as service:
        buy = service.finish()[0]
        signals, chart = (
            service.snapshots.signals("threshold"),
            service.snapshots.chart("SIM.A", 30, "threshold"),
        )
    with closing(sqlite3.connect(service.journal.path)) as db:
        rows = db.execute("SELECT * FROM decisions").fetchall()

    assert [row[0] for row in rows] == list(range(START, START + 2 * HOUR, MINUTE))
    time, outcome, model, inputs, checks, _ = rows[0]
    assert (time, outcome, rows[1][1]) == (from_datetime(buy.time), "buy", "hold")
    assert model.startswith("volatility-20250303T1900")
    assert {symbol: json.loads(inputs)[symbol][0] for symbol in buy.prices} == buy.prices
    assert json.loads(checks)["max_up"][1:] == ["above", 0, True]
    assert (signals.action, signals.target_weights) == ("wait", {})
    truth = store.bars("SIM.A", MINUTE, START + 89 * MINUTE, START + 119 * MINUTE)
    assert (chart.times, chart.high) == (truth["time"].tolist(), truth["high"].tolist())
    assert chart.max_up[-1] == signals.forecasts["SIM.A"].max_up > 0


def test_a_replay_resumes_only_as_itself(store):
    fill(store)
    replay = START, START + 2 * HOUR, None
    with Running(store, EAGER, replay) as service:
        events = service.finish()

    def events_at_start(*arguments, **options):
        service = Running(store, *arguments, **options)
        service.journal.close()
        return service.events()

    assert events_at_start(EAGER, replay) == events != []
    assert events_at_start((*EAGER, "rule.stop_loss=0.02"), replay) == []
    assert events_at_start(EAGER, (START, START + HOUR, None)) == []
    assert events_at_start(EAGER, replay, fresh=True) == []


def test_side_rows_imported_while_it_runs_reach_the_forecasts(store, caplog):
    fill(store)
    caplog.set_level("INFO", "pennant")
    # It tells how wild the next half hour will be, so no model can do without it.
    ticks = TICKS["SIM.A"].set_index("time")["price"].resample("10min").ohlc()
    swing = (ticks["high"].rolling(3).max() / ticks["open"].shift(2)).shift(-2).dropna()
    rows = pd.DataFrame({"time": timestamps(nanoseconds(swing.index)), "value": swing.to_numpy()})
    with store.change(SIMULATED) as change:
        change.add_side_rows("oracle", None, rows[rows["time"] < to_datetime(START)], 0)
    settings, end = (*TINY, "model.min_leaf=5"), START + 50 * MINUTE

    def backtests_forecasts():
        config = ConfigSource(assignments=settings).load()
        market = load_market(store, tuple(TICKS), MINUTE, START - 3 * DAY, end)
        return (
            forecast(market, config.settings_of("threshold"), end - MINUTE, end)
            .values[-1, :, 0]
            .tolist()
        )

    without = backtests_forecasts()
    with Running(store, settings, (START, end, 1200)) as service:
        service.wait(lambda signals: signals.status == "ok")
        with store.change(SIMULATED) as change:
            change.add_side_rows("oracle", None, rows, 0)
        service.finish()
        served = [coin.max_up for coin in service.snapshots.signals("threshold").forecasts.values()]
    assert served == backtests_forecasts() != without
    assert "Picked up newly imported side series" in caplog.text


def test_an_edit_applies_to_a_replay_and_the_open_position_keeps_its_lines(store):
    fill(store)
    config = Path("config.yaml")
    config.write_text("rule: {stop_profit: 0.5, stop_loss: 0.4, apex: 3h}")
    with Running(store, EAGER, (START, END, 1800)) as service:
        held = service.wait(lambda signals: signals.position).position
        config.write_text("rule: {stop_profit: 0.3, stop_loss: 0.2, apex: 3h}")
        service.wait(lambda _: "settings" in service.causes())
        later = service.wait(lambda s: s.position and s.position.profit_line_start == 0.3).position
        events = service.events()

    assert (held.profit_line_start, held.loss_line_start) == (0.5, -0.4)
    assert later.id > held.id
    assert [event.action for event in events[:3]] == ["buy", "sell", "buy"]
