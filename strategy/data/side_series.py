"""Timed figures from outside the market: funding, open interest, sentiment."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.errors import PennantError

_FEWEST_ROWS = 5
_CLIP = 10.0


@dataclass(frozen=True)
class SideSeries:
    name: str
    symbol: str | None
    """The coin it describes, or None for all of them."""
    known: Ints
    """When each value was published: its time plus the delay. Ascending."""
    values: Floats

    def between(self, start: int, end: int) -> "SideSeries":
        """The rows published in (start, end]."""
        rows = slice(*np.searchsorted(self.known, [start, end], side="right"))
        return SideSeries(self.name, self.symbol, self.known[rows], self.values[rows])

    def newest(self, times: Ints, window: int) -> Floats:
        """The newest published value at each time; NaN where none is younger than `window`."""
        count = np.searchsorted(self.known, times, side="right")
        known, values = np.append(0, self.known)[count], np.append(np.nan, self.values)[count]
        return np.where(times - known < window, values, np.nan)

    def scaled(self, times: Ints, window: int) -> Floats:
        """The newest published value at each time, as a robust z-score.

        The median and the spread come from the `window` that ends at the value's publication.
        NaN where no value is younger than `window`, or there are too few to scale by.
        """
        if not len(self.known):
            return np.full(len(times), np.nan)
        newest = np.searchsorted(self.known, times, side="right") - 1
        rows, back = np.unique(newest, return_inverse=True)
        scores = np.array([self._score(row, window) for row in rows])[back]
        return np.where(times - self.known[newest] < window, scores, np.nan)

    def _score(self, row: int, window: int) -> float:
        first = np.searchsorted(self.known, self.known[row] - window, side="right")
        past = self.values[first : row + 1]
        if len(past) < _FEWEST_ROWS:
            return np.nan
        distance = past - np.median(past)
        # Funding rests on one value for days, which leaves the median distance at zero.
        spread = np.median(np.abs(distance)) or np.abs(distance).mean()
        return float(np.clip(distance[-1] / spread, -_CLIP, _CLIP)) if spread else 0.0


def check_chosen(chosen: str | tuple[str, ...], held: Iterable[SideSeries]) -> None:
    """Refuse a `model.side_series` that names a series which is not there."""
    names = sorted({series.name for series in held})
    if chosen != "all" and (lacking := [name[:40] for name in chosen if name not in names]):
        raise PennantError(
            f"model.side_series names {', '.join(lacking[:5])}, and the side series here are: "
            f"{', '.join(names) or 'none'}; add it with `pennant import --series`, or take it out"
        )
