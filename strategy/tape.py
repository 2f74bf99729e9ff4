"""The prices that orders fill at: ticks where there are any, and candles elsewhere."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pandas as pd

from pennant.strategy.anomalies import MARKS, PRICES
from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.bars import nanoseconds, valid_ticks
from pennant.strategy.market import Market

TickSource = Callable[[str, int, int], tuple[Ints, Floats]]
"""A symbol's tick times and prices in [start, end), oldest first. It is asked for a bar at most."""


class Candle(NamedTuple):
    open: float
    high: float
    low: float
    close: float
    suspect: int = 0
    """Which of the prices are, as `anomalies` marks them."""
    step: float = 1.0
    """At a break, the new series' price over the old one's."""


@dataclass(frozen=True)
class Tape:
    market: Market
    source: TickSource | None = None
    """With none, every bar is read as a candle."""

    def candles(self, symbols: Sequence[str], close: int) -> list[Candle | None] | None:
        """The bar that closes at `close`, if any of these coins has it only as a candle."""
        market = self.market
        row = (close - market.first) // market.bar
        if not 0 <= row < len(market) or "open" not in market.columns:
            return None
        coins = [market.symbols.index(symbol) for symbol in symbols]
        if self.source and not any(market.candle[row, coin] for coin in coins):
            return None
        columns = [market.columns[name].item for name in PRICES]
        found = [Candle._make([*[at(row, coin) for at in columns], 0, 1.0]) for coin in coins]
        if not market.columns.keys().isdisjoint(MARKS):
            found = [self._marked(*pair, row) for pair in zip(found, coins, strict=True)]
        traded = [candle if candle.close > 0 else None for candle in found]
        return traded if any(traded) else None

    def ticks(
        self, symbols: Sequence[str], start: int, end: int
    ) -> Iterable[tuple[int, int, float]]:
        """(time, index into `symbols`, price) for each trade in [start, end), in order."""
        if self.source is None:
            return ()
        merged: list[tuple[int, int, float]] = []
        for index, symbol in enumerate(symbols):
            times, prices = self.source(symbol, start, end)
            merged += zip(times.tolist(), repeat(index), prices.tolist())
        if len(symbols) > 1:
            merged.sort(key=lambda tick: tick[0])  # Stable, so ties go by symbol and then by id.
        return merged

    def _marked(self, candle: Candle, coin: int, row: int) -> Candle:
        marks = self.market.columns
        if "suspect" in marks and (suspect := marks["suspect"].item(row, coin)) > 0:
            candle = candle._replace(suspect=int(suspect))
        if "step" in marks and (step := marks["step"].item(row, coin)) > 0:
            candle = candle._replace(step=step)
        return candle


def tick_arrays(ticks: pd.DataFrame) -> tuple[Ints, Floats]:
    ticks = ticks[valid_ticks(ticks)]
    return nanoseconds(ticks["time"]), ticks["price"].to_numpy(float)


def ticks_within(times: Ints, prices: Floats, start: int, end: int) -> tuple[Ints, Floats]:
    rows = slice(*np.searchsorted(times, (start, end)))
    return times[rows], prices[rows]


def ticks_in_memory(ticks: Mapping[str, pd.DataFrame]) -> TickSource:
    arrays = {symbol: tick_arrays(frame) for symbol, frame in ticks.items()}
    nothing = (np.empty(0, np.int64), np.empty(0))
    return lambda symbol, start, end: ticks_within(*arrays.get(symbol, nothing), start, end)
