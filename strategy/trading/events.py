"""What a book tells the world."""

from dataclasses import dataclass
from typing import Literal

from pennant.strategy.trading.account import Fill
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position


@dataclass(frozen=True)
class Signal:
    """An order to follow at market. A `buy` with the reason `bid` has filled already."""

    time: int
    strategy: str
    position_id: int
    action: Literal["buy", "sell", "resize"]
    weights: dict[str, float]
    """The position's shares of the account: those wanted, or for a sell those that it had."""
    prices: dict[str, float]
    """The last prices. They are not fills."""
    reason: str
    lines: Lines
    late: bool = False

    @classmethod
    def to_trade(
        cls, position: Position, time: int, action: Literal["buy", "resize"], reason: str
    ) -> "Signal":
        prices = {leg.symbol: leg.quote.last for leg in position.legs}
        who = position.strategy, position.id
        return cls(time, *who, action, position.weights, prices, reason, position.lines)

    @classmethod
    def to_sell(cls, position: Position) -> "Signal":
        sell, who = position.sell, (position.strategy, position.id)
        assert sell
        weights, lines = position.weights, position.lines
        return cls(sell.time, *who, "sell", weights, sell.prices, sell.reason, lines, sell.late)


Event = Signal | Fill | Position
"""A position is listed once, when it has closed."""
