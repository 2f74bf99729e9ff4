"""One coin of a position: what is on order, what is held, and what it has cost and brought."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from pennant.strategy.settings import CostSettings
from pennant.strategy.trading.costs import MOST_IMPACT, Terms, buying, selling
from pennant.strategy.trading.quote import Quote


@dataclass(slots=True)
class Order:
    """A market order to stake `cash`, or to close `units`. Even a short's are positive."""

    time: int
    cash: float = 0.0
    units: float = 0.0
    awaited: float = 0.0
    """More cash, which the sales ordered with it must bring in first."""
    funded_at: int = 0
    wanted: float = 0.0
    """All the cash that it asked for."""

    def __post_init__(self) -> None:
        self.wanted = self.wanted or self.cash + self.awaited

    @property
    def opens(self) -> bool:
        return not self.units


class LostOrder(NamedTuple):
    """An order that was given up before it filled."""

    ordered_at: int
    lost_at: int
    opens: bool
    cause: Literal["no_cash", "no_trade", "suspect_price"]


@dataclass(slots=True)
class Leg:
    """A short's weight, units and basis are negative."""

    symbol: str
    weight: float
    """Its share of the account, when it was last sized."""
    half_spread: float
    quote: Quote
    order: Order | None = None
    entry: float | None = None
    """The mean market price at which the units that it holds, or last held, were opened."""
    exit: float | None = None
    """The mean market price at which it has closed units."""
    units: float = 0.0
    basis: float = 0.0
    """The cash that those units cost."""
    net: float = 0.0
    """The profit of what has been closed, without funding."""
    gross: float = 0.0
    """The same, had there been no fee, spread or slippage."""
    written_off: bool = False
    sold: float = 0.0
    """How many units it has closed, had their opening paid no costs."""
    sold_entry: float = 0.0
    """The mean market price at which those were opened."""
    lost: tuple[LostOrder, ...] = ()
    short: bool = False
    funding: float = 0.0
    """The funding that it has received, less what it has paid."""
    impact: float = 0.0
    """The market impact of an order worth the account's starting equity, as last estimated."""

    @property
    def sign(self) -> int:
        return -1 if self.short else 1

    @property
    def planned(self) -> float:
        """Its worth at the last price, once its order has filled with the cash it has."""
        order, worth = self.order, self.units * self.quote.last
        if order is None:
            return worth
        return worth + self.sign * (order.cash - order.units * self.quote.last)

    @property
    def mean_entry(self) -> float | None:
        """The mean market price of all that it opened, whether or not the units are still held."""
        if not (self.entry and self.sold):
            return self.entry
        return _mean(self.sold_entry, self.sold, self.entry, abs(self.basis) / self.entry)

    def price_ratio(self, price: float) -> float:
        """What the leg's share would have become at `price`. One that never filled stays cash."""
        return price / self.entry if self.entry else 1.0

    def entry_after(self, cash: float, price: float) -> float:
        """What `entry` becomes if this much more is staked at this price."""
        held = abs(self.basis) / self.entry if self.entry and self.units else 0
        return (abs(self.basis) + cash) / (held + cash / price) if held else price

    def side(self, opens: bool) -> Literal["buy", "sell"]:
        return "sell" if opens == self.short else "buy"

    def terms(self, costs: CostSettings, price: float, opens: bool, worth: float) -> Terms:
        """What a market order of this worth gets at this price."""
        impact = min(self.impact * worth**0.5, MOST_IMPACT)
        return (selling if opens == self.short else buying)(costs, price, self.half_spread, impact)

    def net_if_closed(self, costs: CostSettings) -> float:
        """Its whole profit, funding included, if it were closed at the last price."""
        terms = self.terms(
            costs, self.quote.last, opens=False, worth=abs(self.units) * self.quote.last
        )
        price = terms.paid if self.short else terms.received
        return self.net + self.units * price - self.basis + self.funding

    def open(self, cash: float, price: float, terms: Terms) -> float:
        """Stake this cash, and give the number of units traded."""
        self.entry = self.entry_after(cash, price)
        units = cash / (terms.received if self.short else terms.paid)
        self.basis += self.sign * cash
        self.units += self.sign * units
        return units

    def close(self, count: float, price: float, terms: Terms) -> None:
        assert self.entry
        units = self.sign * count
        basis = self.basis * (units / self.units)
        self.net += units * (terms.paid if self.short else terms.received) - basis
        self.gross += basis * (self.price_ratio(price) - 1)
        self.units, self.basis = self.units - units, self.basis - basis
        sold = abs(basis) / self.entry
        self.exit = _mean(self.exit or 0, self.sold, price, sold)
        self.sold_entry = _mean(self.sold_entry, self.sold, self.entry, sold)
        self.sold += sold

    def restate(self, step: float) -> None:
        """Into the units of a new series, in which prices are `step` times what they were."""
        self.entry, self.exit = self.entry and self.entry * step, self.exit and self.exit * step
        self.units, self.sold = self.units / step, self.sold / step
        self.sold_entry *= step
        self.quote.ceiling = self.quote.ceiling and self.quote.ceiling * step
        if self.order:
            self.order.units /= step

    def give_up_order(self, time: int) -> None:
        order, quote = self.order, self.quote
        assert order
        traded = quote.believed_at > order.time
        unfunded = order.opens and (order.awaited or not order.cash or (order.funded_at and traded))
        lost = LostOrder(order.time, time, order.opens, "no_cash" if unfunded else "no_trade")
        if quote.doubted and not unfunded:
            lost = lost._replace(cause="suspect_price")
        self.order, self.lost = None, (*self.lost, lost)


def _mean(price: float, units: float, other_price: float, other_units: float) -> float:
    return price + (other_price - price) * (other_units / (units + other_units))
