"""An exchange's clock, pairs and prices, through ccxt. It needs no key."""

import asyncio
import binascii
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Set
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import ccxt.async_support as ccxt

from pennant.following.account import ZERO, Market
from pennant.strategy.errors import PennantError
from pennant.strategy.wording import did_you_mean

log = logging.getLogger(__name__)

_CLOCK_SECONDS = 60
_OPTIONS = {"fetchMarkets": {"types": ["spot"]}, "fetchCurrencies": False, "fetchMargins": False}


class Failure(Exception):
    """A request failed. An order that it carried may or may not have been placed."""


class Refusal(Failure):
    """The exchange said no, so nothing was done."""

    def __init__(self, cause: str, code: int | str | None = None) -> None:
        super().__init__(cause)
        self.code = code


class Ticker(NamedTuple):
    last: Decimal
    bid: Decimal
    ask: Decimal
    low: Decimal
    """Of the last 24 hours. Like the bid and the ask, it is zero if the exchange gives none."""


class RateLimit:
    """Spaces requests out: `burst` units at once, and then `rate` a second, in the order asked."""

    def __init__(self, burst: float, rate: float) -> None:
        self._burst, self._rate, self._clear_at = burst, rate, 0.0

    async def spend(self, units: float) -> None:
        now = time.monotonic()
        self._clear_at = max(self._clear_at, now) + units / self._rate
        if (wait := self._clear_at - now - self._burst / self._rate) > 0:
            await asyncio.sleep(wait)

    @property
    def rest(self) -> float:
        """Seconds until two thirds of the burst are free again, for the next sales."""
        return self._clear_at - time.monotonic() - self._burst / self._rate / 3


def number(value: object) -> Decimal:
    return Decimal(str(value or 0))


def from_seconds(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


class Exchange:
    """Each request is one attempt, and raises `Failure` with words that are fit for an alert."""

    limit: RateLimit | None = None
    """If there is none, ccxt spaces the requests itself."""
    kind = "spot"
    """ccxt's type for the markets that it trades."""

    def __init__(self, name: str, quote: str, url: str | None = None) -> None:
        if name not in ccxt.exchanges:
            guess = did_you_mean(name, ccxt.exchanges)
            raise PennantError(f"ccxt has no exchange called {name[:40]!r}{guess}")
        self.name, self.quote = name, quote
        self.api = api = getattr(ccxt, name)({"options": _OPTIONS, "timeout_on_exit": 0})
        if api.precisionMode != ccxt.TICK_SIZE:
            raise PennantError(f"{name} does not give its steps as sizes, so it cannot be followed")
        if url:
            api.urls["api"] = _rehosted(api.urls["api"], url)
        self.pairs: dict[str, Any] = {}
        """ccxt's markets of that kind in the quote currency, by Pennant's symbols."""
        self.tickers: dict[str, Ticker] = {}
        self.resume_at = 0.0
        """On the steady clock: when the pause that the exchange has asked for ends."""
        self._offset, self._clock_read_at = time.time() - time.monotonic(), 0.0
        self._ccxt_errors, api.handle_errors = api.handle_errors, self._check_reply

    def now(self) -> datetime:
        """The exchange's time, whatever this machine's clock says."""
        return from_seconds(time.monotonic() + self._offset)

    async def close(self) -> None:
        await self.api.close()

    async def read_clock(self) -> None:
        """The reading is taken as of the reply, so that `now` is never ahead of the exchange."""
        self._clock_read_at = time.monotonic()
        if self.api.has.get("fetchTime"):
            self._offset = await self.request(self.api.fetch_time) / 1000 - time.monotonic()

    async def load_pairs(self) -> None:
        listed = await self.request(self.api.load_markets, True)
        own = (p for p in listed.values() if (p["type"], p["quote"]) == (self.kind, self.quote))
        # Of two pairs with one name, the one that trades is kept.
        by_state = sorted(own, key=lambda pair: pair["active"] is not False)
        if not by_state:
            raise PennantError(f"{self.name} has no {self.kind} pair in {self.quote}; give --quote")
        self.pairs = {pair["base"] + pair["quote"]: pair for pair in by_state}

    async def markets(self, symbols: Set[str] | None = None) -> dict[str, Market]:
        """Those of `symbols`, or of all pairs, that trade now, at their last prices."""
        if time.monotonic() - self._clock_read_at > _CLOCK_SECONDS:
            with suppress(Failure):  # The last reading is still good.
                await self.read_clock()
        pairs = {s: pair for s, pair in self.pairs.items() if symbols is None or s in symbols}
        self.tickers = await self._tickers(pairs) if pairs else {}
        return self.markets_at({symbol: ticker.last for symbol, ticker in self.tickers.items()})

    def markets_at(self, prices: Mapping[str, Decimal]) -> dict[str, Market]:
        return {
            symbol: Market(
                base=pair["base"],
                price=price,
                amount_step=pair["precision"]["amount"],
                price_step=pair["precision"]["price"],
                min_amount=pair["limits"]["amount"]["min"] or ZERO,
                min_cost=pair["limits"]["cost"]["min"] or ZERO,
                max_amount=pair["limits"].get("market", {}).get("max") or None,
            )
            for symbol, pair in self.pairs.items()
            if pair["active"] is not False and (price := prices.get(symbol))
            if pair["precision"]["amount"] and pair["precision"]["price"]
        }

    async def lowest(self, symbol: str, since: datetime) -> tuple[Decimal, datetime] | None:
        """The lowest low of the minutes that began at or after `since`, and that minute's start."""
        start = int(since.timestamp() * 1000)
        rows = await self.request(self.api.fetch_ohlcv, self.pairs[symbol]["symbol"], "1m", start)
        lows = [(number(row[3]), from_seconds(row[0] / 1000)) for row in rows if row[0] >= start]
        return min(lows, default=None)

    def listed_fee(self) -> float:
        """The taker fee of a new account, as the exchange or ccxt lists it."""
        return float(self.pairs[self.usual_symbol]["taker"] or 0)

    @property
    def usual_symbol(self) -> str:
        """A pair that pays the ordinary fee, as a stablecoin's may not."""
        return f"ETH{self.quote}" if f"ETH{self.quote}" in self.pairs else min(self.pairs)

    async def request(self, method: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        if (wait := self.resume_at - time.monotonic()) > 0:
            raise Refusal(f"{self.name} has asked for a pause, which ends in {wait:.0f} seconds")
        try:
            return await method(*arguments)
        except binascii.Error:
            raise Refusal(f"the secret is not one of {self.name}'s, or is cut short") from None
        except ccxt.RequestTimeout:
            raise Failure(f"{self.name} did not answer in time") from None
        except ccxt.BaseError as error:  # Its text may hold a signed URL.
            log.debug("%s", error)
            raise Failure(f"{self.name} cannot be reached ({type(error).__name__})") from None

    def error_in(self, status: int, reply: Any) -> Failure | None:
        """The exchange's own error in a reply, if this class knows how it words them."""
        return None

    def pause(self, seconds: float) -> None:
        self.resume_at = max(self.resume_at, time.monotonic() + seconds)

    async def _tickers(self, pairs: dict[str, Any]) -> dict[str, Ticker]:
        found = await self.request(self.api.fetch_tickers)
        return {
            symbol: Ticker(*(number(row[name]) for name in Ticker._fields))
            for symbol, pair in pairs.items()
            if (row := found.get(pair["symbol"]))
        }

    def _check_reply(self, status: int, *reply: Any) -> None:
        """Stands in for ccxt's hook, whose errors do not tell a refusal from an unknown outcome."""
        _reason, _url, _method, headers, _body, parsed, *_ = reply
        if status in (418, 429):
            asked = {name.lower(): value for name, value in headers.items()}.get("retry-after", "")
            self.pause(wait := int(asked) if asked.isdecimal() else 60)
            raise Refusal(f"{self.name} asks for a pause of {wait} seconds (HTTP {status})")
        if status == 451:
            raise Refusal(f"{self.name} does not serve this country (HTTP 451)")
        if error := self.error_in(status, parsed):
            raise error
        if status >= 400:
            cause = f"{self.name} answers HTTP {status}"
            raise Refusal(cause, status) if status in (401, 403, 404) else Failure(cause)
        self._ccxt_errors(status, *reply)


def _rehosted(urls: Any, url: str) -> Any:
    """A tree of ccxt's URLs, each with its own path on the host of `url`."""
    if isinstance(urls, dict):
        return {name: _rehosted(one, url) for name, one in urls.items()}
    host = urlsplit(url)
    return urlsplit(urls)._replace(scheme=host.scheme, netloc=host.netloc).geturl()
