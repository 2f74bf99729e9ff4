"""Candles and side series have one row for each time."""

import numpy as np

from pennant.service.importing.report import SeriesReport
from pennant.service.importing.scratch import Columns, take
from pennant.strategy.errors import PennantError
from pennant.strategy.times import iso

_CLASH = "at odds with an earlier row for the same time"


def each_time_once(piece: Columns, report: SeriesReport) -> Columns:
    """The file's first row for a time stands."""
    is_first = np.diff(piece["time"], prepend=-1) != 0
    if is_first.all():
        return piece
    first = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
    same = np.all([(v == v[first]) | (np.isnan(v) & np.isnan(v[first])) for v in piece.values()], 0)
    clashes = int((~same).sum())
    if clashes:
        when = iso(piece["time"][~same][0])
        if clashes > max(2, 0.02 * len(same)):
            raise PennantError(
                f"{clashes:,} rows differ from another with the same time, such as {when}. "
                "If it holds several markets, add --column symbol=NAME; if the time is elsewhere, "
                "--column time=NAME; if it is local time, --timezone"
            )
        report.set_aside[f"{_CLASH}, first at {when}"] += clashes
    report.repeats += int((same & ~is_first).sum())
    return take(piece, is_first)
