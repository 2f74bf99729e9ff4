"""Everything that the service must remember to carry on after a restart."""

from dataclasses import dataclass, field, replace

from pennant.strategy.position import Position

from pennant.strategy.checks import Check
from pennant.strategy.engine import Books, Trade
from pennant.strategy.times import SECOND


@dataclass
class Ledger:
    books: Books = field(default_factory=lambda: Books(0))
    basis: str = ""
    """A digest of the settings and symbols that the books are kept under."""
    warm: bool = False
    """Whether the paper record has been worked out from history on that basis."""
    decided: int = 0
    """The last bar close that was decided on; zero before the first start."""
    followed: int = 0
    """Positions have been shown the trades before this."""
    recorded: int = 0
    """Live: the store holds the ticks before this."""
    exchange: str = ""
    clock_offset: int = 0
    """Live: the exchange's clock less this machine's, for when it cannot be asked."""
    reasons: list[Check] = field(default_factory=list)
    """The checks of the last decision at which the rule was free to buy."""
    bare_sold_at: int = 0
    worth: float = 1.0
    bare_worth: float = 1.0
    basket: dict[str, tuple[float, float] | None] = field(default_factory=dict)
    """For buy-and-hold: each coin's first and latest price."""
    finished: bool = False
    checkpoint: Position | None = None
    """Live: the held position a while ago. Trades that were still on their way count from here."""
    inspected: bool = False
    """Live: whether the store has been searched for the marks of a trade that was dated ahead."""

    @property
    def held(self) -> Position | None:
        """The position that clients should hold."""
        return next((t.position for t in self.books.trades if t.real and not t.position.sell), None)

    @property
    def bare_held(self) -> Position | None:
        return next((t.position for t in self.books.trades if t.bare and not t.position.sell), None)

    @property
    def open_trades(self) -> list[Trade]:
        """Those with an order still to fill, sold or not."""
        return [trade for trade in self.books.trades if trade.position.closed_at is None]


def position_id(position: Position) -> int:
    """The second of the buy signal, so that no restart and no lost journal can reuse an id."""
    return position.signal_time // SECOND


def copy_of(position: Position) -> Position:
    """One that can be followed by itself."""
    return replace(position, legs=[replace(leg) for leg in position.legs], path=position.path[:])
