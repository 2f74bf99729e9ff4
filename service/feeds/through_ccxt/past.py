"""Paging through an exchange's past, as far back as it goes."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple

from pennant.service.feeds.through_ccxt.exchange import Exchange, Refused
from pennant.service.feeds.through_ccxt.trades import Trade
from pennant.strategy.times import HOUR, MILLISECOND, MINUTE, SECOND, floor, iso

log = logging.getLogger(__name__)

# Some exchanges answer for the hour after `since` only, so an empty page is not the end.
_WINDOW = HOUR - MINUTE
# Paging backwards delivers nothing until it is done. Candles stand in for what lies further back.
_MOST_PAGES_BACK = 40
_SMALLEST_PAGE = 60


class Page(NamedTuple):
    trades: list[Trade]
    whole: int = 0
    """With this page, all that can be had before this time has been given."""
    lost: tuple[int, int] | None = None


async def trades_since(
    exchange: Exchange, symbol: str, start: int, sound: Callable[[Trade], bool]
) -> AsyncGenerator[Page]:
    """Every `sound` trade that REST has from `start` on, and some before. The newest go first."""

    async def fetch(*query: Any) -> list[Trade]:
        return [trade for trade in await exchange.trades(symbol, *query) if sound(trade)]

    venue, latest = exchange.venue, await fetch()
    yield Page(latest)
    if not latest:
        return
    oldest = latest[0]
    if oldest.time >= start:
        if earlier := venue.earlier:
            pages = _backwards(lambda trade: fetch(None, earlier(trade)), start, oldest)
        elif later := venue.later:
            pages = _forwards(lambda at: fetch(at, later(at)), start, oldest, venue.keeps_all)
        else:
            pages = _only_the_latest(start, latest)
        try:
            async for page in pages:
                yield page
        except Refused as refusal:  # Asking for ever would keep the feed behind for ever.
            log.warning("%s", refusal)
            yield Page([], lost=(start, oldest.time + MILLISECOND))
    yield Page([], latest[-1].time)


async def _only_the_latest(start: int, latest: list[Trade]) -> AsyncIterator[Page]:
    if len(latest) >= _SMALLEST_PAGE // 2:  # A page with room to spare holds all that there is.
        yield Page([], lost=(start, latest[0].time + MILLISECOND))


async def _backwards(
    before: Callable[[Trade], Awaitable[list[Trade]]], start: int, oldest: Trade
) -> AsyncIterator[Page]:
    for _ in range(_MOST_PAGES_BACK):
        page = await before(oldest)
        yield Page(page)
        if page and page[0][:2] < oldest[:2]:
            oldest = page[0]
        elif len(page) < _SMALLEST_PAGE:
            return
        else:  # Where paging is by the second, one that fills a page hides its own beginning.
            second = floor(oldest.time, SECOND)
            yield Page([], lost=(second, oldest.time + MILLISECOND))
            oldest = oldest._replace(time=second - MILLISECOND)
        if oldest.time < start:
            return
    yield Page([], lost=(start, oldest.time + MILLISECOND))


async def _forwards(
    since: Callable[[int], Awaitable[list[Trade]]], start: int, goal: Trade, trusted: bool
) -> AsyncIterator[Page]:
    """Each page begins at the last trade's own millisecond, which others may share."""
    at = start
    while at <= goal.time:
        page = await since(at)
        if not page:
            at += _WINDOW
            continue
        if not trusted and page[0].time >= goal.time:
            break  # It gives only its latest trades, whatever time is asked for.
        trusted, last = True, page[-1].time
        if last > at:
            yield Page(page, last)
        else:
            crowded = len(page) >= _SMALLEST_PAGE
            yield Page(page, at + MILLISECOND, (at, at + MILLISECOND) if crowded else None)
        at = max(last, at + MILLISECOND)
    if not trusted:
        yield Page([], lost=(start, goal.time + MILLISECOND))


async def candles_between(
    page_at: Callable[[int], Awaitable[Any]],
    size: int,
    symbol: str,
    start: int,
    end: int,
    bar: int,
    newest: int | None = None,
) -> AsyncIterator[list[Any]]:
    """Pages of ccxt's rows. `page_at` raises `Refused` for a time that is not to be had.

    If the candle at `newest` is refused too, the fault is the coin's, and `Refused` is raised.
    """
    while start < end:
        try:
            page = await page_at(start)
        except Refused as refusal:
            start, page = await _oldest_allowed(page_at, start, end, bar)
            if newest and start == end:
                await page_at(newest)
            log.warning("%s has no candles before %s: %s", symbol, iso(start), refusal)
        yield [row for row in page if start <= row[0] * MILLISECOND < end]
        # An empty page may mean only that the coin was not listed yet.
        start = max(start, page[-1][0] * MILLISECOND) + bar if page else start + size * bar


async def _oldest_allowed(
    page_at: Callable[[int], Awaitable[Any]], refused: int, end: int, bar: int
) -> tuple[int, Any]:
    """A start and its page, found by halving. If the last candle is refused too, `end`."""
    allowed, page, guess = end, [], end - bar
    while guess > refused:
        try:
            page, allowed = await page_at(guess), guess
        except Refused:
            refused = guess
        guess = floor((refused + allowed) // 2, bar)
    return allowed, page
