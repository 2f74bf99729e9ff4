"""Candles into the store for the minutes whose trades the exchange could not give back."""

import asyncio
import logging
from collections import deque
from collections.abc import Mapping

import pandas as pd

from pennant.service.feeds.protocol import Feed
from pennant.service.live.recorder import Recorder
from pennant.service.store import Store
from pennant.service.store.frames import no_bars
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE, ceil, floor

log = logging.getLogger(__name__)

_MOST_WAITING = 10_000


async def candles_of(feed: Feed, symbol: str, start: int, end: int) -> pd.DataFrame:
    pages = [page async for page in feed.candles(symbol, start, end)]
    return pd.concat(pages, ignore_index=True) if pages else no_bars()


class Refills:
    def __init__(self, feed: Feed, store: Store, recorder: Recorder) -> None:
        self._feed, self._store, self._recorder = feed, store, recorder
        self._wanted: deque[tuple[str, int, int]] = deque(maxlen=_MOST_WAITING)
        self._news = asyncio.Event()
        self._stored_until = self._count = 0

    def want(self, lost: Mapping[str, tuple[int, int]]) -> None:
        for symbol, (start, end) in lost.items():
            # A minute that has some ticks keeps them: a candle would contradict them.
            if (start := ceil(start, MINUTE)) < (end := floor(end, MINUTE)):
                self._wanted.append((symbol, start, end))
                self._news.set()

    async def run(self) -> None:
        while True:
            await self._news.wait()
            self._news.clear()
            while self._wanted:
                symbol, start, end = self._wanted.popleft()
                try:
                    candles = {symbol: await candles_of(self._feed, symbol, start, end)}
                    async with self._recorder.turn:
                        source = self._feed.source
                        await asyncio.to_thread(self._store.add_candles, candles, MINUTE, source)
                    self._stored_until = max(self._stored_until, end)
                    self._count += 1
                except PennantError as error:
                    log.warning("A gap in %s stays without candles: %s", symbol, error)

    async def landed(self, closed: int, known: int) -> int:
        """How many there have been, once the store holds them and all else before `closed`."""
        count = self._count
        if count == known or self._stored_until > closed or self._recorder.error:
            return known
        try:
            await self._recorder.flush()
        except PennantError:
            return known
        return count
