"""What following has bought and ordered.

Balances cannot say which coins are the user's own, or which came from a bid and are due to be
sold. So every fill is booked here, and nothing else is ever sold.
"""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from pennant.following.account import ZERO, Balance, Order, Report
from pennant.service.schemas import MarketKind

IN_FLIGHT = timedelta(seconds=30)
"""How long an order must stay missing. One whose request timed out can still arrive."""
SHORTAGE = timedelta(minutes=10)
"""How long coins must stay gone. A balance can lag behind a fill."""


class Lot(BaseModel):
    """Coins that one strategy wants."""

    strategy: str
    symbol: str
    units: Decimal = ZERO
    closed: bool = False
    """It has been given up, and is remembered only so that it is not bought again."""
    sell_by: datetime | None = None
    stop_price: Decimal | None = None
    target_price: Decimal | None = None


class Holding(Lot):
    """Bought at market, after the service's positions in a coin."""

    positions: list[int] = []
    sizing: list[float] = []
    """The budget, and the service's weight and units. Only a change in these sets off a trade."""
    sized: bool = False


class Bid(Lot):
    """One of the service's bids, and what it has bought here."""

    price: Decimal
    valid_until: datetime
    allowance: Decimal
    """What is left to spend."""
    counted: float = 0.0
    """The units that the service was last seen to hold from it."""


class Coin(BaseModel):
    base: str
    price: Decimal
    spare: Decimal = ZERO
    """Units that no strategy wants any more. Every sale is of these, and dust waits here."""
    short_since: datetime | None = None


class Ticket(BaseModel):
    """An order that has been given out, and is not known to have ended."""

    order: Order
    lot: str | None
    """None for a sell."""
    booked: Report
    missing_since: datetime | None = None

    @property
    def unspent(self) -> Decimal:
        return (self.order.amount - self.booked.filled) * (self.order.price or ZERO)


class Ledger(BaseModel):
    format: Literal[1] = 1
    market: MarketKind
    quote: str
    account: str = ""
    cash_flow: Decimal = ZERO
    """Sales less purchases and fees. The cash to trade with is the budget plus this."""
    funds: Decimal = ZERO
    """The account's cash less that flow, when no order was changing either."""
    holdings: dict[str, Holding] = {}
    bids: dict[str, Bid] = {}
    coins: dict[str, Coin] = {}
    tickets: dict[str, Ticket] = {}
    as_of: datetime = datetime(2000, 1, 1, tzinfo=UTC)
    """Of the last reply that was followed, as the next is."""
    last_event_id: int = 0

    @property
    def lots(self) -> dict[str, Lot]:
        return {**self.holdings, **self.bids}

    def units(self, symbol: str) -> Decimal:
        held = (lot.units for lot in self.lots.values() if lot.symbol == symbol)
        return sum(held, self.coins[symbol].spare)

    def order_for(self, lot: str) -> Order | None:
        return next((one.order for one in self.tickets.values() if one.lot == lot), None)

    def is_selling(self, symbol: str) -> bool:
        return any(t.order.symbol == symbol and not t.lot for t in self.tickets.values())

    def is_trading(self) -> bool:
        """Whether an order may have moved the balances by more or less than has been booked."""
        return any(t.order.type != "resting" and not t.missing_since for t in self.tickets.values())

    def release(self, lot: Lot, units: Decimal) -> None:
        """Make some of a lot spare or, if `units` is negative, the reverse."""
        if units:
            lot.units -= units
            self.coins[lot.symbol].spare += units

    def book(self, reports: Iterable[Report], now: datetime) -> None:
        for report in reports:
            if not (ticket := self.tickets.get(report.id)):
                continue
            if report.exchange_id:
                ticket.order = ticket.order.model_copy(update={"exchange_id": report.exchange_id})
            if report.state == "missing":
                ticket.missing_since = ticket.missing_since or now
                if now - ticket.missing_since >= IN_FLIGHT:
                    del self.tickets[report.id]
            elif report.filled >= ticket.booked.filled:
                self._fill(ticket, report)
                if report.state == "ended":
                    del self.tickets[report.id]

    def write_off(self, balances: Mapping[str, Balance], now: datetime) -> list[str]:
        """Forget coins that have left the account, or the user's next ones would be sold."""
        notes = []
        for symbol, coin in self.coins.items():
            balance = balances.get(coin.base)
            gone = self.units(symbol) - (balance.total if balance else ZERO)
            if gone <= 0 or self.is_selling(symbol):
                coin.short_since = None
                continue
            coin.short_since = coin.short_since or now
            notes.append(f"{gone.normalize():f} {coin.base} has left the account")
            if now - coin.short_since >= SHORTAGE:
                for lot in self.lots.values():
                    if lot.symbol == symbol:
                        self.release(lot, min(lot.units, max(gone - coin.spare, ZERO)))
                coin.spare, coin.short_since = coin.spare - gone, None
        return notes

    def _fill(self, ticket: Ticket, report: Report) -> None:
        order, before, coin = ticket.order, ticket.booked, self.coins[ticket.order.symbol]
        filled, cost = report.filled - before.filled, report.cost - before.cost
        in_coin, in_cash = (
            report.fees.get(name, ZERO) - before.fees.get(name, ZERO)
            for name in (coin.base, self.quote)
        )
        if ticket.lot:
            self.lots[ticket.lot].units += filled - in_coin
            self.cash_flow -= cost + in_cash
        else:
            coin.spare = max(coin.spare - filled - in_coin, ZERO)
            self.cash_flow += cost - in_cash
        if bid := self.bids.get(ticket.lot or ""):
            bid.allowance -= filled * (order.price or ZERO)
        ticket.booked, ticket.missing_since = report, None
