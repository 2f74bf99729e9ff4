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
    """After slippage, spread and market impact."""
    units: float
    fee: float
    market_price: float = 0.0
    """Before those costs. Zero at a redenomination, which is no trade."""
    most_units: float = math.inf
    """For a bid: the most that the volume allowed."""
    unfilled: float = 0.0
    """For one that opens: how much more it would have staked, given the cash or the volume."""
    short: bool = False
    """Whether it is a short's, which opens with a sell and closes with a buy."""
    posted: float = 0.0
    """For a short: the stake that it posts as margin or, if negative, that it gets back."""
    impact: float = 0.0
    """The share of `market_price` that was given up to market impact."""

    @property
    def cash(self) -> float:
        """What it adds to the account's cash."""
        worth = self.price * self.units
        return (worth if self.side == "sell" else -worth) - self.fee

    @property
    def change(self) -> float:
        """What it adds to the account's units."""
        return self.units if self.side == "buy" else -self.units

    @property
    def opens(self) -> bool:
        """Whether it opens or enlarges its position."""
        return (self.side == "buy") != self.short


class CashFlow(NamedTuple):
    """Money that an account receives or pays with no trade."""

    time: int
    strategy: str
    symbol: str
    """Empty for one of the whole account."""
    kind: Literal["funding", "interest", "liquidation"]
    amount: float
    """Positive when received."""
    position_id: int = 0


@dataclass
class Account:
    """Its equity is the cash, plus each coin's units times its price."""

    cash: float = 1.0
    units: dict[str, float] = field(default_factory=dict)
    """Net of all positions, and negative for a short."""
    perpetual: bool = False
    """Whether it trades on margin. On spot, neither the cash nor any units may fall below zero."""
    posted: float = 0.0
    """The margin of its shorts."""

    @property
    def idle(self) -> float:
        """The cash, less what the shorts' sales brought and as much again for their margin."""
        return self.cash - 2 * self.posted

    def apply(self, event: Fill | CashFlow) -> None:
        if isinstance(event, CashFlow):
            self.cash += event.amount
            return
        amount = event.cash
        left, cash = self.units.get(event.symbol, 0.0) + event.change, self.cash + amount
        lacks_cash = cash < -(_ROUNDING if self.perpetual else _SLACK) * abs(amount)
        if not self.perpetual and (lacks_cash or left < -_SLACK * event.units):
            raise ArithmeticError(f"{event} would overdraw {self}")
        self.cash, self.posted = cash if lacks_cash else max(cash, 0.0), self.posted + event.posted
        if (abs(left) if self.perpetual else left) > _ROUNDING * event.units:
            self.units[event.symbol] = left
        else:
            self.units.pop(event.symbol, None)
