"""One run of bars from a symbol's layers: its ticks, and its candles of each length."""

import numpy as np
import pandas as pd

from pennant.service.store.coverage import covered, wholly_inside
from pennant.service.store.frames import bars_of, coarser, no_bars
from pennant.service.store.parts import CANDLES, TICK_BARS, TICKS, Parts
from pennant.service.store.series import bar_length, is_imported
from pennant.strategy.arrays import Bools
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MINUTE, ceil, floor, format_duration


def read_bars(parts: Parts, symbol: str, bar: int, start: int, end: int) -> pd.DataFrame:
    """The bars that open in [start, end). Finer data wins wherever it holds the whole bar."""
    start, end = ceil(start, bar), ceil(end, bar)
    layers = {bar_length(name) or 0: name for name in parts.layers(symbol) if CANDLES in name}
    bars = _layered(parts, symbol, layers, bar, start, end)
    for length in sorted(layers) if bars.empty else ():
        # An exchange's days and hours are fetched more widely than its finer candles, on purpose.
        is_gap = length in (HOUR, DAY) and not is_imported(parts.db, symbol)
        if bar % length and not is_gap and parts.find(symbol, layers[length], start, end):
            length_text = format_duration(length)
            raise PennantError(
                f"{symbol} is stored as {length_text} candles, which cannot make bars of data.bar "
                f"= {format_duration(bar)}; add --set data.bar={length_text}, or import finer data"
            )
    return bars


def _layered(
    parts: Parts, symbol: str, layers: dict[int, str], bar: int, start: int, end: int
) -> pd.DataFrame:
    candles, ticks = no_bars(), _tick_bars(parts, symbol, bar, start, end)
    lengths = sorted(length for length in layers if not bar % length)
    while lengths:
        length = lengths.pop()
        # Each layer can hold some of the hours, or some of the minutes, of a longer bar.
        step = MINUTE if MINUTE % length == bar % MINUTE == 0 else length
        if step < bar and not step % MINUTE:
            rows = _layered(parts, symbol, layers, step, start, end)
            lengths = [other for other in lengths if step % other]
            # Ticks alone cannot make a bar with such a part, however little was traded in it.
            beyond = rows["time"][~rows["from_ticks"] & (rows["volume"] > 0)]
            ticks = ticks[~ticks["time"].isin(beyond // bar * bar)]
        elif (found := parts.read(symbol, layers[length], start, end)) is not None:
            rows, step = found, length
        else:
            continue
        if len(rows):
            finer = coarser(rows, step, bar)
            candles = _overlay(candles, finer, np.zeros(len(finer), bool))
    return _under_ticks(parts, symbol, candles, ticks, bar)


def _tick_bars(parts: Parts, symbol: str, bar: int, start: int, end: int) -> pd.DataFrame:
    if not bar % MINUTE:
        minutes = parts.read(symbol, TICK_BARS, start, end)
        return no_bars() if minutes is None else coarser(minutes, MINUTE, bar)
    cuts = [max(start, floor(part.first, bar)) for part in parts.find(symbol, TICKS, start, end)]
    pieces = []
    for first, last in zip(cuts, [*cuts[1:], end], strict=False):
        if (ticks := parts.read(symbol, TICKS, first, last)) is not None:
            pieces.append(bars_of(ticks, bar))
    return pd.concat(pieces) if pieces else no_bars()


def _under_ticks(
    parts: Parts, symbol: str, candles: pd.DataFrame, bars: pd.DataFrame, bar: int
) -> pd.DataFrame:
    if bars.empty or candles.empty:
        return candles if bars.empty else bars
    opens = bars["time"].to_numpy()
    spans = covered(parts.db, symbol, opens[0], opens[-1] + bar, ticks=True)
    return _overlay(candles, bars, wholly_inside(spans, opens, bar) & (bar <= MINUTE))


def _overlay(under: pd.DataFrame, over: pd.DataFrame, whole: Bools) -> pd.DataFrame:
    """`over` wins a shared bar, unless it may hold only part of it and has less volume."""
    if under.empty:
        return over
    rival = under.set_index("time")["volume"].reindex(over["time"]).to_numpy()
    wins = whole | ~(rival > over["volume"].to_numpy() * (1 + 1e-6))
    return pd.concat([over[wins], under]).drop_duplicates("time").sort_values("time")
