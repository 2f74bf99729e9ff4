"""What following has bought and ordered.

Balances cannot say which coins are the user's own, or which came from a bid and are due to be
sold. So every fill is booked here, and nothing else is ever sold. Units are negative for a short,
and the account's position in a coin is the sum of its lots and its spare units.
"""

from collections.abc import Iterable
from copy import copy
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import BaseModel, Field
from pydantic.dataclasses import dataclass

from pennant.following.account import SIGNS, ZERO, Fill, Order, Payment, Report, round_down
from pennant.service.schemas import MarketKind, Side, is_perpetual

IN_FLIGHT = timedelta(seconds=30)
"""How long an order must stay missing. One whose request timed out can still arrive."""
LAST_DIGIT = Decimal("1e-8")
"""Exchanges keep balances to this."""
_LONGEST_PAUSE = {"close": 15, "open": 900}
"""Seconds between attempts at an order that keeps failing."""
_PAYMENTS_OVERLAP = timedelta(hours=3)
"""How much later than a newer payment one may still be listed."""


@dataclass(kw_only=True)
class Lot:
    """Coins that one strategy wants."""

    strategy: str
    symbol: str
    units: Decimal = ZERO
    closed: bool = False
    """It has been given up, and is remembered only so that it is not bought again."""
    sell_by: datetime | None = None
    stop_price: Decimal | None = None
    target_price: Decimal | None = None


@dataclass(kw_only=True)
class Holding(Lot):
    """Traded at market, after the service's positions in a coin."""

    positions: list[int] = Field(default_factory=list)
    sizing: list[float] = Field(default_factory=list)
    """The budget, and the service's weight and units. Only a change in these sets off a trade."""
    weight_now: float = 0.0
    """The service's share of its equity at the last prices, which is the size to trade to."""
    sized: bool = False
    paid: float = 0.0
    """The service's units times their entry price, which a redenomination leaves unchanged."""
    missing: Decimal = ZERO
    """The units that it lacked when it was sized, since they were too few to trade."""
    is_cut: bool = False
    """It is below its size because its strategy's other side is."""

    @property
    def weight(self) -> Decimal:
        """The service's, while it is wanted."""
        wanted = self.sizing and not self.closed
        return Decimal(str(self.weight_now or self.sizing[1])) if wanted else ZERO


@dataclass(kw_only=True)
class Bid(Lot):
    """One of the service's bids, and what it has bought here."""

    price: Decimal
    valid_until: datetime
    allowance: Decimal | None
    """What is left to spend. None until it has been worked out from the present budget."""
    counted: float = 0.0
    """The units that the service was last seen to hold from it."""
    positions: list[int] = Field(default_factory=list)


@dataclass(kw_only=True)
class Coin:
    base: str
    price: Decimal
    """The last price that was believed."""
    spare: Decimal = ZERO
    """Units that no strategy wants any more. Every close is of these, and dust waits here."""
    released_by: str = ""
    """The strategy that last gave some up."""
    others: Decimal | None = None
    """The rest of the account's balance, which is the user's. None until it has been read."""
    doubts: dict[Literal["balance", "price"], datetime] = Field(default_factory=dict)
    """When each of those changed in a way that is not yet explained."""
    amount_step: Decimal = ZERO
    estimate: Decimal | None = None
    """Set while the user must say how many of these coins are Pennant's: the likeliest answer."""
    closed_at: datetime | None = None
    """When a position in the perpetual was last found closed by the exchange, or by the user."""


@dataclass(kw_only=True)
class Setback:
    """Orders of one kind for one pair that have failed in a row."""

    reason: str
    count: int
    retry_at: datetime
    is_certain: bool
    """The exchange itself gave the reason."""


@dataclass(kw_only=True)
class Ticket:
    """An order that has been given out, and is not known to have ended."""

    order: Order
    lot: str | None
    """None for a close."""
    booked: Report
    expected_price: Decimal | None = None
    missing_since: datetime | None = None
    unheard_since: datetime | None = None
    withdrawn_at: datetime | None = None

    @property
    def unfilled(self) -> Decimal:
        return self.order.amount - self.booked.filled

    @property
    def unspent(self) -> Decimal:
        return self.unfilled * (self.order.price or ZERO)


def setback_key(lot: str | None, side: Side, symbol: str) -> str:
    return f"{'open' if lot else 'close'} {side} {symbol}"


def side_of(units: Decimal) -> Side:
    """The side of the order that adds these units."""
    return "buy" if units > 0 else "sell"


class Ledger(BaseModel):
    format: Literal[1, 2, 3] = 3
    """Earlier formats lack some fields, which take their defaults."""
    market: MarketKind
    quote: str
    account: str = ""
    budget: Decimal | None = None
    scale: float = 1
    """The budget and the service's `risk.scale` in the last round."""
    cash_flow: Decimal = ZERO
    """Sales and funding, less purchases and fees. The cash is the budget plus this."""
    funds: Decimal = ZERO
    """The account's cash less that flow, when no order was changing either."""
    holdings: dict[str, Holding] = {}
    bids: dict[str, Bid] = {}
    coins: dict[str, Coin] = {}
    tickets: dict[str, Ticket] = {}
    as_of: datetime = datetime(2000, 1, 1, tzinfo=UTC)
    """Of the last reply that was followed, as the next is."""
    last_event_id: int = 0
    journal_began: datetime | None = None
    """When the service's record began. A change in it, or a lower event id, is a new journal."""
    setbacks: dict[str, Setback] = {}
    """By effect, side and symbol, like `close sell BTCUSDT`."""
    is_recovering: bool = False
    """It replaces a lost ledger, and the user has yet to say which coins that one had bought."""
    fills: list[Fill] = Field(default=[], exclude=True)
    """Those booked since it was last saved. The file keeps them in a table of their own."""
    payments: list[Payment] = Field(default=[], exclude=True)
    """Likewise."""
    funding: Decimal = ZERO
    """All that has been received, less what has been paid."""
    began: datetime | None = None
    """On perpetuals, the time of its first round."""
    paid: dict[str, datetime] = {}
    """The ids and times of the payments that have been booked since `payments_from`."""
    unbalanced: dict[str, datetime] = {}
    """Since when each strategy has been too far net long or short."""

    @property
    def perpetual(self) -> bool:
        return is_perpetual(self.market)

    @property
    def payments_from(self) -> datetime | None:
        """No earlier payment is booked any more. None before the first round."""
        times = (time - _PAYMENTS_OVERLAP for time in self.paid.values())
        return self.began and max([self.began, *times])

    @property
    def unexplained(self) -> list[str]:
        """The perpetuals whose positions are not what Pennant's fills add up to."""
        return [symbol for symbol, coin in self.coins.items() if coin.doubts]

    @property
    def symbols(self) -> set[str]:
        """The coins that it holds, has ordered or is asking about."""
        kept = {s for s, c in self.coins.items() if c.spare or c.doubts or c.estimate is not None}
        return kept | {lot.symbol for lot in self.lots.values()}

    @property
    def lots(self) -> dict[str, Lot]:
        return {**self.holdings, **self.bids}

    def draft(self) -> Self:
        """A copy to work on. It shares only what is frozen, such as the orders and reports."""

        def apart(record: Any) -> Any:
            fields = vars(new := copy(record))
            fields |= {n: one.copy() for n, one in fields.items() if type(one) in (list, dict)}
            return new

        draft: Self = apart(self)
        for name in ("holdings", "bids", "coins", "tickets", "setbacks"):
            setattr(draft, name, {key: apart(one) for key, one in getattr(self, name).items()})
        return draft

    def units(self, symbol: str) -> Decimal:
        held = (lot.units for lot in self.lots.values() if lot.symbol == symbol)
        return sum(held, self.coins[symbol].spare)

    def order_for(self, lot: str) -> Order | None:
        return next((one.order for one in self.tickets.values() if one.lot == lot), None)

    def unfilled(self, symbol: str, side: str) -> Decimal:
        """The amount that the coin's open orders on that side could still trade."""
        mine = (t for t in self.tickets.values() if t.order.symbol == symbol)
        return sum((one.unfilled for one in mine if one.order.side == side), ZERO)

    def is_closing(self, symbol: str) -> bool:
        return any(t.order.symbol == symbol and not t.lot for t in self.tickets.values())

    def is_trading(self) -> bool:
        """Whether an order may have moved the balances by more or less than has been booked."""
        return any(t.order.type != "resting" and not t.missing_since for t in self.tickets.values())

    def release(self, lot: Lot, units: Decimal) -> None:
        """Make some of a lot spare or, if `units` is negative, the reverse.

        A part is rounded, or its last digits would keep the lots from adding up to the position.
        """
        if units := units if units == lot.units else round(units, 8):
            lot.units -= units
            self.coins[lot.symbol].spare += units
            self.coins[lot.symbol].released_by = lot.strategy

    def forget(self, symbol: str, units: Decimal, side: int = 1) -> None:
        """Drop that many long or short units that have left the account: spare ones first."""
        coin, left = self.coins[symbol], max(units, ZERO)
        left -= (spare := min(left, max(side * coin.spare, ZERO)))
        coin.spare -= side * spare
        for lot in self.lots.values():
            if lot.symbol == symbol:
                left -= (own := min(left, max(side * lot.units, ZERO)))
                lot.units -= side * own

    def restate(self, symbol: str, units: Decimal) -> None:
        """Scale a coin's lots to that many units. Their lines go until the service gives them."""
        coin, before = self.coins[symbol], self.units(symbol)
        coin.spare = round_down(coin.spare * units / before, LAST_DIGIT) if before else units
        for lot in self.lots.values():
            if lot.symbol == symbol and before:
                lot.units = round_down(lot.units * units / before, LAST_DIGIT)
                lot.stop_price = lot.target_price = None

    def book(self, reports: Iterable[Report], now: datetime) -> None:
        """Enter what each order has filled, and drop the orders that have ended."""
        for report in reports:
            if not (ticket := self.tickets.get(report.id)):
                continue
            ticket.unheard_since = None
            if report.exchange_id:
                ticket.order = ticket.order.model_copy(update={"exchange_id": report.exchange_id})
            if report.state == "missing":
                ticket.missing_since = ticket.missing_since or now
                if now - ticket.missing_since >= IN_FLIGHT:
                    self._end(ticket, report, now)
            elif report.filled >= ticket.booked.filled:
                self._fill(ticket, report, now)
                if report.state != "open":
                    self._end(ticket, report, now)

    def book_payments(self, payments: Iterable[Payment]) -> None:
        """Enter those that are new, and are for a coin that Pennant has traded."""
        since = self.payments_from
        assert since
        for one in payments:
            if one.time >= since and one.id not in self.paid and one.symbol in self.coins:
                self.paid[one.id] = one.time
                self.cash_flow += one.amount
                self.funding += one.amount * (one.kind == "funding")
                self.payments.append(one)
        self.paid = {name: time for name, time in self.paid.items() if time >= since}

    def book_fill(self, fill: Fill) -> None:
        """Enter a fill's cash and fees. BNB pays a fee from the user's coins, then Pennant's."""
        outside = {name: fee for name, fee in fill.fees.items() if name != self.quote}
        if not self.perpetual:
            outside.pop(self.coins[fill.symbol].base, None)
        for name, fee in outside.items():
            if (payer := self.coins.get(symbol := name + self.quote)) and payer.others is not None:
                held = self.units(symbol)
                self.forget(symbol, fee - payer.others)
                payer.others = max(payer.others - fee, ZERO)
                outside[name] -= held - self.units(symbol)
        self.cash_flow -= SIGNS[fill.side] * fill.cost + fill.fees.get(self.quote, ZERO)
        if fill.amount:
            self.fills.append(fill.model_copy(update={"outside_fees": outside}))

    def _fill(self, ticket: Ticket, report: Report, now: datetime) -> None:
        order, before, coin = ticket.order, ticket.booked, self.coins[ticket.order.symbol]
        fees = {name: fee - before.fees.get(name, ZERO) for name, fee in report.fees.items()}
        fill = Fill(
            time=report.time or now,
            order_id=order.id,
            exchange_id=order.exchange_id,
            symbol=order.symbol,
            side=order.side,
            amount=report.filled - before.filled,
            cost=report.cost - before.cost,
            fees={name: fee for name, fee in fees.items() if fee},
            expected_price=ticket.expected_price,
        )
        if ticket.lot:
            self.lots[ticket.lot].units += fill.units - self._in_coin(fill)
        else:
            coin.spare += fill.units - self._in_coin(fill)
            coin.spare = coin.spare if self.perpetual else max(coin.spare, ZERO)
        self.book_fill(fill)
        if (bid := self.bids.get(ticket.lot or "")) and bid.allowance is not None:
            bid.allowance -= fill.amount * (order.price or ZERO)
        if fill.amount or (order.type == "resting" and report.state == "open"):
            self.setbacks.pop(setback_key(ticket.lot, order.side, order.symbol), None)
        ticket.booked, ticket.missing_since = report, None

    def _in_coin(self, fill: Fill) -> Decimal:
        """The fee that came out of the coins traded, as it can only on spot."""
        return ZERO if self.perpetual else fill.fees.get(self.coins[fill.symbol].base, ZERO)

    def _end(self, ticket: Ticket, report: Report, now: datetime) -> None:
        """Drop the ticket. If its order achieved nothing, the next such order waits a while."""
        order = self.tickets.pop(report.id).order
        rested = order.type == "resting" and (order.exchange_id or report.state == "ended")
        if ticket.booked.filled or (rested and report.state != "refused"):
            return
        key = setback_key(ticket.lot, order.side, order.symbol)
        count = self.setbacks[key].count + 1 if key in self.setbacks else 1
        pause = min(2 ** min(count - 1, 10) - 1, _LONGEST_PAUSE[key.partition(" ")[0]])
        usual = "never reached the exchange" if report.state == "missing" else "ended unfilled"
        self.setbacks[key] = Setback(
            reason=report.reason or f"the order {usual}",
            count=count,
            retry_at=now + timedelta(seconds=pause),
            is_certain=bool(report.reason),
        )
