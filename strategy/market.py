"""Every coin's bars on one clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from strategy.arrays import Bools, Floats, Ints, carry_forward
from strategy.bars import VALUE_COLUMNS, as_bars, nanoseconds, sound, traded
from strategy.side_series import SideSeries
from strategy.times import ceil


@dataclass(frozen=True)
class Market:
    """Arrays of shape (bars, coins), NaN wherever a coin did not trade.

    A row is named by its bar's *close*, the moment from which it may be used.
    """

    symbols: tuple[str, ...]
    bar: int
    first: int
    """The close of the first row."""
    columns: Mapping[str, Floats]
    """A column that no coin has is left out; read columns as `market["vwap"]`."""
    candle: Bools
    """Where a bar came as a candle, with no ticks behind it."""
    side_series: tuple[SideSeries, ...] = ()

    @classmethod
    def from_bars(
        cls, bars: Mapping[str, pd.DataFrame], bar: int, side_series: Sequence[SideSeries] = ()
    ) -> "Market":
        """Line up one bars frame (or plain OHLCV frame) per symbol."""
        symbols = tuple(sorted(bars))
        closes = {symbol: nanoseconds(bars[symbol]["time"]) + bar for symbol in symbols}
        ends = [int(end) for times in closes.values() if len(times) for end in times[[0, -1]]]
        first = min(ends, default=0)
        shape = ((max(ends) - first) // bar + 1 if ends else 0, len(symbols))
        columns = {"close": np.full(shape, np.nan)}
        candle = np.zeros(shape, bool)
        for coin, symbol in enumerate(symbols):
            frame = as_bars(bars[symbol])
            kept = sound(bars[symbol]) & traded(frame)
            rows = (closes[symbol][kept] - first) // bar
            candle[rows, coin] = ~frame["from_ticks"].to_numpy(bool)[kept]
            for name in VALUE_COLUMNS:
                values = frame[name].to_numpy()[kept]
                if not np.isnan(values).all():
                    if name not in columns:
                        columns[name] = np.full(shape, np.nan)
                    columns[name][rows, coin] = values
        return cls(symbols, bar, first, columns, candle, tuple(side_series))

    def __len__(self) -> int:
        return len(self.candle)

    def __getitem__(self, name: str) -> Floats:
        return self.columns.get(name, np.broadcast_to(np.nan, self.candle.shape))

    @property
    def end(self) -> int:
        """The close that would come after the last row."""
        return self.first + len(self) * self.bar

    @property
    def times(self) -> Ints:
        return self.first + np.arange(len(self), dtype=np.int64) * self.bar

    @property
    def traded(self) -> Bools:
        return ~np.isnan(self["close"])

    def count(self, duration: int) -> int:
        """A duration in bars, and never less than one."""
        return max(1, duration // self.bar)

    def between(self, start: int, end: int, before: int = 0) -> "Market":
        """The bars that close in [start, end), and `before` more ahead of them.

        Rows beyond what is held read as silence, so the shape never depends on what was loaded.
        """
        first = ceil(start, self.bar) - before * self.bar
        low = (first - self.first) // self.bar
        high = max(low, (ceil(end, self.bar) - self.first) // self.bar)

        def cut(values: NDArray[Any], silence: float) -> NDArray[Any]:
            if low >= 0 and high <= len(values):
                return values[low:high]
            padded = np.full((high - low, values.shape[1]), silence, values.dtype)
            held = values[max(low, 0) : max(high, 0)]
            padded[max(-low, 0) :][: len(held)] = held
            return padded

        columns = {name: cut(values, np.nan) for name, values in self.columns.items()}
        return replace(self, first=first, columns=columns, candle=cut(self.candle, False))

    def followed_by(self, later: "Market") -> "Market":
        """These bars, then those of `later`, which wins where the two overlap."""
        if not len(later):
            return self
        earlier = self.between(self.first if len(self) else later.first, later.first)
        names = earlier.columns.keys() | later.columns.keys()
        return replace(
            self,
            first=later.first - len(earlier) * self.bar,
            columns={name: np.concatenate([earlier[name], later[name]]) for name in names},
            candle=np.concatenate([earlier.candle, later.candle]),
        )

    def prices(self, start: int, end: int, stale_after: int, before: int = 0) -> Floats:
        """The last price at each close in [start, end); NaN while a coin is stale."""
        limit = self.count(stale_after) - 1
        closes = self.between(start, end, before + limit)["close"]
        return (carry_forward(closes, limit) if np.isnan(closes).any() else closes)[limit:]
