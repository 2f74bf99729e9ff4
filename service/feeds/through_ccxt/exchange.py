"""A ccxt exchange, set up for public spot data, with its errors sorted into final and passing."""

import asyncio
import re
import time
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any
from urllib.parse import urlsplit

import ccxt
import ccxt.pro

from service.feeds.outages import Outage, blocked, rate_limited
from service.feeds.protocol import FeedError
from service.feeds.settings import FeedSettings
from strategy.times import MILLISECOND

TRADES_KEPT = 10_000
"""ccxt drops a symbol's oldest unread trades beyond this many, and does not say so."""
_NEEDED = {
    "watchTrades": "a trade stream",
    "fetchTrades": "past trades",
    "fetchOHLCV": "candles",
    "fetchTime": "its clock",
}
_BINANCE = {
    # ccxt's own pace is twice Binance's limit for trades, and by default it streams raw trades but
    # fetches aggregate ones, whose ids differ.
    "rateLimit": 125,
    "options": {"fetchMarkets": {"types": ["spot"]}, "watchTrades": {"name": "aggTrade"}},
}


class Exchange:
    def __init__(self, settings: FeedSettings) -> None:
        self.name = settings.exchange.removeprefix("ccxt:")
        if self.name not in ccxt.pro.exchanges:
            guesses = get_close_matches(self.name, ccxt.pro.exchanges, 1)
            raise FeedError(
                f"feed.exchange is {self.name}, but ccxt streams from no exchange of that name; "
                + (f"did you mean {guesses[0]}?" if guesses else "try kraken, okx or binance")
            )
        options = {
            "defaultType": "spot",
            "fetchCurrencies": False,
            "tradesLimit": TRADES_KEPT,
            "ws": {"keepAlive": settings.silence // MILLISECOND},
        }
        config = ccxt.Exchange.deep_extend(
            {"options": options}, _BINANCE if self.name.startswith("binance") else {}
        )
        self._api = getattr(ccxt.pro, self.name)(config)
        for ability, what in _NEEDED.items():
            if not self._api.has.get(ability):
                raise FeedError(
                    f"ccxt cannot get {what} from {self.name}; choose another feed.exchange"
                )
        self._api.urls["api"] = _rehosted(self._api.urls["api"], settings)
        self._markets: dict[str, str] = {}
        self._resume_at = 0.0

    @property
    def candles_a_page(self) -> int:
        candles = ((self._api.features or {}).get("spot") or {}).get("fetchOHLCV") or {}
        return int(candles.get("limit") or 100)

    @property
    def sockets(self) -> set[object]:
        return set((self._api.clients or {}).values())

    async def check(self, symbols: Sequence[str]) -> None:
        # A load that failed is remembered, unless another is asked for.
        markets = await self._call("load_markets", not self._markets)
        self._markets = {
            re.sub("[^A-Z0-9]", "", name.upper()): name
            for name, market in markets.items()
            if market["spot"]
        }
        if unknown := [symbol for symbol in symbols if symbol not in self._markets]:
            guesses = get_close_matches(unknown[0], self._markets, 1)
            raise FeedError(
                f"{self.name} has no spot market called {', '.join(unknown)}; name its own in "
                "--symbols or config.yaml" + (f" ({guesses[0]}, say)" if guesses else "")
            )

    async def time(self) -> int:
        return int(await self._call("fetch_time")) * MILLISECOND

    async def candles(self, symbol: str, start: int) -> Any:
        since, limit = start // MILLISECOND, self.candles_a_page
        return await self._call("fetch_ohlcv", self._markets[symbol], "1m", since, limit)

    async def trades(self, symbol: str, start: int, now: int) -> Any:
        extra = {"until": now // MILLISECOND} if self.name == "coinbase" else {}
        since = start // MILLISECOND
        trades = await self._call("fetch_trades", self._markets[symbol], since, None, extra)
        if all(str(trade["id"]).isdecimal() for trade in trades):
            # ccxt orders ids as text, which puts 100 before 99.
            trades.sort(key=lambda trade: (trade["timestamp"], int(trade["id"])))
        return trades

    async def streamed_trades(self, symbol: str) -> Any:
        return await self._attempt("watch_trades", self._markets[symbol])

    async def close(self) -> None:
        # The sockets go first: ccxt would wait ten seconds for a dead one to say goodbye.
        if self._api.session:
            await self._api.session.close()
        await self._api.close()

    async def _call(self, method: str, *arguments: object) -> Any:
        while (wait := self._resume_at - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        return await self._attempt(method, *arguments)

    async def _attempt(self, method: str, *arguments: object) -> Any:
        try:
            return await getattr(self._api, method)(*arguments)
        except (ccxt.DDoSProtection, ccxt.RateLimitExceeded) as error:
            status = 418 if " 418 " in str(error) else 429
            outage = rate_limited(self.name, status, self._api.last_response_headers or {})
            self._resume_at = time.monotonic() + outage.wait
            raise outage from None
        except (ccxt.BadSymbol, ccxt.NotSupported, ccxt.AuthenticationError) as error:
            raise FeedError(
                f"{self.name} refuses what Pennant needs ({_cause(error)}); "
                "check the symbols, or choose another feed.exchange"
            ) from None
        except Exception as error:  # An odd reply can break ccxt's parsers in any way.
            # ccxt files a geo-block with the network's errors, and gives its status only as text.
            if re.search(r"(^|\s)451[ ,]", str(error)):
                raise blocked(self.name) from None
            raise Outage(f"cannot reach {self.name} ({_cause(error)})") from None


def _cause(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:200]


def _rehosted(urls: Any, settings: FeedSettings) -> Any:
    """ccxt's tree of URLs, moved to the hosts that the user has named, if any."""
    if isinstance(urls, dict):
        return {name: _rehosted(url, settings) for name, url in urls.items()}
    if not isinstance(urls, str):
        return urls
    key = "stream_url" if urls.startswith("ws") else "rest_url"
    base = getattr(settings, key)
    return urls if base == FeedSettings.model_fields[key].default else base + urlsplit(urls).path
