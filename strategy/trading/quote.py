"""A coin's price, as far as an order can believe it."""

import math
from dataclasses import dataclass

from pennant.strategy.data.anomalies import CLOSE, HIGH, LOW, SMALL_MOVE, is_break
from pennant.strategy.data.tape import Candle

SMALL_RATIO = math.exp(SMALL_MOVE)
# A suspect price that is worse for the order is believed up to this ratio: gaps do happen.
_WORST_GAP = 1.2


@dataclass(slots=True)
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

    def worst(self, short: bool) -> float:
        """Of the believed price and a doubted one, that which is worse for the position."""
        return (max if short else min)(self.printed, self.last)

    def see(self, close: int, price: float, suspect: bool, buying: bool) -> None:
        if suspect and not 1 <= (price / self.last if buying else self.last / price) <= _WORST_GAP:
            self.doubted = price
        else:
            self.last, self.doubted, self.believed_at = price, None, close
            if self.ceiling and price <= self.ceiling and not suspect:
                self.ceiling = None

    def see_tick(self, close: int, time: int, price: float, buying: bool, short: bool) -> float:
        """A jump is suspect until the next trade bears it out. Gives the step of a break, or 1."""
        step = 1.0
        if self.doubted and _apart(price, self.doubted) < _apart(price, self.last):
            jump = self.doubted / self.last
            if is_break(jump, time - self.believed_at) and self.restates(jump, time, short):
                step = jump
            self.last = self.doubted
        self.see(close, price, _apart(price, self.last) > SMALL_RATIO, buying)
        return step

    def restates(self, step: float, since: int, short: bool) -> bool:
        """Whether a position takes a break that began at `since` as a change of units.

        For a short, a rise needs the proof that a fall needs for a long, or must be by a power of
        ten: taking a squeeze for a break would hide a loss.
        """
        tens = math.log10(step)
        proven = is_break(1 / step, since - self.believed_at) or abs(tens - round(tens)) < 0.02
        return not short or step < 1 or proven

    def for_closing(self, candle: Candle | None, short: bool) -> tuple[float, float, float, float]:
        """The open, best, worst and close for a position, of the candle whose open was just seen.

        No suspect price that would flatter its exit is among them.
        """
        if candle is None:
            return (self.worst(short),) * 4
        best, worst = (candle.low, candle.high) if short else (candle.high, candle.low)
        if not candle.suspect:
            return candle.open, best, worst, candle.close
        better, worse, opened = *((min, max) if short else (max, min)), self.worst(short)
        close = worse(candle.close, self.last) if candle.suspect & CLOSE else candle.close
        if candle.suspect & (LOW if short else HIGH):
            best = better(opened, close)
        return opened, best, worse(worst, opened), close


def _apart(one: float, other: float) -> float:
    return one / other if one > other else other / one
