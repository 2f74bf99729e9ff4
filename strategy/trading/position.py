"""One trade, from its opening signal to its last fill, as plain data. `execution` moves it on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter
from typing import Any, Literal, TypeVar

from pennant.strategy.settings import CostSettings
from pennant.strategy.trading.leg import Leg
from pennant.strategy.trading.lines import Lines

T = TypeVar("T")
Reason = Literal[
    "stop_profit",
    "stop_loss",
    "trailing_stop",
    "apex",
    "time_limit",
    "rule",
    "unfilled",
    "partial_fill",
    "write_off",
    "end",
    "flat",
    "liquidation",
    "delisted",
]


@dataclass(frozen=True)
class SellSignal:
    time: int
    reason: Reason
    prices: dict[str, float]
    late: bool = False
    gross_return: float | None = field(default=None, compare=False)
    """The position's, at those prices."""
    net_return: float | None = field(default=None, compare=False)
    """The same after costs, but before funding, which the book charges only afterwards."""


@dataclass(slots=True)
class Watch:
    """How far a position has been followed."""

    clock: int
    """Everything before this time has been read."""
    peak: float = 0.0
    """The highest `return_at` a bar's close."""
    path: list[tuple[int, float]] = field(default_factory=list)
    """The gross return at bar closes since the entry: all of them at first, then ever fewer."""
    exits_deferred_until: int = 0
    """Nobody could be told of an exit before this time."""
    overdue: Reason | None = None
    pays_for: int = 0
    """While it is selling: the time of a decision whose buys wait for that cash."""


@dataclass(slots=True)
class Position:
    strategy: str
    id: int
    signal_time: int
    legs: list[Leg]
    """In order of symbol."""
    lines: Lines
    costs: CostSettings
    watch: Watch
    stake: float
    """All the cash that has been put to it."""
    entry_time: int | None = None
    """When the last coin first filled."""
    sell: SellSignal | None = None
    exit_time: int | None = None
    closed_at: int | None = None
    """When the exit was known: for a candle that is its close, even if it sold at the open."""
    from_bid: bool = False
    resized: bool = False
    """Whether an order has added to it, or sold part of it, since its entry."""
    symbols: tuple[str, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.symbols = tuple([leg.symbol for leg in self.legs])

    def copy(self) -> "Position":
        """A copy that can be followed on without changing this one."""
        copy = self.for_trial()
        for leg in copy.legs:
            leg.quote = _shallow(leg.quote)
        copy.watch.path = self.watch.path[:]
        return copy

    def for_trial(self) -> "Position":
        """A copy that can be given orders. It shares the quotes and the path."""
        copy = _shallow(self)
        copy.legs, copy.watch = [*map(_shallow, self.legs)], _shallow(self.watch)
        for leg in copy.legs:
            leg.order = leg.order and _shallow(leg.order)
        return copy

    @property
    def last_prices(self) -> list[float]:
        return [leg.quote.last for leg in self.legs]

    @property
    def weights(self) -> dict[str, float]:
        return {leg.symbol: leg.weight for leg in self.legs}

    @property
    def entry_prices(self) -> dict[str, float]:
        return {leg.symbol: price for leg in self.legs if (price := leg.mean_entry)}

    @property
    def exit_prices(self) -> dict[str, float]:
        return {leg.symbol: leg.exit for leg in self.legs if leg.exit}

    @property
    def filled(self) -> bool:
        return any(leg.entry for leg in self.legs)

    @property
    def selling(self) -> bool:
        if self.sell:
            return self.closed_at is None
        return any(leg.order and not leg.order.opens for leg in self.legs)

    @property
    def committed(self) -> float:
        """The cash in what it holds, and on order."""
        return sum([abs(leg.basis) + (leg.order.cash if leg.order else 0) for leg in self.legs])

    @property
    def reason(self) -> Reason:
        """How it ended: as its sell signal said, unless a coin could not be sold."""
        assert self.sell
        return "write_off" if any(leg.written_off for leg in self.legs) else self.sell.reason

    @property
    def gross_return(self) -> float:
        """On its stake, before fee, spread and slippage; what is held counts at the last prices."""
        return float(self.gross_return_at(self.last_prices))

    @property
    def net_return(self) -> float:
        """The same after funding and costs, those of closing what is still held included."""
        gains = [leg.net_if_closed(self.costs) for leg in self.legs]
        return sum(gains) / self.stake if self.stake else 0.0

    @property
    def funding_return(self) -> float:
        """The part of `net_return` that is funding."""
        return sum([leg.funding for leg in self.legs]) / self.stake if self.stake else 0.0

    def gross_return_at(self, prices: Sequence[Any]) -> Any:
        """The whole trade's gross return, with what is held counted at these prices."""
        gain = 0.0
        for index, leg in enumerate(self.legs):
            gain = gain + leg.gross + leg.basis * (leg.price_ratio(prices[index]) - 1)
        return gain / self.stake if self.stake else 0.0

    def return_at(self, prices: Sequence[Any]) -> Any:
        """What the lines are measured against: the gain on what is held, over its gross weight."""
        total = share = 0.0
        for index, leg in enumerate(self.legs):
            total = total + leg.weight * (leg.price_ratio(prices[index]) - 1)
            share += abs(leg.weight)
        return total / share


def _shallow(record: T) -> T:
    """A copy of a dataclass, in a fifth of the time that `dataclasses.replace` takes."""
    kind: Any = type(record)
    return type(record)(*_arguments(kind)(record))


@cache
def _arguments(kind: Any) -> Callable[[Any], tuple[Any, ...]]:
    return attrgetter(*(one.name for one in fields(kind) if one.init))
