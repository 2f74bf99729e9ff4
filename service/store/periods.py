"""How long a period each row of a side series may describe."""

import numpy as np
import pandas as pd

from pennant.strategy.arrays import Ints
from pennant.strategy.times import DAY, MINUTE, SECOND

_STEADY_STEPS = 4
_SHORTEST_MONTH, _LONGEST_MONTH = 28 * DAY, 31 * DAY


def period_ends(starts: Ints) -> Ints:
    """A period lasts until the next begins, unless that is whole periods later: rows are missing.

    The last is as long as those before it, or as the longest where they keep no pace. There must
    be at least two.
    """
    exact = np.diff(starts)
    # Stamps can be a moment late.
    steps = pd.Series(np.where(exact < MINUTE, exact, (exact + SECOND // 2) // SECOND * SECOND))
    is_steady = steps.groupby((steps.diff() != 0).cumsum()).transform("size") >= _STEADY_STEPS
    shortest = steps == steps.min()
    if shortest.sum() >= max(2, len(steps) / 2):
        is_steady |= shortest
    pace = steps.where(is_steady).ffill().bfill().fillna(0).to_numpy(np.int64)
    fits = (pace > 0) & (steps.to_numpy() % np.maximum(pace, 1) == 0)
    lengths = np.where(fits, np.minimum(pace, exact), exact)
    last = int(pace[-1] if fits[-_STEADY_STEPS:].all() else lengths.max())
    return np.append(starts[:-1] + lengths, _last_end(starts, last))


def _last_end(starts: Ints, length: int) -> int:
    """Months differ in length."""
    count = round(length / (365.25 / 12 * DAY))
    if not count * _SHORTEST_MONTH <= length <= count * _LONGEST_MONTH + DAY // 12:
        return int(starts[-1]) + length
    times = starts.view("datetime64[ns]")
    months = times.astype("datetime64[M]")
    if (months == times).all():
        return int((months[-1] + count).astype("datetime64[ns]").astype(np.int64))
    return int(starts[-1]) + max(length, count * _LONGEST_MONTH)
