"""The events of a book: its orders, bids, fills, cash flows and closed positions."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pennant.strategy.arrays import Floats
from pennant.strategy.trading.account import CashFlow, Fill
from pennant.strategy.trading.bids import RestingBids
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position


@dataclass(slots=True)
class Signal:
    """An order to follow at market. One with the reason `bid` has filled already."""

    time: int
    strategy: str
    position_id: int
    effect: Literal["open", "close", "resize"]
    weights: dict[str, float]
    """The position's shares of the account: those wanted, or for a close those that it had."""
    prices: dict[str, float]
    """The last prices. They are not fills."""
    reason: str
    lines: Lines
    sides: dict[str, Literal["buy", "sell"]]
    """How each coin is traded. A resize names only those that it changes."""
    late: bool = False
    entries: dict[str, float] = field(default_factory=dict)
    """For a resize: what the lines will be measured from, if it fills at `prices`."""
    previous_weights: dict[str, float] = field(default_factory=dict)
    """For a resize: the position's shares of the account just before."""
    from_bid: bool = False
    reduces: bool = False
    """True for a resize that only makes the position smaller."""

    @property
    def action(self) -> Literal["buy", "sell", "resize"]:
        """The side to trade. A basket of longs and shorts opens with `buy` and ends with `sell`."""
        if self.effect == "resize":
            return "resize"
        if len(sides := set(self.sides.values())) == 1:
            return sides.pop()
        return "buy" if self.effect == "open" else "sell"

    @classmethod
    def to_open(cls, position: Position, time: int, reason: str) -> "Signal":
        prices = {leg.symbol: leg.quote.last for leg in position.legs}
        return cls._of(position, time, "open", prices, reason)

    @classmethod
    def to_resize(cls, position: Position, time: int, reason: str, equity: float) -> "Signal":
        """For the position's orders or, if it has none, for a bid that adds to it."""
        legs, orders = position.legs, [(x, x.order) for x in position.legs if x.order]
        entries = {
            x.symbol: x.entry_after(x.order.cash + x.order.awaited if x.order else 0, x.quote.last)
            for x in legs
        }
        sides = {x.symbol: x.side(order.opens) for x, order in orders}
        return cls(
            time,
            position.strategy,
            position.id,
            "resize",
            position.weights,
            {x.symbol: x.quote.last for x in legs},
            reason,
            position.lines,
            sides or {x.symbol: x.side(opens=True) for x in legs},
            entries=entries,
            previous_weights={x.symbol: x.units * x.quote.last / equity for x in legs},
            from_bid=position.from_bid,
            reduces={order.opens for _, order in orders} == {False},
        )

    @classmethod
    def to_sell(cls, position: Position) -> "Signal":
        """For a position whose close has been ordered."""
        sell = position.sell
        assert sell
        return cls._of(position, sell.time, "close", sell.prices, sell.reason, sell.late)

    @classmethod
    def _of(
        cls,
        position: Position,
        time: int,
        effect: Literal["open", "close"],
        prices: dict[str, float],
        reason: str,
        late: bool = False,
    ) -> "Signal":
        sides = {leg.symbol: leg.side(effect == "open") for leg in position.legs}
        who, weights, lines = (position.strategy, position.id), position.weights, position.lines
        return cls(
            time,
            *who,
            effect,
            weights,
            prices,
            reason,
            lines,
            sides,
            late,
            from_bid=position.from_bid,
        )


class BidsPlaced(NamedTuple):
    """A strategy's new bids, which replace any that it had."""

    time: int
    strategy: str
    bids: RestingBids
    cash: Floats
    """What was to be spent at each bid. `bids.cash` goes down as they fill."""
    reason: str = "rule"


class BidsWithdrawn(NamedTuple):
    """A strategy's bids were taken away before they ran out, and none took their place."""

    time: int
    strategy: str
    bids: RestingBids
    cash: Floats
    """What was left to spend at each bid."""
    reason: str = "rule"


Event = Signal | Fill | CashFlow | Position | BidsPlaced | BidsWithdrawn
"""A position is listed once, when it has closed."""
