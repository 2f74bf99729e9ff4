"""Between the strategy's frames and the stored rows, whose `time` is integer nanoseconds."""

from __future__ import annotations

from functools import cache

import numpy as np

from pennant.strategy.data.bars import (
    BAR_COLUMNS,
    TICK_TYPES,
    VALUE_COLUMNS,
    Rows,
    coarsen_rows,
    real_ticks,
    take,
    times_of,
    timestamps,
    valid_bars,
)
from pennant.strategy.deferred import pd


def no_ticks() -> Rows:
    return {name: np.empty(0, kind) for name, kind in ({"time": np.int64} | TICK_TYPES).items()}


def no_bars() -> pd.DataFrame:
    return _no_bars().copy(deep=False)


@cache
def _no_bars() -> pd.DataFrame:
    types = {"time": np.int64} | dict.fromkeys(VALUE_COLUMNS, float) | {"from_ticks": bool}
    return pd.DataFrame({name: np.empty(0, types[name]) for name in BAR_COLUMNS})


def stored_ticks(ticks: pd.DataFrame | Rows) -> Rows:
    """The real trades, in order, each id once."""
    if not len(ticks):  # An empty frame may have no columns.
        return {"time": np.empty(0, np.int64)}
    real = real_ticks(ticks)
    typed = {name: np.asarray(real[name], kind) for name, kind in TICK_TYPES.items()}
    rows = in_order({"time": real["time"], **typed})
    ids = rows["id"]
    repeats = (ids[1:] == ids[:-1]) & (ids[1:] >= 0)
    if repeats.any():
        for name in ("time", "price", "size"):
            repeats &= np.diff(rows[name]) == 0
        rows = take(rows, np.append(True, ~repeats))
    return rows


def in_order(ticks: Rows) -> Rows:
    """By (time, id). Ticks with no id keep their order."""
    times, ids = ticks["time"], ticks["id"]
    if ((times[1:] > times[:-1]) | ((times[1:] == times[:-1]) & (ids[1:] >= ids[:-1]))).all():
        return ticks
    return take(ticks, np.lexsort((ids, times)))


def stored_candles(candles: pd.DataFrame | Rows) -> Rows:
    """The candles with real prices, in order, each time once."""
    if not len(candles):
        return {"time": np.empty(0, np.int64)}
    absent = np.full(len(times := times_of(candles)), np.nan)
    values = {n: np.asarray(candles[n], float) if n in candles else absent for n in VALUE_COLUMNS}
    bars: Rows = {"time": times, **values, "from_ticks": np.zeros(len(times), bool)}
    if not (is_sound := valid_bars(bars)).all() or (np.diff(times) <= 0).any():
        bars = each_time_once(take(bars, is_sound))
    return bars


def each_time_once(rows: Rows) -> Rows:
    """The rows in order of time. Of those that share a time, the first is kept."""
    return take(rows, np.unique(rows["time"], return_index=True)[1])


def coarser(bars: Rows, length: int, bar: int) -> Rows:
    """Bars of `length` as bars of `bar`."""
    return bars if length == bar else coarsen_rows(bars, bar)


def published(rows: Rows) -> pd.DataFrame:
    """The frame takes the arrays over, and copies only those that are read-only."""
    columns = {name: np.require(values, requirements="W") for name, values in rows.items()}
    return pd.DataFrame(columns | {"time": timestamps(rows["time"])}, copy=False)
