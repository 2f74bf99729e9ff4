"""How a range is divided: intervals for the search to score on, then a period that it never sees.

    |--interval--|gap|--interval--|gap|--interval--|gap|------held out------|

A trade belongs to the interval of its signal. The gaps are purged: they are long enough for that
trade and its label to end, so no price move counts in two places.
"""

from dataclasses import dataclass
from typing import NamedTuple

from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, ceil, floor, format_duration

FEWEST_DAYS = 10
"""With fewer in any part, a Sharpe ratio of days says too little, and hours are counted."""
_FEWEST_PERIODS = 6


class Interval(NamedTuple):
    start: int
    end: int


@dataclass(frozen=True)
class Split:
    intervals: tuple[Interval, ...]
    held_out: Interval
    period: int
    """Of the returns that every part is judged by: a day, unless the range is too short."""

    @property
    def searched(self) -> Interval:
        """The intervals with their gaps: all that the search may see, besides earlier history."""
        return Interval(self.intervals[0].start, self.held_out.start)


def split_range(
    start: int, end: int, intervals: int, held_out: float, purge: int, bar: int = HOUR
) -> Split:
    """`held_out` is a fraction of the range. Every part is whole periods long."""
    short = max(bar, HOUR)
    options = [(DAY, FEWEST_DAYS * DAY), *[(short, _FEWEST_PERIODS * short)] * (short < DAY)]
    for period, shortest in options:
        whole, gap = floor(end - start, period), ceil(purge, period)
        last = round(whole // period * held_out) * period
        step = floor((whole - last) // intervals, period)
        if min(step - gap, last) >= shortest:
            firsts = range(start, start + intervals * step, step)
            return Split(
                tuple(Interval(first, first + step - gap) for first in firsts),
                Interval(start + intervals * step, end),
                period,
            )
    searched = intervals * (shortest + gap) + period
    needed = ceil(int(max(searched / (1 - held_out), shortest / held_out)), DAY)
    raise PennantError(
        f"the range is too short to tune on: {intervals} intervals (tune.intervals), the gaps "
        f"between them and a held-out period need {format_duration(needed)}; widen it"
    )
