"""Binance's spot REST over a `Spot`, signed routes included, after its API documentation."""

import hashlib
import hmac
import json
import re
import time
from collections import deque
from decimal import Decimal

from tests.following.spot import MIN_COST, STEP, TICK, Rejected
from tests.following.venue import Venue, query_in

KEY, SECRET = "a-key", "a-secret"
_UNKNOWN = {"code": -1007, "msg": "Timeout waiting for response from backend server."}
_FILTERS = [
    {"filterType": "PRICE_FILTER", "minPrice": TICK, "maxPrice": "1000000", "tickSize": TICK},
    {"filterType": "LOT_SIZE", "minQty": STEP, "maxQty": "9000000", "stepSize": STEP},
    {"filterType": "MARKET_LOT_SIZE", "minQty": "0", "maxQty": "5000", "stepSize": "0"},
    {"filterType": "NOTIONAL", "minNotional": MIN_COST, "maxNotional": "9000000"},
]
_WEIGHTS = {"GET account": 20, "GET openOrders": 80, "GET ticker/24hr": 80, "GET allOrders": 20}
_WEIGHTS |= {"GET exchangeInfo": 20, "GET order": 4, "GET myTrades": 5, "GET klines": 2}


class Binance(Venue):
    name, key, secret = "binance", KEY, SECRET

    def __init__(self, spot):
        super().__init__(spot)
        self.api, self.trades_lag, self.uid = f"{self.url}/api/v3", False, 354937868
        self.months_later = self.is_testnet = False
        """The orders that ended with no fill have been archived. The testnet has no /sapi."""
        self._weights, self._order_times = deque(), deque()

    def pair_in(self, path, text):
        return query_in(text).get("symbol") if "/api/v3/klines" not in path else None

    def answer(self, method, path, text, headers):
        name = f"{method} {path.removeprefix('/api/v3/').removeprefix('/sapi/v1/')}"
        query = query_in(text)
        public = {
            "GET time": lambda _: {"serverTime": self.milliseconds()},
            "GET exchangeInfo": self._markets,
            "GET ticker/24hr": self._tickers,
            "GET klines": self._klines,
            "GET depth": self._depth,
        }
        private = {
            "GET account": self._account,
            "GET openOrders": lambda _: list(map(_shown, self.spot.open)),
            "GET order": self._order,
            "GET allOrders": self._all_orders,
            "GET myTrades": self._trades,
            "POST order": self._place,
            "DELETE order": self._cancel,
        }
        if not self.is_testnet:
            private["GET account/apiRestrictions"] = self._restrictions
        self._count(name)
        if self.limited:
            self.limited -= 1
            return 429, '{"code":-1003,"msg":"Too much request weight used."}', {"Retry-After": 1}
        if name not in public | private:
            return 404, "<html>Not found</html>", {}
        if self.pair_in(path, text) in self.failing:
            return 503, json.dumps(_UNKNOWN), {}
        try:
            if "symbol" in query and query["symbol"] not in self.spot.prices:
                raise Rejected(-1121, "Invalid symbol.")
            if name in private:
                self.signed.append(name)
                _authenticate(text, query, headers, self.milliseconds())
            status, body = 200, (public | private)[name](query)
        except Rejected as error:
            status, body = 400, dict(zip(("code", "msg"), error.args, strict=True))
        if name in ("POST order", "DELETE order") and self.unanswered:
            self.unanswered -= 1
            status, body = 503, _UNKNOWN
        return status, json.dumps(body, default=lambda number: f"{number:.8f}"), {}

    def milliseconds(self):
        return int(self.now() * 1000)

    def _count(self, name):
        """Against the limits of 6,000 in weight a minute, and 100 orders in ten seconds."""
        self._spend(self._weights, _WEIGHTS.get(name, 1), 60, 6000)
        self._spend(self._order_times, name == "POST order", 10, 100)

    def _spend(self, used, weight, seconds, most):
        if weight:
            used.append((time.time(), weight))
            while used[0][0] <= time.time() - seconds:
                used.popleft()
            self.excesses += sum(one for _, one in used) > most

    def _restrictions(self, query):
        return {
            "enableWithdrawals": self.may_withdraw,
            "enableSpotAndMarginTrading": self.may_trade,
        }

    def _all_orders(self, query):
        own = [order for order in self.spot.orders if order.symbol == query["symbol"]]
        limit = int(query.get("limit", 500))
        if "orderId" not in query:
            return list(map(_shown, own[-limit:]))
        return [_shown(order) for order in own if order.number >= int(query["orderId"])][:limit]

    def _markets(self, query):
        shared = {
            "quoteAsset": "USDT",
            "isSpotTradingAllowed": True,
            "orderTypes": ["LIMIT", "LIMIT_MAKER", "MARKET"],
            "filters": _FILTERS,
        }
        rows = [
            shared
            | {"symbol": s, "baseAsset": s[:-4]}
            | {"status": "BREAK" if s in self.spot.halted else "TRADING"}
            for s in self.spot.prices
        ]
        return {"symbols": rows}

    def _tickers(self, query):
        names = "lastPrice", "bidPrice", "askPrice", "highPrice", "weightedAvgPrice"
        rest = {"volume": "1000", "quoteVolume": "100000", "bidQty": "9", "closeTime": _now()}
        every = {
            symbol: {"symbol": symbol, **dict.fromkeys(names, price), **rest}
            | {"lowPrice": self.low(symbol, time.time() - 86_400)}
            for symbol, price in self.spot.prices.items()
        }
        if "symbols" in query:
            if not every.keys() >= set(asked := json.loads(query["symbols"])):
                raise Rejected(-1121, "Invalid symbol.")
            return [every[symbol] for symbol in asked]
        return every[query["symbol"]] if "symbol" in query else list(every.values())

    def _klines(self, query):
        price, since = self.spot.prices[query["symbol"]], int(query.get("startTime", 0)) / 1000
        return [
            [t * 1000, price, price, low, price, "1", t * 1000 + 59_999, price, 1, "0", "0", "0"]
            for t, low in self.minutes(query["symbol"], since or time.time() - 600)
        ]

    def _depth(self, query):
        level = [[self.spot.prices[query["symbol"]], "1000000"]]
        return {"lastUpdateId": 1, "bids": level, "asks": level}

    def _account(self, query):
        spot = self.spot
        balances = [
            {"asset": coin, "free": spot.free(coin), "locked": total - spot.free(coin)}
            for coin, total in spot.total.items()
        ]
        rates = {"commissionRates": {"maker": spot.fee, "taker": spot.fee}, "uid": self.uid}
        return {"accountType": "SPOT", "updateTime": _now(), "balances": balances, **rates}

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
        # The cancellation's id replaces the order's.
        order.id = query.get("newClientOrderId", f"cancel{order.number}")
        return _shown(order) | {"origClientOrderId": query["origClientOrderId"]}

    def _trades(self, query):
        order = self.spot.orders[int(query["orderId"]) - 1]
        first = 10**6 * order.number
        shared = {"symbol": order.symbol, "orderId": order.number, "isBuyer": order.side == "BUY"}
        return [
            shared
            | {"id": number, "time": int(order.updated * 1000), "isMaker": False, "price": price}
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
        spares_own = query.get("selfTradePreventionMode", "EXPIRE_MAKER") == "EXPIRE_TAKER"
        return _shown(self.spot.place(name, *terms, spares_own=spares_own))


def _now():
    return time.time_ns() // 10**6


def _authenticate(text, query, headers, now):
    if headers["X-MBX-APIKEY"] != KEY:
        raise Rejected(-2015, "Invalid API-key, IP, or permissions for action.")
    payload, _, signature = text.rpartition("&signature=")
    if signature != hmac.new(SECRET.encode(), payload.encode(), hashlib.sha256).hexdigest():
        raise Rejected(-1022, "Signature for this request is not valid.")
    if not -1000 < now - int(query["timestamp"]) <= int(query.get("recvWindow", 5000)):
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
        "time": int(order.opened * 1000),
    } | ({"expiryReason": order.expiry_reason} if order.expiry_reason else {})
