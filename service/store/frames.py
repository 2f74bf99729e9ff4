"""Between the strategy's frames and the stored ones, whose `time` is integer nanoseconds."""

from __future__ import annotations

from functools import cache

import numpy as np

from pennant.strategy.data.bars import (
    BAR_COLUMNS,
    VALUE_COLUMNS,
    bars_from_ticks,
    coarsen,
    nanoseconds,
    timestamps,
    valid_bars,
    valid_ticks,
)
from pennant.strategy.deferred import pd

_TICK_TYPES = {"price": float, "size": float, "side": np.int8, "id": np.int64, "trades": np.int64}
_TICK_DEFAULTS = {"side": 0, "id": -1, "trades": 1}


def no_ticks() -> pd.DataFrame:
    types = {"time": np.int64} | _TICK_TYPES
    return pd.DataFrame({name: np.empty(0, kind) for name, kind in types.items()})


def no_bars() -> pd.DataFrame:
    return _no_bars().copy(deep=False)


@cache
def _no_bars() -> pd.DataFrame:
    types = {"time": np.int64} | dict.fromkeys(VALUE_COLUMNS, float) | {"from_ticks": bool}
    return pd.DataFrame({name: np.empty(0, types[name]) for name in BAR_COLUMNS})


def stored_ticks(ticks: pd.DataFrame) -> pd.DataFrame:
    """The real trades, in order, each id once."""
    if ticks.empty:
        return no_ticks()
    ticks = ticks[valid_ticks(ticks)]
    columns = {"time": nanoseconds(ticks["time"])}
    for name, kind in _TICK_TYPES.items():
        given = ticks[name] if name in ticks else np.full(len(ticks), _TICK_DEFAULTS[name])
        columns[name] = np.asarray(given, kind)
    ticks = in_order(pd.DataFrame(columns, copy=False))
    ids = ticks["id"].to_numpy()
    repeats = (ids[1:] == ids[:-1]) & (ids[1:] >= 0)
    if repeats.any():
        for name in ("time", "price", "size"):
            repeats &= np.diff(ticks[name]) == 0
        ticks = ticks[np.append(True, ~repeats)]
    return ticks


def in_order(ticks: pd.DataFrame) -> pd.DataFrame:
    """By (time, id). Ticks with no id keep their order."""
    times, ids = ticks["time"].to_numpy(), ticks["id"].to_numpy()
    if ((times[1:] > times[:-1]) | ((times[1:] == times[:-1]) & (ids[1:] >= ids[:-1]))).all():
        return ticks
    return ticks.iloc[np.lexsort((ids, times))]


def stored_candles(candles: pd.DataFrame) -> pd.DataFrame:
    """The candles with real prices, in order, each time once."""
    if candles.empty:
        return no_bars()
    absent = np.full(len(candles), np.nan)
    values = {name: np.asarray(candles.get(name, absent), float) for name in VALUE_COLUMNS}
    times = nanoseconds(candles["time"])
    bars = pd.DataFrame({"time": times, **values, "from_ticks": False}, copy=False)
    if not (is_sound := valid_bars(bars)).all() or (np.diff(times) <= 0).any():
        bars = bars[is_sound].drop_duplicates("time").sort_values("time")
    return bars


def bars_of(ticks: pd.DataFrame, bar: int) -> pd.DataFrame:
    return _stored(bars_from_ticks(ticks, bar)) if len(ticks) else no_bars()


def coarser(bars: pd.DataFrame, length: int, bar: int) -> pd.DataFrame:
    """Bars of `length` as bars of `bar`."""
    return bars if length == bar else _stored(coarsen(bars, bar))


def published(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.reset_index(drop=True).assign(time=timestamps(rows["time"].to_numpy()))


def _stored(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(time=nanoseconds(rows["time"]))
