"""From a rule's weights to the orders that one account needs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pennant.strategy.arrays import Floats
from pennant.strategy.dropped import Kind
from pennant.strategy.plugins.plan import Plan
from pennant.strategy.settings import Settings
from pennant.strategy.trading.leg import Leg, Order
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position, Watch
from pennant.strategy.trading.quote import Quote

DUST = 1e-6
"""No order is for less than this share of the equity."""
NEARLY_ALL = 0.9
"""A buy that has the cash for less than this share of it is reported as dropped."""


class Instruction(NamedTuple):
    """A plan, with all that any account needs to carry it out."""

    strategy: str
    settings: Settings
    time: int
    plan: Plan
    symbols: tuple[str, ...]
    prices: Floats
    """NaN for a coin that is stale, and so cannot be opened."""
    half_spreads: Callable[[], Floats]
    lines: Callable[[Mapping[str, float]], Lines | None]
    """For a new position of these weights. None if its exit cannot be set, so it is not opened."""
    notes: dict[object, Any]
    """What one account has worked out, and the next may need. Its altered copies share them."""
    may_open: Callable[[Mapping[str, float]], bool] | None = None
    """The gates. They are asked only about what would add risk."""
    dropped: Callable[[Kind, str, str], None] | None = None
    """It is told of each coin whose weight or bid the account cannot take, and the cause."""
    banded: bool = True
    """False if the targets are final, so that even one within `sizing.band` is traded."""
    illiquidity: Callable[[], Floats] | None = None
    """Each coin's daily volatility over the root of its daily quote volume."""

    def impacts(self) -> Floats | None:
        """Each coin's market impact on an order worth the account's starting equity, if any."""
        if not (self.illiquidity and (multiple := self.settings.costs.impact)):
            return None
        if (factor := multiple * math.sqrt(self.settings.account.size)) not in self.notes:
            self.notes[factor] = self.illiquidity() * factor
        return self.notes[factor]  # type: ignore[no-any-return]

    def update_impact(self, legs: Sequence[Leg]) -> None:
        """Give the legs today's estimate. A coin with no recent volume keeps its last."""
        if legs and (impacts := self.impacts()) is not None:
            for leg in legs:
                if leg.symbol in self.symbols:
                    leg.impact = impacts.item(self.symbols.index(leg.symbol)) or leg.impact

    def drop(self, kind: Kind, symbols: Iterable[str], cause: str) -> None:
        if self.dropped:
            for symbol in symbols:
                self.dropped(kind, symbol, cause)


def opening(
    target: Mapping[str, float], capital: float, equity: float, instruction: Instruction
) -> Position | None:
    """A new position, whose orders await their cash. `capital` multiplies the target."""
    time, prices, symbols = instruction.time, instruction.prices, instruction.symbols
    if sum(map(abs, target.values())) * capital < DUST or not all(target.values()):
        return None
    if stale := [symbol for symbol in target if not _is_fresh(symbol, instruction)]:
        instruction.drop("weight", stale, "stale")
        return None
    if instruction.may_open and not instruction.may_open(target):
        return None
    if (lines := instruction.lines(target)) is None:
        return None
    legs, spreads = [], instruction.half_spreads()
    for symbol, share in target.items():
        coin, weight = symbols.index(symbol), share * capital
        quote, order = Quote(prices.item(coin), time), Order(time, awaited=abs(weight) * equity)
        legs.append(Leg(symbol, weight, spreads.item(coin), quote, order, short=weight < 0))
    costs = instruction.settings.costs
    return Position(instruction.strategy, 0, time, legs, lines, costs, Watch(time), stake=0.0)


def resizing(
    position: Position, weights: Sequence[float], equity: float, instruction: Instruction
) -> list[Order | None]:
    """An order for each leg. None of them, while the position is within the band of its target."""
    legs, gaps = position.legs, []
    for index, leg in enumerate(legs):
        gaps.append(abs(weights[index]) * equity - abs(leg.units) * leg.quote.last)
    if within_band(gaps, weights, instruction.settings.sizing.band * instruction.banded, equity):
        return []
    orders: list[Order | None] = []
    for index, leg in enumerate(legs):
        if (gap := gaps[index]) < -DUST * equity:
            units = min(-gap / leg.quote.last, abs(leg.units)) if weights[index] else abs(leg.units)
            orders.append(Order(instruction.time, units=units))
        elif gap > DUST * equity and _is_fresh(leg.symbol, instruction):
            orders.append(Order(instruction.time, awaited=gap))
        else:
            orders.append(None)
            if gap > DUST * equity:
                instruction.drop("weight", [leg.symbol], "stale")
    return orders


def within_band(
    gaps: Iterable[float], weights: Iterable[float], band: float, equity: float = 1.0
) -> bool:
    """Whether a position that is these sums of money away from these weights is left alone."""
    return sum(map(abs, gaps)) <= max(band * sum(map(abs, weights)), DUST) * equity


def fund(orders: list[Order], cash: float, more_to_come: bool) -> float:
    """Share `cash` among the buys that await it, and give back the rest."""
    wanted = sum(order.awaited for order in orders)
    share = min(1.0, max(cash, 0.0) / wanted) if wanted else 0.0
    for order in orders:
        order.cash += order.awaited * share
        order.awaited = order.awaited * (1 - share) if more_to_come and share < 1 - DUST else 0.0
    return max(cash - wanted, 0.0)


def _is_fresh(symbol: str, instruction: Instruction) -> bool:
    symbols = instruction.symbols
    return symbol in symbols and not math.isnan(instruction.prices.item(symbols.index(symbol)))
