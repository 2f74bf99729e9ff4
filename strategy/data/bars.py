"""Ticks to bars, and bars to coarser bars.

A *ticks* frame, oldest first, has `time` (UTC), `price`, `size` and `side` (+1 a taker buy,
-1 a taker sell, 0 unknown). It may have `id` (-1 if none) and `trades` (how many trades the row
aggregates).

A *bars* frame has a row for each bar that is known, and the columns in `BAR_COLUMNS`. `time` is
the bar's open. `last_buy` and `last_sell` are the bar's last prices on each side, from which the
spread is estimated. `from_ticks` is false for a candle; what a candle lacks is NaN, never zero.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pennant.strategy.arrays import Bools, Floats, Ints, grid, ratio
from pennant.strategy.deferred import pd
from pennant.strategy.times import MINUTE

PUBLIC_COLUMNS = ["open", "high", "low", "close", "volume", "vwap", "trades", "signed_volume"]
VALUE_COLUMNS = [*PUBLIC_COLUMNS, "last_buy", "last_sell"]
BAR_COLUMNS = ["time", *VALUE_COLUMNS, "from_ticks"]
TICK_TYPES = {"price": float, "size": float, "side": np.int8, "id": np.int64, "trades": np.int64}
_TICK_DEFAULTS = {"side": 0, "id": -1, "trades": 1}
_COMBINED: dict[str, np.ufunc] = dict.fromkeys(("volume", "trades", "signed_volume"), np.add)
_COMBINED |= {"high": np.maximum, "low": np.minimum, "from_ticks": np.logical_and}

Rows = dict[str, NDArray[Any]]
"""Bars or ticks as plain arrays, which are far quicker to handle than frames. `time` is in
nanoseconds, and a column that no row has may be left out."""


def nanoseconds(times: pd.Series) -> Ints:
    """A column of times as integers. Times with no zone are UTC."""
    return np.asarray(pd.DatetimeIndex(times).as_unit("ns").asi8)


def times_of(rows: pd.DataFrame | Rows) -> Ints:
    return rows["time"] if isinstance(rows, dict) else nanoseconds(rows["time"])


def timestamps(times: Ints) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(
        np.array(times, np.int64), dtype=pd.DatetimeTZDtype("ns", "UTC"), copy=False
    )


def as_rows(bars: pd.DataFrame) -> Rows:
    rows = {name: bars[name].to_numpy(float) for name in VALUE_COLUMNS if name in bars}
    from_ticks = np.broadcast_to(np.asarray(bars.get("from_ticks", False), bool), len(bars))
    return {"time": nanoseconds(bars["time"]), **rows, "from_ticks": from_ticks}


def as_frame(rows: Rows) -> pd.DataFrame:
    values = {name: rows.get(name, np.nan) for name in BAR_COLUMNS[1:]}
    return pd.DataFrame({"time": timestamps(rows["time"]), **values})


def take(rows: Rows, chosen: Bools | Ints | slice) -> Rows:
    return {name: values[chosen] for name, values in rows.items()}


def joined(parts: Sequence[Rows]) -> Rows:
    """One run of rows after another."""
    return {
        name: np.concatenate(
            [one[name] if name in one else np.full(len(one["time"]), np.nan) for one in parts]
        )
        for name in dict.fromkeys(name for one in parts for name in one)
    }


def is_positive(values: Floats) -> Bools:
    """Which values could be a price or a size: above zero, and finite."""
    return (values > 0) & (values < np.inf)


def valid_ticks(ticks: pd.DataFrame | Rows) -> Bools:
    """Which ticks are real trades: a zero, negative or missing price or size is not one."""
    price, size = (np.asarray(ticks[name], float) for name in ("price", "size"))
    return is_positive(price) & is_positive(size)


def real_ticks(ticks: pd.DataFrame | Rows, optional: Collection[str] = _TICK_DEFAULTS) -> Rows:
    """The ticks that are real trades. What they lack of the `optional` columns gets a default."""
    rows = {name: np.asarray(ticks[name]) for name in ("price", "size", *optional) if name in ticks}
    rows["time"] = times_of(ticks)
    for name in optional:
        if name not in rows:
            rows[name] = np.full(len(rows["time"]), _TICK_DEFAULTS[name])
        elif rows[name].dtype.kind == "f":
            rows[name] = np.nan_to_num(rows[name], nan=_TICK_DEFAULTS[name])
    return rows if (kept := valid_ticks(rows)).all() else take(rows, kept)


def valid_bars(bars: pd.DataFrame | Rows) -> Bools:
    """Which bars have real prices: one that is zero, negative or missing spoils its bar."""
    prices = (name for name in ("open", "high", "low", "close") if name in bars)
    return np.asarray(np.all([is_positive(np.asarray(bars[n], float)) for n in prices], axis=0))


def traded(bars: pd.DataFrame | Rows) -> Bools:
    """Which bars saw a trade. Some sources give no volume, so a price that moved is proof too."""
    found: Bools = np.asarray(bars["volume"], float) != 0
    if not found.all():
        high, low, close = (np.asarray(bars[name], float) for name in ("high", "low", "close"))
        found |= (high > low) | (np.diff(close, prepend=close[:1]) != 0)
    return found


def real_bars(rows: Rows) -> Rows:
    """The bars that have real prices and saw a trade."""
    for test in (valid_bars, traded):
        if not (kept := test(rows)).all():
            rows = take(rows, kept)
    return rows


def bars_from_ticks(ticks: pd.DataFrame, bar: int) -> pd.DataFrame:
    return as_frame(tick_bars(ticks, bar))


def tick_bars(ticks: pd.DataFrame | Rows, bar: int) -> Rows:
    """A bar for each interval that holds a usable tick. Each depends on its own ticks alone."""
    rows = real_ticks(ticks, ("side", "trades"))
    opens, first, last = _groups(rows["time"], bar)
    price, size, side, count = (
        np.asarray(rows[name], float) for name in ("price", "size", "side", "trades")
    )

    lean, signed = side, side * size
    if not side.all():
        # Where the side is unknown, an uptick stands for a buy: good enough for the spread alone.
        step = np.sign(np.diff(price, prepend=np.nan))
        step[first] = 0
        lean, signed = np.where(side == 0, step, side), np.where(side == 0, np.nan, signed)

    volume = np.add.reduceat(size, first)
    return {
        "time": opens,
        "open": price[first],
        "high": np.maximum.reduceat(price, first),
        "low": np.minimum.reduceat(price, first),
        "close": price[last],
        "volume": volume,
        "vwap": np.add.reduceat(price * size, first) / volume,
        "trades": np.add.reduceat(count, first),
        "signed_volume": np.add.reduceat(signed, first),
        "last_buy": _last_where(lean > 0, price, first, last),
        "last_sell": _last_where(lean < 0, price, first, last),
        "from_ticks": np.ones(len(opens), bool),
    }


def bars_at(ticks: pd.DataFrame, bar: int) -> pd.DataFrame:
    """Longer bars are added up from minutes, as the store and the live service do."""
    if bar > MINUTE and not bar % MINUTE:
        return as_frame(coarsen_rows(tick_bars(ticks, MINUTE), bar))
    return bars_from_ticks(ticks, bar)


def as_bars(candles: pd.DataFrame) -> pd.DataFrame:
    """Give candles every bar column, leaving what they lack missing."""
    values = {n: candles[n].to_numpy(float) if n in candles else np.nan for n in VALUE_COLUMNS}
    from_ticks = candles["from_ticks"].array if "from_ticks" in candles else False
    columns = {"time": candles["time"].array, **values, "from_ticks": from_ticks}
    return pd.DataFrame(columns, candles.index)


def coarsen(bars: pd.DataFrame, bar: int) -> pd.DataFrame:
    """Merge finer bars into bars of length `bar`. Bars with no trade are left out."""
    return as_frame(coarsen_rows(as_rows(bars), bar))


def coarsen_rows(rows: Rows, bar: int) -> Rows:
    if not (kept := traded(rows)).all():
        rows = take(rows, kept)
    opens, first, last = _groups(rows["time"], bar)
    found = {"time": opens, "open": rows["open"][first], "close": rows["close"][last]}
    found |= {name: _COMBINED[name].reduceat(rows[name], first) for name in _COMBINED.keys() & rows}
    if "vwap" in rows:
        turnover = np.where(rows["volume"] == 0, 0, rows["vwap"] * rows["volume"])
        found["vwap"] = ratio(np.add.reduceat(turnover, first), found["volume"])
    for name in rows.keys() & {"last_buy", "last_sell"}:
        found[name] = _last_where(~np.isnan(rows[name]), rows[name], first, last)
    return found


def fill_empty_bars(bars: pd.DataFrame, bar: int) -> pd.DataFrame:
    """Add the bars with no trade between the first and the last: last close, zero volume."""
    if bars.empty:
        return bars
    times = nanoseconds(bars["time"])
    opens = grid(times[0], times[-1] + 1, bar)
    latest = np.searchsorted(times, opens, side="right") - 1
    full = bars.iloc[latest].reset_index(drop=True).assign(time=timestamps(opens))
    empty = times[latest] != opens
    for name in ("open", "high", "low"):
        full[name] = full[name].mask(empty, full["close"])
    # Multiplying keeps a column that the source lacks missing.
    for name in ("volume", "trades", "signed_volume"):
        full[name] = full[name].mask(empty, full[name].abs() * 0)
    for name in ("vwap", "last_buy", "last_sell"):
        full[name] = full[name].mask(empty)
    return full


def _groups(times: Ints, bar: int) -> tuple[Ints, Ints, Ints]:
    """Each bar's open time, and the indices of its first and last row."""
    number = times // bar
    starts = np.ones(len(times), bool)
    starts[1:] = number[1:] != number[:-1]
    first = np.flatnonzero(starts)
    return number[first] * bar, first, np.append(first, len(times))[1:] - 1


def _last_where(chosen: Bools, values: Floats, first: Ints, last: Ints) -> Floats:
    """Each bar's last chosen value, or NaN."""
    rows = np.append(-1, np.flatnonzero(chosen))
    latest = rows[np.searchsorted(rows, last, side="right") - 1]
    return np.where(latest < first, np.nan, values[latest])
