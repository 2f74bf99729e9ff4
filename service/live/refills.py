"""Candles into the store: history, and the minutes whose trades the exchange could not give back.

A coin whose candles cannot be had holds up no other. It is tried again in the background.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from pennant.service.concurrency import supervise
from pennant.service.feeds.history import Span, Wanted, candle_length, fill_spans
from pennant.service.feeds.outages import Backoff
from pennant.service.feeds.protocol import Feed, FeedError, Unreachable
from pennant.service.live.recorder import Recorder
from pennant.service.progress import Progress, silent
from pennant.service.store import Store
from pennant.service.store.coverage import joined, without
from pennant.service.store.frames import no_bars
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE, ceil, floor

T = TypeVar("T")
log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 10
"""How long a coin's candles are asked for again, after a failure, before it counts as lacking."""
_WAIT_SECONDS = 3
"""How long a late decision waits for candles that are on their way."""
_COINS_COMPARED = 3


async def candles_of(
    feed: Feed, symbol: str, start: int, end: int, bar: int = MINUTE
) -> pd.DataFrame:
    pages = [page async for page in feed.candles(symbol, start, end, bar)]
    return pd.concat(pages, ignore_index=True) if pages else no_bars()


async def outlast(call: Callable[[], Awaitable[T]], max_backoff: int) -> T:
    """Call again for as long as the exchange cannot be reached."""
    backoff = Backoff(max_backoff)
    while True:
        try:
            return await call()
        except Unreachable as error:
            log.warning("%s; trying again", error)
            await backoff.wait()


class Refills:
    """The feed must try each request once only: how long to go on is decided here."""

    def __init__(
        self,
        feed: Feed,
        store: Store,
        recorder: Recorder,
        followed: Sequence[str],
        max_backoff: int,
    ) -> None:
        self._feed, self._store, self._recorder = feed, store, recorder
        self._followed, self._max_backoff = followed, max_backoff
        self.lacking: dict[str, str] = {}
        """The coins whose candles cannot be had for now, and why."""
        self._wanted: dict[str, dict[int, list[Span]]] = {}
        """By coin and bar, what is left to the background."""
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._stored_until = 0
        self.count = 0
        """How many times the background has added candles to the store."""

    async def fill(self, wanted: Wanted, progress: Progress, bar: int, funded: bool = True) -> None:
        """Store these candles, but for those of a coin that keeps failing while others answer.

        An outage of the whole exchange is waited out, since a strategy that decided with no
        history would sell all that it holds.
        """
        backoff, deadline, left = Backoff(self._max_backoff), None, wanted
        while True:
            for symbol in left.keys() & self.lacking.keys():
                self._want(symbol, bar, left[symbol])
            left = {symbol: spans for symbol, spans in left.items() if symbol not in self.lacking}
            failed: dict[str, FeedError] = {}
            attempt = partial(
                fill_spans, self._feed, self._store, left, progress, bar, funded, failed
            )
            await outlast(attempt, self._max_backoff)
            if not (left := {symbol: wanted[symbol] for symbol in failed}):
                return
            if not await self._others_answer(failed, [*self._followed, *wanted], bar):
                if not isinstance(error := next(iter(failed.values())), Unreachable):
                    raise error
                log.warning("%s; trying again", error)
                deadline = None
            elif deadline is None:
                deadline = time.monotonic() + _PATIENCE_SECONDS
                backoff.reset()
            elif time.monotonic() > deadline:
                for symbol, error in failed.items():
                    self._lack(symbol, error)
                continue
            await backoff.wait()

    def want(self, lost: Mapping[str, Span]) -> None:
        for symbol, (start, end) in lost.items():
            # A minute that has some ticks keeps them.
            if (start := ceil(start, MINUTE)) < (end := floor(end, MINUTE)):
                self._want(symbol, MINUTE, [(start, end)])

    async def run(self, failures: dict[str, str]) -> None:
        """Refill each coin in a task of its own, so that an error in one stops no other."""
        async with asyncio.TaskGroup() as group:
            while True:
                refill = partial(self._refill, symbol := await self._queue.get())
                group.create_task(supervise(f"fetches {symbol}'s candles", refill, failures))

    async def settle(self) -> None:
        """Wait a moment for the candles that are being fetched."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while self._wanted.keys() - self.lacking.keys() and time.monotonic() < deadline:
            await asyncio.sleep(0.05)

    async def landed(self, closed: int, known: int) -> int:
        """How many there have been, once the store holds them and all else before `closed`."""
        count = self.count
        if count == known or self._stored_until > closed or self._recorder.error:
            return known
        try:
            await self._recorder.flush()
        except PennantError:
            return known
        return count

    def _want(self, symbol: str, bar: int, spans: Sequence[Span]) -> None:
        if symbol not in self._wanted:
            self._queue.put_nowait(symbol)
        own = self._wanted.setdefault(symbol, {})
        own[bar] = joined([*own.get(bar, ()), *spans])

    async def _refill(self, symbol: str) -> None:
        own, backoff = self._wanted[symbol], Backoff(self._max_backoff)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while bar := min((bar for bar in own if own[bar]), default=0):
            spans = own[bar]
            with suppress(PennantError):  # The store must know first which ticks are missing.
                await self._recorder.flush()
            try:
                await fill_spans(self._feed, self._store, {symbol: spans}, silent, bar)
            except Unreachable as error:
                if time.monotonic() > deadline:
                    self._lack(symbol, error)
                await backoff.wait()
                continue
            except PennantError as error:
                log.warning("A gap in %s stays without candles: %s", symbol, error)
            own[bar] = without(own[bar], spans)
            stored = min(spans[-1][1], floor(self._recorder.recorded, MINUTE))
            self._stored_until = max(self._stored_until, stored)
        del self._wanted[symbol]
        self.count += 1
        if self.lacking.pop(symbol, None):
            log.info("%s's candles have been fetched", symbol)

    def _lack(self, symbol: str, error: FeedError) -> None:
        if symbol not in self.lacking:
            log.warning("Going on without %s's candles: %s", symbol, error)
        self.lacking[symbol] = str(error)

    async def _others_answer(self, failed: Collection[str], coins: Sequence[str], bar: int) -> bool:
        others = [s for s in dict.fromkeys(coins) if s not in failed and s not in self.lacking]
        length = candle_length(bar)
        for symbol in others[:_COINS_COMPARED]:
            with suppress(FeedError):
                end = floor(await self._feed.time(), length) - length
                await candles_of(self._feed, symbol, end - length, end, length)
                return True
        return False
