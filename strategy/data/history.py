"""Where a backtest reads its prices from, and DataFrames in memory as one such source."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

from pennant.strategy.data.bars import as_bars, bars_at, coarsen, nanoseconds, valid_bars
from pennant.strategy.data.market import Market
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.data.tape import Tape, shorter_lengths, ticks_in_memory
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.symbols import normalise_symbol
from pennant.strategy.times import MINUTE, floor, format_duration


class History(Protocol):
    def spans(self) -> dict[str, tuple[int, int]]:
        """Each symbol's first open and last close."""

    def side_series(self) -> Sequence[SideSeries]: ...

    def market(self, symbols: Sequence[str], bar: int, start: int, end: int) -> Market:
        """The bars that close in [start, end), with every side series."""

    def tape(self, market: Market) -> Tape:
        """Those bars, with whatever is finer."""


class Frames:
    """A `History` of clean frames in time order, as `bars.py` describes ticks and bars.

    One with a `price` column holds ticks. `lengths` has the candles' length by symbol, or zero if
    it is not known. `notes` belong in every result.
    """

    def __init__(
        self,
        frames: Mapping[str, pd.DataFrame],
        side_series: Sequence[SideSeries],
        lengths: Mapping[str, int],
        notes: Sequence[str] = (),
    ) -> None:
        self._frames, self.notes = frames, notes
        self._ticks = {symbol: rows for symbol, rows in frames.items() if "price" in rows}
        self.lengths = dict(lengths) | dict.fromkeys(self._ticks, MINUTE)
        self._sides = [
            replace(s, symbol=s.symbol and normalise_symbol(s.symbol)) for s in side_series
        ]
        self._source = ticks_in_memory(self._ticks) if self._ticks else None
        self._markets: dict[tuple[tuple[str, ...], int], Market] = {}

    def spans(self) -> dict[str, tuple[int, int]]:
        return dict(self._spans)

    @cached_property
    def _spans(self) -> dict[str, tuple[int, int]]:
        spans = dict.fromkeys(self._frames, (0, 0))
        for symbol, rows in self._frames.items():
            times, bar = nanoseconds(rows["time"]), self.lengths[symbol] or MINUTE
            if len(times):
                spans[symbol] = floor(int(times[0]), bar), floor(int(times[-1]), bar) + bar
        return spans

    def side_series(self) -> Sequence[SideSeries]:
        return self._sides

    def market(self, symbols: Sequence[str], bar: int, start: int = 0, end: int = 2**62) -> Market:
        if (key := (tuple(symbols), bar)) not in self._markets:
            bars = {symbol: self._bars(symbol, bar) for symbol in symbols}
            self._markets[key] = Market.from_bars(bars, bar, self._sides)
        return self._markets[key].within(start, end)

    def tape(self, market: Market) -> Tape:
        finest = self.lengths

        def shorter(symbols: tuple[str, ...], start: int, end: int) -> Iterator[Market]:
            for bar in shorter_lengths([[finest[symbol]] for symbol in symbols], market.bar):
                yield self.market(symbols, bar)

        any_shorter = any(0 < finest[symbol] < market.bar for symbol in market.symbols)
        return Tape(market, self._source, shorter if any_shorter else None)

    def _bars(self, symbol: str, bar: int) -> pd.DataFrame:
        if symbol in self._ticks:
            return bars_at(self._ticks[symbol], bar)
        frame, length = self._frames[symbol], self.lengths[symbol]
        # An hour's candle read as a minute's would show its close 59 minutes early.
        if bar % (length or bar):
            raise PennantError(
                f"{symbol}'s candles are {format_duration(length)} apart and cannot make bars of "
                f"{format_duration(bar)}; add --set data.bar={format_duration(length)}"
            )
        if (nanoseconds(frame["time"]) % (length or bar)).any():
            raise PennantError(
                f"{symbol}'s candles do not start on the UTC clock's "
                f"{format_duration(length or bar)} marks; time must be each candle's open"
            )
        return frame if length in (0, bar) else coarsen(as_bars(frame[valid_bars(frame)]), bar)


def extent(history: History, symbols: Sequence[str]) -> tuple[int, int]:
    """The first open and the last close of these coins. Both are zero if none has a price."""
    spans = [span for symbol, span in history.spans().items() if symbol in symbols and span[1]]
    return min((a for a, _ in spans), default=0), max((b for _, b in spans), default=0)
