"""One coin of a position, and the prices of it that can be believed."""

import math
from dataclasses import dataclass

from pennant.strategy.anomalies import CLOSE, HIGH, OPEN, SMALL_MOVE, is_break
from pennant.strategy.tape import Candle

_SMALL_RATIO = math.exp(SMALL_MOVE)
# A suspect price that is worse for the order is believed up to this ratio: gaps do happen.
_WORST_GAP = 1.2


@dataclass
class Leg:
    symbol: str
    weight: float
    half_spread: float
    signal_price: float
    last: float
    """The latest price that is believed."""
    entry: float | None = None
    exit: float | None = None
    doubted: float | None = None
    """A later price, which nothing may fill at."""
    believed_at: int | None = None
    written_off: bool = False

    @property
    def printed(self) -> float:
        return self.doubted or self.last

    @property
    def lowest(self) -> float:
        return min(self.printed, self.last)

    def growth(self, price: float) -> float:
        """What the leg's share would have become at `price`. One that never filled stays cash."""
        return price / self.entry if self.entry else 1.0

    def see_tick(self, time: int, price: float) -> None:
        """A jump is suspect until the next trade bears it out."""
        if self.doubted and max(price / self.doubted, self.doubted / price) < max(
            price / self.last, self.last / price
        ):
            if is_break(self.doubted / self.last, time - (self.believed_at or time)):
                self._restate(self.doubted / self.last)
            self.last = self.doubted
        self._see(time, price, not 1 / _SMALL_RATIO <= price / self.last <= _SMALL_RATIO)

    def see_open(self, time: int, candle: Candle) -> None:
        self._restate(candle.step)
        self._see(time, candle.open, bool(candle.suspect & OPEN))

    def see_close(self, time: int, candle: Candle) -> None:
        self._see(time, candle.close, bool(candle.suspect & CLOSE))

    def for_selling(self, candle: Candle | None) -> Candle:
        """The candle whose open was just seen, with no suspect price that would flatter a sale."""
        if candle is None:
            return Candle(self.lowest, self.lowest, self.lowest, self.lowest)
        if not candle.suspect:
            return candle
        close = min(candle.close, self.last) if candle.suspect & CLOSE else candle.close
        high = max(self.lowest, close) if candle.suspect & HIGH else candle.high
        return Candle(self.lowest, high, min(candle.low, self.lowest), close)

    def _see(self, time: int, price: float, suspect: bool) -> None:
        worse_by = self.last / price if self.entry else price / self.last
        if suspect and not 1 <= worse_by <= _WORST_GAP:
            self.doubted = price
        else:
            self.last, self.doubted, self.believed_at = price, None, time

    def _restate(self, step: float) -> None:
        """Into the units of a new series, so that the step is no gain and no loss."""
        self.last *= step
        if self.entry and not self.exit:
            self.entry *= step
