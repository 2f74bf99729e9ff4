"""Closed bars from ticks, made in the way that the store makes them."""

import numpy as np
import pandas as pd

from pennant.service.live.ticks import Ticks, to_rows
from pennant.strategy.data.bars import VALUE_COLUMNS, coarsen, tick_bars, timestamps
from pennant.strategy.data.market import Market, silence
from pennant.strategy.times import MINUTE


def base_bar(bar: int) -> int:
    """The bars that ticks become first, and that a strategy's own are added up from."""
    return bar if bar % MINUTE else MINUTE


def close_bars(ticks: Ticks, symbols: tuple[str, ...], bar: int, start: int, end: int) -> Market:
    """The bars that the ticks of [start, end) make, for the first coins: those in `symbols`."""
    ticks = ticks[ticks["coin"] < len(symbols)]
    ticks = ticks[np.argsort(ticks["coin"], kind="stable")]
    shape = len(symbols), (end - start) // bar
    if not len(ticks):
        return silence(symbols, bar, start + bar, shape[1])
    # Laid end to end on the time axis, all coins become bars in one pass.
    ticks["time"] += ticks["coin"].astype(np.int64) * (end - start)
    bars, last = tick_bars(to_rows(ticks), bar), start + shape[0] * (end - start)
    line = Market.read(lambda _: bars, ["all"], range(start + bar, last + 1, bar))
    line = line.between(start + 1, last + 1)
    columns = {name: values.reshape(shape).T.copy() for name, values in line.columns.items()}
    return Market(symbols, bar, start + bar, columns, np.zeros(shape[::-1], bool))


def add_up(base: Market, bar: int, start: int, end: int) -> Market:
    """The longer bars that close in (start, end]."""
    base, frames = base.between(start + 1, end + 1), {}
    for coin, symbol in enumerate(base.symbols):
        rows = np.flatnonzero(base["close"][:, coin] > 0)
        columns = {name: base[name][rows, coin] for name in VALUE_COLUMNS}
        opens, ticked = timestamps(base.times[rows] - base.bar), ~base.candle[rows, coin]
        frames[symbol] = coarsen(
            pd.DataFrame({"time": opens, **columns, "from_ticks": ticked}), bar
        )
    return Market.from_bars(frames, bar).between(start + 1, end + 1)
