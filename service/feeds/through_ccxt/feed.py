"""A feed from any exchange that ccxt can stream."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from service.feeds.merge import Merge
from service.feeds.outages import first_contact, persist
from service.feeds.protocol import Batch
from service.feeds.settings import FeedSettings
from service.feeds.sources import source_name, terms
from service.feeds.through_ccxt.exchange import Exchange
from service.feeds.through_ccxt.lane import TimeLane
from service.feeds.together import together
from strategy.bars import as_bars, timestamps
from strategy.times import MILLISECOND, MINUTE, SECOND, ceil, floor

_COLUMNS = ["time", "open", "high", "low", "close", "volume"]
_CANDLES_A_PAGE = 5000


class CcxtFeed:
    def __init__(self, settings: FeedSettings, attempts: int | None = None) -> None:
        self.source = source_name(settings)
        self.notice: str | None = terms(settings)
        self._settings = settings
        self._exchange = Exchange(settings)
        self._ask = partial(persist, longest=settings.max_backoff, attempts=attempts)
        self._following: list[asyncio.Task[object]] = []

    async def open(self, symbols: Sequence[str]) -> int:
        async def greet() -> int:
            await self._exchange.check(symbols)
            return await self._exchange.time()

        return await first_contact(greet, self._settings.max_backoff)

    async def candles(self, symbol: str, start: int, end: int) -> AsyncIterator[pd.DataFrame]:
        now = await self._ask(self._exchange.time)
        start, end = ceil(start, MINUTE), min(end, floor(now, MINUTE))
        # The last candle may still be on its way into the exchange's database.
        await asyncio.sleep(max(0, end + self._settings.margin - now) / SECOND)
        rows: list[list[float]] = []
        while start < end:
            page = await self._ask(partial(self._exchange.candles, symbol, start))
            rows += [row for row in page if start <= row[0] * MILLISECOND < end]
            # An empty page may mean only that the coin was not listed yet.
            skip = start + self._exchange.candles_a_page * MINUTE
            start = max(start, page[-1][0] * MILLISECOND) + MINUTE if page else skip
            if len(rows) >= _CANDLES_A_PAGE or (rows and start >= end):
                frame = pd.DataFrame([row[:6] for row in rows], columns=_COLUMNS)
                opens = frame["time"].to_numpy(np.int64) * MILLISECOND
                yield as_bars(frame.assign(time=timestamps(opens)))
                rows = []

    def follow(
        self, symbols: Sequence[str], since: int, last_ids: Mapping[str, int]
    ) -> AsyncIterator[Batch]:
        lanes = [
            TimeLane(symbol, since, last_ids.get(symbol), self._exchange, self._settings)
            for symbol in symbols
        ]
        merge = Merge(lanes, since, window=0)
        work = (each for lane in lanes for each in (lane.listen(), lane.keep_level(merge)))
        link = asyncio.create_task(together(work))
        self._following = [*(task for task in self._following if not task.done()), link]
        return merge.batches(link)

    async def close(self) -> None:
        for task in self._following:
            task.cancel()
        await asyncio.gather(*self._following, return_exceptions=True)
        await self._exchange.close()
