"""Binance's four REST endpoints, within its limit on request weight. Each call is one attempt."""

import asyncio
import json
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx

from pennant.service.feeds.binance.rows import MALFORMED, kline_table, listing_from, tick_from
from pennant.service.feeds.listing import Listing
from pennant.service.feeds.outages import Outage, blocked, heed_pause, rate_limited
from pennant.service.feeds.protocol import INTERVALS, FeedError, Tick
from pennant.service.feeds.sources import is_binance
from pennant.strategy.arrays import Floats
from pennant.strategy.times import MILLISECOND, MINUTE, ceil

T = TypeVar("T")
log = logging.getLogger(__name__)

PAGE = 1000
PAUSING = (403, 418, 429)
"""The statuses after which Binance must be left alone for a while."""
_WEIGHTS = {"time": 1, "exchangeInfo": 20, "klines": 2, "aggTrades": 4}
_INVALID_SYMBOL = -1121
_REQUESTS_AT_ONCE = 16
_LONGEST_REPLY_SECONDS = 20
"""For one page of a coin. The client's own time-out never ends a reply that trickles."""
_WINDOW_SECONDS = 60


class UnknownSymbol(FeedError):
    pass


class WeightBudget:
    """Counts over a sliding minute, which keeps within the limit wherever Binance cuts its own."""

    def __init__(self) -> None:
        self.limit = 6000
        self._spent: deque[tuple[float, int]] = deque()
        self._total = 0
        self._resume_at = 0.0

    def wait_before(self, weight: int, share: float) -> float:
        """Seconds until there may be room for a request that can use `share` of the limit."""
        now = time.monotonic()
        while self._spent and self._spent[0][0] <= now - _WINDOW_SECONDS:
            self._total -= self._spent.popleft()[1]
        wait = self._resume_at - now
        if self._spent and self._total + weight > share * self.limit:
            wait = max(wait, self._spent[0][0] + _WINDOW_SECONDS - now)
        return wait

    async def spend(self, weight: int, share: float) -> None:
        while (wait := self.wait_before(weight, share)) > 0:
            await asyncio.sleep(wait)
        self._add(weight)

    def observe(self, used: int) -> None:
        """Binance counts by address, so its figure includes other programs on this one."""
        if used > self._total:
            self._add(used - self._total)

    def pause(self, seconds: float) -> None:
        self._resume_at = max(self._resume_at, time.monotonic() + seconds)

    def _add(self, weight: int) -> None:
        self._spent.append((time.monotonic(), weight))
        self._total += weight


class Rest:
    """Uses up to `share` of a budget, which it may have in common with another."""

    def __init__(
        self, client: httpx.AsyncClient, url: str, budget: WeightBudget, share: float
    ) -> None:
        self._client, self._url, self._budget, self._share = client, url, budget, share
        self.host = urlsplit(url).netloc
        self._slots = asyncio.Semaphore(_REQUESTS_AT_ONCE)

    async def time(self) -> int:
        return await self._get("time", {}, lambda reply: int(reply["serverTime"]) * MILLISECOND)

    async def check(self, symbols: Sequence[str]) -> None:
        """Refuse unknown symbols by name, and learn the weight limit."""
        try:
            await self._get("exchangeInfo", _naming(symbols), self._read_info)
        except UnknownSymbol:
            # One unknown symbol fails the whole request, and the reply does not say which.
            unknown = [symbol for symbol in symbols if not await self._lists(symbol)]
            raise UnknownSymbol(
                f"{self.host} has no spot market called {', '.join(unknown)}; "
                "check the spelling in --symbols or config.yaml (BTCUSDT, say)"
            ) from None

    async def listings(self, symbols: Sequence[str]) -> dict[str, Listing]:
        """Delisted pairs stay in the list, with the status BREAK."""

        def read(info: Any) -> dict[str, Listing]:
            self._read_limit(info)
            return {market["symbol"]: listing_from(market) for market in info["symbols"]}

        if symbols:
            with suppress(UnknownSymbol):  # It fails the whole request, so ask for every pair.
                return await self._get("exchangeInfo", _naming(symbols), read)
        # The permissions are most of the reply's megabytes. Binance.US cannot leave them out.
        brief = {"showPermissionSets": "false"} if is_binance(self._url) else {}
        return await self._get("exchangeInfo", brief, read)

    async def klines(
        self, symbol: str, start: int, end: int, limit: int = PAGE, bar: int = MINUTE
    ) -> Floats:
        """The oldest klines that open in [start, end), even one that is still forming."""
        bounds = {"startTime": _milliseconds(start), "endTime": _milliseconds(end) - 1}
        query = {"symbol": symbol, "interval": INTERVALS[bar], "limit": limit, **bounds}
        return await self._get("klines", query, kline_table)

    async def trades_from(self, symbol: str, first_id: int, limit: int = PAGE) -> list[Tick]:
        return await self._trades(symbol, {"fromId": first_id, "limit": limit})

    async def latest_trades(self, symbol: str) -> list[Tick]:
        return await self._trades(symbol, {"limit": PAGE})

    async def first_trade(self, symbol: str, since: int) -> Tick | None:
        trades = await self._trades(symbol, {"startTime": _milliseconds(since), "limit": 1})
        return trades[0] if trades else None

    async def last_trade(self, symbol: str, before: int) -> Tick | None:
        trades = await self._trades(symbol, {"endTime": _milliseconds(before) - 1, "limit": 1})
        return trades[0] if trades else None

    async def _trades(self, symbol: str, query: dict[str, int]) -> list[Tick]:
        try:
            return await self._get(
                "aggTrades",
                {"symbol": symbol, **query},
                lambda rows: [tick_from(symbol, row) for row in rows],
            )
        except UnknownSymbol:
            # A held coin that is gone is sold and written off, so the list of pairs must agree.
            if symbol in await self.listings([symbol]):
                raise Outage(f"{self.host} lists {symbol}, but refuses its trades") from None
            raise

    async def _lists(self, symbol: str) -> bool:
        try:
            await self._get("klines", {"symbol": symbol, "interval": "1m", "limit": 1}, len)
        except UnknownSymbol:
            return False
        return True

    def _read_limit(self, info: Any) -> None:
        for rule in info["rateLimits"]:
            if (rule["rateLimitType"], rule["interval"]) == ("REQUEST_WEIGHT", "MINUTE"):
                self._budget.limit = int(rule["limit"]) // int(rule["intervalNum"])

    def _read_info(self, info: Any) -> None:
        self._read_limit(info)
        for market in info["symbols"]:
            if market["status"] != "TRADING":
                log.warning("%s is not trading now (%s)", market["symbol"], market["status"])

    async def _get(self, endpoint: str, query: dict[str, Any], read: Callable[[Any], T]) -> T:
        # The budget is asked last, so that no request is still queueing when a pause begins.
        async with self._slots:
            await self._budget.spend(_WEIGHTS[endpoint], self._share)
            heed_pause(self.host)
            try:
                async with asyncio.timeout(_LONGEST_REPLY_SECONDS if query.get("symbol") else None):
                    reply = await self._client.get(f"{self._url}/api/v3/{endpoint}", params=query)
            except (httpx.HTTPError, TimeoutError) as error:
                cause = str(error).rstrip(".") or type(error).__name__
                raise Outage(f"cannot reach {self.host} ({cause})") from None
            status = reply.status_code
            if status in PAUSING:
                outage = rate_limited(self.host, status, reply.headers)
                self._budget.pause(outage.wait)
                raise outage
        if status == 451:
            raise blocked(self.host)
        try:
            self._budget.observe(int(reply.headers.get("X-MBX-USED-WEIGHT-1M", 0)))
            if status == 200:
                return read(reply.json())
            code = reply.json()["code"] if status == 400 else None
        except MALFORMED:
            raise Outage(f"{self.host} sent a reply that is not Binance's") from None
        if code == _INVALID_SYMBOL:
            raise UnknownSymbol(
                f"{self.host} has no spot market called {query.get('symbol')}; "
                "take it out of --symbols or config.yaml"
            )
        raise Outage(f"{self.host} answered HTTP {status}" + (f", code {code}" if code else ""))


def _naming(symbols: Sequence[str]) -> dict[str, str]:
    return {"symbols": json.dumps(list(symbols), separators=(",", ":"), ensure_ascii=False)}


def _milliseconds(time: int) -> int:
    return ceil(time, MILLISECOND) // MILLISECOND
