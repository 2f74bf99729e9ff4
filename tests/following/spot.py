"""A spot account with Binance's filters and errors, locked balances, and fees out of proceeds.

It uses the standard library alone, so it also serves in freqtrade's environment.
"""

import time
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

STEP, TICK, MIN_COST, FEE = Decimal("0.001"), Decimal("0.01"), Decimal(5), Decimal("0.001")


class Rejected(Exception):
    """Its arguments are the exchange's code and message."""


@dataclass
class SpotOrder:
    number: int
    id: str
    symbol: str
    side: str
    type: str
    amount: Decimal
    price: Decimal | None
    status: str = "NEW"
    trades: list = field(default_factory=list)
    """Each one's amount, price, fee and the fee's currency."""
    opened: float = field(default_factory=lambda: time.time())
    updated: float = 0
    expires: float | None = None
    expiry_reason: str | None = None

    @property
    def filled(self):
        return sum((trade[0] for trade in self.trades), Decimal(0))

    @property
    def cost(self):
        return sum((trade[0] * trade[1] for trade in self.trades), Decimal(0))

    @property
    def is_open(self):
        return self.status in ("NEW", "PARTIALLY_FILLED")


class Spot:
    def __init__(self, prices, fee_in_cash=False, **held):
        self.prices = {symbol: Decimal(str(price)) for symbol, price in prices.items()}
        self.total = Counter({coin: Decimal(str(amount)) for coin, amount in held.items()})
        self.orders, self.fee_in_cash = [], fee_in_cash
        self.depth = Decimal(1)
        """The share of an order that the book can fill at once."""
        self.fee, self.fee_coin, self._open = FEE, None, []
        self.halted, self.barred = set(), set()
        self.out_of_range = set()
        """Pairs whose market orders expire under the price range rule."""
        self.lows = []
        """The time, symbol and price of each trade that `trade_at` has made."""

    @property
    def open(self):
        for order in self._open:
            if order.is_open and order.expires and order.expires <= time.time():
                order.status = "EXPIRED"
        self._open = [order for order in self._open if order.is_open]
        return list(self._open)

    def trade_at(self, symbol, price, share=1):
        """Move the market, filling that share of each bid that it passes."""
        self.prices[symbol] = price = Decimal(str(price))
        self.lows.append((time.time(), symbol, price))
        for order in self.open:
            if (order.symbol, order.side) == (symbol, "BUY") and price < order.price:
                self.fill(order, share)

    def convert(self, symbol, ratio):
        """Multiply every balance of the coin, as a redenomination does, and cancel its orders."""
        for order in self.open:
            order.status = "CANCELED" if order.symbol == symbol else order.status
        self.total[symbol[:-4]] = round(self.total[symbol[:-4]] * Decimal(str(ratio)), 8)

    def free(self, coin):
        free = Decimal(self.total[coin])
        for order in self.open:
            if order.side == "BUY" and coin == "USDT":
                free -= (order.amount - order.filled) * order.price
            elif order.side == "SELL" and order.symbol == f"{coin}USDT":
                free -= order.amount - order.filled
        return free

    def find(self, name):
        return next((order for order in reversed(self.orders) if order.id == name), None)

    def place(self, name, symbol, side, kind, amount, price=None, spares_own=True):
        """`kind` is MARKET, LIMIT, LIMIT_MAKER, or IOC, which is a kind of limit order.

        An order that meets one of the account's own expires if it `spares_own`, or else that does.
        """
        last = self.prices[symbol]
        if symbol in self.halted:
            raise Rejected(-1013, "Market is closed.")
        if symbol in self.barred:
            raise Rejected(-2010, "This symbol is not permitted for this account.")
        if amount < STEP or amount % STEP:
            raise Rejected(-1013, "Filter failure: LOT_SIZE")
        if price is not None and price % TICK:
            raise Rejected(-1013, "Filter failure: PRICE_FILTER")
        if amount * (price or last) < MIN_COST:
            raise Rejected(-1013, "Filter failure: NOTIONAL")
        if any(order.id == name for order in self.open):  # An id that has ended can be used again.
            raise Rejected(-2010, "Duplicate order sent.")
        buys = side == "BUY"
        coin, needed = ("USDT", amount * (price or last)) if buys else (symbol[:-4], amount)
        if needed > self.free(coin):
            raise Rejected(-2010, "Account has insufficient balance for requested action.")
        takes = price is None or (price >= last if buys else price <= last)
        if takes and kind == "LIMIT_MAKER":
            raise Rejected(-2010, "Order would immediately match and take.")
        order = SpotOrder(len(self.orders) + 1, name, symbol, side, kind, amount, price)
        met = [o for o in self.open if (o.symbol, o.price) == (symbol, last) and o.side != side]
        self.orders.append(order)
        self._open.append(order)
        for expired in ([order] if spares_own else met) if takes and met else ():
            expired.status = "EXPIRED_IN_MATCH"
        if takes and symbol in self.out_of_range:
            order.status, order.expiry_reason = "EXPIRED", "EXECUTION_RULE_PRICE_RANGE_EXCEEDED"
        if takes and order.is_open:
            self.fill(order, self.depth, last)
        if kind in ("MARKET", "IOC") and order.is_open:
            order.status = "EXPIRED"
        return order

    def cancel(self, name):
        if not ((order := self.find(name)) and order.is_open):
            raise Rejected(-2011, "Unknown order sent.")
        order.status = "CANCELED"
        return order

    def fill(self, order, share=1, price=None):
        """That share of what is left of it."""
        if not (amount := (order.amount - order.filled) * Decimal(str(share)) // STEP * STEP):
            return
        coin, price, sign = order.symbol[:-4], price or order.price, 1 - 2 * (order.side == "SELL")
        in_coin = sign > 0 and not self.fee_in_cash
        fee, currency = amount * self.fee * (1 if in_coin else price), coin if in_coin else "USDT"
        if self.fee_coin:
            fee = amount * price * self.fee / self.prices[f"{self.fee_coin}USDT"]
            currency = self.fee_coin
        self.total[coin] += sign * amount
        self.total["USDT"] -= sign * amount * price
        self.total[currency] -= fee
        order.trades.append((amount, price, fee, currency))
        order.updated = time.time()
        order.status = "FILLED" if order.filled == order.amount else "PARTIALLY_FILLED"
