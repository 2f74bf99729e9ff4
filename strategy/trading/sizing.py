"""From a rule's weights to the orders that one account needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pennant.strategy.arrays import Floats
from pennant.strategy.plan import Plan
from pennant.strategy.settings import Settings
from pennant.strategy.trading.leg import Order
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position

DUST = 1e-6
"""No order is for less than this share of the equity."""


@dataclass(frozen=True)
class Instruction:
    """A plan, with all that any account needs to carry it out."""

    strategy: str
    settings: Settings
    time: int
    plan: Plan
    symbols: tuple[str, ...]
    prices: Floats
    """NaN for a coin that is stale, and so cannot be bought."""
    half_spreads: Callable[[], Floats]
    lines: Callable[[Mapping[str, float]], Lines | None]
    """For a new position of these weights. None if its exit cannot be set, so it is not bought."""
    may_buy: Callable[[Mapping[str, float]], bool] | None = None
    """The gates. They are asked only about what would add risk."""


def resizing(
    position: Position, weights: Mapping[str, float], equity: float, instruction: Instruction
) -> list[Order | None]:
    """An order for each leg. None of them, while the position is within the band of its target."""
    gaps = [weights[leg.symbol] * equity - leg.units * leg.quote.last for leg in position.legs]
    band = instruction.settings.sizing.band * sum(weights.values()) * equity
    if sum(map(abs, gaps)) <= max(band, DUST * equity):
        return [None] * len(gaps)
    orders: list[Order | None] = []
    for leg, gap in zip(position.legs, gaps, strict=True):
        if abs(gap) <= DUST * equity:
            orders.append(None)
        elif gap > 0:
            orders.append(Order(instruction.time, awaited=gap))
        else:
            orders.append(Order(instruction.time, units=min(-gap / leg.quote.last, leg.units)))
    return orders


def fund(orders: list[Order], cash: float, more_to_come: bool) -> float:
    """Share `cash` among the buys that await it, and give back the rest."""
    wanted = sum(order.awaited for order in orders)
    share = min(1.0, max(cash, 0.0) / wanted) if wanted else 0.0
    for order in orders:
        order.cash += order.awaited * share
        order.awaited = order.awaited * (1 - share) if more_to_come and share < 1 - DUST else 0.0
    return max(cash - wanted, 0.0)
