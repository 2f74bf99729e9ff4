"""Trailing-window arithmetic along the first axis.

A running total's rounding depends on where it began, and so would every forecast built on it.
These windows are summed in a fixed order instead, so a row's value is the same to the last bit
whatever came before its window.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def grid(start: int, end: int, step: int) -> Ints:
    """`np.arange`, which finds its length in floating point and so can lose the last nanosecond."""
    return start + np.arange(len(range(start, end, step)), dtype=np.int64) * step


def trailing(values: NDArray[Any], width: int, combine: np.ufunc = np.add) -> Floats:
    """Combine each full window of `width` rows. The result is `width - 1` rows shorter."""
    rows = len(values) - width + 1
    result, span, used = None, 1, 0
    while True:
        if width & span:
            part = values[used : used + rows]
            result = part if result is None else combine(result, part)
            used += span
        if 2 * span > width:
            assert result is not None
            return result
        values = combine(values[:-span], values[span:])
        span *= 2


def trailing_mean(values: Floats, width: int) -> Floats:
    """The mean of what is not NaN in each full window; NaN if nothing is."""
    if not (missing := np.isnan(values)).any():
        return trailing(values, width) / width
    counts = trailing((~missing).astype(np.int32), width)
    return ratio(trailing(np.where(missing, 0, values), width), counts)


def mean_of_known(arrays: Sequence[Floats]) -> Floats:
    """The mean across `arrays` of what is not NaN; NaN where nothing is."""
    total, count = np.zeros((2, *arrays[0].shape))
    for values in arrays:
        known = ~np.isnan(values)
        total += np.where(known, values, 0)
        count += known
    return ratio(total, count)


def at_cells(table: Floats, cells: Ints) -> Floats:
    """What a table by bar and coin holds at these flat places. A mask is several times slower."""
    return table.reshape(-1, *table.shape[2:]).take(cells, axis=0)


def any_known(values: Floats) -> bool:
    """Whether any value is not NaN. The first one usually tells."""
    return bool(values.size) and not (math.isnan(values.item(0)) and np.isnan(values).all())


def ratio(top: Floats, bottom: Floats) -> Floats:
    """`top / bottom`, with NaN where `bottom` is zero."""
    return top / np.where(bottom == 0, np.nan, bottom)


def rows_since(happened: Bools) -> Ints:
    """How many rows ago each column was last true; more than any length if it never was."""
    index = np.arange(len(happened))[:, None]
    since: Ints = index - np.maximum.accumulate(np.where(happened, index, -(2**40)), axis=0)
    return since


def carry_forward(values: Floats, limit: int) -> Floats:
    """Fill each NaN with the last value above it, if that is at most `limit` rows old."""
    if not (missing := np.isnan(values)).any():
        return values
    # Only the gaps are worked on. Most NaNs are of coins that are not listed, and stay as they are.
    padded = np.zeros((values.shape[1], len(values) + 2), bool)
    padded[:, 1:-1] = missing.T
    edges = np.flatnonzero(padded[:, 1:] != padded[:, :-1])
    columns, starts = np.divmod(edges[::2], len(values) + 1)
    lengths = np.minimum(edges[1::2] - edges[::2], limit) * (starts > 0)
    filled, width = values.flatten(), values.shape[1]
    above = (starts - 1) * width + columns
    firsts = (above + (1 + lengths - lengths.cumsum()) * width).repeat(lengths)
    filled[firsts + np.arange(len(firsts)) * width] = filled[above].repeat(lengths)
    return filled.reshape(values.shape)
