"""History on demand, for the command line and for backtests."""

import asyncio
import logging
import time
from collections.abc import Sequence

from pennant.service.config.feed import FeedSettings
from pennant.service.feeds import open_feed
from pennant.service.feeds.history import fill_candles, fill_ticks
from pennant.service.feeds.protocol import Unreachable
from pennant.service.feeds.sources import source_name
from pennant.service.progress import Progress
from pennant.service.store import IMPORTED, Store
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE, floor, iso

log = logging.getLogger(__name__)

_ATTEMPTS = 8


def download(
    settings: FeedSettings,
    store: Store,
    symbols: Sequence[str],
    start: int,
    end: int,
    *,
    ticks: bool,
    progress: Progress,
) -> None:
    """Store what is lacking of [start, end), up to the exchange's last full minute."""

    async def fetch() -> None:
        feed = open_feed(settings, attempts=_ATTEMPTS)
        try:
            present = floor(await feed.open(symbols), MINUTE)
            if start >= present:
                raise PennantError(
                    f"the range starts at {iso(start)}, but it is only {iso(present)} at the "
                    "exchange; give an earlier start"
                )
            fill = fill_ticks if ticks else fill_candles
            try:
                await fill(feed, store, symbols, start, min(end, present), progress)
            except Unreachable as error:
                raise Unreachable(
                    f"{error}. What came so far is stored; run the command again to go on"
                ) from None
        finally:
            await feed.close()

    source = source_name(settings)
    for series in store.series():
        if series.symbol in symbols and series.source not in (source, IMPORTED):
            raise PennantError(
                f"the stored {series.symbol} comes from {series.source}, and two markets are never "
                f"spliced under one symbol; use another --data folder for {source}"
            )
    asyncio.run(fetch())


def fetch_missing(
    settings: FeedSettings,
    store: Store,
    symbols: Sequence[str],
    start: int,
    end: int,
    progress: Progress,
) -> None:
    """Top up, with candles, those of the stored `symbols` that came from this very exchange.

    If the exchange cannot help, that is logged, and the caller goes on with what is stored.
    """
    source = source_name(settings)
    # The local clock only spares a request here. The exchange's own decides what is fetched.
    end = min(end, floor(time.time_ns(), MINUTE))
    lacking = [
        series.symbol
        for series in store.series()
        if series.symbol in symbols
        and series.source == source
        and store.missing(series.symbol, start, end)
    ]
    if lacking:
        try:
            download(settings, store, lacking, start, end, ticks=False, progress=progress)
        except PennantError as error:
            log.warning("Using only what is stored of %s: %s", ", ".join(lacking), error)
