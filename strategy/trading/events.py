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


Event = Signal | Fill | Position
"""A position is listed once, when it has closed."""
