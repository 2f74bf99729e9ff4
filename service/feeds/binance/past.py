"""Past candles, trades and funding, from the archive's monthly and daily files and from REST."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from pennant.service.concurrency import run_all
from pennant.service.config.feed import FeedSettings
from pennant.service.feeds.binance.archive import Archive, File, Period, file_holding, files_between
from pennant.service.feeds.binance.rest import PAGE, Rest, UnknownSymbol
from pennant.service.feeds.binance.rows import candles_from, frame_of, payments_from, times_from
from pennant.service.feeds.listing import Listing
from pennant.service.feeds.outages import retry
from pennant.service.feeds.protocol import Tick, Unlisted, Unreachable
from pennant.strategy.arrays import Floats
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.data.funding import LONGEST_INTERVAL
from pennant.strategy.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, floor

T = TypeVar("T")
log = logging.getLogger(__name__)

_PERIODS: tuple[Period, ...] = ("monthly", "daily")
# A file is fetched only if this much of it is wanted. For less, the next source is quicker.
_WORTH_FOR_CANDLES = {"monthly": 3 * DAY, "daily": DAY}
_WORTH_FOR_TRADES = {"monthly": 20 * DAY, "daily": HOUR}
_AT_ONCE = 8
_LONG_PAGES_AT_ONCE = 12
_REST_TRADES_A_PAGE = 20_000


class BinanceHistory:
    def __init__(
        self, rest: Rest, archive: Archive | None, settings: FeedSettings, attempts: int | None
    ) -> None:
        self._rest, self._archive = rest, archive
        self._settings, self._attempts = settings, attempts
        self._now = 0

    async def time(self) -> int:
        self._now = await self._ask(self._rest.time)
        return self._now

    async def listings(self, symbols: Sequence[str] = ()) -> dict[str, Listing]:
        return await self._ask(partial(self._rest.listings, symbols))

    async def archived_symbols(self) -> list[str]:
        return await self._archive.symbols() if self._archive else []

    async def candles(
        self, symbol: str, start: int, end: int, bar: int = MINUTE
    ) -> AsyncIterator[pd.DataFrame]:
        # Hundreds of pairs are asked for their days, and one reading of the clock does for all.
        is_past = bar > MINUTE and end + self._settings.margin <= self._now
        now = self._now if is_past else await self.time()
        end = min(end, floor(now, bar))
        await self._settle(end, now)
        if start >= end:
            return
        if bar == MINUTE:
            pages = self._minutes(symbol, start, end, now)
        else:
            pages = self._long_candles(symbol, start, end, bar)
        if self._settings.perpetual and self._archive:
            pages = self._after_earlier_contracts(pages, symbol, start, end, bar)
        async for page in pages:
            # For some weeks of 2017 and 2018 Binance's candles were off the minute.
            sound = nanoseconds(page["time"]) % bar == 0
            for name in ("open", "high", "low", "close"):
                sound &= page[name].to_numpy() > 0
            if odd := int((~sound).sum()):
                log.warning("Set aside %d unpriced or off-minute candles of %s", odd, symbol)
            if sound.any():
                yield (page[sound] if odd else page).reset_index(drop=True)

    async def trades(self, symbol: str, start: int, end: int) -> AsyncIterator[pd.DataFrame]:
        now = await self.time()
        end = min(end, now)
        await self._settle(end, now)
        tried: set[File] = set()
        # REST says which trade is next, and a file counts only for as long as its ids run on from
        # that one. So a truncated file, or one with a hole, gives way to the next source.
        coming = await self._ask(partial(self._rest.first_trade, symbol, start))
        while coming and coming.time < end:
            next_id = coming.id
            files = (file_holding(coming.time, period) for period in _PERIODS)
            file = next((each for each in files if each not in tried), None)
            if file:
                tried.add(file)
                wanted = min(end, file.end) - coming.time
                if file.end > now or wanted < _WORTH_FOR_TRADES[file.period]:
                    continue
                async for page in self._archived_trades(symbol, file, next_id, end):
                    next_id = int(page["id"].iat[-1]) + 1
                    yield page
            else:
                stop = min(end, floor(coming.time, DAY) + DAY)
                ticks = await self._rest_trades(coming, stop)
                next_id = ticks[-1].id + 1
                yield frame_of(ticks)
            if next_id != coming.id:
                after = await self._ask(partial(self._rest.trades_from, symbol, next_id, 1))
                coming = after[0] if after else None

    async def _funding(self, rest: Rest, symbol: str, start: int, end: int) -> pd.DataFrame:
        """From REST, and from the archive for the time before REST's first payment."""
        pages: list[Floats] = [np.empty((0, 2))]
        since = start
        with suppress(UnknownSymbol):
            while since < end:
                pages.append(page := await self._ask(partial(rest.funding, symbol, since, end)))
                since = int(page[-1, 0] + 1) * MILLISECOND if len(page) == PAGE else end
        found = payments_from(*np.concatenate(pages).T)
        first = min([end, *nanoseconds(found["time"][:1]).tolist()])
        if self._archive and first - start > LONGEST_INTERVAL:
            earlier = await self._forgotten(self._archive.funding, symbol, start, first)
            return pd.concat([*earlier, found])
        return found

    async def _after_earlier_contracts(
        self, pages: AsyncIterator[pd.DataFrame], symbol: str, start: int, end: int, bar: int
    ) -> AsyncIterator[pd.DataFrame]:
        """Put the archive's candles before REST's, which forgets a contract's former namesake."""
        first = None
        with suppress(UnknownSymbol):
            first = await anext(pages, None)
        begins = end if first is None or first.empty else int(nanoseconds(first["time"])[0])
        if start < begins:
            for page in await self._forgotten_candles(symbol, start, begins, bar):
                yield page
        if first is not None:
            yield first
        async for page in pages:
            yield page

    async def _minutes(
        self, symbol: str, start: int, end: int, now: int
    ) -> AsyncIterator[pd.DataFrame]:
        # Years may lie between `start` and the listing.
        first = await self._ask(partial(self._rest.klines, symbol, start, end, 1))
        for start in times_from(first[:, 0]).tolist():
            async for page in self._candles(symbol, start, end, now, _PERIODS):
                yield page

    async def _long_candles(
        self, symbol: str, start: int, end: int, bar: int
    ) -> AsyncIterator[pd.DataFrame]:
        """From REST, where one request brings more hours than a monthly file and its checksum."""
        while start < end:
            pages: list[Floats] = []
            while start < end and len(pages) < _LONG_PAGES_AT_ONCE:
                try:
                    page = await self._ask(partial(self._rest.klines, symbol, start, end, bar=bar))
                except UnknownSymbol:
                    for run in await self._forgotten_candles(symbol, start, end, bar):
                        yield run
                    return
                pages.append(page)
                is_full = len(page) == PAGE
                start = floor(int(page[-1, 0]) * MILLISECOND, bar) + bar if is_full else end
            yield candles_from(np.concatenate(pages))

    async def _forgotten_candles(
        self, symbol: str, start: int, end: int, bar: int
    ) -> list[pd.DataFrame]:
        """Of a pair that only the archive knows, as one page or none."""
        if not self._archive:
            raise Unlisted(f"{self._rest.host} no longer lists {symbol}")
        return await self._forgotten(partial(self._archive.candles, bar=bar), symbol, start, end)

    async def _forgotten(
        self,
        rows: Callable[[str, File], AsyncIterator[pd.DataFrame]],
        symbol: str,
        start: int,
        end: int,
    ) -> list[pd.DataFrame]:
        """The rows of [start, end) in the archive's monthly files, as one page or none."""
        assert self._archive

        async def read(file: File) -> list[pd.DataFrame]:
            return [page async for page in rows(symbol, file)]

        files, perpetual = files_between(start, end, "monthly"), self._settings.perpetual
        if perpetual:  # Most are asked for a time before they were listed.
            files = await self._archive.months(symbol, start, end)
        found = await run_all(map(read, files))
        # The live service, which tries once, must not stop buying a young contract for this.
        if files and self._archive.is_down and not (perpetual and self._attempts == 1):
            what = f"any earlier {symbol}" if perpetual else f"the delisted {symbol}"
            raise Unreachable(f"cannot reach the archive, which alone has {what}")
        if not (pages := [page for pages in found for page in pages]):
            return []
        table = pd.concat(pages).drop_duplicates("time")
        return [table[((times := nanoseconds(table["time"])) >= start) & (times < end)]]

    async def _candles(
        self, symbol: str, start: int, end: int, now: int, periods: Sequence[Period]
    ) -> AsyncIterator[pd.DataFrame]:
        """From the files of the first period, and from the other sources wherever they lack."""
        if not periods:
            async for page in self._rest_candles(symbol, start, end):
                yield page
            return
        period, others = periods[0], periods[1:]
        files = files_between(start, end, period)
        for index in range(0, len(files), _AT_ONCE):
            found = await run_all(
                self._archived_candles(
                    symbol, file, max(start, file.start), min(end, file.end), now
                )
                for file in files[index : index + _AT_ONCE]
            )
            for run in _unbroken_runs([page for pages in found for page in pages]):
                times = nanoseconds(run["time"])
                if start < times[0]:
                    async for page in self._candles(symbol, start, int(times[0]), now, others):
                        yield page
                yield run
                start = int(times[-1]) + MINUTE
        if start < end:
            async for page in self._candles(symbol, start, end, now, others):
                yield page

    async def _archived_candles(
        self, symbol: str, file: File, start: int, end: int, now: int
    ) -> list[pd.DataFrame]:
        if not self._archive or file.end > now or end - start < _WORTH_FOR_CANDLES[file.period]:
            return []
        return [
            page[((times := nanoseconds(page["time"])) >= start) & (times < end)]
            async for page in self._archive.candles(symbol, file, MINUTE)
        ]

    async def _rest_candles(self, symbol: str, start: int, end: int) -> AsyncIterator[pd.DataFrame]:
        step = PAGE * MINUTE
        opens = range(start, end, step)
        for index in range(0, len(opens), _AT_ONCE):
            pages = await run_all(
                self._ask(partial(self._rest.klines, symbol, first, min(first + step, end)))
                for first in opens[index : index + _AT_ONCE]
            )
            yield candles_from(np.concatenate(pages))

    async def _archived_trades(
        self, symbol: str, file: File, next_id: int, end: int
    ) -> AsyncIterator[pd.DataFrame]:
        if not self._archive:
            return
        async with aclosing(self._archive.trades(symbol, file)) as pages:
            async for page in pages:
                page = page[page["id"] >= next_id].drop_duplicates("id")
                sound = page["id"].to_numpy() == next_id + np.arange(len(page))
                sound = np.logical_and.accumulate(sound & (nanoseconds(page["time"]) < end))
                if sound.any():
                    next_id += int(sound.sum())
                    yield page[sound].reset_index(drop=True)
                if not sound.all():
                    return

    async def _rest_trades(self, first: Tick, end: int) -> list[Tick]:
        ticks = [first]
        while len(ticks) < _REST_TRADES_A_PAGE:
            page = await self._ask(partial(self._rest.trades_from, first.symbol, ticks[-1].id + 1))
            wanted = [tick for tick in page if tick.time < end]
            ticks += wanted
            if len(wanted) < PAGE:
                break
        return ticks

    async def _settle(self, end: int, now: int) -> None:
        """REST reads a database that lags: let it catch up with a span that has only just ended."""
        await asyncio.sleep(max(0, end + self._settings.margin - now) / SECOND)

    async def _ask(self, call: Callable[[], Awaitable[T]]) -> T:
        return await retry(call, self._settings.max_backoff, self._attempts)


def _unbroken_runs(pages: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """A hole may be a halt or a fault of the file. Only another source can tell."""
    if not any(len(page) for page in pages):
        return []
    candles = pd.concat(pages).drop_duplicates("time").sort_values("time")
    cuts = np.flatnonzero(np.diff(nanoseconds(candles["time"])) != MINUTE) + 1
    return [candles.iloc[a:b] for a, b in zip([0, *cuts], [*cuts, len(candles)], strict=True)]
