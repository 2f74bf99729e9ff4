"""The prices that orders fill at: ticks where there are any, and the finest candles elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.data.anomalies import MARKS, PRICES
from pennant.strategy.data.bars import real_ticks
from pennant.strategy.data.market import Market
from pennant.strategy.deferred import pd


class Ticks(NamedTuple):
    """One coin's trades, oldest first."""

    times: Ints
    prices: Floats
    sizes: Floats

    @classmethod
    def of(cls, ticks: pd.DataFrame) -> Ticks:
        rows = real_ticks(ticks, optional=())
        return cls(rows["time"], *(np.asarray(rows[name], float) for name in ("price", "size")))

    def within(self, start: int, end: int) -> Ticks:
        low, high = self.times.searchsorted((start, end)).tolist()
        return Ticks(self.times[low:high], self.prices[low:high], self.sizes[low:high])


NO_TICKS = Ticks(np.empty(0, np.int64), np.empty(0), np.empty(0))

TickSource = Callable[[str, int, int], Ticks]
"""A symbol's ticks in [start, end). It is asked for a bar at most."""

FinerSource = Callable[[tuple[str, ...], int, int], Iterable[Market]]
"""These symbols' shorter bars, finest first, each market holding at least [start, end)."""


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
    """Closed bars only. Where it has no row, there are only the ticks and the finer bars."""
    source: TickSource | None = None
    """With none, every bar is read as a candle."""
    shorter: FinerSource | None = None
    notes: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """What its readers have worked out and may need again. A copy starts with none."""
    _latest: dict[tuple[str, ...], tuple[int, Sequence[Candle | None] | None]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def candles(self, symbols: tuple[str, ...], close: int) -> Sequence[Candle | None] | None:
        """The bar that closes at `close`, if any of these coins traded in it."""
        # Several accounts ask in turn.
        if (noted := self._latest.get(symbols)) is None or noted[0] != close:
            noted = self._latest[symbols] = close, self._read(symbols, close)
        return noted[1]

    def merged(self, symbols: tuple[str, ...], start: int, end: int) -> Sequence[Candle] | None:
        """The bars that close in (start, end] as one, if all are there and none is marked."""
        if (key := (symbols, start, end)) not in self.notes:
            self.notes[key] = self._merge(symbols, start, end)
        return cast(Sequence[Candle] | None, self.notes[key])

    def is_candle(self, symbols: Sequence[str], close: int) -> bool:
        """Whether any of these coins has that bar with no ticks behind it."""
        market = self.market
        row = (close - market.first) // market.bar
        if not 0 <= row < len(market):
            return False
        table = market.columns["close"] if self.source is None else market.candle
        return any(table.item(row, market.symbols.index(symbol)) > 0 for symbol in symbols)

    def finer(self, symbols: tuple[str, ...], close: int) -> Tape | None:
        """A tape of the shortest bars that hold the whole of that one, for all these coins."""
        if self.shorter is None:
            return None
        if (noted := self.notes.get(symbols)) and noted[0] == close:
            return cast(Tape, noted[1])
        start = close - self.market.bar
        candles = self.candles(symbols, close)
        if not candles and self.market.first <= close < self.market.end:
            return None
        for market in self.shorter(symbols, start, close):
            pairs = zip(symbols, candles or (), strict=False)
            if all(_is_same(_as_one(market, s, start, close), c) for s, c in pairs if c):
                found = Tape(market, self.source)
                if candles and all(candles):  # Until the bar has closed, more may come.
                    self.notes[symbols] = close, found
                return found
        return None

    def ticks(self, symbol: str, start: int, end: int) -> Ticks:
        return self.source(symbol, start, end) if self.source else NO_TICKS

    def _merge(self, symbols: tuple[str, ...], start: int, end: int) -> list[Candle] | None:
        market, found = self.market, []
        if start + market.bar < market.first or end >= market.end or "low" not in market.columns:
            return None
        for symbol in symbols:
            cells = _cells(market, symbol, start, end)
            marks = (market[name][cells] for name in MARKS if name in market.columns)
            candle = _as_one(market, symbol, start, end)
            if candle is None or any((mark > 0).any() for mark in marks):
                return None
            found.append(candle)
        return found

    def _read(self, symbols: tuple[str, ...], close: int) -> list[Candle | None] | None:
        market = self.market
        row = (close - market.first) // market.bar
        if not 0 <= row < len(market) or "open" not in market.columns:
            return None
        found = [_candle(market.columns, row, market.symbols.index(one)) for one in symbols]
        return found if any(found) else None


def shorter_lengths(held: Sequence[Iterable[int]], bar: int) -> list[int]:
    """The lengths that divide `bar`, and that each coin can make from those that it is held at."""
    lengths = [[length for length in each if length] for each in held]
    return [
        length
        for length in sorted({length for each in lengths for length in each})
        if length < bar
        and not bar % length
        and all(any(not length % own for own in each) for each in lengths)
    ]


def ticks_in_memory(ticks: Mapping[str, pd.DataFrame]) -> TickSource:
    arrays = {symbol: Ticks.of(frame) for symbol, frame in ticks.items()}
    return lambda symbol, start, end: arrays.get(symbol, NO_TICKS).within(start, end)


def _candle(columns: Mapping[str, Floats], row: int, coin: int) -> Candle | None:
    opened, high, low, close = [columns[name].item(row, coin) for name in PRICES]
    if not close > 0:
        return None
    suspect = columns["suspect"].item(row, coin) if "suspect" in columns else 0
    step = columns["step"].item(row, coin) if "step" in columns else 0
    return Candle(opened, high, low, close, int(suspect > 0 and suspect), step if step > 0 else 1.0)


def _cells(market: Market, symbol: str, start: int, end: int) -> tuple[slice, int]:
    """One coin's bars that close in (start, end], as far as the market holds them."""
    low, high = (max(0, (time - market.first) // market.bar + 1) for time in (start, end))
    return slice(low, high), market.symbols.index(symbol)


def _as_one(market: Market, symbol: str, start: int, end: int) -> Candle | None:
    """The candle that those bars make. None if it did not trade."""
    cells = _cells(market, symbol, start, end)
    if not (traded := market["close"][cells] > 0).any():
        return None
    opens, highs, lows, closes = (market[name][cells][traded] for name in PRICES)
    return Candle(opens.item(0), float(highs.max()), float(lows.min()), closes.item(-1))


def _is_same(made: Candle | None, candle: Candle) -> bool:
    """Shorter bars that miss the candle's open, close or extremes are only a part of it."""
    return made is not None and all(
        abs(one / other - 1) < 1e-6 for one, other in zip(made[:4], candle[:4], strict=True)
    )
