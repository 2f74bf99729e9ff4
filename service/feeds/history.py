"""Filling the store with what it lacks, from a feed's past."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from pennant.service.concurrency import run_all
from pennant.service.feeds.funding import fill_funding, unfunded
from pennant.service.feeds.protocol import INTERVALS, Feed, FeedError, FullHistory, Unlisted
from pennant.service.progress import Progress
from pennant.service.store import IMPORTED, Store
from pennant.service.store.coverage import joined, without
from pennant.service.store.parts import LATEST
from pennant.strategy.data.bars import nanoseconds, valid_ticks
from pennant.strategy.deferred import pd
from pennant.strategy.times import DAY, MINUTE, ceil, floor
from pennant.strategy.wording import some_of

log = logging.getLogger(__name__)

Span = tuple[int, int]
Wanted = Mapping[str, Sequence[Span]]
Pages = Callable[[str, int, int], AsyncIterator["pd.DataFrame"]]
_SYMBOLS_AT_ONCE = {False: 8, True: 3}


def candle_length(bar: int) -> int:
    """The longest of the exchanges' candles that can make such bars."""
    return max((length for length in INTERVALS if not bar % length), default=MINUTE)


async def fill_candles(
    feed: Feed,
    store: Store,
    symbols: Sequence[str],
    start: int,
    end: int,
    progress: Progress,
    bar: int = MINUTE,
) -> None:
    """Store the candles that the bars in [start, end) lack, as far as the exchange has them."""
    await fill_spans(feed, store, {symbol: [(start, end)] for symbol in symbols}, progress, bar)


async def fill_spans(
    feed: Feed,
    store: Store,
    wanted: Wanted,
    progress: Progress,
    bar: int,
    funded: bool = True,
    failed: dict[str, FeedError] | None = None,
) -> None:
    """`fill_candles`, with each symbol's own spans.

    A perpetual's funding comes too, unless `funded` is false.
    If `failed` is given, a symbol's error is put there, and the other symbols go on.
    """
    pages = partial(feed.candles, bar=candle_length(bar))
    await _Fill(feed, pages, store, False, bar, progress, failed).run(wanted, funded)


async def fill_ticks(
    feed: Feed, store: Store, symbols: Sequence[str], start: int, end: int, progress: Progress
) -> None:
    """Store the trades of [start, end) that the store lacks."""
    if not isinstance(feed, FullHistory):
        raise FeedError(
            f"past ticks can be had from binance only, not from {feed.source}; leave out --ticks "
            "for candles, or load the exchange's own files with `pennant import`"
        )
    wanted = {symbol: [(start, end)] for symbol in symbols}
    await _Fill(feed, feed.trades, store, True, MINUTE, progress).run(wanted, True)


def to_fetch(store: Store, wanted: Wanted, bar: int, now: int, ticks: bool = False) -> Wanted:
    """What is missing and may be had, in whole candles that have closed by `now`."""
    length, found = candle_length(bar), {}
    with store.connected() as store:
        for symbol, spans in wanted.items():
            missing = [gap for span in spans for gap in store.missing(symbol, *span, ticks, bar)]
            whole = joined(
                (floor(a, length), min(ceil(b, length), floor(now, length))) for a, b in missing
            )
            if whole and (whole := without(whole, store.forgotten(symbol, length))):
                found[symbol] = whole
    return found


@dataclass
class _Fill:
    """One run of fetching and storing, for several symbols at once."""

    feed: Feed
    pages: Pages
    store: Store
    ticks: bool
    bar: int
    progress: Progress
    failed: dict[str, FeedError] | None = None

    def __post_init__(self) -> None:
        self._length = candle_length(self.bar)
        self._slots = asyncio.Semaphore(_SYMBOLS_AT_ONCE[self.ticks])
        self._writing = asyncio.Lock()
        self._wanted = self._done = 0
        self._unlisted: set[str] = set()

    async def run(self, wanted: Wanted, funded: bool) -> None:
        missing = partial(to_fetch, self.store, bar=self.bar, ticks=self.ticks)
        if spans := await asyncio.to_thread(missing, wanted, now=LATEST):
            # What has not happened yet must not be recorded as having had no trades.
            now = floor(await self.feed.time(), self._length)
            spans = {s: without(list(each), [(now, LATEST)]) for s, each in spans.items()}
        self._wanted = sum(b - a for each in spans.values() for a, b in each)
        if self._wanted:
            self._advance(0)
            await self._check_imported([symbol for symbol in spans if spans[symbol]])
            await run_all(self._fill(symbol, each) for symbol, each in spans.items())
        if self._unlisted:
            names = some_of(sorted(self._unlisted))
            log.warning("%s no longer lists %s; using what is stored", self.feed.source, names)
        if funded and self.feed.perpetual:
            await self._fund(wanted)

    async def _fund(self, wanted: Wanted) -> None:
        skipped, now, done = {*self._unlisted, *(self.failed or ())}, await self.feed.time(), 0

        async def fund(symbol: str) -> None:
            nonlocal done
            async with self._slots:
                spans = await asyncio.to_thread(unfunded, self.store, symbol, wanted[symbol], now)
                with self._noting_failure(symbol):
                    for span in spans:
                        self.progress(
                            f"Fetching funding from {self.feed.source}", done / len(wanted)
                        )
                        await fill_funding(self.feed, self.store, symbol, span, self._length, now)
            done += 1

        await run_all(fund(symbol) for symbol in wanted if symbol not in skipped)

    async def _check_imported(self, symbols: Sequence[str]) -> None:
        """The store lets an exchange add to imported files only once they agree on some bars."""
        for series in await asyncio.to_thread(self.store.series, symbols):
            if series.source == IMPORTED:
                start = max(series.first, series.last - max(DAY // 2, 3 * series.bar))
                length = candle_length(series.bar)
                pages = self.feed.candles(series.symbol, start, series.last, length)
                with self._noting_failure(series.symbol):
                    if found := [page async for page in pages]:
                        shared = {series.symbol: pd.concat(found)}
                        source = self.feed.source
                        await asyncio.to_thread(self.store.add_candles, shared, length, source)

    @contextmanager
    def _noting_failure(self, symbol: str) -> Iterator[None]:
        try:
            yield
        except FeedError as error:
            if self.failed is None:
                raise
            self.failed[symbol] = error

    async def _fill(self, symbol: str, spans: Sequence[Span]) -> None:
        async with self._slots:
            for start, end in spans:
                if symbol in (self.failed or ()):
                    return
                with self._noting_failure(symbol):
                    try:
                        await self._fill_span(symbol, start, end)
                    except Unlisted:  # The span stays missing, for an archive to fill one day.
                        self._unlisted.add(symbol)
                        self._advance(end - start)

    async def _fill_span(self, symbol: str, start: int, end: int) -> None:
        # Other feeds may have forgotten their past: they vouch only for what lies between rows.
        whole = isinstance(self.feed, FullHistory)
        covered_from, reached = start if whole else None, start
        async for page in self.pages(symbol, start, end):
            if page.empty:
                continue
            times = nanoseconds(page["time"])
            covered_from = int(times[0]) if covered_from is None else covered_from
            # More trades may share the last one's millisecond.
            until = int(times[-1]) + (0 if self.ticks else self._length)
            await self._write(symbol, page, (covered_from, until))
            self._advance(until - reached)
            reached = until
        if whole and reached < end:
            await self._write(symbol, None, (start, end))
        elif not whole and self._length > MINUTE:
            await asyncio.to_thread(self._note_oldest, symbol, start, covered_from or end)
        self._advance(end - reached)

    def _note_oldest(self, symbol: str, start: int, first: int) -> None:
        """Silence counts only before a candle that was given: otherwise it may be a fault."""
        if start < first and not self.store.missing(symbol, first, first + 1, bar=self._length):
            self.store.mark_forgotten(symbol, self._length, start, first)

    async def _write(self, symbol: str, page: pd.DataFrame | None, covers: Span) -> None:
        def write() -> None:
            with self.store.change(self.feed.source) as change:
                if page is not None and self.ticks:
                    if set_aside := int((~valid_ticks(page)).sum()):
                        log.info("Set aside %d voided or unpriced trades of %s", set_aside, symbol)
                    change.add_ticks(symbol, page, covers)
                elif page is not None:
                    # A dead contract goes on printing flat candles, which must not look like life.
                    real = page[page["volume"] > 0] if self.feed.perpetual else page
                    change.add_candles(symbol, real, self._length)
                change.mark_covered(symbol, *covers, self.ticks, self._length)

        async with self._writing:
            await asyncio.to_thread(write)

    def _advance(self, duration: int) -> None:
        self._done += duration
        what = "ticks" if self.ticks else f"{INTERVALS[self._length]} candles"
        self.progress(f"Fetching {what} from {self.feed.source}", self._done / self._wanted)
