"""With threshold, trend and dip running together, no exit waits for another strategy's affairs."""

import asyncio
import threading

import pytest

from pennant.service.journal.tables import Entry
from pennant.service.live import state_store
from pennant.service.live.warm_up import WarmUp, paper_books
from pennant.service.workers.worker import Worker
from pennant.strategy.times import HOUR, MINUTE, SECOND, from_datetime
from tests.service.live.harness import Running, of_threshold, wait_for
from tests.service.live.test_live import walk
from tests.service.live.test_strategies import NOW, PLAIN, portfolio_of
from tests.service.live.trio import BUSIEST, START, TRIO, follow, ticks
from tests.standin import StandIn

LENIENT = "signals.max_lag=150s"
ON_PAPER = (
    *TRIO,
    LENIENT,
    f"symbols=BTCUSDT,{BUSIEST}",
    *of_threshold("guard.enabled=true", "guard.window=6h"),
)
"""Threshold needs a paper record, for which it fetches a week of each coin's minutes."""


def all_three(store, exchange, *more):
    on = "strategies.threshold.enabled=true", LENIENT
    return Running(store, (*PLAIN, *exchange.assignments(), *on, *more))


def threshold_buys(exchange, service):
    service.wait(lambda signals: signals.orders and signals.target_weights, "portfolio")
    service.wait(lambda signals: signals.status == "ok")
    walk(exchange, service, exchange.clock.now + 90 * SECOND)
    return service.wait(lambda signals: signals.position and signals.position.entry_time)


def test_after_a_restart_a_bids_fill_and_its_sell_do_not_wait_for_the_warm_up(store, monkeypatch):
    with StandIn(ticks(), now=START + 3 * HOUR + 15 * MINUTE + 10 * SECOND) as exchange:
        with portfolio_of(store, exchange, LENIENT) as service:
            service.wait(lambda signals: signals.orders and signals.target_weights)
        history_comes, warm_up = threading.Event(), WarmUp.run

        async def slowly(*arguments):
            while not history_comes.is_set():
                await asyncio.sleep(0.05)
            await warm_up(*arguments)

        monkeypatch.setattr(WarmUp, "run", slowly)
        with portfolio_of(store, exchange, "signals.max_lag=5min") as service:
            service.reach(exchange.clock.now - SECOND)
            walk(exchange, service, START + 3 * HOUR + 30 * MINUTE)
            service.wait(lambda signals: signals.positions, "dip")
            for minutes in range(34, 63, 4):
                exchange.clock.set(START + 3 * HOUR + minutes * MINUTE)
                service.reach(exchange.clock.now - SECOND)
            assert service.wait(lambda s: not s.positions, "dip").status == "warming_up"
            history_comes.set()
            service.wait(lambda signals: signals.orders and signals.status == "ok", "dip")
            events = service.events("dip")
    assert [event.action for event in events] == ["bids", "fill", "sell", "bids"]
    assert (from_datetime(events[2].time), events[2].late) == (START + 4 * HOUR, False)


@pytest.mark.parametrize("default", ["portfolio", "threshold"])
def test_a_paper_record_comes_after_the_portfolio_unless_it_is_followed(
    store, monkeypatch, default
):
    history_comes, fetch, run, workers = threading.Event(), WarmUp._fetch, Worker.run, set()

    async def slowly(warm_up, runner, time):
        while runner.strategy.name == "dip" and not history_comes.is_set():
            await asyncio.sleep(0.05)
        await fetch(warm_up, runner, time)

    async def counted(worker, *arguments):
        workers.add(worker)
        return await run(worker, *arguments)

    monkeypatch.setattr(WarmUp, "_fetch", slowly)
    monkeypatch.setattr(Worker, "run", counted)
    own = *ON_PAPER, f"default_strategy={default}"
    with (
        StandIn(ticks(), now=NOW) as exchange,
        Running(store, (*own, *exchange.assignments())) as service,
    ):
        service.wait(lambda signals: signals.model, "trend")
        if default == "threshold":
            service.wait(lambda signals: signals.status == "ok")
        else:
            assert "Waiting for the strategies with capital" in service.wait(bool).message
        history_comes.set()
        for name in ("dip", "threshold"):
            service.wait(lambda signals: signals.status == "ok", name)
        assert service.wait(bool).paper_record.trades
    names = [worker._name for worker in workers]
    assert (names.count("fitting"), names.count("warming")) == (3, 1)


def test_the_portfolios_first_fit_does_not_wait_for_a_paper_record(store, monkeypatch):
    recording, fetch, run, workers = threading.Event(), WarmUp._fetch, Worker.run, []

    async def slowly(warm_up, runner, time):
        while runner.strategy.name == "dip" and not recording.is_set():
            await asyncio.sleep(0.05)
        await fetch(warm_up, runner, time)

    async def endless_record(worker, job, *arguments):
        if getattr(job, "func", None) is paper_books:
            workers.append(worker)
            recording.set()
        while worker in workers:
            await asyncio.sleep(1)
        return await run(worker, job, *arguments)

    monkeypatch.setattr("pennant.service.live.warm_up._GIVE_WAY_SECONDS", 0)
    monkeypatch.setattr(WarmUp, "_fetch", slowly)
    monkeypatch.setattr(Worker, "run", endless_record)
    own = *ON_PAPER, "default_strategy=portfolio"
    with (
        StandIn(ticks(), now=NOW) as exchange,
        Running(store, (*own, *exchange.assignments())) as service,
    ):
        service.wait(lambda signals: signals.status == "ok", "dip")
        assert "paper record" in service.wait(bool).message


def test_a_disk_that_hangs_on_the_hours_bids_does_not_keep_a_sell_back(store, monkeypatch):
    monkeypatch.setattr(state_store, "_BUY_WAIT_SECONDS", 3600)
    hung, free, write = threading.Event(), threading.Event(), Entry.write

    def hang_on_bids(entry, db):
        if any(event.action == "bids" for _, event in entry.events):
            hung.set()
            free.wait()
        write(entry, db)

    wide = of_threshold("rule.apex=3min", "rule.stop_loss=0.5", "rule.stop_profit=0.5")
    with (
        StandIn(ticks(), now=START + 10 * HOUR + 57 * MINUTE + 10 * SECOND) as exchange,
        all_three(store, exchange, *wide) as service,
    ):
        threshold_buys(exchange, service)
        monkeypatch.setattr(Entry, "write", hang_on_bids)
        try:
            exchange.clock.set(START + 11 * HOUR + 10 * SECOND)
            wait_for(hung.is_set)
            exchange.clock.set(START + 11 * HOUR + 100 * SECOND)
            service.wait(lambda signals: signals.action == "sell")
            assert service.snapshots.portfolio().orders == []
        finally:
            free.set()
        service.wait(lambda signals: signals.orders, "portfolio")


def test_a_delisted_coin_that_no_clock_would_sell_is_sold_at_once(store):
    with StandIn(ticks(), now=NOW) as exchange:
        with portfolio_of(store, exchange, LENIENT) as service:
            service.wait(lambda signals: signals.orders and signals.target_weights)
            walk(exchange, service, NOW + MINUTE)
            held = service.wait(lambda s: all(one.entry_time for one in s.positions))
            gone = next(iter(held.target_weights))
            exchange.delist(gone)
            signals = service.wait(lambda signals: gone not in signals.target_weights)
            assert gone not in [order.symbol for order in signals.orders]
            wait_for(lambda: service.snapshots.health().healthy)
            walk(exchange, service, NOW + 3 * MINUTE)
            service.wait(lambda signals: signals.orders)
        with portfolio_of(store, exchange, LENIENT) as service:
            walk(exchange, service, NOW + 5 * MINUTE)
            signals = service.wait(lambda signals: signals.status == "ok" and signals.orders)
            wait_for(lambda: service.snapshots.health().healthy)
            assert gone not in [*signals.target_weights, *(one.symbol for one in signals.orders)]
            assert follow(service.events()) == (signals.target_weights, signals.orders)
            for name in ("trend", "portfolio"):
                sells = [event for event in service.events(name) if event.action == "sell"]
                assert [(list(one.weights), one.reason) for one in sells] == [([gone], "end")]


def test_the_link_is_dialled_for_a_new_month_only_once_no_line_is_being_watched(store):
    wide = of_threshold(
        "rule.apex=6min", "rule.stop_loss=0.5", "rule.stop_profit=0.5", "rule.apex_return=0.2"
    )
    with (
        StandIn(ticks(), now=START + 2 * MINUTE + 10 * SECOND) as exchange,
        all_three(store, exchange, *wide) as service,
    ):
        threshold_buys(exchange, service)
        dials, states = exchange.dials, service.service._loop._state_store.state.strategies
        walk(exchange, service, START + 5 * MINUTE + 10 * SECOND)
        wait_for(lambda: max(states["dip"].members) > START)
        walk(exchange, service, START + 6 * MINUTE + 10 * SECOND)
        wait_for(lambda: service.decided() == START + 6 * MINUTE)
        assert (exchange.dials, service.snapshots.health().healthy) == (dials, True)
        while service.snapshots.signals("threshold").last_event_id < 2:
            walk(exchange, service, exchange.clock.now + 30 * SECOND)
        wait_for(lambda: exchange.dials > dials)
        service.wait(lambda signals: signals.status == "ok")
        assert not service.events()[1].late


def test_a_bid_says_when_to_sell_since_a_client_can_be_filled_where_the_service_is_not(store):
    with StandIn(ticks(), now=NOW) as exchange, portfolio_of(store, exchange, LENIENT) as service:
        orders = service.wait(lambda signals: signals.orders, "dip").orders
        assert service.events("dip")[0].orders == orders
    assert {from_datetime(order.sell_by) for order in orders} == {START + 11 * HOUR}
