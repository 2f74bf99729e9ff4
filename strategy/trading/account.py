"""Cash and units. Nothing else counts money."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

_ROUNDING = 1e-9
_SLACK = 1e-6
"""The last and smallest fill inherits the rounding of the larger ones before it."""


class Fill(NamedTuple):
    """At a redenomination, the old units are sold and the new ones bought, for the same cash."""

    time: int
    """Always inside a bar, and never on its edge: a fill at an open comes just after it."""
    strategy: str
    position_id: int
    symbol: str
    side: Literal["buy", "sell"]
    price: float
    """After slippage and spread."""
    units: float
    fee: float
    market_price: float = 0.0
    """Before slippage and spread. Zero at a redenomination, which is no trade."""
    most_units: float = math.inf
    """For a bid: the most that the volume allowed."""
    unfilled: float = 0.0
    """For a buy: how much more it would have spent, given the cash or the volume."""

    @property
    def cash(self) -> float:
        """What it adds to the account's cash."""
        worth = self.price * self.units
        return (worth if self.side == "sell" else -worth) - self.fee


@dataclass
class Account:
    cash: float = 1.0
    units: dict[str, float] = field(default_factory=dict)

    def apply(self, fill: Fill) -> None:
        held = self.units.get(fill.symbol, 0.0)
        left = held + fill.units if fill.side == "buy" else held - fill.units
        cash = self.cash + fill.cash
        if cash < -_SLACK * abs(fill.cash) or left < -_SLACK * fill.units:
            raise ArithmeticError(f"{fill} would overdraw {self}")
        self.cash = max(cash, 0.0)
        if left > _ROUNDING * fill.units:
            self.units[fill.symbol] = left
        else:
            self.units.pop(fill.symbol, None)
