"""A notebook's DataFrames, checked and turned into a market."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pennant.strategy.bars import as_bars, bars_from_ticks, coarsen, nanoseconds, valid_bars
from pennant.strategy.errors import PennantError
from pennant.strategy.market import Market
from pennant.strategy.side_series import SideSeries
from pennant.strategy.symbols import normalise_symbol
from pennant.strategy.tape import TickSource, ticks_in_memory
from pennant.strategy.times import format_duration

_TICK_COLUMNS = ("time", "price", "size")
_CANDLE_COLUMNS = ("time", "open", "high", "low", "close", "volume")


def read_frames(
    frames: Mapping[str, pd.DataFrame], bar: int, side_series: Sequence[SideSeries] = ()
) -> tuple[Market, TickSource | None]:
    """A frame with a `price` column holds ticks. Any other holds candles, timed by their open."""
    ticks, bars = {}, {}
    for name, given in frames.items():
        symbol = normalise_symbol(name)
        if symbol in bars:
            raise PennantError(f"{symbol} is given twice; join its frames, or drop one")
        if "price" in given:
            ticks[symbol] = _ticks(symbol, given)
            bars[symbol] = bars_from_ticks(ticks[symbol], bar)
        else:
            bars[symbol] = _candles(symbol, given, bar)
    sides = [replace(s, symbol=s.symbol and normalise_symbol(s.symbol)) for s in side_series]
    return Market.from_bars(bars, bar, sides), ticks_in_memory(ticks) if ticks else None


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


def _candles(symbol: str, frame: pd.DataFrame, bar: int) -> pd.DataFrame:
    frame = _in_order(symbol, frame, _CANDLE_COLUMNS)
    times = nanoseconds(frame["time"])
    steps = np.diff(times)
    if not steps.all():
        raise PennantError(f"{symbol} has two candles with one time; drop the repeats")
    length = int(np.gcd.reduce(steps)) or bar
    # An hour's candle read as a minute's would show its close 59 minutes early.
    if bar % length:
        raise PennantError(
            f"{symbol}'s candles are {format_duration(length)} apart and cannot make bars of "
            f"{format_duration(bar)}; set data.bar to {format_duration(length)} or a multiple"
        )
    if (times % length).any():
        raise PennantError(
            f"{symbol}'s candles do not start on the UTC clock's {format_duration(length)} marks; "
            "time must be each candle's open"
        )
    return frame if length == bar else coarsen(as_bars(frame[valid_bars(frame)]), bar)
