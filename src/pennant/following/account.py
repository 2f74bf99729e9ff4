"""What a follower says of its exchange, and what it is told to do there. Floats are accepted."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from pennant.strategy.schema import Schema

Amount = Annotated[Decimal, Field(ge=0)]
Positive = Annotated[Decimal, Field(gt=0)]
OrderType = Literal["market", "immediate", "resting"]
ZERO = Decimal(0)


class _Strict(Schema):
    model_config = ConfigDict(extra="forbid")  # A misspelt limit must not pass for no limit.


class Market(_Strict):
    """A spot pair that can be traded now."""

    base: str
    """The coin, as the balances name it."""
    price: Positive
    """The last."""
    amount_step: Positive
    price_step: Positive
    min_amount: Amount = ZERO
    min_cost: Amount = ZERO
    max_amount: Positive | None = None

    def tradable(self, amount: Decimal, price: Decimal) -> Decimal:
        """The most of `amount` that one order can be for. Zero if that is too little."""
        amount = round_down(min(amount, self.max_amount or amount), self.amount_step)
        return amount if amount >= self.min_amount and amount * price >= self.min_cost else ZERO


class Balance(_Strict):
    free: Amount
    total: Amount
    """With what is locked in orders."""


NO_BALANCE = Balance(free=ZERO, total=ZERO)


class Report(_Strict):
    """An order as the exchange has it now. The figures are totals since it was placed."""

    id: str
    """Its client order id."""
    state: Literal["open", "ended", "missing", "refused"]
    """`ended` is filled, cancelled or expired. `missing` is the exchange's word that it has no
    such order, and `refused` its word that it will not take it. A time-out is neither."""
    filled: Amount = ZERO
    cost: Amount = ZERO
    """Of what has filled, in the quote currency, without fees."""
    fees: dict[str, Decimal] = Field(default={})
    """By currency."""
    exchange_id: str | None = None
    """The exchange's own id. It is kept, since Binance renames an order that is cancelled."""
    reason: str = ""
    """Why the exchange refused the order or let it expire."""
    time: datetime | None = None
    """Of its latest fill. If it is not given, the time of the report stands in."""

    @model_validator(mode="after")
    def _was_paid_for(self) -> Self:
        if bool(self.filled) != bool(self.cost):
            raise ValueError("give both `filled` and its `cost`, or the budget cannot be kept")
        return self


class Order(_Strict):
    id: str
    """Send it as the client order id, and send it only once."""
    symbol: str
    side: Literal["buy", "sell"]
    type: OrderType
    """A sell is at `market`. A buy is a limit order: `immediate` or cancel, or a `resting` bid."""
    amount: Decimal
    price: Decimal | None
    exchange_id: str | None = None
    """Once a report has given it. Look the order up by this, if it is there."""
    time: datetime | None = None
    """When it was given out."""
    valid_until: datetime | None = None
    """When a resting bid ends. Give it to an exchange that can expire an order by itself."""

    def __str__(self) -> str:
        verb = "bid" if self.type == "resting" else self.side
        price = "market" if self.price is None else plain(self.price)
        return f"{verb} {plain(self.amount)} {self.symbol} at {price}"


class Steps(_Strict):
    """What to do now. No order counts on another, so send the sells first: they lead `place`."""

    cancel: list[Order]
    place: list[Order]
    notes: list[str]
    """Why something is not being done. Show them to a person."""
    warnings: list[str]
    """Those of the notes that a person should see at once, such as a coin that cannot be sold."""
    equity: Decimal
    """What the budget is worth now, without the coins whose pairs are halted."""


class Notes:
    """What a round has to tell a person: sentences in the order in which they came, each once."""

    def __init__(self, first: Iterable[str] = ()) -> None:
        self._is_urgent = dict.fromkeys(first, False)

    def add(self, note: str, urgent: bool = False) -> None:
        self._is_urgent[note] = urgent or self._is_urgent.get(note, False)

    @property
    def all(self) -> list[str]:
        return list(self._is_urgent)

    @property
    def urgent(self) -> list[str]:
        return [note for note, is_urgent in self._is_urgent.items() if is_urgent]


class Fill(_Strict):
    """What an order traded between two reports."""

    time: datetime
    order_id: str
    exchange_id: str | None
    symbol: str
    side: Literal["buy", "sell"]
    amount: Decimal
    cost: Decimal
    """In the quote currency, without fees."""
    fees: dict[str, Decimal]
    """By currency."""
    expected_price: Decimal | None
    """A bid's price, or the last price when any other order was given out."""


def round_down(value: Decimal, step: Decimal) -> Decimal:
    return max(value, ZERO) // step * step


def plain(value: Decimal) -> str:
    """The number with no exponent and no idle zeros, as people and exchanges read it."""
    return f"{value.normalize():f}"
