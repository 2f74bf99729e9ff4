"""What a live service needs in order to run for months."""

import asyncio
import os
import signal
import weakref
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pennant.service.cli import main
from pennant.service.feeds.protocol import Batch
from pennant.service.live import recorder, retention
from pennant.service.live.retention import FreeSpace
from pennant.service.live.ticks import TICK, Delivery
from pennant.service.state.live_state import LiveState
from pennant.strategy.data.bars import timestamps
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND
from tests.service.live.harness import wait_for
from tests.service.live.test_live import COIN, T, buy, calm, exchange_with, live
from tests.service.workers.running import workers_named

GB = 10**9
MINUTES = np.arange(5 * 1440)


@pytest.mark.parametrize(
    ("free", "expected"),
    [
        (10.1 * GB - MINUTES / 1440 * GB, "about 5 days, at 1,000 MB a day"),
        (10.1 * GB - (MINUTES + 700) // 1440 * GB, "about 5 days, at 1,000 MB a day"),
        (30 * GB - MINUTES[:30] / 1440 * 10 * GB, "about 3 days"),
        (20 * GB - MINUTES / 1440 * GB, None),
        (50 * GB - (MINUTES[:60] > 30) * 45 * GB, None),
        (2 * GB - MINUTES % 60 * 10**6, None),
        (np.full(1, 0.9 * GB), "nearly full"),
    ],
    ids=["steady", "daily", "fresh start", "far off", "one import", "pruned hourly", "low"],
)
def test_the_outlook_for_the_disk_follows_its_trend(free, expected):
    space = FreeSpace()
    for sample in free:
        space.add(int(sample))
    assert expected in space.warning() if expected else space.warning() is None


def test_a_filling_disk_is_in_the_warnings_and_the_log_while_all_is_still_well(
    store, monkeypatch, caplog
):
    samples, loss = count(), [GB // 1440]
    disk = SimpleNamespace(
        disk_usage=lambda _: SimpleNamespace(free=5 * GB - next(samples) * loss[0])
    )
    monkeypatch.setattr(retention, "shutil", disk)
    monkeypatch.setattr(retention, "_SAMPLE_SECONDS", 0.05)
    with exchange_with() as exchange, live(store, exchange) as service:
        signals = service.wait(lambda signals: signals.status == "ok" and signals.warnings)
        assert "days, at 1,000 MB a day" in signals.warnings[0]
        assert caplog.text.count("will be full in about") == 1
        disk.disk_usage = lambda _: SimpleNamespace(free=500 * GB)
        service.wait(lambda signals: not signals.warnings)


def test_recorded_ticks_are_pruned_only_once_a_retention_is_set(store):
    with exchange_with() as exchange:
        with live(store, exchange) as service:
            buy(exchange, service)
        span = T, T + MINUTE
        bars = store.bars(COIN, MINUTE, *span)
        exchange.clock.set(T + 5 * HOUR)
        with live(store, exchange) as service:
            service.wait(lambda signals: signals.status == "ok")
            exchange.clock.set(T + DAY + HOUR)
            service.reach(T + DAY)
            assert len(store.ticks(COIN, *span)) == 12
            Path("config.yaml").write_text("store: {keep_ticks: 1d}")
            wait_for(lambda: store.ticks(COIN, *span).empty)
    assert store.bars(COIN, MINUTE, *span).equals(bars.assign(from_ticks=False))
    assert store.missing(COIN, *span, ticks=True) == [span]
    assert not store.missing(COIN, *span)
    assert len(store.ticks(COIN, T + 5 * HOUR, T + DAY)) == 720


def test_beside_a_live_service_only_what_it_can_spare_is_removed(store, capsys):
    def remove(*words):
        return main(["remove", "--data", str(store.root), *words, "--yes"])

    rows = pd.DataFrame({"time": timestamps([T - HOUR, T - MINUTE]), "value": [1, 2]})
    with store.change("import") as change:
        change.add_ticks("OLDUSDT", calm())
        change.add_side_rows("funding", COIN, rows, MINUTE)
    with exchange_with() as exchange, live(store, exchange) as service:
        service.wait(lambda signals: signals.status == "ok")
        assert remove("--symbol", COIN) == 1
        assert "the live service is using AAAUSDT" in capsys.readouterr().err
        assert remove("--symbol", "OLDUSDT") == remove("--series", "funding") == 0
        assert buy(exchange, service).status == "ok"
        assert "side_series" in service.causes()
    assert remove("--symbol", COIN) == 0


def delivery(second, size=1):
    ticks = np.ones(size, TICK)
    ticks["time"], ticks["coin"] = T + second * SECOND, 0
    ticks["id"] = second * size + np.arange(size)
    return Delivery(ticks, Batch((), until := T + (second + 1) * SECOND, until))


@pytest.fixture
def hung(store, real_workers):
    """Runs a test on a recorder that has written once, and whose process is then frozen."""

    async def run(test):
        store.root.mkdir()
        ticks = recorder.Recorder(store, "binance", [COIN], LiveState(recorded=T))
        ticks.add(delivery(0))
        await ticks.flush()
        (process,) = workers_named("recording")
        os.kill(process.pid, signal.SIGSTOP)
        ticks.add(delivery(1))
        try:
            await test(ticks)
        finally:
            await ticks.close()

    return lambda test: asyncio.run(run(test))


def test_a_hung_write_is_reported_and_made_again(store, hung, monkeypatch):
    async def test(ticks):
        with monkeypatch.context() as patch, pytest.raises(PennantError, match="hung"):
            patch.setattr(recorder, "_HUNG_SECONDS", 0.1)
            await ticks.flush()
        assert "hung" in ticks.error
        await ticks.flush()
        assert ticks.error is None

    hung(test)
    assert len(store.ticks(COIN, T, T + DAY)) == 2


def test_ticks_do_not_pile_up_behind_a_hung_write(store, hung, monkeypatch):
    monkeypatch.setattr(recorder, "_MOST_WAITING", 10_000)

    async def test(ticks):
        writing, kept = asyncio.create_task(ticks.flush()), []
        await asyncio.sleep(0)
        for second in range(2, 100):
            ticks.add(more := delivery(second, 1000))
            kept.append(weakref.ref(more.ticks))
            assert sum(array() is not None for array in kept) <= 11
        assert ticks.overflowed
        assert "not being recorded" in ticks.error
        writing.cancel()

    hung(test)
    assert store.missing(COIN, T, T + DAY) == [(T + SECOND, T + DAY)]
