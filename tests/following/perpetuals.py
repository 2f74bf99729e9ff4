"""A cross-margin account of USD-M perpetuals, and Binance's REST over it, after its documentation.

It rejects what Binance does, with its codes, and closes positions itself as Binance does.
"""

import json
import re
import time
from collections import Counter, defaultdict
from decimal import Decimal

from tests.following.binance import _UNKNOWN, Binance, _authenticate
from tests.following.spot import MIN_COST, STEP, TICK, Rejected, Spot, SpotOrder
from tests.following.venue import query_in

FEE, MAINTENANCE, CLEARANCE = Decimal("0.0005"), Decimal("0.01"), Decimal("0.005")
DAY = 86_400
_FILTERS = [
    {"filterType": "PRICE_FILTER", "minPrice": TICK, "maxPrice": "1000000", "tickSize": TICK},
    {"filterType": "LOT_SIZE", "minQty": STEP, "maxQty": "9000000", "stepSize": STEP},
    {"filterType": "MARKET_LOT_SIZE", "minQty": STEP, "maxQty": "5000", "stepSize": STEP},
    {"filterType": "MIN_NOTIONAL", "notional": MIN_COST},
]


class Margin(Spot):
    def __init__(self, prices, **held):
        super().__init__(prices, **held)
        self.fee, self.income, self.rates = FEE, [], []
        self.positions, self.entries = Counter(), Counter()
        self.leverage, self.isolated = defaultdict(lambda: 20), set()
        self.history = []
        """The time of each fill, and the positions before it."""
        self.bids_block_closes = False
        """Whether a resting buy counts against a reduce-only one, as if it would fill first."""

    @property
    def unrealised(self):
        return sum(u * (self.prices[s] - self.entries[s]) for s, u in self.positions.items())

    @property
    def equity(self):
        return self.total["USDT"] + self.unrealised

    @property
    def available(self):
        used = sum(abs(u) * self.prices[s] / self.leverage[s] for s, u in self.positions.items())
        used += sum((o.amount - o.filled) * o.price / self.leverage[o.symbol] for o in self.open)
        return self.equity - used

    def trade_at(self, symbol, price, share=1):
        super().trade_at(symbol, price, share)
        gross = sum(abs(units) * self.prices[s] for s, units in self.positions.items())
        for held in list(self.positions) if self.equity < MAINTENANCE * gross else ():
            if order := self.force(held, f"autoclose-{len(self.orders)}"):
                self._pay("INSURANCE_CLEAR", held, -CLEARANCE * order.cost)

    def force(self, symbol, name="adl_autoclose", share=1, price=None):
        """Close that share of a position with an order of the exchange's, or of the user's."""
        for order in self.open:
            order.status = "EXPIRED" if order.symbol == symbol else order.status
        units = self.positions[symbol]
        if not (amount := abs(units) * Decimal(str(share)) // STEP * STEP):
            return None
        order = self._new(name, symbol, "SELL" if units > 0 else "BUY", "LIMIT", amount, None)
        self.fill(order, 1, Decimal(price or self.prices[symbol]))
        return order

    def delist(self, symbol):
        self.halted.add(symbol)
        self.force(symbol, f"settlement_autoclose-{len(self.orders)}")

    def fund(self, rate):
        for symbol, price in self.prices.items():
            self.rates.append((time.time(), symbol, Decimal(rate), price))
            if units := self.positions[symbol]:
                self._pay("FUNDING_FEE", symbol, round(-units * price * Decimal(rate), 8))

    def place(self, name, symbol, side, kind, amount, price=None, reduces=False, expires=None):
        last, sign = self.prices[symbol], 1 if side == "BUY" else -1
        against = max(-sign * self.positions[symbol], 0)
        if symbol in self.halted:
            raise Rejected(-4140, "Invalid symbol status for opening position.")
        if amount < STEP or amount % STEP or (price or 0) % TICK:
            raise Rejected(-1111, "Precision is over the maximum defined for this asset.")
        if any(order.id == name for order in self.open):
            raise Rejected(-4116, "ClientOrderId is duplicated.")
        if reduces:
            rivals = any((o.symbol, o.side) == (symbol, side) for o in self.open)
            if not against or (rivals and self.bids_block_closes):
                raise Rejected(-2022, "ReduceOnly Order is rejected.")
            amount = min(amount, against)
        elif symbol in self.barred:
            raise Rejected(-4400, "Quantitative Rules violated, only reduceOnly order is allowed.")
        elif amount * (price or last) < MIN_COST:
            raise Rejected(-4164, "Order's notional must be no smaller than 5.")
        elif amount > against and amount * (price or last) / self.leverage[symbol] > self.available:
            raise Rejected(-2019, "Margin is insufficient.")
        if kind == "MARKET" and symbol in self.out_of_range:
            raise Rejected(-4131, "The best price does not meet the PERCENT_PRICE filter limit.")
        order = self._new(name, symbol, side, kind, amount, price)
        order.reduces, order.expires = reduces, expires
        if price is None or sign * (price - last) >= 0:
            self.fill(order, self.depth, last)
        if kind in ("MARKET", "IOC") and order.is_open:
            order.status = "EXPIRED"
        return order

    def fill(self, order, share=1, price=None):
        if not (amount := (order.amount - order.filled) * Decimal(str(share)) // STEP * STEP):
            return
        symbol, price, sign = order.symbol, price or order.price, 1 - 2 * (order.side == "SELL")
        self.history.append((time.time(), self.positions.copy()))
        held, entry = self.positions[symbol], self.entries[symbol]
        if closed := min(amount, max(-sign * held, 0)):
            self._pay("REALIZED_PNL", symbol, -sign * closed * (price - entry))
        if opened := amount - closed:
            kept = abs(held) - closed
            self.entries[symbol] = (kept * entry + opened * price) / (kept + opened)
        self.positions[symbol] += sign * amount
        currency = self.fee_coin or "USDT"
        fee = round(amount * price * self.fee / self.prices.get(f"{currency}USDT", 1), 8)
        self._pay("COMMISSION", symbol, -fee, currency)
        order.trades.append((amount, price, fee, currency))
        order.updated = time.time()
        order.status = "FILLED" if order.filled == order.amount else "PARTIALLY_FILLED"

    def _new(self, *terms):
        order = SpotOrder(len(self.orders) + 1, *terms)
        order.reduces = False
        self.orders.append(order)
        self._open.append(order)
        return order

    def _pay(self, kind, symbol, amount, asset="USDT"):
        self.total[asset] += amount
        stamp = int(time.time() * 1000)
        row = {"symbol": symbol, "incomeType": kind, "income": amount, "asset": asset}
        self.income.append(row | {"time": stamp, "tranId": stamp})


class Perpetuals(Binance):
    account, market = Margin, "perpetual"

    def __init__(self, spot):
        super().__init__(spot)
        self.modes = {"dualSidePosition": False, "multiAssetsMargin": False}
        self.stop_orders, self.broken = [], set()
        """Rows of the user's conditional orders, and routes that answer only with an error."""
        self.position_lag = 0
        """Seconds by which the positions that it shows are behind the fills."""

    def answer(self, method, path, text, headers):
        name, query, spot = f"{method} {path}", query_in(text), self.spot
        public = {
            "GET /fapi/v1/time": (1, lambda _: {"serverTime": self.milliseconds()}),
            "GET /fapi/v1/exchangeInfo": (1, self._markets),
            "GET /fapi/v2/ticker/price": (2, self._prices),
            "GET /fapi/v1/ticker/bookTicker": (5, self._quotes),
            "GET /fapi/v1/klines": (5, self._klines),
            "GET /fapi/v1/fundingRate": (0, self._rates),
        }
        private = {
            "GET /sapi/v1/account/apiRestrictions": (0, self._restrictions),
            "GET /fapi/v1/accountConfig": (5, lambda _: {"canTrade": True, **self.modes}),
            "GET /fapi/v1/symbolConfig": (5, self._settings),
            "GET /fapi/v1/commissionRate": (20, lambda _: {"takerCommissionRate": spot.fee}),
            "GET /fapi/v3/balance": (5, self._account),
            "GET /fapi/v3/positionRisk": (5, self._positions),
            "GET /fapi/v1/income": (30, self._income),
            "GET /fapi/v1/openOrders": (40, lambda _: list(map(_shown, spot.open))),
            "GET /fapi/v1/openAlgoOrders": (40, lambda _: self.stop_orders),
            "GET /fapi/v1/allOrders": (5, self._all_orders),
            "GET /fapi/v1/userTrades": (5, self._trades),
            "GET /fapi/v1/order": (1, self._order),
            "POST /fapi/v1/order": (0, self._place),
            "DELETE /fapi/v1/order": (1, lambda q: _shown(spot.cancel(q["origClientOrderId"]))),
        }
        if name not in public | private:
            return 404, "<html>Not found</html>", {}
        weight, reply = (public | private)[name]
        self._spend(self._weights, weight, 60, 2400)
        self._spend(self._order_times, name == "POST /fapi/v1/order", 10, 300)
        if self.pair_in(path, text) in self.failing or path.rpartition("/")[2] in self.broken:
            return 503, json.dumps(_UNKNOWN), {}
        try:
            if name in private:
                self.signed.append(name)
                _authenticate(text, query, headers, self.milliseconds())
            status, body = 200, reply(query)
        except Rejected as error:
            status, body = 400, dict(zip(("code", "msg"), error.args, strict=True))
        if method != "GET" and self.unanswered:
            self.unanswered -= 1
            status, body = 503, _UNKNOWN
        return status, json.dumps(body, default=lambda number: f"{number:.8f}"), {}

    def _restrictions(self, query):
        return {"enableWithdrawals": self.may_withdraw, "enableFutures": self.may_trade}

    def _markets(self, query):
        shared = {"quoteAsset": "USDT", "marginAsset": "USDT", "filters": _FILTERS}
        rows = [
            shared
            | {"symbol": s, "baseAsset": s[:-4], "contractType": "PERPETUAL"}
            | {"deliveryDate": 4133404800000}
            | {"status": "SETTLING" if s in self.spot.halted else "TRADING"}
            for s in self.spot.prices
        ]
        dated = {"contractType": "CURRENT_QUARTER", "deliveryDate": 1790000000000}
        return {"symbols": [*rows, rows[0] | dated | {"symbol": f"{rows[0]['symbol']}_260925"}]}

    def _prices(self, query):
        return [{"symbol": s, "price": price} for s, price in self.spot.prices.items()]

    def _quotes(self, query):
        return [{"symbol": s, "bidPrice": p, "askPrice": p} for s, p in self.spot.prices.items()]

    def _rates(self, query):
        return [
            {"symbol": s, "fundingTime": int(at * 1000), "fundingRate": rate, "markPrice": price}
            for at, s, rate, price in self.spot.rates
            if s == query["symbol"] and at * 1000 >= int(query["startTime"])
        ]

    def _settings(self, query):
        spot = self.spot
        return [
            {"symbol": s, "leverage": spot.leverage[s]}
            | {"marginType": "ISOLATED" if s in spot.isolated else "CROSSED"}
            for s in spot.prices
        ]

    def _account(self, query):
        spot, alias = self.spot, {"accountAlias": f"a{self.uid}", "asset": "USDT"}
        figures = {"balance": spot.total["USDT"], "crossUnPnl": Decimal(spot.unrealised)}
        return [alias | figures | {"availableBalance": spot.available}]

    def _positions(self, query):
        """A symbol with an order and no position is listed too."""
        spot, then = self.spot, time.time() - self.position_lag
        held = next((before for at, before in spot.history if at > then), spot.positions)
        listed = {s for s, units in held.items() if units} | {order.symbol for order in spot.open}
        return [{"symbol": s, "positionAmt": Decimal(held[s])} for s in sorted(listed)]

    def _income(self, query):
        span = range(int(query["startTime"]), int(query["endTime"]) + 1)
        limit, page = int(query.get("limit", 100)), int(query.get("page", 1))
        return [row for row in self.spot.income if row["time"] in span][(page - 1) * limit :][
            :limit
        ]

    def _all_orders(self, query):
        own = (order for order in self.spot.orders if order.symbol == query["symbol"])
        return [_shown(order) for order in own if order.opened > time.time() - 7 * DAY][-500:]

    def _trades(self, query):
        if "fromId" in query and "startTime" in query:
            raise Rejected(-1128, "Combination of optional parameters invalid.")
        start = int(query.get("startTime", (time.time() - 7 * DAY) * 1000))
        trades = super()._trades(query)
        return [t for t in trades if "fromId" in query or 0 <= t["time"] - start <= 7000 * DAY]

    def _order(self, query):
        name, number = query.get("origClientOrderId"), int(query.get("orderId", 0))
        order = self.spot.orders[number - 1] if number else self.spot.find(name)
        is_dropped = order and not (order.is_open or order.trades)
        if not order or (is_dropped and order.opened < time.time() - 3 * DAY):
            raise Rejected(-2013, "Order does not exist.")
        return _shown(order)

    def _place(self, query):
        name, force = query["newClientOrderId"], query.get("timeInForce")
        if self.modes["dualSidePosition"]:
            raise Rejected(-4061, "Order's position side does not match user's setting.")
        if not re.fullmatch(r"[.A-Z:/a-z0-9_-]{1,36}", name):
            raise Rejected(-4015, "Client order id is not valid.")
        if query["type"] not in ("LIMIT", "MARKET"):
            raise Rejected(-1116, "Invalid orderType.")
        if not (query["type"] == "LIMIT") == bool(force) == ("price" in query):
            raise Rejected(-1106, "Parameter sent when not required.")
        expires = int(query["goodTillDate"]) // 1000 if force == "GTD" else None
        if expires and expires <= self.now() + 600:
            raise Rejected(-5040, "The goodTillDate must be over 600 seconds from now.")
        price = Decimal(query["price"]) if force else None
        terms = query["symbol"], query["side"], force or "MARKET", Decimal(query["quantity"]), price
        order = self.spot.place(name, *terms, query.get("reduceOnly") == "true", expires)
        return {key: value for key, value in _shown(order).items() if key != "time"}


def _shown(order):
    return {
        "symbol": order.symbol,
        "orderId": order.number,
        "clientOrderId": order.id,
        "executedQty": order.filled,
        "status": order.status,
        "side": order.side,
        "time": int(order.opened * 1000),
        "updateTime": int((order.updated or order.opened) * 1000),
    }
