"""The four REST endpoints with their weights and limits, and the way to the archive."""

import asyncio
import json
import math
import time
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np

from tests.standin.market import INTERVALS, MS

WEIGHTS = {"time": 1, "exchangeInfo": 20, "klines": 2, "aggTrades": 4}
PARAMETERS = {
    "time": set(),
    "exchangeInfo": {"symbol", "symbols", "showPermissionSets"},
    "klines": {"symbol", "interval", "startTime", "endTime", "limit"},
    "aggTrades": {"symbol", "fromId", "startTime", "endTime", "limit"},
}
FILTERS = [
    {
        "filterType": "PRICE_FILTER",
        "minPrice": "0.00010000",
        "maxPrice": "1000000.00000000",
        "tickSize": "0.00010000",
    },
    {
        "filterType": "LOT_SIZE",
        "minQty": "0.00100000",
        "maxQty": "9000000.00000000",
        "stepSize": "0.00100000",
    },
    {
        "filterType": "PERCENT_PRICE_BY_SIDE",
        "bidMultiplierUp": "5",
        "bidMultiplierDown": "0.2",
        "askMultiplierUp": "5",
        "askMultiplierDown": "0.2",
        "avgPriceMins": 5,
    },
    {"filterType": "NOTIONAL", "minNotional": "5.00000000", "maxNotional": "9000000.00000000"},
]
BLOCKED = '{"code":0,"msg":"Service unavailable from a restricted location."}'
# Requests that were on their way when a 429 went out are not the client's fault.
IN_FLIGHT_SECONDS = 0.7


class BadRequest(Exception):
    """Its arguments are the exchange's code and message."""


class RestServer:
    root, parameters = "/api/v3/", PARAMETERS

    def __init__(self, exchange):
        self.exchange = exchange
        self.refusals = []
        self._window, self._used = time.monotonic(), 0
        self._banned = (0, 0)

    async def respond(self, target, *_):
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        self.exchange.requests.append((url.path, query))
        if self.exchange.offline:
            return None
        reply = self.answer(unquote(url.path), query)
        await asyncio.sleep(self.exchange.latency)
        return reply

    def answer(self, path, query):
        """The status, body and headers."""
        if path == "/" and "prefix" in query:
            return 200, self.exchange.archive.index(query), {}
        if path.startswith("/data/"):
            if self.exchange.archive.down:
                return 503, "<Error>SlowDown</Error>", {}
            data = self.exchange.archive.get(path)
            return (200, data, {}) if data else (404, "<Error>NoSuchKey</Error>", {})
        name = path.removeprefix(self.root)
        if self.exchange.blocked:
            return 451, BLOCKED, {}
        if name not in self.parameters:
            return 404, "<html>Not found</html>", {}
        status, wait = self._admit(name, query)
        headers = {"X-MBX-USED-WEIGHT-1M": self._used}
        if status in (418, 429):
            body = '{"code":-1003,"msg":"Too much request weight used."}'
            return status, body, headers | {"Retry-After": wait}
        if status:
            return status, "<html>Request refused</html>", headers
        try:
            if (name, query.get("symbol")) in self.exchange.broken:
                return 500, "<html>Internal error</html>", headers
            unlisted = {"showPermissionSets"} if self.exchange.american else set()
            if set(query) - (self.parameters[name] - unlisted):
                raise BadRequest(-1104, "Not all sent parameters were read.")
            return 200, self._endpoints()[name](query), headers
        except BadRequest as error:
            return 400, json.dumps(dict(zip(("code", "msg"), error.args, strict=True))), headers

    def _endpoints(self):
        return {
            "time": self._time,
            "exchangeInfo": self._exchange_info,
            "klines": self._klines,
            "aggTrades": self._trades,
        }

    def _weight(self, name, query):
        return WEIGHTS[name]

    def _admit(self, name, query):
        now = time.monotonic()
        if not 0 <= now - self._window < 60:  # A virtual clock may begin anywhere.
            self._window, self._used = now, 0
        self._used += self._weight(name, query)
        since, until = self._banned
        if now < until:
            if now < since + IN_FLIGHT_SECONDS:
                return 429, math.ceil(until - now)
            self.exchange.violations.append(f"{name} was asked before Retry-After had passed")
            return 418, math.ceil(until - now)
        refusal = next((each for each in self.refusals if each[2] in (None, name)), None)
        if refusal:
            self.refusals.remove(refusal)
        elif self._used > self.exchange.weight_limit:
            self.exchange.violations.append(f"{name} went over the weight limit")
            refusal = (429, math.ceil(self._window + 60 - now))
        else:
            return None, None
        if refusal[0] in (403, 418, 429):
            self._banned = (now, now + refusal[1])
        return refusal[:2]

    def _time(self, query):
        return json.dumps({"serverTime": self.exchange.clock.now // MS})

    def _exchange_info(self, query):
        named = [query["symbol"]] if "symbol" in query else json.loads(query.get("symbols", "[]"))
        if {" ", "\\"} & set(query.get("symbols", "")):
            raise BadRequest(-1100, "Illegal characters found in parameter 'symbols'.")
        symbols = []
        for symbol in named or [
            s for s in self.exchange.markets if s not in self.exchange.delisted
        ]:
            market = self._market({"symbol": symbol})
            is_over = market.stopped and market.time[-1] < self.exchange.clock.now // MS
            filters = {f["filterType"]: f for f in FILTERS + self.exchange.filters.get(symbol, [])}
            cut = -4 if symbol.endswith(("USDT", "USDC")) else -3
            assets = {"baseAsset": symbol[:cut], "quoteAsset": symbol[cut:]}
            symbols.append(
                {
                    "symbol": symbol,
                    "status": "BREAK" if is_over else "TRADING",
                    **assets,
                    "filters": list(filters.values()),
                }
            )
        limit = {"rateLimitType": "REQUEST_WEIGHT", "interval": "MINUTE", "intervalNum": 1}
        return json.dumps(
            {
                "timezone": "UTC",
                "serverTime": self.exchange.clock.now // MS,
                "rateLimits": [limit | {"limit": self.exchange.weight_limit}],
                "exchangeFilters": [],
                "symbols": symbols,
            }
        )

    def _klines(self, query):
        market, now = self._market(query), self._database_time()
        if not (length := INTERVALS.get(query.get("interval"))):
            raise BadRequest(-1120, "Invalid interval.")
        end = min(int(query.get("endTime", now)), now)
        opens = _page(market.opens(int(query.get("startTime", 0)), end, length), query)
        if self.exchange.kline_depth:
            opens = market.opens(now - self.exchange.kline_depth * length + 1, now, length)
        return f"[[{'],['.join(market.klines(opens, now, length))}]]" if len(opens) else "[]"

    def _trades(self, query):
        market, now = self._market(query), self._database_time()
        if "fromId" in query and ("startTime" in query or "endTime" in query):
            raise BadRequest(-1128, "Combination of optional parameters invalid.")
        end = min(int(query.get("endTime", now)), now)
        span = market.between(int(query.get("startTime", 0)), end + 1)
        first = max(span.start, np.searchsorted(market.id, int(query.get("fromId", 0))))
        index = range(first, span.stop)
        if market.forgotten:
            index = [row for row in index if market.id[row] not in market.forgotten]
        fields = market.fields(np.array(_page(index, query), dtype=int))
        return "[" + ",".join(f"{{{each}}}" for each in fields) + "]"

    def _market(self, query):
        if query.get("symbol") not in self.exchange.markets.keys() - self.exchange.delisted:
            raise BadRequest(-1121, "Invalid symbol.")
        return self.exchange.markets[query["symbol"]]

    def _database_time(self):
        return (self.exchange.clock.now - self.exchange.rest_lag) // MS


def _page(rows, query):
    limit = min(int(query.get("limit", 500)), 1000)
    return rows[:limit] if "startTime" in query or "fromId" in query else rows[-limit:]
