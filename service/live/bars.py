"""Closed bars from ticks, made in the way that the store makes them."""

import numpy as np

from pennant.service.live.ticks import Ticks, to_rows
from pennant.strategy.arrays import any_known
from pennant.strategy.data.bars import VALUE_COLUMNS, Rows, coarsen_rows, tick_bars
from pennant.strategy.data.market import Market, silence
from pennant.strategy.times import MINUTE


def base_bar(bar: int) -> int:
    """The bars that ticks become first, and that a strategy's own are added up from."""
    return bar if bar % MINUTE else MINUTE


def close_bars(ticks: Ticks, symbols: tuple[str, ...], bar: int, start: int, end: int) -> Market:
    """The bars that the ticks of [start, end) make, for the first coins: those in `symbols`."""
    order = ticks["coin"].argsort(kind="stable")
    ticks = ticks.take(order[: np.count_nonzero(ticks["coin"] < len(symbols))])
    if not len(ticks):
        return silence(symbols, bar, start + bar, (end - start) // bar)
    # Laid end to end on the time axis, all coins become bars in one pass.
    ticks["time"] += ticks["coin"].astype(np.int64) * (end - start)
    bars, shape = tick_bars(to_rows(ticks), bar), ((end - start) // bar, len(symbols))
    coins, rows = np.divmod((bars["time"] - start) // bar, shape[0])
    known = [name for name in VALUE_COLUMNS if name == "close" or any_known(bars[name])]
    columns = {name: np.full(shape, np.nan) for name in known}
    for name, values in columns.items():
        values[rows, coins] = bars[name]
    return Market(symbols, bar, start + bar, columns, np.zeros(shape, bool))


def add_up(base: Market, bar: int, start: int, end: int) -> Market:
    """The longer bars that close in (start, end]."""
    base = base.between(start + 1, end + 1)

    def bars_of(symbol: str) -> Rows:
        coin = base.symbols.index(symbol)
        rows = np.flatnonzero(base["close"][:, coin] > 0)
        columns = {name: base[name][rows, coin] for name in VALUE_COLUMNS}
        opens, ticked = base.times[rows] - base.bar, ~base.candle[rows, coin]
        return coarsen_rows({"time": opens, **columns, "from_ticks": ticked}, bar)

    closes = range(start + bar, end + 1, bar)
    return Market.read(bars_of, base.symbols, closes).between(start + 1, end + 1)
