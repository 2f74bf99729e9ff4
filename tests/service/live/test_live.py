"""The live service against the stand-in exchange, whose clock each test moves by hand."""

import logging
import os
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pennant.service.feeds.protocol import Tick
from pennant.service.journal.journal import JournalReader
from pennant.service.live import loop
from pennant.service.live.exchange import Exchange
from pennant.service.live.ticks import from_feed, join
from pennant.strategy.data.bars import timestamps
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND, from_datetime, parse_range, parse_time
from tests.service.live.harness import (
    ALONE,
    EAGER,
    Running,
    backtest,
    of_threshold,
    signals_in,
    signals_of,
    wait_for,
)
from tests.service.workers.running import workers_named
from tests.standin import StandIn

T = parse_time("2025-03-03T11:50")
BUY = T + MINUTE
ENTRY = BUY + 5 * SECOND
COIN = "AAAUSDT"


def calm(falls_at=None, history=3 * HOUR):
    """A trade every five seconds, all but flat, and 3% lower from `falls_at` on."""
    times = np.arange(T - history, T + 6 * HOUR, 5 * SECOND)
    price = 100 + 0.001 * (np.arange(len(times)) % 7)
    price[times >= (falls_at or 2**62)] -= 3
    return pd.DataFrame({"time": timestamps(times), "price": price, "size": 1.0, "side": 1})


def exchange_with(falls_at=None, **more):
    return StandIn({COIN: calm(falls_at), **more}, now=T + 10 * SECOND)


def live(store, exchange, *more, symbols=(f"symbols={COIN}",), to_all=True):
    """Without `to_all`, the strategies other than threshold keep their own settings."""
    # Hand-moved clocks jump, so the limit on lag must be longer than a jump.
    lenient = "signals.max_lag=150s", "model.window=1d"
    eager = (*EAGER, *lenient) if to_all else of_threshold(*EAGER, *lenient)
    return Running(store, (*eager, *exchange.assignments(), *symbols, *more))


def walk(exchange, service, to):
    while exchange.clock.now < to:
        exchange.clock.set(min(to, exchange.clock.now + 2 * MINUTE))
        service.reach(exchange.clock.now - SECOND)


def buy(exchange, service):
    service.wait(lambda signals: signals.status == "ok")
    walk(exchange, service, ENTRY + 7 * SECOND)
    return service.wait(lambda signals: signals.position and signals.position.entry_time)


def failed(signals):
    return {check.name for check in signals.reasons if not check.passed}


def test_real_ticks_sent_live_give_the_trades_of_a_backtest(store, real_ticks):
    start, end = parse_range("2019-08-06", "2019-08-08")
    ticks = {s.symbol: real_ticks.ticks(s.symbol, start - DAY, end) for s in real_ticks.series()}
    rule = (*EAGER[:3], *ALONE, "compute.workers=1", "rule.up_multiple=0.25", "model.window=1d")
    with StandIn(ticks, now=start - SECOND) as exchange:
        settings = (*rule, *exchange.assignments(), f"symbols={','.join(ticks)}")
        with Running(store, (*settings, "signals.max_lag=3d", "signals.valid_for=3d")) as service:
            service.wait(lambda signals: signals.status == "ok")
            for hours in range(1, 49, 4):
                exchange.clock.set(start + hours * HOUR)
                service.reach(exchange.clock.now - SECOND)
                if hours == 21:
                    exchange.drop()
            exchange.clock.set(end - 2 * SECOND)
            service.reach(end - 3 * SECOND)
            wait_for(lambda: service.decided() == end - MINUTE)
            # The journal has them a moment before they are served.
            events, causes = (
                JournalReader(service.journal.path).events(0, 10**6, "threshold"),
                service.causes(),
            )
        for symbol in ticks:
            recorded = store.ticks(symbol, start, end - 3 * SECOND)
            truth = exchange.ticks(symbol, start, end - 3 * SECOND)
            assert recorded["id"].tolist() == truth["id"].tolist()

    trades = backtest(store, settings, start, end - 3 * SECOND).trades
    assert len(trades) >= 20
    assert signals_in(events) == [row for row in signals_of(trades) if row[3] != "end"]
    assert causes == []


def test_a_buy_stands_then_holds_and_a_stop_sells(store):
    falls = T + 4 * MINUTE
    with exchange_with(falls) as exchange, live(store, exchange) as service:
        assert service.first_signals.status == "warming_up"
        signals = buy(exchange, service)
        assert (signals.action, signals.target_weights) == ("buy", {COIN: 1})
        assert from_datetime(signals.valid_until) == BUY + MINUTE
        assert service.snapshots.health().healthy
        assert not failed(signals)

        walk(exchange, service, falls - 10 * SECOND)
        signals = service.snapshots.signals("threshold")
        assert (signals.action, failed(signals)) == ("hold", {"flat"})
        assert signals.position.profit_line == pytest.approx(0.02 * (1 - 165 / 3600), abs=2e-5)

        walk(exchange, service, falls)  # The exit must not wait for a later trade.
        service.wait(lambda signals: signals.action == "sell")
        signals, sell = service.snapshots.signals("threshold"), service.events()[-1]
        assert (signals.action, signals.target_weights, signals.last_event_id) == ("sell", {}, 2)
        assert (from_datetime(sell.time), sell.reason, sell.late) == (falls, "stop_loss", False)
        metrics = service.snapshots.metrics().decode()
        assert "pennant_last_event_id 2.0" in metrics
        assert "pennant_fit_seconds_count 1.0" in metrics


@pytest.mark.parametrize("downtime", [20 * MINUTE, 4 * HOUR], ids=["by ticks", "by candles"])
def test_an_exit_in_the_downtime_is_issued_late_and_no_past_buy_is(store, downtime):
    back = T + downtime + 20 * SECOND
    with exchange_with(falls_at=T + 5 * MINUTE) as exchange:
        with live(store, exchange) as service:
            before = buy(exchange, service)
        exchange.clock.set(back)
        with live(store, exchange) as service:
            first = service.first_signals
            assert (first.status, first.action) == ("warming_up", "hold")
            assert first.position.entry_prices == before.position.entry_prices
            service.reach(back - SECOND)
            walk(exchange, service, back + 15 * SECOND)
            service.wait(lambda signals: signals.status == "ok" and signals.last_event_id == 2)
            walk(exchange, service, back + 20 * SECOND)
            events = service.events()
            assert "downtime" in service.causes()

    sell = events[1]
    assert [event.action for event in events] == ["buy", "sell"]
    assert (sell.reason, sell.late, sell.position_id) == ("stop_loss", True, before.position.id)
    assert back <= from_datetime(sell.time) <= back + 15 * SECOND
    assert sell.prices[COIN] == pytest.approx(97, abs=0.01)


def test_a_restart_on_other_coins_and_lines_leaves_the_position_as_it_was(store):
    falls = T + 4 * MINUTE
    with exchange_with(falls, BBBUSDT=calm()) as exchange:
        with live(store, exchange) as service:
            before = buy(exchange, service).position
        changes = "rule.stop_loss=0.2", "rule.apex=10min", "data.bar=2min", "guard.enabled=true"
        with live(store, exchange, *changes, symbols=["symbols=BBBUSDT"]) as service:
            signals = service.wait(lambda signals: signals.status == "ok")
            assert list(signals.forecasts) == ["BBBUSDT"]
            assert signals.paper_record.trades > 0
            for name in ("id", "apex_time", "entry_prices", "weights", "loss_line_start"):
                assert getattr(signals.position, name) == getattr(before, name)
            walk(exchange, service, falls + 2 * SECOND)
            sell = service.events()[1]
            assert (from_datetime(sell.time), sell.reason, sell.late) == (falls, "stop_loss", False)
            assert "settings" in service.causes()


def test_a_dead_feed_is_stale_and_the_apex_still_sells(store, monkeypatch):
    monkeypatch.setattr(loop, "_BLIND_SECONDS", 0)
    quick = "signals.max_lag=2s", "rule.apex=4s", "rule.apex_return=0.001"
    with exchange_with() as exchange, live(store, exchange, *quick) as service:
        service.wait(lambda signals: signals.status == "ok")
        exchange.clock.set(BUY - SECOND)
        service.reach(BUY - 2 * SECOND)
        exchange.clock.run(until=ENTRY + SECOND)
        service.wait(lambda signals: signals.position and signals.position.entry_time)
        exchange.offline = True
        signals = service.wait(lambda signals: signals.last_event_id == 2)
        assert (signals.status, signals.action, signals.target_weights) == ("stale", "sell", {})
        assert "feed_lag" in failed(signals)
        assert "the feed is behind" in service.snapshots.health().cause
        assert (service.events()[1].reason, service.events()[1].late) == ("apex", True)


def test_while_a_fit_hangs_buys_pause_and_a_stop_still_fires(store, real_workers):
    falls = T + 13 * MINUTE
    with exchange_with(falls) as exchange, live(store, exchange) as service:
        buy(exchange, service)
        (fitter,) = workers_named("fitting")
        os.kill(fitter.pid, signal.SIGSTOP)
        walk(exchange, service, falls + 5 * MINUTE + 30 * SECOND)
        signals = service.snapshots.signals("threshold")
        assert signals.status == "stale"
        assert "model_overdue" in failed(signals)
        assert "the fit for 2025-03-03T12:00:00Z is not ready" in service.snapshots.health().cause
        assert [(e.action, e.late) for e in service.events()] == [("buy", False), ("sell", False)]

        os.kill(fitter.pid, signal.SIGCONT)
        signals = service.wait(lambda signals: signals.status == "ok" and signals.bare.position)
        # The rule bought on paper at the moment that it should have, which is long past.
        assert from_datetime(signals.bare.position.signal_time) == falls + MINUTE
        assert (signals.action, signals.last_event_id) == ("wait", 2)
        assert "on_time" in failed(signals)
        assert service.causes() == ["missed_buy"]


def test_a_full_disk_stops_buys_and_not_exits(store, monkeypatch):
    falls = T + 2 * MINUTE + 10 * SECOND
    with exchange_with(falls) as exchange, live(store, exchange) as service:
        buy(exchange, service)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
        service.wait(lambda signals: signals.status == "stale")
        walk(exchange, service, falls + MINUTE)
        signals = service.wait(lambda s: s.bare.position and s.last_event_id == 2)
        assert "disk" in failed(signals)
        assert "the disk is nearly full" in service.snapshots.health().cause
        assert signals.target_weights == {}


def test_a_straggler_leaves_its_closed_bar_alone_and_marks_a_span(store, monkeypatch):
    deliveries, late = Exchange.deliveries, Tick(T + 58 * SECOND, COIN, 10**6, 150.0, 1.0, 1)

    async def with_a_straggler(self, since):
        async for delivery in deliveries(self, since):
            if delivery.batch.until > T + 90 * SECOND:
                ticks = join([from_feed([late], {COIN: 0}), delivery.ticks])
                delivery = delivery._replace(ticks=ticks)
            yield delivery

    monkeypatch.setattr(Exchange, "deliveries", with_a_straggler)
    with exchange_with() as exchange, live(store, exchange) as service:
        buy(exchange, service)
        walk(exchange, service, T + 2 * MINUTE + 2 * SECOND)
        wait_for(lambda: service.decided() == T + 2 * MINUTE)
        assert max(service.snapshots.chart(COIN, 5, "threshold").high) < 101
        (span,) = service.snapshots.performance("threshold").unrepeatable
        assert (span.cause, from_datetime(span.start)) == ("straggler", late.time)


def test_with_short_history_it_says_when_it_will_be_ready(store):
    with (
        StandIn({COIN: calm(history=25 * MINUTE)}, now=T + 10 * SECOND) as exchange,
        live(store, exchange) as service,
    ):
        signals = service.wait(lambda signals: "Too little history" in signals.message)
        assert signals.status == "warming_up"
        assert "2025-03-03T13:02:00Z, in 72min" in service.snapshots.health().cause
        exchange.clock.set(T + 71 * MINUTE + 30 * SECOND)
        wait_for(lambda: service.decided() == T + 71 * MINUTE)
        assert service.snapshots.signals("threshold").model is None
        walk(exchange, service, T + 72 * MINUTE + 5 * SECOND)
        assert service.wait(lambda signals: signals.model).status == "ok"


def test_edits_are_applied_or_rejected_without_a_restart(store, caplog):
    caplog.set_level(logging.INFO, "pennant")
    config = Path("config.yaml")
    config.write_text(f"symbols: [{COIN}]")
    store.add_ticks({"CCCUSDT": calm()[:100]}, "kraken")
    with (
        exchange_with(BBBUSDT=calm(), CCCUSDT=calm()) as exchange,
        live(store, exchange, symbols=()) as service,
    ):
        buy(exchange, service)
        for text, complaint in [
            (f"symbols: [{COIN}]\nrule: {{stop_los: 0.1}}", "did you mean rule.stop_loss?"),
            ("symbols: [NOSUCHUSDT]", "NOSUCHUSDT"),
            ("", "empty"),
            (f"symbols: [{COIN}]\nsignals: {{webhooks: 'http://127.0.0.1:9'}}", "needs a secret"),
        ]:
            config.write_text(text)
            service.wait(lambda s, words=complaint: words in "".join(s.warnings))
            signals = service.wait(lambda signals: signals.status == "ok")
            assert (list(signals.forecasts), signals.target_weights) == ([COIN], {COIN: 1})

        # This fault shows only in the warm-up, and stands until the next edit.
        config.write_text("symbols: [CCCUSDT]")
        signals = service.wait(lambda signals: "never spliced" in signals.message)
        assert (signals.status, signals.target_weights) == ("stale", {COIN: 1})

        config.write_text(f"symbols: [{COIN}, BBBUSDT]")
        signals = service.wait(lambda signals: "BBBUSDT" in signals.forecasts)
        assert (signals.warnings, signals.target_weights) == ([], {COIN: 1})
        assert "Applied the edit of config.yaml: symbols" in caplog.text


def test_a_second_live_service_on_the_folder_is_refused(store):
    with exchange_with() as exchange:
        first = live(store, exchange)
        with pytest.raises(PennantError, match="a live service is already running"):
            live(store, exchange)
        first.journal.close()


def test_with_no_network_a_first_start_fails_but_a_restart_serves_its_position(store):
    with exchange_with() as exchange:
        exchange.offline = True
        with pytest.raises(PennantError, match="pennant demo"), live(store, exchange) as service:
            service.wait(lambda signals: signals.status == "ok")
        exchange.offline = False
        with live(store, exchange) as service:
            buy(exchange, service)
        exchange.offline = True
        with live(store, exchange) as service:
            signals = service.wait(lambda signals: signals.feed_lag_seconds is not None)
            assert not service.snapshots.health().healthy
            assert (signals.action, signals.target_weights) == ("hold", {COIN: 1})
            exchange.offline = False
            service.wait(lambda signals: signals.status == "ok")
