"""How a range is divided: intervals for the search to score on, then a period that it never sees.

    |--interval--|gap|--interval--|gap|--interval--|gap|------held out------|

A trade belongs to the interval of its signal. The gaps are purged: they are long enough for that
trade and its label to end, so no price move counts in two places.
"""

from dataclasses import dataclass
from typing import NamedTuple

from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, ceil, floor, format_duration

_SHORTEST = 6 * HOUR


class Interval(NamedTuple):
    start: int
    end: int


@dataclass(frozen=True)
class Split:
    intervals: tuple[Interval, ...]
    held_out: Interval

    @property
    def searched(self) -> Interval:
        """The intervals with their gaps: all that the search may see, besides earlier history."""
        return Interval(self.intervals[0].start, self.held_out.start)


def split_range(start: int, end: int, intervals: int, held_out: float, purge: int) -> Split:
    """`held_out` is a fraction of the range. Every part is whole hours long."""
    hours, gap = floor(end - start, HOUR), ceil(purge, HOUR)
    last = round(hours // HOUR * held_out) * HOUR
    step = floor((hours - last) // intervals, HOUR)
    if min(step - gap, last) < _SHORTEST:
        searched = intervals * (_SHORTEST + gap) + HOUR
        needed = ceil(int(max(searched / (1 - held_out), _SHORTEST / held_out)), DAY)
        raise PennantError(
            f"the range is too short to tune on: {intervals} intervals (tune.intervals), the gaps "
            f"between them and a held-out period need {format_duration(needed)}; widen it"
        )
    firsts = range(start, start + intervals * step, step)
    return Split(
        tuple(Interval(first, first + step - gap) for first in firsts),
        Interval(start + intervals * step, end),
    )
