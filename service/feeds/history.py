"""Filling the store with what it lacks, from a feed's past."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence

import pandas as pd

from pennant.service.concurrency import run_all
from pennant.service.feeds.protocol import Feed, FeedError, FullHistory
from pennant.service.progress import Progress
from pennant.service.store import IMPORTED, Store
from pennant.strategy.bars import nanoseconds, valid_ticks
from pennant.strategy.times import DAY, MINUTE, ceil, floor

log = logging.getLogger(__name__)

Span = tuple[int, int]
Pages = Callable[[str, int, int], AsyncIterator[pd.DataFrame]]
_SYMBOLS_AT_ONCE = {False: 8, True: 3}


async def fill_candles(
    feed: Feed, store: Store, symbols: Sequence[str], start: int, end: int, progress: Progress
) -> None:
    """Store the one-minute candles of [start, end) that the store lacks and the exchange has."""
    await _Fill(feed, feed.candles, store, False, progress).run(symbols, start, end)


async def fill_ticks(
    feed: Feed, store: Store, symbols: Sequence[str], start: int, end: int, progress: Progress
) -> None:
    """Store the trades of [start, end) that the store lacks."""
    if not isinstance(feed, FullHistory):
        raise FeedError(
            f"past ticks can be had from binance only, not from {feed.source}; leave out --ticks "
            "for candles, or load the exchange's own files with `pennant import`"
        )
    await _Fill(feed, feed.trades, store, True, progress).run(symbols, start, end)


class _Fill:
    def __init__(
        self, feed: Feed, pages: Pages, store: Store, ticks: bool, progress: Progress
    ) -> None:
        self._feed, self._pages, self._store = feed, pages, store
        self._ticks, self._progress = ticks, progress
        self._stage = f"Fetching {'ticks' if ticks else 'candles'} from {feed.source}"
        self._slots = asyncio.Semaphore(_SYMBOLS_AT_ONCE[ticks])
        self._writing = asyncio.Lock()
        self._wanted = self._done = 0

    async def run(self, symbols: Sequence[str], start: int, end: int) -> None:
        spans = await asyncio.to_thread(self._missing, symbols, start, end)
        if any(spans.values()) and isinstance(self._feed, FullHistory):
            # What has not happened yet must not be recorded as having had no trades.
            end = min(end, floor(await self._feed.time(), MINUTE))
            spans = await asyncio.to_thread(self._missing, symbols, start, end)
        self._wanted = sum(b - a for each in spans.values() for a, b in each)
        if self._wanted:
            self._progress(self._stage, 0)
            await self._check_imported([symbol for symbol in symbols if spans[symbol]])
            await run_all(self._fill(symbol, each) for symbol, each in spans.items())

    def _missing(self, symbols: Sequence[str], start: int, end: int) -> dict[str, list[Span]]:
        """In whole minutes."""
        found: dict[str, list[Span]] = {symbol: [] for symbol in symbols}
        for symbol, spans in found.items():
            for a, b in self._store.missing(symbol, start, end, self._ticks):
                a, b = floor(a, MINUTE), ceil(b, MINUTE)
                if spans and a <= spans[-1][1]:
                    a = spans.pop()[0]
                spans.append((a, b))
        return found

    async def _check_imported(self, symbols: Sequence[str]) -> None:
        """The store lets an exchange add to imported files only once they agree on some bars."""
        for series in await asyncio.to_thread(self._store.series):
            if series.symbol in symbols and series.source == IMPORTED:
                start = max(series.first, series.last - max(DAY // 2, 3 * series.bar))
                pages = [p async for p in self._feed.candles(series.symbol, start, series.last)]
                if pages:
                    shared = {series.symbol: pd.concat(pages)}
                    source = self._feed.source
                    await asyncio.to_thread(self._store.add_candles, shared, MINUTE, source)

    async def _fill(self, symbol: str, spans: list[Span]) -> None:
        async with self._slots:
            for start, end in spans:
                await self._fill_span(symbol, start, end)

    async def _fill_span(self, symbol: str, start: int, end: int) -> None:
        # Other feeds may have forgotten their past: they vouch only for what lies between rows.
        whole = isinstance(self._feed, FullHistory)
        covered_from, reached = start if whole else None, start
        async for page in self._pages(symbol, start, end):
            if page.empty:
                continue
            times = nanoseconds(page["time"])
            covered_from = int(times[0]) if covered_from is None else covered_from
            # More trades may share the last one's millisecond.
            until = int(times[-1]) + (0 if self._ticks else MINUTE)
            await self._write(symbol, page, (covered_from, until))
            self._advance(until - reached)
            reached = until
        if whole and reached < end:
            await self._write(symbol, None, (start, end))
        self._advance(end - reached)

    async def _write(self, symbol: str, page: pd.DataFrame | None, covers: Span) -> None:
        def write() -> None:
            with self._store.change(self._feed.source) as change:
                if page is not None and self._ticks:
                    if set_aside := int((~valid_ticks(page)).sum()):
                        log.info("Set aside %d voided or unpriced trades of %s", set_aside, symbol)
                    change.add_ticks(symbol, page, covers)
                elif page is not None:
                    change.add_candles(symbol, page, MINUTE)
                change.mark_covered(symbol, *covers, self._ticks)

        async with self._writing:
            await asyncio.to_thread(write)

    def _advance(self, duration: int) -> None:
        self._done += duration
        self._progress(self._stage, self._done / self._wanted)
