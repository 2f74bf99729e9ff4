"""Once a trade beyond a line has reached the process, the sell is published."""

import os
import resource
import shutil
import sqlite3
import threading
from contextlib import aclosing, closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pennant.service.feeds import merge
from pennant.service.feeds.protocol import Unreachable
from pennant.service.journal import journal
from pennant.service.journal.tables import Entry
from pennant.service.live.exchange import Exchange
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND, from_datetime
from tests.service.live.harness import backtest, signals_in, signals_of, wait_for
from tests.service.live.test_live import BUY, COIN, ENTRY, T, buy, calm, failed, live, walk
from tests.standin import StandIn

OTHER = "BBBUSDT"
BOTH = [f"symbols={COIN},{OTHER}"]
FALLS = T + 2 * MINUTE + 10 * SECOND


def market(held=None, other=None):
    """The other coin has too little history to be bought."""
    held = calm(FALLS) if held is None else held
    other = calm(FALLS, history=MINUTE) if other is None else other
    return StandIn({COIN: held, OTHER: other}, now=T + 10 * SECOND)


def dip(at=FALLS):
    """One trade beyond the loss line."""
    ticks = calm()
    ticks.loc[ticks["time"] == pd.Timestamp(at, tz="UTC"), "price"] = 97
    return ticks


def sell_of(service):
    service.wait(lambda signals: signals.last_event_id >= 2)
    sell = service.events()[1]
    return from_datetime(sell.time), sell.reason, sell.late


def counted(service, name):
    return service.snapshots.measures.registry.get_sample_value(f"pennant_{name}_total")


def fail_writes(monkeypatch, code=sqlite3.SQLITE_FULL, words="database or disk is full"):
    def write(*_):
        error = sqlite3.OperationalError(words)
        error.sqlite_errorcode = code
        raise error

    monkeypatch.setattr(Entry, "write", write)


@pytest.mark.parametrize("lag", [0.1, 1.5])
def test_a_coin_that_lags_fills_and_stops_as_in_a_backtest(store, lag):
    # With no heartbeat, REST cannot make up for the stream.
    streamed = "feed.heartbeat=1h", "feed.silence=4h"
    with market(dip()) as exchange, live(store, exchange, *streamed, symbols=BOTH) as service:
        service.wait(lambda signals: signals.status == "ok")
        exchange.clock.set(BUY + SECOND)
        wait_for(lambda: counted(service, "ticks") >= 26)
        exchange.delay(COIN, lag)
        exchange.clock.set(ENTRY + 10 * SECOND)
        signals = service.wait(lambda s: s.position and s.position.entry_time and s.warnings)
        assert from_datetime(signals.position.entry_time) == ENTRY
        assert f"{COIN}'s trades are arriving" in signals.warnings[0]
        exchange.clock.set(FALLS + 20 * SECOND)
        assert sell_of(service) == (FALLS, "stop_loss", False)
        events = service.events()
        service.reach(FALLS + 10 * SECOND)
    settings = service.service._origin.assignments
    trades = backtest(store, settings, T + 1, FALLS + 10 * SECOND).trades
    assert signals_in(events[:2]) == signals_of(trades[:1])


def test_a_coin_whose_gap_cannot_be_filled_holds_up_no_other_coins_exit(store):
    with market(dip()) as exchange, live(store, exchange, symbols=BOTH) as service:
        buy(exchange, service)
        exchange.broken.add(("aggTrades", OTHER))
        exchange.skip(OTHER, 1)
        exchange.clock.set(FALLS + 20 * SECOND)
        assert sell_of(service) == (FALLS, "stop_loss", False)


def test_under_a_ban_a_held_coin_is_unhealthy_and_still_sold_also_after_a_restart(store):
    with market() as exchange:
        with live(store, exchange, symbols=BOTH) as service:
            buy(exchange, service)
            exchange.refuse(418, retry_after=3600)
            wait_for((store.root / "journals" / "pauses.json").exists)
            exchange.drop()
            service.wait(lambda signals: "not being read" in signals.message)
            assert not service.snapshots.health().healthy
        asked, dials = len(exchange.requests), exchange.dials
        # Nobody can be asked the time, so it must have passed for this machine too.
        with closing(sqlite3.connect(service.journal.path)) as db, db:
            later = f"json_extract(body, '$.clock_offset') + {MINUTE}"
            db.execute(f"UPDATE ledger SET body = json_set(body, '$.clock_offset', {later})")
        with live(store, exchange, symbols=BOTH) as service:
            wait_for(lambda: exchange.dials > dials and exchange.streams)
            assert not service.snapshots.health().healthy
            exchange.clock.set(FALLS)
            assert sell_of(service)[1] == "stop_loss"
        assert len(exchange.requests) == asked


@pytest.mark.parametrize("status", [403, 418])
def test_a_first_start_that_was_banned_asks_nothing_when_it_is_started_again(store, status):
    with market() as exchange:
        exchange.refuse(status, retry_after=3600)
        for _ in range(2):
            with pytest.raises(Unreachable, match=f"HTTP {status}"), live(store, exchange) as run:
                run.wait(lambda _: False)
        assert len(exchange.requests) == 1


def test_a_trade_dated_ahead_is_rejected_and_counted(store):
    with market() as exchange, live(store, exchange, symbols=BOTH) as service:
        wrong = exchange.misdate(OTHER, ENTRY + 20 * SECOND, DAY)
        buy(exchange, service)
        walk(exchange, service, ENTRY + 30 * SECOND)
        signals = service.wait(lambda signals: signals.status == "ok")
        assert (signals.last_event_id, counted(service, "rejected")) == (1, 1)
        assert from_datetime(signals.as_of) < FALLS
        walk(exchange, service, FALLS + 2 * SECOND)
        assert sell_of(service) == (FALLS, "stop_loss", False)
    ids = store.ticks(OTHER, T, T + 2 * DAY)["id"].tolist()
    assert ids == [one for one in range(ids[0], ids[-1] + 1) if one != wrong]
    assert wrong < ids[-1]


@pytest.mark.parametrize("back", [T + 30 * MINUTE, T + 80 * MINUTE], ids=["before", "after"])
def test_a_store_and_journal_that_such_a_trade_has_damaged_recover(store, monkeypatch, back):
    with market(calm(), calm(history=MINUTE)) as exchange:
        wrong = exchange.misdate(OTHER, ENTRY + 20 * SECOND, 70 * MINUTE)
        with monkeypatch.context() as patch:
            patch.setattr(merge, "CLOCK_SLACK", DAY)  # As before stamps were checked.
            with live(store, exchange, symbols=BOTH) as service:
                buy(exchange, service)
                exchange.clock.set(ENTRY + 20 * SECOND)
                assert sell_of(service)[0] > T + HOUR
                exchange.clock.set(ENTRY + 40 * SECOND)
                wait_for(lambda: counted(service, "stragglers") >= 8)
                wait_for(lambda: service.decided() >= T + 70 * MINUTE)
        with closing(sqlite3.connect(service.journal.path)) as db, db:
            db.execute("UPDATE ledger SET body = json_set(body, '$.inspected', 0)")
        assert_recovers(store, exchange, wrong, back)


def assert_recovers(store, exchange, wrong, back):
    assert wrong in store.ticks(OTHER, T + HOUR, T + 2 * DAY)["id"].tolist()
    assert not store.missing(COIN, T + 5 * MINUTE, T + HOUR)
    exchange.clock.set(back + 10 * SECOND)
    with live(store, exchange, symbols=BOTH) as service:
        signals = service.wait(lambda signals: signals.status == "ok")
        assert signals.action == "wait"
        assert from_datetime(signals.as_of) < back + MINUTE
        walk(exchange, service, back + MINUTE + 10 * SECOND)
        wait_for(lambda: service.decided() == back + MINUTE)
        signals = service.wait(lambda signals: signals.bare.position)
        # After the bad date, the rule has bought on paper in the downtime, and still holds that.
        assert signals.last_event_id == (3 if back < T + HOUR else 2)
    assert wrong not in store.ticks(OTHER, 0, T + 2 * DAY)["id"].tolist()
    for symbol in (COIN, OTHER):
        bars, truth = store.bars(symbol, MINUTE, T, 2**62), exchange.bars(symbol, T, back + MINUTE)
        assert bars["volume"].tolist()[:-1] == truth["volume"].tolist()


@pytest.mark.parametrize("restart", [False, True])
def test_a_delisted_coin_drops_out_and_the_held_one_still_stops(store, restart):
    def stops(service):
        signals = service.wait(lambda signals: signals.warnings and signals.status == "ok")
        assert f"{OTHER} is no longer followed" in signals.warnings[0]
        walk(exchange, service, FALLS + 2 * SECOND)
        assert sell_of(service) == (FALLS, "stop_loss", False)

    with market() as exchange:
        with live(store, exchange, symbols=BOTH) as service:
            buy(exchange, service)
            if not restart:
                exchange.delist(OTHER)
                return stops(service)
        exchange.delist(OTHER)
        with live(store, exchange, symbols=BOTH) as service:
            stops(service)


def test_a_held_coin_that_is_delisted_is_unhealthy_until_its_apex_and_not_bought_again(store):
    quick = "rule.apex=2min", "rule.apex_return=0.001"
    with market(calm(), calm(history=MINUTE)) as exchange:
        with live(store, exchange, *quick, symbols=BOTH) as service:
            buy(exchange, service)
            exchange.delist(COIN)
            service.wait(lambda signals: f"{COIN} is held but gone" in signals.message)
            assert not service.snapshots.health().healthy
        with live(store, exchange, *quick, symbols=BOTH) as service:
            service.wait(lambda signals: f"{COIN} is held but gone" in signals.message)
            walk(exchange, service, ENTRY + 4 * MINUTE)
            assert sell_of(service)[1] in ("apex", "stop_loss")
            wait_for(lambda: service.decided() == BUY + 4 * MINUTE)
            assert service.wait(lambda signals: signals.status == "ok").last_event_id == 2


def test_a_stop_touched_where_ticks_cannot_be_had_is_found_in_the_candles(store):
    back = T + 20 * MINUTE
    with market(dip(T + 5 * MINUTE)) as exchange:
        with live(store, exchange) as service:
            buy(exchange, service)
        exchange.forget(COIN, exchange.ticks(COIN, ENTRY + 10 * SECOND, back)["id"])
        exchange.clock.set(back + 10 * SECOND)
        with live(store, exchange) as service:
            assert sell_of(service)[1:] == ("stop_loss", True)
            service.wait(lambda signals: signals.status == "ok")
            wait_for(lambda: 97 in service.snapshots.chart(COIN, 30, "threshold").low)
    assert len(store.bars(COIN, MINUTE, T, back)) == 20


def test_history_that_cannot_be_had_does_not_hold_up_an_exit(store):
    back = T + 4 * HOUR
    with market(calm(back + 10 * SECOND)) as exchange:
        with live(store, exchange, "rule.apex=1d") as service:
            buy(exchange, service)
        exchange.broken.add(("klines", COIN))
        exchange.clock.set(back + 5 * SECOND)
        with live(store, exchange, "rule.apex=1d") as service:
            wait_for(lambda: exchange.streams)
            exchange.clock.set(back + 10 * SECOND)
            assert sell_of(service)[1] == "stop_loss"


def test_a_disk_that_fills_twice_has_no_buy_without_a_reserve_and_loses_no_sell(store, monkeypatch):
    reserve, ticks = store.root / "journals" / "live.reserve", dip()
    ticks.loc[ticks["time"] == pd.Timestamp(FALLS + 2 * MINUTE, tz="UTC"), "price"] = 97
    with market(ticks) as exchange, live(store, exchange) as service:
        buy(exchange, service)
        for round_, falls in enumerate([FALLS, FALLS + 2 * MINUTE], 1):
            with monkeypatch.context() as full:
                full.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
                fail_writes(full)
                walk(exchange, service, falls + 10 * SECOND)
                service.wait(lambda signals, n=round_: signals.last_event_id == 2 * n)
                assert service.events()[-1].reason == "stop_loss"
                assert "free space" in service.snapshots.health().cause
                assert not reserve.exists()
            if round_ == 1:
                service.wait(lambda signals: signals.status == "ok")
                assert reserve.exists()
                walk(exchange, service, BUY + 2 * MINUTE + 10 * SECOND)
                service.wait(lambda signals: signals.last_event_id == 3)
        reserve.mkdir()  # Now there is room, but no reserve can be made.
        service.wait(lambda signals: "no reserve" in signals.message)
        walk(exchange, service, BUY + 4 * MINUTE + 10 * SECOND)
        signals = service.wait(lambda signals: signals.bare.position)
        assert (signals.last_event_id, "journal" in failed(signals)) == (4, True)
        published = service.events()
    assert journal.JournalReader(service.journal.path).events(0, 10, "threshold") == published


def test_a_sell_that_never_reached_the_journal_keeps_its_id_after_a_restart(store, monkeypatch):
    with market(dip()) as exchange:
        with monkeypatch.context() as broken, live(store, exchange) as service:
            buy(exchange, service)
            fail_writes(broken, sqlite3.SQLITE_READONLY, "attempt to write a readonly database")
            walk(exchange, service, FALLS + 10 * SECOND)
            assert sell_of(service) == (FALLS, "stop_loss", False)
            assert "space" not in service.snapshots.health().cause
            published = service.events()
        assert len(journal.JournalReader(service.journal.path).events(0, 10, "threshold")) == 1
        with live(store, exchange) as service:
            assert (service.first_signals.target_weights, service.events()) == ({}, published)
            service.wait(lambda signals: signals.status == "ok")
            walk(exchange, service, BUY + 2 * MINUTE + 10 * SECOND)
            service.wait(lambda signals: signals.last_event_id == 3)
            assert service.events()[:2] == published


def test_a_buy_that_cannot_be_journalled_is_not_published(store, monkeypatch):
    with market() as exchange, live(store, exchange) as service:
        service.wait(lambda signals: signals.status == "ok")
        with monkeypatch.context() as full:
            fail_writes(full)
            walk(exchange, service, ENTRY)
            assert service.wait(lambda signals: signals.bare.position).last_event_id == 0
        assert service.wait(lambda signals: signals.status == "ok").target_weights == {}
        assert (service.events(), service.causes()) == ([], ["missed_buy"])


def test_a_disk_that_hangs_does_not_keep_a_sell_back(store, monkeypatch):
    monkeypatch.setattr(journal, "_EXIT_WAIT_SECONDS", 0.3)
    free, write = threading.Event(), Entry.write
    with market() as exchange, live(store, exchange) as service:
        buy(exchange, service)
        monkeypatch.setattr(Entry, "write", lambda *all: free.wait() and write(*all))
        try:
            walk(exchange, service, FALLS)
            assert sell_of(service) == (FALLS, "stop_loss", False)
            assert "not answering" in service.snapshots.health().cause
        finally:
            free.set()
        service.wait(lambda signals: signals.status == "ok")


def test_too_many_open_files_are_not_blamed_on_the_disk(tmp_path):
    with closing(journal.Journal(tmp_path / "live.sqlite")) as kept:
        assert kept._db.execute("PRAGMA fullfsync").fetchone() == (1,)
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
        resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
        try:
            with pytest.raises(PennantError) as refusal:
                kept.spans()
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert "too many files are open" in str(refusal.value)


def test_a_symbol_in_another_script_works_on_a_host_like_binance_us(store):
    coin = "测试币USDT"
    ticks = {coin: calm(FALLS, history=3 * DAY)}
    with StandIn(ticks, now=T + 10 * SECOND) as exchange:
        exchange.american = True
        with live(store, exchange, "model.window=3d", symbols=[f"symbols={coin}"]) as service:
            buy(exchange, service)
            exchange.broken.add(("aggTrades", coin))  # Only the stream can bring the fall.
            exchange.clock.set(FALLS)
            assert sell_of(service) == (FALLS, "stop_loss", False)
        zips = [path for path, _ in exchange.requests if path.endswith(".zip")]
    assert zips


def test_a_stop_is_late_when_one_delivery_brings_all_that_a_stall_missed(store, monkeypatch):
    deliveries, resumes = Exchange.deliveries, T + 10 * MINUTE

    async def stalling(exchange, since):
        kept = []
        async with aclosing(deliveries(exchange, since)) as source:
            async for one in source:
                kept.append(one.ticks)
                if one.batch.now < ENTRY + 30 * SECOND or one.batch.until >= resumes:
                    yield one._replace(ticks=np.concatenate(kept))
                    kept = []

    monkeypatch.setattr(Exchange, "deliveries", stalling)
    with (
        StandIn({COIN: calm(FALLS)}, now=T + 10 * SECOND) as exchange,
        live(store, exchange) as service,
    ):
        buy(exchange, service)
        exchange.clock.set(resumes + SECOND)
        time, reason, late = sell_of(service)
    assert (time >= resumes, reason, late) == (True, "stop_loss", True)
