"""One symbol's trades by time: streamed where they can be trusted, and otherwise fetched.

Ids mean different things on different exchanges, and each symbol may have a socket of its own. So a
lane vouches only for itself: up to its last trade, or up to when REST last showed nothing newer.
"""

import asyncio
import logging
import math
import time
from collections import deque
from itertools import pairwise
from typing import Any

from service.feeds.merge import Lane, Merge
from service.feeds.outages import Backoff, Outage
from service.feeds.protocol import Tick
from service.feeds.settings import FeedSettings
from service.feeds.through_ccxt.exchange import TRADES_KEPT, Exchange
from strategy.times import HOUR, MILLISECOND, MINUTE, SECOND, floor

log = logging.getLogger(__name__)

# Some exchanges answer for the hour after `since` only, so an empty page is not the end.
_WINDOW = HOUR - MINUTE
_SMALLEST_PAGE = 60
_LOWEST_ID = 10**18
_SIDES = {"buy": 1, "sell": -1}


class TimeLane(Lane):
    """A tick's id is its time in nanoseconds, plus its place among that millisecond's trades."""

    def __init__(
        self, symbol: str, since: int, last_id: int | None, exchange: Exchange, feed: FeedSettings
    ) -> None:
        super().__init__(symbol)
        self._exchange, self._settings = exchange, feed
        # A lower id is an imported file's, and says nothing about time.
        self._first_id = last_id + 1 if last_id and last_id >= _LOWEST_ID else since
        # Beginning a little early shows whether the exchange's memory reaches back far enough.
        self._cursor = floor(self._first_id, MINUTE) - MINUTE
        self._last_time = 0
        self._last_ids: list[object] = []
        """The exchange's own ids of the trades at `_last_time`."""
        self._counts_by_one = True
        self._joined = False
        """Whether the stream is known to carry on from the last trade."""
        self._inbox: deque[Any] = deque(maxlen=TRADES_KEPT)

    async def listen(self) -> None:
        backoff, streaming = Backoff(self._settings.max_backoff), True
        sockets: set[object] = set()
        while True:
            try:
                trades = await self._exchange.streamed_trades(self.symbol)
            except Outage as outage:
                if streaming:
                    log.warning("Polling for %s until its stream is back: %s", self.symbol, outage)
                streaming = False
                self._rejoin()
                await backoff.wait()
                continue
            backoff.reset()
            streaming = True
            # ccxt redials in silence if the link broke between two calls.
            before, sockets = sockets, self._exchange.sockets
            redialled = not before <= sockets
            if redialled or len(self._inbox) + len(trades) >= TRADES_KEPT:
                self._rejoin()
            self._inbox.extend(trades)
            self.changed.set()

    async def keep_level(self, merge: Merge) -> None:
        backoff = Backoff(self._settings.max_backoff)
        while True:
            try:
                await self._catch_up(merge)
            except Outage as outage:
                merge.report(self.symbol, str(outage))
                await backoff.wait(outage.wait)
                continue
            merge.report(self.symbol, None)
            backoff.reset()
            await self._ride_stream(merge)

    def _rejoin(self) -> None:
        self._joined = False
        self._inbox.clear()

    async def _ride_stream(self, merge: Merge) -> None:
        """Until the stream has a gap, or has been quiet for a heartbeat."""
        heartbeat = self._settings.heartbeat / SECOND
        due = time.monotonic() + heartbeat
        while (left := due - time.monotonic()) > 0:
            await self._room()
            while self._inbox and not self.full:
                trade = self._inbox[0]
                if self._is_new(trade):
                    if not self._follows(trade):
                        await asyncio.sleep(heartbeat / 4)  # REST may lag behind the stream.
                        return
                    self._accept(merge, trade)
                    due = time.monotonic() + heartbeat
                self._joined = True
                self._inbox.popleft()
            if not self._inbox:
                await self.change(left)

    async def _catch_up(self, merge: Merge) -> None:
        now = await self._exchange.time()
        merge.set_clock(now)
        settled = now - self._settings.margin
        while True:
            await self._room()
            start = self._cursor
            if page := await self._page(merge, start, now):
                for trade in page:
                    if self._is_new(trade):
                        self._accept(merge, trade)
                if self._last_time >= settled:
                    return
            elif start + _WINDOW < settled:
                self._cursor = start + _WINDOW
                merge.advance(self, self._cursor)
            else:
                merge.advance(self, settled)
                return

    async def _page(self, merge: Merge, start: int, now: int) -> Any:
        """The trades from `start` on, unless none of them is new.

        Each page begins at the last trade's own millisecond, which others may share.
        """
        page = await self._exchange.trades(self.symbol, start, now)
        if len(page) > 1:
            numbers = [_number(trade["id"]) for trade in page]
            self._counts_by_one = all(b == a + 1 for a, b in pairwise(numbers))
        if any(map(self._is_new, page)):
            whole = await self._reaches_back(start, page[0])
        elif len(page) >= _SMALLEST_PAGE:
            # One millisecond may have filled the page, hiding the rest of itself and all after it.
            page = await self._exchange.trades(self.symbol, start + MILLISECOND, now)
            page = [trade for trade in page if self._is_new(trade)]
            whole = not page or self._follows_by_id(page[0])
        else:
            return []
        if not whole and (first := _time(page[0])) >= self._first_id:
            lost_from = max(start, floor(self._first_id, MILLISECOND))
            merge.lost(self.symbol, lost_from, first + MILLISECOND)
        return page

    async def _reaches_back(self, start: int, first: Any) -> bool:
        """Some exchanges give only their latest trades, whatever time is asked for."""
        if not self._is_new(first) or self._follows_by_id(first) or _time(first) < self._first_id:
            return True
        if start == self._last_time:
            return False
        skipped = range(start // MILLISECOND, floor(_time(first), MINUTE) // MILLISECOND)
        candles = await self._exchange.candles(self.symbol, start)
        return not any(row[0] in skipped and row[5] for row in candles)

    async def _room(self) -> None:
        while self.full:
            await self.change()

    def _is_new(self, trade: Any) -> bool:
        if _time(trade) == self._last_time:
            return _identity(trade) not in self._last_ids
        return _time(trade) > self._last_time

    def _follows(self, trade: Any) -> bool:
        if self._counts_by_one and self._last_ids:
            return self._follows_by_id(trade)
        return self._joined

    def _follows_by_id(self, trade: Any) -> bool:
        return any(_number(trade["id"]) == _number(last) + 1 for last in self._last_ids[-1:])

    def _accept(self, merge: Merge, trade: Any) -> None:
        moment = _time(trade)
        if moment != self._last_time:
            self._last_time, self._last_ids = moment, []
        tick_id = moment + len(self._last_ids)
        self._last_ids.append(_identity(trade))
        self._cursor = max(self._cursor, moment)
        if tick_id >= self._first_id:
            price, size = trade["price"] or 0.0, trade["amount"] or 0.0
            side = _SIDES.get(trade["side"], 0)
            merge.add(self, Tick(moment, self.symbol, tick_id, price, size, side))
            merge.advance(self, moment)


def _time(trade: Any) -> int:
    return int(trade["timestamp"]) * MILLISECOND


def _identity(trade: Any) -> object:
    return trade["id"] or (trade["price"], trade["amount"], trade["side"])


def _number(trade_id: object) -> float:
    """NaN, which follows nothing, for an id that is not a number."""
    return int(trade_id) if isinstance(trade_id, str) and trade_id.isdecimal() else math.nan
