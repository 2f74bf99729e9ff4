"""One coin of a position: what is on order, what is held, and what it has cost and brought."""

from dataclasses import dataclass

from pennant.strategy.trading.costs import Terms
from pennant.strategy.trading.quote import Quote


@dataclass
class Order:
    """A market order to buy with `cash`, or to sell `units`."""

    time: int
    cash: float = 0.0
    units: float = 0.0
    awaited: float = 0.0
    """More cash, which the sales ordered with it must bring in first."""
    funded_at: int = 0

    @property
    def buys(self) -> bool:
        return not self.units


@dataclass
class Leg:
    symbol: str
    weight: float
    """Its share of the account, when it was last sized."""
    half_spread: float
    quote: Quote
    order: Order | None = None
    entry: float | None = None
    """The mean market price of its buys."""
    exit: float | None = None
    """The market price of its latest sale."""
    units: float = 0.0
    basis: float = 0.0
    """The cash that those units cost."""
    net: float = 0.0
    """The profit of what has been sold."""
    gross: float = 0.0
    """The same, had there been no fee, spread or slippage."""
    written_off: bool = False

    def price_ratio(self, price: float) -> float:
        """What the leg's share would have become at `price`. One that never filled stays cash."""
        return price / self.entry if self.entry else 1.0

    def buy(self, cash: float, price: float, terms: Terms) -> float:
        """Gives the units."""
        held = self.basis / self.entry if self.entry and self.units else 0
        self.entry = (self.basis + cash) / (held + cash / price) if held else price
        self.basis += cash
        self.units += (units := cash / terms.paid)
        return units

    def sell(self, units: float, price: float, terms: Terms) -> None:
        basis = self.basis * (units / self.units)
        self.net += units * terms.received - basis
        self.gross += basis * (self.price_ratio(price) - 1)
        self.units, self.basis, self.exit = self.units - units, self.basis - basis, price
