"""No background task of the live service ends unnoticed, and the exits outlive its error."""

import asyncio
import logging
from types import SimpleNamespace

import pytest

from pennant.follower.alerts import Alerts
from pennant.service import concurrency
from pennant.service.api.connections import Connections
from pennant.service.api.server import Server
from pennant.service.concurrency import run_all, run_until, supervise
from pennant.service.config.server import ServerSettings
from pennant.service.live import refills
from pennant.service.live.exchange import Exchange
from pennant.service.live.recorder import Recorder
from pennant.strategy.times import MINUTE, SECOND
from tests.service.live.harness import wait_for
from tests.service.live.test_live import COIN, T, buy, exchange_with, live, walk


def broken_until_mended(monkeypatch, owner, name):
    sound, state = getattr(owner, name), SimpleNamespace(mended=False)

    async def run(*arguments):
        if not state.mended:
            raise KeyError("rate")
        await sound(*arguments)

    monkeypatch.setattr(owner, name, run)
    return state


@pytest.mark.parametrize(
    ("owner", "name", "task"),
    [
        (Recorder, "run", "records ticks"),
        (Exchange, "_fetch_funding", "fetches funding"),
        (Exchange, "_watch_listings", "reads the listings"),
    ],
)
def test_a_task_that_fails_is_named_by_health_until_it_runs_again(
    store, monkeypatch, owner, name, task
):
    monkeypatch.setattr(concurrency, "_RESTART_SECONDS", 0.5)
    monkeypatch.setattr(concurrency, "_STEADY_SECONDS", 0.5)
    fault = broken_until_mended(monkeypatch, owner, name)
    with exchange_with() as exchange, live(store, exchange) as service:
        service.wait(lambda signals: signals.status == "stale")
        cause = f"the task that {task} has failed: KeyError: 'rate'"
        assert cause in service.snapshots.health().cause
        fault.mended = True
        buy(exchange, service)
        assert service.snapshots.health().status == "ok"


def test_while_a_refill_fails_a_stop_still_fires_and_nothing_is_bought(store, monkeypatch):
    falls = T + 2 * MINUTE
    with exchange_with(falls) as exchange, live(store, exchange) as service:
        buy(exchange, service)
        broken_until_mended(monkeypatch, refills, "fill_spans")
        service.service._source.refills.want({COIN: (T - 5 * MINUTE, T)})
        walk(exchange, service, falls + 2 * MINUTE + 10 * SECOND)
        wait_for(lambda: service.decided() == falls + 2 * MINUTE)
        assert f"fetches {COIN}'s candles has failed" in service.snapshots.health().cause
        assert [(e.action, e.late) for e in service.events()] == [("buy", False), ("sell", False)]


def test_a_task_that_fails_each_minute_never_looks_well_and_is_logged_once(caplog):
    async def each_minute():
        await asyncio.sleep(60)
        raise ValueError("no")

    async def watch():
        failures, seen = {}, []
        task = asyncio.create_task(supervise("counts", each_minute, failures))
        await asyncio.sleep(61)
        for _ in range(100):
            seen.append(dict(failures))
            await asyncio.sleep(5)
        task.cancel()
        return seen

    assert asyncio.run(watch()) == [{"counts": "ValueError: no"}] * 100
    assert [one.levelno for one in caplog.records] == [logging.ERROR]


@pytest.mark.parametrize(
    "group",
    [lambda work: run_all([work, asyncio.sleep(99)]), lambda w: run_until(asyncio.Event(), w)],
)
def test_a_task_whose_future_is_cancelled_under_it_fails_its_group(group):
    async def waits():
        (future := asyncio.Future()).cancel()
        await future

    with pytest.raises(RuntimeError, match="was cancelled"):
        asyncio.run(asyncio.wait_for(group(waits()), 10))


def test_the_follower_still_sends_alerts_after_an_error_in_sending_one():
    sent = []

    async def send(title, text, seconds):
        sent.append(text)
        if len(sent) == 1:
            raise RuntimeError("can't start new thread")

    async def tell():
        target = SimpleNamespace(name="chat", send=send, first_message=lambda _, text: text)
        async with Alerts([target], "Pennant") as alerts:
            alerts.send("First")
            await asyncio.sleep(1)
            alerts.send("Second")

    asyncio.run(tell())
    assert sent == ["First", "Second"]


def test_an_api_that_can_accept_no_more_clients_ends_with_the_error(tmp_path, monkeypatch):
    broken_until_mended(monkeypatch, Connections, "accept")
    monkeypatch.setattr("pennant.service.api.server.create_app", lambda *_: lambda *_: None)
    signals = SimpleNamespace(health=lambda: SimpleNamespace(market="live"))
    serving = Server(ServerSettings(port=0)).serve(signals, None, tmp_path)
    with pytest.raises(KeyError, match="rate"):
        asyncio.run(asyncio.wait_for(serving, 10))
