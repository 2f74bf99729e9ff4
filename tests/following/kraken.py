"""Kraken's spot REST over a `Spot`, private routes included, after its API documentation."""

import base64
import hashlib
import hmac
import json
import time
from decimal import Decimal

from tests.following.spot import MIN_COST, STEP, TICK, Rejected
from tests.following.venue import Venue, query_in

KEY, SECRET = "a-key", base64.b64encode(b"a-secret").decode()
_PAGE = 50
_COSTS = {"AddOrder": 0, "CancelOrder": 0, "ClosedOrders": 2, "TradesHistory": 2}
_ERRORS = {
    "Market is closed": "EService:Market in cancel_only mode",
    "not permitted": "EAccount:Invalid permissions:trading restricted for US:WA.",
    "LOT_SIZE": "EGeneral:Invalid arguments:volume",
    "PRICE_FILTER": "EOrder:Tick size check failed",
    "NOTIONAL": "EOrder:Cost minimum not met",
    "insufficient": "EOrder:Insufficient funds",
    "Duplicate": "EGeneral:Invalid arguments:cl_ord_id not unique",
    "Unknown order": "EOrder:Unknown order",
}
_STATES = {"NEW": "open", "PARTIALLY_FILLED": "open", "FILLED": "closed", "EXPIRED": "expired"}


class Kraken(Venue):
    name, key, secret = "kraken", KEY, SECRET

    def __init__(self, spot):
        super().__init__(spot)
        spot.fee_in_cash, self.uid = True, "AA88 N84G WOAK NMOI"
        self._nonce, self._counter, self._counted_at = 0, 0.0, 0.0
        self.asks, self.rewards = {}, False
        """Best asks below the last price, and whether balances move to Kraken Rewards."""

    def ask(self, symbol):
        return self.asks.get(symbol, self.spot.prices[symbol])

    def pair_in(self, path, text):
        query = query_in(text)
        if path.endswith("AddOrder"):
            return query["pair"]
        if path.endswith("CancelOrder"):
            return getattr(self._named(query), "symbol", None)
        named = self._numbered(query) if path.endswith("QueryOrders") else ()
        return next((order.symbol for order in named if order.symbol in self.failing), None)

    def answer(self, method, path, text, headers):
        kind, name = path.split("/")[-2:]
        if not hasattr(self, f"_{kind}_{name}"):
            return 404, '{"error":["EGeneral:Unknown method"]}', {}
        try:
            if self.limited:
                self.limited -= 1
                raise Rejected(0, "EGeneral:Too many requests")
            query = query_in(text)
            if kind == "private":
                self.signed.append(name)
                self._authenticate(path, text, query, headers)
                self._count(name)
            if self.pair_in(path, text) in self.failing:
                raise Rejected(0, "EService:Unavailable")
            body = {"error": [], "result": getattr(self, f"_{kind}_{name}")(query)}
        except Rejected as error:
            said = error.args[1]
            body = {"error": [next((e for words, e in _ERRORS.items() if words in said), said)]}
        if name in ("AddOrder", "CancelOrder") and self.unanswered:
            self.unanswered -= 1
            return 504, "<html>Gateway time-out</html>", {}
        return 200, json.dumps(body, default=lambda number: f"{number:.8f}"), {}

    def _authenticate(self, path, text, query, headers):
        digest = hashlib.sha256((query["nonce"] + text).encode()).digest()
        signature = hmac.digest(base64.b64decode(SECRET), path.encode() + digest, "sha512")
        if (headers["API-Key"], headers["API-Sign"]) != (KEY, base64.b64encode(signature).decode()):
            raise Rejected(0, "EAPI:Invalid key")
        if int(query["nonce"]) <= self._nonce:
            raise Rejected(0, "EAPI:Invalid nonce")
        self._nonce = int(query["nonce"])

    def _count(self, name):
        """Against the lowest tier's counter, which holds 15 and falls by 0.33 a second."""
        self._counter = max(self._counter - 0.33 * (time.time() - self._counted_at), 0)
        self._counted_at = time.time()
        if self._counter + _COSTS.get(name, 1) > 15:
            self.excesses += 1
            raise Rejected(0, "EAPI:Rate limit exceeded")
        self._counter += _COSTS.get(name, 1)

    def _public_Time(self, query):
        return {"unixtime": int(self.now())}

    def _public_Assets(self, query):
        shared = {"aclass": "currency", "decimals": 10, "display_decimals": 5, "status": "enabled"}
        coins = {"USDT", *(symbol[:-4] for symbol in self.spot.prices)}
        return {coin: shared | {"altname": coin} for coin in coins}

    def _public_AssetPairs(self, query):
        shared = {"quote": "USDT", "pair_decimals": 2, "lot_decimals": 3, "fees": [[0, 0.4]]}
        return {
            symbol: shared
            | {"altname": symbol, "wsname": f"{symbol[:-4]}/USDT", "base": symbol[:-4]}
            | {"ordermin": STEP, "costmin": MIN_COST}
            | {"status": "cancel_only" if symbol in self.spot.halted else "online"}
            for symbol in self.spot.prices
        }

    def _public_Ticker(self, query):
        return {
            symbol: dict.fromkeys("abchp", (price, price, "1"))
            | {"l": [self.low(symbol, time.time() - 86_400)] * 2, "v": ["9", "9"], "o": price}
            for symbol, price in self.spot.prices.items()
        }

    def _public_OHLC(self, query):
        symbol, price = query["pair"], self.spot.prices[query["pair"]]
        minutes = self.minutes(symbol, float(query["since"]))[-720:]
        return {symbol: [[t, price, price, low, price, price, "1", 1] for t, low in minutes]}

    def _private_GetApiKeyInfo(self, query):
        permissions = ["query-funds", "query-open-trades", "query-closed-trades"]
        permissions += ["modify-trades", "close-trades"] * self.may_trade
        permissions += ["withdraw-funds"] * self.may_withdraw
        return {"apiKey": KEY, "permissions": permissions, "iban": self.uid}

    def _private_TradeVolume(self, query):
        return {"currency": "ZUSD", "fees": {query["pair"]: {"fee": self.spot.fee * 100}}}

    def _private_BalanceEx(self, query):
        rows = {}
        for coin, total in self.spot.total.items():
            earning = self.spot.free(coin) * self.rewards
            held = {"balance": total - earning, "hold_trade": total - self.spot.free(coin)}
            rows[coin] = held
            rows[f"{coin}.F"] = {"balance": earning, "hold_trade": "0"}
        return rows

    def _private_OpenOrders(self, query):
        return {"open": _shown(self.spot.open)}

    def _private_QueryOrders(self, query):
        if len(orders := self._numbered(query)) > _PAGE:
            raise Rejected(0, "EGeneral:Invalid arguments")
        return _shown(orders)

    def _private_ClosedOrders(self, query):
        still_open, start = self.spot.open, float(query.get("start", 0)) - self.skew
        closed = [o for o in self.spot.orders[::-1] if o.opened > start and o not in still_open]
        return {"closed": _shown(closed[int(query.get("ofs", 0)) :][:_PAGE]), "count": len(closed)}

    def _private_TradesHistory(self, query):
        trades = [
            (
                f"T{order.number}-{n}",
                {"ordertxid": _txid(order), "pair": order.symbol, "vol": one[0]},
            )
            for order in self.spot.orders[::-1]
            for n, one in enumerate(order.trades)
            if order.updated > float(query.get("start", 0)) - self.skew
        ]
        return {"trades": dict(trades[int(query.get("ofs", 0)) :][:_PAGE]), "count": len(trades)}

    def _private_AddOrder(self, query):
        flags, in_force = query.get("oflags", "").split(","), query.get("timeinforce", "GTC")
        expires = float(query["expiretm"]) - self.skew if "expiretm" in query else None
        if len(query["cl_ord_id"]) > 18 or (in_force == "GTD") != bool(expires):
            raise Rejected(0, "EGeneral:Invalid arguments")
        if not self.may_trade:
            raise Rejected(0, "EGeneral:Permission denied")
        assert "fciq" in flags, "this stand-in takes its fees only in the quote currency"
        kind = "LIMIT_MAKER" if "post" in flags else "IOC" if in_force == "IOC" else "LIMIT"
        # A post-only order that would trade is accepted, and then cancelled.
        crosses = "post" in flags and Decimal(query["price"]) >= self.ask(query["pair"])
        order = self.spot.place(
            query["cl_ord_id"],
            query["pair"],
            query["type"].upper(),
            "MARKET" if query["ordertype"] == "market" else kind,
            Decimal(query["volume"]),
            min(Decimal(query["price"]), self.spot.prices[query["pair"]] - TICK)
            if crosses
            else query.get("price") and Decimal(query["price"]),
            spares_own=query.get("stptype", "cancel-newest") == "cancel-newest",
        )
        order.expires = expires
        if crosses:
            order.status = "POST_ONLY"
        return {"txid": [_txid(order)], "descr": {"order": f"{query['type']} {query['volume']}"}}

    def _private_CancelOrder(self, query):
        self.spot.cancel(getattr(self._named(query), "id", None))
        return {"count": 1}

    def _named(self, query):
        return self._numbered(query)[0] if "txid" in query else self.spot.find(query["cl_ord_id"])

    def _numbered(self, query):
        return [self.spot.orders[int(txid[1:]) - 1] for txid in query["txid"].split(",")]


def _txid(order):
    return f"O{order.number:06}"


def _shown(orders):
    return {
        _txid(order): {
            "cl_ord_id": None if order.id == "mine" else order.id,
            "status": _STATES.get(order.status, "canceled"),
            "opentm": order.opened,
            "descr": {
                "pair": order.symbol,
                "type": order.side.lower(),
                "ordertype": "market" if order.type == "MARKET" else "limit",
            },
            "vol": order.amount,
            "vol_exec": order.filled,
            "cost": order.cost,
            "fee": sum((trade[2] for trade in order.trades), Decimal(0)),
            "price": order.cost / order.filled if order.filled else Decimal(0),
        }
        | ({} if order.is_open else {"closetm": order.updated or order.opened})
        | ({"status": "canceled", "reason": "Price protection"} if order.expiry_reason else {})
        | ({"reason": "Post only order"} if order.status == "POST_ONLY" else {})
        for order in orders
    }
