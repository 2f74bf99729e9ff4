"""Binance's spot REST over a `Spot`, signed routes included, after its API documentation."""

import hashlib
import hmac
import json
import re
import time
from decimal import Decimal
from urllib.parse import parse_qsl

from tests.following.loopback import Loopback
from tests.following.spot import MIN_COST, STEP, TICK, Rejected

KEY, SECRET = "a-key", "a-secret"
_UNKNOWN = {"code": -1007, "msg": "Timeout waiting for response from backend server."}
_FILTERS = [
    {"filterType": "PRICE_FILTER", "minPrice": TICK, "maxPrice": "1000000", "tickSize": TICK},
    {"filterType": "LOT_SIZE", "minQty": STEP, "maxQty": "9000000", "stepSize": STEP},
    {"filterType": "MARKET_LOT_SIZE", "minQty": "0", "maxQty": "5000", "stepSize": "0"},
    {"filterType": "NOTIONAL", "minNotional": MIN_COST, "maxNotional": "9000000"},
]


class Binance(Loopback):
    def __init__(self, spot):
        super().__init__()
        self.spot, self.api, self.signed = spot, f"{self.url}/api/v3", []
        self.unanswered = 0
        """So many of the next orders are carried out, and then answered with a time-out."""
        self.trades_lag, self.uid = False, 354937868
        self.months_later = False
        """The orders that ended with no fill have been archived."""
        self.limited = 0
        """So many of the next requests get a 429."""

    def answer(self, method, path, text, headers):
        name, query = f"{method} {path.removeprefix('/api/v3/')}", dict(parse_qsl(text))
        public = {
            "GET exchangeInfo": self._markets,
            "GET ticker/24hr": self._tickers,
            "GET klines": self._klines,
            "GET depth": self._depth,
        }
        private = {
            "GET account": self._account,
            "GET openOrders": lambda _: list(map(_shown, self.spot.open)),
            "GET order": self._order,
            "GET myTrades": self._trades,
            "POST order": self._place,
            "DELETE order": self._cancel,
        }
        if self.limited:
            self.limited -= 1
            return 429, '{"code":-1003,"msg":"Too much request weight used."}', {"Retry-After": 1}
        if name not in public | private:
            return 404, "<html>Not found</html>", {}
        try:
            if "symbol" in query and query["symbol"] not in self.spot.prices:
                raise Rejected(-1121, "Invalid symbol.")
            if name in private:
                self.signed.append(name)
                _authenticate(text, query, headers)
            status, body = 200, (public | private)[name](query)
        except Rejected as error:
            status, body = 400, dict(zip(("code", "msg"), error.args, strict=True))
        if name == "POST order" and self.unanswered:
            self.unanswered -= 1
            status, body = 503, _UNKNOWN
        return status, json.dumps(body, default=lambda number: f"{number:.8f}"), {}

    def _markets(self, query):
        shared = {
            "status": "TRADING",
            "quoteAsset": "USDT",
            "isSpotTradingAllowed": True,
            "orderTypes": ["LIMIT", "LIMIT_MAKER", "MARKET"],
            "filters": _FILTERS,
        }
        return {"symbols": [shared | {"symbol": s, "baseAsset": s[:-4]} for s in self.spot.prices]}

    def _tickers(self, query):
        names = "lastPrice", "bidPrice", "askPrice", "highPrice", "lowPrice", "weightedAvgPrice"
        rest = {"volume": "1000", "quoteVolume": "100000", "bidQty": "9", "closeTime": _now()}
        every = {
            symbol: {"symbol": symbol, **dict.fromkeys(names, price), **rest}
            for symbol, price in self.spot.prices.items()
        }
        return every[query["symbol"]] if "symbol" in query else list(every.values())

    def _klines(self, query):
        price, last = self.spot.prices[query["symbol"]], _now() // 60_000 * 60_000
        opens = range(last - 9 * 60_000, last + 1, 60_000)
        return [[t, *[price] * 4, "1", t + 59_999, price, 1, "0", "0", "0"] for t in opens]

    def _depth(self, query):
        level = [[self.spot.prices[query["symbol"]], "1000000"]]
        return {"lastUpdateId": 1, "bids": level, "asks": level}

    def _account(self, query):
        spot = self.spot
        balances = [
            {"asset": coin, "free": spot.free(coin), "locked": total - spot.free(coin)}
            for coin, total in spot.total.items()
        ]
        return {"accountType": "SPOT", "updateTime": _now(), "balances": balances, "uid": self.uid}

    def _order(self, query):
        if "orderId" in query:
            order = self.spot.orders[int(query["orderId"]) - 1]
        elif not (order := self.spot.find(query["origClientOrderId"])):
            raise Rejected(-2013, "Order does not exist.")
        if self.months_later and not (order.is_open or order.trades):
            raise Rejected(-2026, "Order was canceled or expired with no executed qty.")
        return _shown(order)

    def _cancel(self, query):
        order = self.spot.cancel(query["origClientOrderId"])
        order.id = f"cancel{order.number}"  # The cancellation's id replaces the order's.
        return _shown(order) | {"origClientOrderId": query["origClientOrderId"]}

    def _trades(self, query):
        order = self.spot.orders[int(query["orderId"]) - 1]
        first = 10**6 * order.number
        shared = {"symbol": order.symbol, "orderId": order.number, "isBuyer": order.side == "BUY"}
        return [
            shared
            | {"id": number, "time": _now(), "isMaker": False, "price": price}
            | {"qty": amount, "quoteQty": amount * price}
            | {"commission": fee, "commissionAsset": currency}
            for number, (amount, price, fee, currency) in enumerate(order.trades, first)
            if number >= int(query.get("fromId", 0)) and not self.trades_lag
        ][: int(query.get("limit", 500))]

    def _place(self, query):
        name, kind = query["newClientOrderId"], query["type"]
        if not re.fullmatch(r"[a-zA-Z0-9-_]{1,36}", name):
            raise Rejected(-1100, "Illegal characters found in parameter 'newClientOrderId'.")
        if (kind == "LIMIT") != ("timeInForce" in query) or (kind == "MARKET") == (
            "price" in query
        ):
            raise Rejected(-1106, "Parameter sent when not required.")
        kind = "IOC" if query.get("timeInForce") == "IOC" else kind
        amount, price = Decimal(query["quantity"]), query.get("price")
        terms = query["symbol"], query["side"], kind, amount, price and Decimal(price)
        return _shown(self.spot.place(name, *terms))


def _now():
    return time.time_ns() // 10**6


def _authenticate(text, query, headers):
    if headers["X-MBX-APIKEY"] != KEY:
        raise Rejected(-2015, "Invalid API-key, IP, or permissions for action.")
    payload, _, signature = text.rpartition("&signature=")
    if signature != hmac.new(SECRET.encode(), payload.encode(), hashlib.sha256).hexdigest():
        raise Rejected(-1022, "Signature for this request is not valid.")
    if not -1000 < _now() - int(query["timestamp"]) <= int(query.get("recvWindow", 5000)):
        raise Rejected(-1021, "Timestamp for this request is outside of the recvWindow.")


def _shown(order):
    return {
        "symbol": order.symbol,
        "orderId": order.number,
        "clientOrderId": order.id,
        "price": order.price or Decimal(0),
        "origQty": order.amount,
        "executedQty": order.filled,
        "cummulativeQuoteQty": order.cost,
        "status": order.status,
        "timeInForce": "IOC" if order.type == "IOC" else "GTC",
        "type": "LIMIT" if order.type == "IOC" else order.type,
        "side": order.side,
        "time": _now(),
    }
