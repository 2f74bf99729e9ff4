"""A notebook's DataFrames, checked and read as history."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pennant.strategy.bars import as_bars, bars_at, coarsen, nanoseconds, valid_bars
from pennant.strategy.errors import PennantError
from pennant.strategy.market import Market
from pennant.strategy.side_series import SideSeries
from pennant.strategy.symbols import normalise_symbol
from pennant.strategy.tape import Tape, shorter_lengths, ticks_in_memory
from pennant.strategy.times import MINUTE, floor, format_duration

_TICK_COLUMNS = ("time", "price", "size")
_CANDLE_COLUMNS = ("time", "open", "high", "low", "close", "volume")


class Frames:
    """A `History`. A frame with a `price` column holds ticks; any other, candles by their open."""

    def __init__(
        self, frames: Mapping[str, pd.DataFrame], side_series: Sequence[SideSeries] = ()
    ) -> None:
        self._ticks: dict[str, pd.DataFrame] = {}
        self._candles: dict[str, tuple[pd.DataFrame, int]] = {}
        for name, given in frames.items():
            symbol = normalise_symbol(name)
            if symbol in self._ticks or symbol in self._candles:
                raise PennantError(f"{symbol} is given twice; join its frames, or drop one")
            if "time" not in given and isinstance(given.index, pd.DatetimeIndex):
                given = given.rename_axis("time").reset_index()
            if "price" in given:
                self._ticks[symbol] = _ticks(symbol, given)
            else:
                self._candles[symbol] = _candles(symbol, given)
        self._sides = [
            replace(s, symbol=s.symbol and normalise_symbol(s.symbol)) for s in side_series
        ]
        self._source = ticks_in_memory(self._ticks) if self._ticks else None
        self._markets: dict[tuple[tuple[str, ...], int], Market] = {}

    def spans(self) -> dict[str, tuple[int, int]]:
        frames = {s: (rows, MINUTE) for s, rows in self._ticks.items()} | self._candles
        ends = {s: (nanoseconds(rows["time"]), bar or MINUTE) for s, (rows, bar) in frames.items()}
        return {
            symbol: (floor(int(times[0]), bar), floor(int(times[-1]), bar) + bar)
            if len(times)
            else (0, 0)
            for symbol, (times, bar) in ends.items()
        }

    def side_series(self) -> Sequence[SideSeries]:
        return self._sides

    def market(self, symbols: Sequence[str], bar: int, start: int = 0, end: int = 2**62) -> Market:
        if (key := (tuple(symbols), bar)) not in self._markets:
            bars = {symbol: self._bars(symbol, bar) for symbol in symbols}
            self._markets[key] = Market.from_bars(bars, bar, self._sides)
        return self._markets[key].within(start, end)

    def tape(self, market: Market) -> Tape:
        finest = dict.fromkeys(self._ticks, MINUTE) | {
            s: bar for s, (_, bar) in self._candles.items()
        }

        def shorter(symbols: tuple[str, ...], start: int, end: int) -> Iterator[Market]:
            for bar in shorter_lengths([[finest[symbol]] for symbol in symbols], market.bar):
                yield self.market(symbols, bar)

        any_shorter = any(0 < finest[symbol] < market.bar for symbol in market.symbols)
        return Tape(market, self._source, shorter if any_shorter else None)

    def _bars(self, symbol: str, bar: int) -> pd.DataFrame:
        if symbol in self._ticks:
            return bars_at(self._ticks[symbol], bar)
        frame, length = self._candles[symbol]
        # An hour's candle read as a minute's would show its close 59 minutes early.
        if bar % (length or bar):
            raise PennantError(
                f"{symbol}'s candles are {format_duration(length)} apart and cannot make bars of "
                f"{format_duration(bar)}; set data.bar to {format_duration(length)} or a multiple"
            )
        if (nanoseconds(frame["time"]) % (length or bar)).any():
            raise PennantError(
                f"{symbol}'s candles do not start on the UTC clock's "
                f"{format_duration(length or bar)} marks; time must be each candle's open"
            )
        return frame if length in (0, bar) else coarsen(as_bars(frame[valid_bars(frame)]), bar)


def _in_order(symbol: str, frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    if missing := [name for name in columns if name not in frame]:
        raise PennantError(
            f"{symbol} has no column {', '.join(missing)}; ticks need {', '.join(_TICK_COLUMNS)}, "
            f"and candles need {', '.join(_CANDLE_COLUMNS)}"
        )
    if not pd.api.types.is_datetime64_any_dtype(frame["time"]) or frame["time"].isna().any():
        raise PennantError(
            f"{symbol}'s time must be a datetime in every row; convert it with pandas.to_datetime"
        )
    return frame.iloc[np.argsort(nanoseconds(frame["time"]), kind="stable")]


def _ticks(symbol: str, frame: pd.DataFrame) -> pd.DataFrame:
    # True equals 1, but in many files it marks a sell.
    if "side" in frame and (
        pd.api.types.is_bool_dtype(frame["side"]) or not frame["side"].isin([-1, 0, 1]).all()
    ):
        raise PennantError(
            f"{symbol}'s side must be 1 for a taker buy, -1 for a taker sell or 0 if unknown; "
            "convert the column, or drop it"
        )
    return _in_order(symbol, frame, _TICK_COLUMNS)


def _candles(symbol: str, frame: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """With their length, which is zero if there are too few to tell."""
    frame = _in_order(symbol, frame, _CANDLE_COLUMNS)
    steps = np.diff(nanoseconds(frame["time"]))
    if not steps.all():
        raise PennantError(f"{symbol} has two candles with one time; drop the repeats")
    return frame, int(np.gcd.reduce(steps))
