"""One run of bars from a symbol's layers: its ticks, and its candles of each length."""

import numpy as np

from pennant.service.store.coverage import covered, wholly_inside
from pennant.service.store.frames import each_time_once
from pennant.service.store.parts import CANDLES, TICK_BARS, TICKS, Parts
from pennant.service.store.series import bar_length, is_imported
from pennant.strategy.arrays import Bools, any_known
from pennant.strategy.data.bars import Rows, coarsen_rows, joined, take, tick_bars
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MINUTE, ceil, floor, format_duration

_ALWAYS_THERE = ("open", "high", "low", "close", "volume")
_NO_BARS: Rows = dict.fromkeys(_ALWAYS_THERE, np.empty(0))
_NO_BARS |= {"time": np.empty(0, np.int64), "from_ticks": np.empty(0, bool)}


def read_bars(parts: Parts, symbol: str, bar: int, start: int, end: int) -> Rows:
    """The bars that open in [start, end). Finer data wins wherever it holds the whole bar."""
    start, end = ceil(start, bar), ceil(end, bar)
    layers = {bar_length(name) or 0: name for name in parts.layers(symbol) if CANDLES in name}
    bars = _layered(parts, symbol, layers, bar, start, end)
    for length in sorted(layers) if not len(bars["time"]) else ():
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
) -> Rows:
    candles, ticks = _NO_BARS, _from_ticks(parts, symbol, bar, start, end)
    lengths = sorted(length for length in layers if not bar % length)
    while lengths:
        length = lengths.pop()
        # Each layer can hold some of the hours, or some of the minutes, of a longer bar.
        step = MINUTE if MINUTE % length == bar % MINUTE == 0 else length
        if step < bar and not step % MINUTE:
            rows = _layered(parts, symbol, layers, step, start, end)
            lengths = [other for other in lengths if step % other]
            if len(ticks["time"]):
                # Ticks alone cannot make a bar with such a part, however little was traded in it.
                beyond = rows["time"][~rows["from_ticks"] & (rows["volume"] > 0)]
                ticks = take(ticks, ~np.isin(ticks["time"], beyond // bar * bar))
        else:
            rows, step = _stored(parts, symbol, layers[length], start, end), length
        finer = rows if step == bar else coarsen_rows(rows, bar)
        candles = _overlay(candles, finer, np.False_)
    if not (len(opens := ticks["time"]) and len(candles["time"])):
        return ticks if len(opens) else candles
    spans = covered(parts.db, symbol, opens[0], opens[-1] + bar, ticks=True)
    return _overlay(candles, ticks, wholly_inside(spans, opens, bar) & (bar <= MINUTE))


def _stored(parts: Parts, symbol: str, layer: str, start: int, end: int) -> Rows:
    """A layer's bars, without the columns that none of them has."""
    return {
        name: values
        for name, values in (parts.columns(symbol, layer, start, end) or _NO_BARS).items()
        if name in _NO_BARS or any_known(values)
    }


def _from_ticks(parts: Parts, symbol: str, bar: int, start: int, end: int) -> Rows:
    if not bar % MINUTE:
        minutes = _stored(parts, symbol, TICK_BARS, start, end)
        return coarsen_rows(minutes, bar) if bar > MINUTE and len(minutes["time"]) else minutes
    cuts = [max(start, floor(part.first, bar)) for part in parts.find(symbol, TICKS, start, end)]
    pieces = [_NO_BARS]
    for first, last in zip(cuts, [*cuts[1:], end], strict=False):
        if ticks := parts.columns(symbol, TICKS, first, last):
            pieces.append(tick_bars(ticks, bar))
    return joined(pieces)


def _overlay(under: Rows, over: Rows, whole: Bools | np.bool_) -> Rows:
    """`over` wins a shared bar, unless it may hold only part of it and has less volume."""
    if not len(times := under["time"]):
        return over
    places = np.minimum(np.searchsorted(times, over["time"]), len(times) - 1)
    rival = np.where(times[places] == over["time"], under["volume"][places], np.nan)
    both = joined([take(over, whole | ~(rival > over["volume"] * (1 + 1e-6))), under])
    return each_time_once(both)
