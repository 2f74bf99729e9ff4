"""A coin's price, as far as an order can believe it."""

import math
from dataclasses import dataclass

from pennant.strategy.data.anomalies import CLOSE, HIGH, SMALL_MOVE, is_break
from pennant.strategy.data.tape import Candle

SMALL_RATIO = math.exp(SMALL_MOVE)
# A suspect price that is worse for the order is believed up to this ratio: gaps do happen.
_WORST_GAP = 1.2


@dataclass
class Quote:
    last: float
    """The latest price that is believed."""
    believed_at: int
    """The close of the bar that showed it."""
    doubted: float | None = None
    """A later price, which nothing may fill at."""
    ceiling: float | None = None
    """A bid that only a suspect close has filled. No sale gets more, until a price bears it out."""

    @property
    def printed(self) -> float:
        return self.doubted or self.last

    @property
    def lowest(self) -> float:
        return min(self.printed, self.last)

    def see(self, close: int, price: float, suspect: bool, buying: bool) -> None:
        worse_by = price / self.last if buying else self.last / price
        if suspect and not 1 <= worse_by <= _WORST_GAP:
            self.doubted = price
        else:
            self.last, self.doubted, self.believed_at = price, None, close
            if self.ceiling and price <= self.ceiling and not suspect:
                self.ceiling = None

    def see_tick(self, close: int, time: int, price: float, buying: bool) -> float:
        """A jump is suspect until the next trade bears it out. Gives the step of a break, or 1."""
        step = 1.0
        if self.doubted and _apart(price, self.doubted) < _apart(price, self.last):
            if is_break(self.doubted / self.last, time - self.believed_at):
                step = self.doubted / self.last
            self.last = self.doubted
        self.see(close, price, _apart(price, self.last) > SMALL_RATIO, buying)
        return step

    def for_selling(self, candle: Candle | None) -> Candle:
        """The candle whose open was just seen, with no suspect price that would flatter a sale."""
        if candle is None:
            return Candle(self.lowest, self.lowest, self.lowest, self.lowest)
        if not candle.suspect:
            return candle
        close = min(candle.close, self.last) if candle.suspect & CLOSE else candle.close
        high = max(self.lowest, close) if candle.suspect & HIGH else candle.high
        return Candle(self.lowest, high, min(candle.low, self.lowest), close)


def _apart(one: float, other: float) -> float:
    return one / other if one > other else other / one
