"""Each symbol's trades, merged into batches under one watermark."""

import asyncio
import logging
import math
import time
from bisect import bisect_left
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from service.feeds.protocol import Batch, Tick
from strategy.times import MILLISECOND, iso

log = logging.getLogger(__name__)

ROOM = 4000
"""Ticks that a lane holds before its source is made to wait."""
_STEP_SECONDS = 0.01
_IDLE_SECONDS = 0.2


class Lane:
    """One symbol's trades that are in order, with none missing, and not yet handed on."""

    def __init__(self, symbol: str) -> None:
        self.symbol = symbol
        self.ready: list[Tick] = []
        self.known_until: int | None = 0
        """The lane is whole before this time; None while it is level with the shared stream."""
        self.changed = asyncio.Event()

    @property
    def full(self) -> bool:
        if len(self.ready) < ROOM:
            return False
        # Trades of the lane's very last instant cannot leave until it has learned of a later one.
        return self.known_until is None or self.ready[0].time < self.known_until

    async def change(self, seconds: float | None = None) -> None:
        """Wait for news of the lane, but no longer than `seconds`."""
        self.changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.changed.wait()


class Merge:
    def __init__(self, lanes: Sequence[Lane], since: int, window: int) -> None:
        self.lanes = lanes
        self.watermark = 0
        """The shared stream has delivered every trade before this time, and some at it."""
        self._since, self._window = since, window
        self._until: int | None = None
        self._newest = 0
        self._maturing: deque[list[int]] = deque()
        self._clock_offset = since - time.monotonic_ns()
        self._problems: dict[str, str] = {}
        self._gap: tuple[int, int] | None = None
        self._set_aside = 0
        self._news = asyncio.Event()

    def add(self, lane: Lane, tick: Tick) -> None:
        if 0 < tick.price < math.inf and 0 < tick.size < math.inf:
            lane.ready.append(tick)
        else:
            self._set_aside += 1
        self._news.set()

    def reached(self, exchange_time: int) -> None:
        """The stream has come to this time. Earlier trades get one reorder window to arrive."""
        if exchange_time > self._newest:
            self._newest = exchange_time
            due = time.monotonic_ns() + self._window
            if self._maturing and due - self._maturing[-1][0] < MILLISECOND:
                self._maturing[-1][1] = exchange_time
            else:
                self._maturing.append([due, exchange_time])
                self._news.set()

    def advance(self, lane: Lane, known_until: int | None) -> None:
        """Say how far a lane is whole. It never goes back."""
        if known_until is not None and lane.known_until is not None:
            known_until = max(known_until, lane.known_until)
        lane.known_until = known_until
        self._news.set()

    def set_clock(self, exchange_time: int) -> None:
        self._clock_offset = exchange_time - time.monotonic_ns()

    def lost(self, symbol: str, start: int, end: int) -> None:
        log.warning(
            "The exchange cannot give back %s's trades from %s to %s", symbol, iso(start), iso(end)
        )
        before = self._gap or (start, end)
        self._gap = min(start, before[0]), max(end, before[1])

    def report(self, part: str, problem: str | None) -> None:
        """Say what is wrong with one part of the link, or that it is well again."""
        if problem == self._problems.get(part):
            return
        if problem:
            self._problems[part] = problem
        else:
            del self._problems[part]
        self._news.set()

    async def batches(self, source: asyncio.Task[object]) -> AsyncIterator[Batch]:
        """What the `source` task feeds in, until it fails or is cancelled."""
        source.add_done_callback(lambda _: self._news.set())
        try:
            while not source.done():
                self._news.clear()
                if batch := self._take():
                    yield batch
                # Always a pause, so that the sockets are read however slow the consumer is.
                await asyncio.sleep(_STEP_SECONDS)
                if not self._maturing:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_IDLE_SECONDS):
                            await self._news.wait()
            if not source.cancelled():
                source.result()
        finally:
            source.cancel()

    def _take(self) -> Batch | None:
        clock = time.monotonic_ns()
        while self._maturing and self._maturing[0][0] <= clock:
            self.watermark = self._maturing.popleft()[1]
        limits = [lane.known_until for lane in self.lanes]
        until = min(self.watermark if limit is None else limit for limit in limits)
        # The stream's own last instant goes out too: an exit must not wait for the next trade.
        before = min(self.watermark + 1 if limit is None else limit for limit in limits)
        problem = next(iter(self._problems.values()), None)
        if until:
            self._until = max(until, self._until or 0)
        elif self._until is None and not problem:
            return None

        ticks: list[Tick] = []
        for lane in self.lanes:
            if count := bisect_left(lane.ready, (before,)):
                ticks += lane.ready[:count]
                del lane.ready[:count]
                if lane.known_until is not None:
                    lane.changed.set()
        ticks.sort()
        until = self._until = self._until or self._since
        self._clock_offset = max(self._clock_offset, max(self._newest, until) - clock)
        now = clock + self._clock_offset
        batch = Batch(ticks, until, now, problem, self._gap, self._set_aside)
        self._gap, self._set_aside = None, 0
        return batch
