"""Fetching a contract's funding payments, and storing those of the time in which it traded."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

import numpy as np

from pennant.service.feeds.protocol import Feed
from pennant.service.store import Store
from pennant.service.store.coverage import Span
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.data.funding import payment_times
from pennant.strategy.deferred import pd
from pennant.strategy.times import DAY, HOUR, MINUTE, floor

LATEST_ARRIVAL = 5 * MINUTE
"""A payment is taken to be in the exchange's record this long after it was due."""


async def payments_between(feed: Feed, symbol: str, start: int, end: int) -> pd.DataFrame:
    """Those due in (start, end], however early or late their stamps are."""
    rows = await feed.funding(symbol, start - MINUTE, end + MINUTE)
    due = payment_times(nanoseconds(rows["time"]))
    return rows[(due > start) & (due <= end) & np.isfinite(rows["value"])]


def unfunded(store: Store, symbol: str, spans: Sequence[Span], now: int) -> list[Span]:
    """What is still to be asked for. The last hour alone is not worth one of the few requests."""
    missing = (gap for start, end in spans for gap in store.missing_funding(symbol, start, end))
    return [(a, min(b, now)) for a, b in missing if a < floor(now - LATEST_ARRIVAL, HOUR)]


async def fill_funding(
    feed: Feed, store: Store, symbol: str, span: Span, bar: int, now: int
) -> None:
    """Store the payments of a span whose bars are stored already."""
    (start, end), rows = span, await payments_between(feed, symbol, *span)

    def write() -> None:
        bars = store.bars(symbol, bar, start - DAY, end + DAY)
        closes = nanoseconds(bars["time"][bars["volume"] > 0]) + bar
        times = payment_times(nanoseconds(rows["time"]))
        place = np.searchsorted(closes, times)
        before, after = np.append(0, closes)[place], np.append(closes, 2**62)[place]
        # A dead contract goes on reporting a rate, so a payment needs a trade within a day on each
        # side. Near the span's start, where the store may begin, the later one is enough.
        was, will = times - before <= DAY, after - times <= DAY
        alive = (will & (was | (times - DAY < start))) | (after - times < bar)
        # Near its end a trade must be recent. Otherwise a later download decides.
        last = was & (times + DAY > end)
        alive |= last & (times - before < max(bar, HOUR))
        decided = min([end, now - LATEST_ARRIVAL, *(times[last & ~alive] - MINUTE).tolist()])
        with store.change(feed.source) as change:
            change.mark_funded(symbol, start, decided)
            change.add_funding(symbol, rows[alive])

    await asyncio.to_thread(write)
