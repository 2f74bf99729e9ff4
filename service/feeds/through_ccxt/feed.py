"""A feed from any exchange that ccxt can stream."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pennant.service.concurrency import run_all
from pennant.service.config.feed import FeedSettings
from pennant.service.feeds.clock import Clock
from pennant.service.feeds.listing import Listing
from pennant.service.feeds.merge import Merge
from pennant.service.feeds.outages import Outage, first_contact, retry
from pennant.service.feeds.protocol import INTERVALS, Batch, FeedError, Tick, Unreachable
from pennant.service.feeds.sources import source_name
from pennant.service.feeds.through_ccxt.exchange import PAYMENTS_A_PAGE, Delisted, Exchange, Refused
from pennant.service.feeds.through_ccxt.lane import TimeLane
from pennant.service.feeds.through_ccxt.past import candles_between
from pennant.service.feeds.through_ccxt.sockets import Sockets
from pennant.service.feeds.through_ccxt.trades import summed
from pennant.strategy.data.bars import Rows, as_frame, timestamps
from pennant.strategy.times import MILLISECOND, MINUTE, SECOND, ceil, floor

log = logging.getLogger(__name__)

_COLUMNS = ["time", "open", "high", "low", "close", "volume"]
_CANDLES_A_PAGE = 5000
_CLOCK_SECONDS = 600


class CcxtFeed:
    def __init__(self, settings: FeedSettings, attempts: int | None, clock: Clock) -> None:
        self.source, self.quote = source_name(settings), settings.quote
        self._settings, self._clock, self.perpetual = settings, clock, settings.perpetual
        self._exchange = Exchange(settings)
        self._ask = partial(retry, longest=settings.max_backoff, attempts=attempts)
        self._following: list[asyncio.Task[object]] = []
        self._now = 0
        self._named: Sequence[str] = ()
        self.seconds_a_request: float = self._exchange.api.rateLimit / 1000

    async def open(self, symbols: Sequence[str]) -> int:
        self._named = symbols
        check, longest = partial(self._exchange.check, symbols), self._settings.max_backoff
        await first_contact(check, longest)
        self._clock.set(now := await first_contact(self._exchange.time, longest))
        return now

    async def time(self) -> int:
        self._now = await self._ask(self._exchange.time)
        return self._now

    async def listings(self, symbols: Sequence[str] = ()) -> Mapping[str, Listing]:
        return await self._ask(self._exchange.listings)

    async def turnover(self) -> Mapping[str, float]:
        return await self._ask(self._exchange.turnover)

    async def candles(
        self, symbol: str, start: int, end: int, bar: int = MINUTE
    ) -> AsyncIterator[pd.DataFrame]:
        # Many pairs are asked for their days, and one reading of the clock does for all.
        now = self._now if end + self._settings.margin <= self._now else await self.time()
        start, end = ceil(start, bar), min(end, floor(now, bar))
        # The last candle may still be on its way into the exchange's database.
        await asyncio.sleep(max(0, end + self._settings.margin - now) / SECOND)
        page_at, size = partial(self._candle_page, symbol, bar), self._exchange.candles_a_page
        rows: list[Any] = []
        # Among all the pairs that are ranked, one that is always refused must not stop the rest.
        newest = floor(now, bar) - bar if symbol in self._named else None
        try:
            async for page in candles_between(page_at, size, symbol, start, end, bar, newest):
                if any(row[0] * MILLISECOND % bar for row in page):
                    raise FeedError(
                        f"{self.source}'s {INTERVALS[bar]} candles do not keep to the UTC clock; "
                        "choose another feed.exchange, or strategies with a shorter data.bar"
                    )
                rows += page
                if len(rows) >= _CANDLES_A_PAGE:
                    yield _bars(rows)
                    rows = []
        except Delisted as cause:
            log.warning("%s", cause)
        except Refused as refusal:
            raise Unreachable(f"{symbol}'s candles cannot be had: {refusal}") from None
        if rows:
            yield _bars(rows)

    async def funding(self, symbol: str, start: int, end: int) -> pd.DataFrame:
        rows: list[Any] = []
        with suppress(Delisted):
            while start < end:  # Each page has the newest of what is left.
                rows += (
                    page := await self._ask(partial(self._exchange.funding, symbol, start, end))
                )
                end = page[0]["timestamp"] * MILLISECOND if len(page) == PAYMENTS_A_PAGE else start
        times = np.array([row["timestamp"] for row in rows], np.int64) * MILLISECOND
        rates = np.array([row["fundingRate"] for row in rows], float)
        return pd.DataFrame({"time": timestamps(times), "value": rates})

    async def next_payments(self) -> Mapping[str, int]:
        return await self._ask(self._exchange.next_payments)

    async def latest_trades(self, symbol: str) -> list[Tick]:
        ask = partial(self._exchange.trades, symbol)
        trades = await first_contact(ask, self._settings.max_backoff)
        ticks, places = [], Counter[int]()
        for trade in summed(trades) if self._exchange.venue.count_field else trades:
            if trade.priced:
                ticks.append(trade.tick(symbol, places[trade.time]))
                places[trade.time] += 1
        return ticks

    def follow(self, symbols: Sequence[str], since: int) -> AsyncIterator[Batch]:
        lanes = [TimeLane(symbol, since, self._exchange, self._settings) for symbol in symbols]
        merge = Merge(lanes, since, window=0, clock=self._clock)
        sockets = Sockets(self._exchange, self._settings, self._clock.by_reading)
        work = sockets.run(), self._keep_time(), *(one.follow(merge, sockets) for one in lanes)
        link = asyncio.create_task(run_all(work))
        self._following = [*(task for task in self._following if not task.done()), link]
        return merge.batches(link)

    async def close(self) -> None:
        for task in self._following:
            task.cancel()
        await asyncio.gather(*self._following, return_exceptions=True)
        await self._exchange.close()

    async def _keep_time(self) -> None:
        """Two clocks drift apart only slowly, so a reading that fails is not missed."""
        while True:
            await asyncio.sleep(_CLOCK_SECONDS)
            with suppress(Outage, FeedError):
                self._clock.set(await self._exchange.time())

    async def _candle_page(self, symbol: str, bar: int, start: int) -> Any:
        """Outages are outlasted. A refusal is believed the second time."""

        async def attempt() -> Any:
            try:
                return await self._exchange.candles(symbol, start, bar)
            except Refused as refusal:
                return refusal

        for _ in range(2):
            if not isinstance(page := await self._ask(attempt), Refused):
                return page
        raise page


def _bars(rows: list[Any]) -> pd.DataFrame:
    found: Rows = dict(zip(_COLUMNS, np.array([row[:6] for row in rows], float).T, strict=True))
    opens = found["time"].astype(np.int64) * MILLISECOND
    return as_frame(found | {"time": opens, "from_ticks": np.zeros(len(rows), bool)})
