"""The pure arithmetic, joined to a scripted service and an account, on the test's own clock."""

from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count

from pennant.following import Balance, Market, Report
from pennant.following.ledger import Ledger
from pennant.following.rebalance import Account, Terms, rebalance
from tests.following.replies import Script
from tests.following.spot import FEE, MIN_COST, STEP, TICK, Spot

START = datetime(2025, 5, 20, 14, tzinfo=UTC)
A, B, C = "AAAUSDT", "BBBUSDT", "CCCUSDT"
_KINDS = {"market": "MARKET", "immediate": "IOC", "resting": "LIMIT_MAKER"}


def account_of(spot, pending):
    reports = []
    for name in {order.id for order in (*pending, *spot.open)}:
        if not (order := spot.find(name)):
            reports.append(Report(id=name, state="missing"))
            continue
        fees, state = Counter(), "open" if order.is_open else "ended"
        for *_, fee, currency in order.trades:
            fees[currency] += fee
        reports.append(
            Report(id=name, state=state, filled=order.filled, cost=order.cost, fees=fees)
        )
    steps = {"amount_step": STEP, "price_step": TICK, "min_cost": MIN_COST}
    return Account(
        reports,
        {coin: Balance(free=spot.free(coin), total=total) for coin, total in spot.total.items()},
        {s: Market(base=s[:-4], price=price, **steps) for s, price in spot.prices.items()},
    )


def carry_out(spot, steps):
    """Anything that the exchange would reject is an error."""
    for order in steps.cancel:
        spot.cancel(order.id)
    for o in steps.place:
        spot.place(o.id, o.symbol, o.side.upper(), _KINDS[o.type], o.amount, o.price)


class Follower:
    def __init__(self, budget=1000, **account):
        self.spot = Spot(dict.fromkeys((A, B, C), 100), **{"USDT": 1000} | account)
        self.service, self.reachable = Script(), True
        self.ledger, self.budget = Ledger(market="live", quote="USDT"), budget
        self.now, self._ids = START, count()

    def ask(self, account=None):
        """Each call is a restart too: the ledger goes through its stored form."""
        ledger = Ledger.model_validate_json(self.ledger.model_dump_json())
        pending = [ticket.order for ticket in ledger.tickets.values()]
        self.ledger, self.last = rebalance(
            ledger,
            self.service.portfolio(self.now) if self.reachable else None,
            account or account_of(self.spot, pending),
            Terms(Decimal(self.budget), FEE, Decimal("0.005")),
            self.now,
            lambda: str(next(self._ids)),
        )
        return self.last

    def settle(self):
        """Carry out what it says until it says nothing. Gives all that was done."""
        done = []
        for _ in range(8):
            if not ((steps := self.ask()).cancel or steps.place):
                return done
            carry_out(self.spot, steps)
            done += [*(f"cancel {order}" for order in steps.cancel), *map(str, steps.place)]
        raise AssertionError(f"it never settles: {done}")

    def held(self, symbol):
        return float(self.spot.total[symbol[:-4]])

    def move(self, symbol, price):
        self.spot.prices[symbol] = Decimal(str(price))

    def noted(self, words):
        return any(words in note for note in self.last.notes)
