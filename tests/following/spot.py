"""A spot account by Binance's rules: its filters, its locked balances, and fees out of proceeds.

It uses the standard library alone, so it also serves in freqtrade's environment.
"""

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

    @property
    def open(self):
        return [order for order in self.orders if order.is_open]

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

    def place(self, name, symbol, side, kind, amount, price=None):
        """`kind` is MARKET, LIMIT, LIMIT_MAKER, or IOC, which is a kind of limit order."""
        last = self.prices[symbol]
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
        self.orders.append(order)
        if takes:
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
        fee, currency = (amount * FEE, coin) if in_coin else (amount * price * FEE, "USDT")
        self.total[coin] += sign * amount
        self.total["USDT"] -= sign * amount * price
        self.total[currency] -= fee
        order.trades.append((amount, price, fee, currency))
        order.status = "FILLED" if order.filled == order.amount else "PARTIALLY_FILLED"
