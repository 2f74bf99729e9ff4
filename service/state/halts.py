"""What a halt does to a position: it cannot be sold, so it stays held until its coin trades again.

Meanwhile the record counts it as a write-off would: at its last price, and `costs.write_off`
worse.
"""

from collections.abc import Collection

from pennant.strategy.times import DAY
from pennant.strategy.trading.book import Book
from pennant.strategy.trading.position import Position

LONGEST_HALT = 30 * DAY
"""After this a coin counts as delisted. Binance lists those as halted for ever."""
_UNTIL_IT_TRADES = 2**62


def is_stuck(position: Position, halted: Collection[str]) -> bool:
    """Whether none of it can be sold. One with other coins too is sold as usual, for their sake."""
    return all(leg.symbol in halted for leg in position.legs) and position.filled


def mind_halts(position: Position, halted: Collection[str], now: int) -> None:
    """Put off a stuck position's exit. If one falls due, it is issued late when the halt ends."""
    watch = position.watch
    if is_stuck(position, halted) and not position.sell:
        watch.exits_deferred_until = _UNTIL_IT_TRADES
        return
    if watch.exits_deferred_until == _UNTIL_IT_TRADES:
        watch.exits_deferred_until = now
    if any(symbol in halted for symbol in position.symbols):
        # Its sale waits for a real price, and is not written off after the usual few hours.
        position.costs = position.costs.model_copy(update={"sell_timeout": LONGEST_HALT})


def held_in(book: Book, halted: Collection[str]) -> list[str]:
    """The halted coins that it holds, even if their sell has been signalled."""
    legs = (leg for position in book.positions for leg in position.legs)
    return sorted({leg.symbol for leg in legs if leg.units and leg.symbol in halted})


def equity(book: Book, halted: Collection[str]) -> float:
    """The book's equity, with its halted positions marked down."""
    return book.equity - sum(
        abs(leg.units) * leg.quote.last * position.costs.write_off
        for position in book.positions
        for leg in position.legs
        if leg.symbol in halted
    )
