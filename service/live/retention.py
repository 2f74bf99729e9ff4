"""Months of running: notice that the disk will fill, and the pruning of old recorded ticks."""

import asyncio
import logging
import math
import shutil
import time
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from pennant.service.concurrency import run_all
from pennant.service.config.schema import Config
from pennant.service.journal.disk import LEAST_FREE_MB
from pennant.service.publishing.snapshot import SnapshotReader
from pennant.service.store import Store
from pennant.service.workers.worker import Tell, Worker
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.times import HOUR, floor, from_datetime, iso

log = logging.getLogger(__name__)

_SAMPLE_SECONDS = 60
_WINDOWS = 360, 5760
"""In samples: six hours show a change of pace, and four days what is written once a day."""
_LEAST_SAMPLES = 12
_NOTICE_DAYS = 7
LOW_BYTES = 10**9
_REMIND_SECONDS = 6 * 3600
_RETRY_SECONDS = 600
_HUNG_SECONDS = 900
_PAUSE_SECONDS = 0.25


async def keep_house(store: Store, config: Callable[[], Config], snapshots: SnapshotReader) -> None:
    await run_all([_watch_the_disk(store, snapshots), _keep_pruning(store, config, snapshots)])


class FreeSpace:
    """Free bytes, a sample a minute."""

    def __init__(self) -> None:
        self._samples: deque[int] = deque(maxlen=max(_WINDOWS))

    def add(self, free: int) -> None:
        self._samples.append(free)

    def warning(self) -> str | None:
        free, daily = self._samples[-1], max(map(self._daily_loss, _WINDOWS))
        days = max(0, free - LEAST_FREE_MB * 10**6) / daily if daily > 0 else math.inf
        if days < _NOTICE_DAYS:
            when = f"about {days:.0f} days" if days >= 1.5 else f"{math.ceil(days * 24)}h or less"
            outlook = f"will be full in {when}, at {daily / 1e6:,.0f} MB a day"
        elif free < LOW_BYTES:
            outlook = "is nearly full"
        else:
            return None
        return (
            f"The data folder's disk {outlook}: {free / 1e6:,.0f} MB is free, and buys stop at "
            f"{LEAST_FREE_MB} MB. Free some space, or limit recorded ticks with store.keep_ticks"
        )

    def _daily_loss(self, window: int) -> float:
        """A single import falls within at most a third of these steps, so it sets no trend."""
        samples = np.array(self._samples)[-window:]
        if len(samples) < _LEAST_SAMPLES:
            return 0
        step = len(samples) // 4
        step = floor(step, 60) or step  # Pruning gives an hour's ticks back at a time.
        return float(np.median(samples[:-step] - samples[step:])) / step * 24 * 60


async def _watch_the_disk(store: Store, snapshots: SnapshotReader) -> None:
    space, logged = FreeSpace(), -math.inf
    while True:
        try:
            space.add((await asyncio.to_thread(shutil.disk_usage, store.root)).free)
            warning = space.warning()
        except OSError as error:
            warning = f"The data folder's free space cannot be read: {error}"
        if not warning:
            snapshots.warnings.pop("disk_outlook", None)
        else:
            snapshots.warnings["disk_outlook"] = warning
            if time.monotonic() - logged > _REMIND_SECONDS:
                logged = time.monotonic()
                log.warning("%s", warning)
        await asyncio.sleep(_SAMPLE_SECONDS)


async def _keep_pruning(
    store: Store, config: Callable[[], Config], snapshots: SnapshotReader
) -> None:
    done = 0
    while True:
        await asyncio.sleep(_PAUSE_SECONDS)
        if (before := _cutoff(config(), snapshots)) <= done:
            continue
        if problem := await _prune(store, before, lambda: _cutoff(config(), snapshots)):
            snapshots.warnings["pruning"] = f"Old ticks are not being pruned: {problem}"
            log.error("%s", snapshots.warnings["pruning"])
            await asyncio.sleep(_RETRY_SECONDS)
            snapshots.warnings.pop("pruning")
        elif _cutoff(config(), snapshots) >= before:
            done = before


def _cutoff(config: Config, snapshots: SnapshotReader) -> int:
    """Zero while nothing may be pruned. A warm-up reads old ticks for the paper record."""
    if not config.store.keep_ticks or snapshots.warming_up:
        return 0
    # This cannot be undone, so one clock that runs ahead must not be enough.
    now = min(from_datetime(snapshots.signals(PORTFOLIO).as_of), time.time_ns())
    return floor(now - config.store.keep_ticks, HOUR)


async def _prune(store: Store, before: int, cutoff: Callable[[], int]) -> str | None:
    """Returns what went wrong. It stops if the cutoff is moved back meanwhile."""
    worker, total, problem = Worker("pruning"), 0, None
    try:
        for series in await asyncio.to_thread(store.series):
            step = partial(_prune_some, store, series.symbol, before)
            try:
                while series.has_ticks and cutoff() >= before:
                    async with asyncio.timeout(_HUNG_SECONDS):
                        if (count := await worker.run(step)) is None:
                            break
                    total += count
                    await asyncio.sleep(_PAUSE_SECONDS)  # The recorder's turn.
            except (PennantError, TimeoutError) as error:
                problem = str(error) or "it hung"
    except PennantError as error:
        problem = str(error)
    finally:
        worker.stop()
    if total:
        log.info("Pruned %s recorded ticks from before %s", f"{total:,}", iso(before))
    return problem


def _prune_some(store: Store, symbol: str, before: int, _: Tell) -> int | None:
    return store.prune_ticks(symbol, before)
