"""Every coin's bars on one clock."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pennant.strategy.arrays import Bools, Floats, Ints, any_known, carry_forward
from pennant.strategy.data.anomalies import LOOKBACK, MARKS, PRICES, mark
from pennant.strategy.data.bars import VALUE_COLUMNS, Rows, as_rows, real_bars
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.deferred import pd
from pennant.strategy.times import ceil, month_start, months_of

_NEVER = 2**63 - 1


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
    """Those of a bar, and the marks of `anomalies`. Read them as `market["vwap"]`, since one that
    no coin has is left out."""
    candle: Bools
    """Where a bar came as a candle, with no ticks behind it."""
    side_series: tuple[SideSeries, ...] = ()
    members: Mapping[int, tuple[str, ...]] | None = None
    """With a universe: its coins, by the first instant of each month."""
    listed: Mapping[str, int] = field(default_factory=dict)
    """Each coin's first close ever. For a coin that is left out, it is its first in these rows."""

    @classmethod
    def from_bars(
        cls, bars: Mapping[str, pd.DataFrame], bar: int, side_series: Sequence[SideSeries] = ()
    ) -> Market:
        """Line up one bars frame (or plain OHLCV frame) per symbol, and mark what is odd in it."""
        rows = {symbol: as_rows(frame) for symbol, frame in bars.items()}
        opens = [one["time"][[0, -1]] for one in rows.values() if len(one["time"])]
        first, last = (int(pick(opens or 0)) + bar for pick in (np.min, np.max))
        return cls.read(rows.__getitem__, rows, range(first, last + 1, bar), side_series)

    @classmethod
    def read(
        cls,
        bars_of: Callable[[str], Rows],
        coins: Iterable[str],
        closes: range,
        side_series: Sequence[SideSeries] = (),
    ) -> Market:
        """The same with one coin in memory at a time, from its first bar in `closes` to its last.

        Earlier bars serve only to judge those.
        """
        symbols, first, bar = tuple(sorted(coins)), closes.start, closes.step
        # While they are filled, each coin's rows lie together in memory.
        columns = {"close": np.full((len(closes), len(symbols)), np.nan, order="F")}
        candle, ends, listed = np.zeros_like(columns["close"], bool), list[int](), {}
        for coin, symbol in enumerate(symbols):
            opens = (bars := bars_of(symbol))["time"]
            if not len(opens := opens[opens.searchsorted(first - bar) :]):
                continue
            ends += opens.item(0) + bar, opens.item(-1) + bar
            opens = (bars := real_bars(bars))["time"]
            found = {name: bars[name] for name in VALUE_COLUMNS if name in bars}
            found |= mark(opens, np.stack([found[name] for name in PRICES]), found["volume"], bar)
            kept = slice(opens.searchsorted(first - bar), None)
            if len(rows := (opens[kept] - (first - bar)) // bar):
                listed[symbol] = first + rows.item(0) * bar
            candle[:, coin][rows] = ~bars["from_ticks"][kept]
            _fill(columns, rows, coin, {name: values[kept] for name, values in found.items()})
        for name in columns:
            columns[name] = columns[name].copy("C")
        candle = candle.copy("C")
        market = cls(symbols, bar, first, columns, candle, tuple(side_series), listed=listed)
        return market.between(min(ends, default=0), max(ends, default=-1) + 1)

    def __len__(self) -> int:
        return len(self.candle)

    def __getitem__(self, name: str) -> Floats:
        found = self.columns.get(name)
        return _unknown(self.candle.shape) if found is None else found

    @property
    def end(self) -> int:
        """The close that would come after the last row."""
        return self.first + len(self.candle) * self.bar

    @property
    def times(self) -> Ints:
        return self.first + np.arange(len(self), dtype=np.int64) * self.bar

    @property
    def traded(self) -> Bools:
        return ~np.isnan(self["close"])

    @cached_property
    def breaks(self) -> list[tuple[int, int]]:
        """The first close of each new series, with its coin, oldest first."""
        if "step" not in self.columns:
            return []
        cells = (divmod(n, len(self.symbols)) for n in np.flatnonzero(self["step"] > 0).tolist())
        return [(self.first + row * self.bar, coin) for row, coin in cells]

    def in_universe(self, time: int) -> Bools:
        """Which coins may be bought at that time, and learned from."""
        if self.members is None:
            return np.ones(len(self.symbols), bool)
        return _among(self.symbols, self.members.get(month_start(time), ()))

    def universe_rows(self) -> Bools:
        """The same at each close."""
        months = months_of(self.first, self.end)
        by_month = np.array([self.in_universe(month) for month in months])
        return by_month[np.searchsorted(months, self.times, side="right") - 1]

    @cached_property
    def listings(self) -> dict[str, int]:
        """The first close of each coin that is known to have one."""
        found = dict(self.listed)
        for coin, symbol in enumerate(self.symbols):
            if symbol not in found and len(rows := np.flatnonzero(self["close"][:, coin] > 0)):
                found[symbol] = self.first + int(rows[0]) * self.bar
        return found

    def shown(self, time: int) -> Bools:
        """Which coins a plug-in may know of: the month's universe, or else those listed by then.

        The others are here only because the run goes on to a time when they matter.
        """
        if self.members is not None:
            return self.in_universe(time)
        return np.array([self.listings.get(s, _NEVER) <= time for s in self.symbols], bool)

    def shown_spans(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """[start, end), cut wherever the coins that are shown may change."""
        changes = self.listings.values() if self.members is None else months_of(start, end)
        return pairwise([start, *sorted({time for time in changes if start < time < end}), end])

    def awaited(self, error: BaseException, time: int) -> str | None:
        """The coin, if a plug-in failed because it looked up one that is not listed yet."""
        cause = error.__cause__ or error
        if self.members is not None or not isinstance(cause, KeyError):
            return None
        later = (s for s, shown in zip(self.symbols, self.shown(time), strict=True) if not shown)
        return next((symbol for symbol in later if repr(symbol) in str(cause)), None)

    def count(self, duration: int) -> int:
        """A duration in bars, and never less than one."""
        return max(1, duration // self.bar)

    def between(self, start: int, end: int, before: int = 0) -> Market:
        """The bars that close in [start, end), and `before` more ahead of them.

        Rows beyond what is held read as silence, so the shape never depends on what was loaded.
        """
        first = ceil(start, self.bar) - before * self.bar
        low, high = self._rows(start, end, before)
        columns = {name: _cut(values, low, high, np.nan) for name, values in self.columns.items()}
        candle = _cut(self.candle, low, high, False)
        known = self.side_series, self.members, self.listed
        return Market(self.symbols, self.bar, first, columns, candle, *known)

    def _rows(self, start: int, end: int, before: int) -> tuple[int, int]:
        low = (ceil(start, self.bar) - self.first) // self.bar - before
        return low, max(low, (ceil(end, self.bar) - self.first) // self.bar)

    def series_named(self, names: Container[str]) -> list[SideSeries]:
        """But for those of other coins."""
        coins = {None, *self.symbols}
        return [one for one in self.side_series if one.name in names and one.symbol in coins]

    def of_coins(self, coins: Ints) -> Market:
        columns = {name: values.take(coins, axis=1) for name, values in self.columns.items()}
        for name in MARKS & columns.keys():  # With none, readers take their quick ways.
            if not any_known(columns[name]):
                del columns[name]
        symbols = tuple(self.symbols[coin] for coin in coins.tolist())
        return replace(
            self, symbols=symbols, columns=columns, candle=self.candle.take(coins, axis=1)
        )

    def only(self, coins: Ints) -> Market:
        """These coins, with nothing to tell that there are others, or which are chosen later."""
        some = self if len(coins) == len(self.symbols) else self.of_coins(coins)
        return replace(some, members=None, listed=dict.fromkeys(some.symbols, 0))

    def within(self, start: int, end: int) -> Market:
        """Like `between`, but never padded with silence, which is only more to work through."""
        return self.between(max(start, self.first), min(end, self.end))

    def followed_by(self, later: Market) -> Market:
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
            listed=later.listings | self.listings,
        )

    def marked_from(self, start: int) -> Market:
        """With the bars that close from `start` on judged against the bars before them."""
        first, times = max(0, (ceil(start, self.bar) - self.first) // self.bar), self.times
        columns = dict(self.columns)
        for name in MARKS & columns.keys():
            columns[name] = np.where(times[:, None] < start, columns[name], np.nan)
        for coin, traded in enumerate(self.traded.T):
            rows = np.flatnonzero(traded)
            rows = rows[max(0, np.searchsorted(rows, first) - LOOKBACK) :]
            prices = np.stack([self[name][rows, coin] for name in PRICES])
            marks = mark(times[rows], prices, self["volume"][rows, coin], self.bar)
            new = rows >= first
            _fill(columns, rows[new], coin, {name: marks[name][new] for name in marks})
        return replace(self, columns=columns)

    def prices(self, start: int, end: int, stale_after: int, before: int = 0) -> Floats:
        """The last price at each close in [start, end); NaN while a coin is stale."""
        limit = self.count(stale_after) - 1
        closes = _cut(self["close"], *self._rows(start, end, before + limit), np.nan)
        return carry_forward(closes, limit)[limit:]


@lru_cache(maxsize=256)
def _among(symbols: tuple[str, ...], chosen: tuple[str, ...]) -> Bools:
    among = np.isin(symbols, chosen)
    among.flags.writeable = False
    return among


@lru_cache(maxsize=256)
def _unknown(shape: tuple[int, ...]) -> Floats:
    return np.broadcast_to(np.nan, shape)


def _cut(values: NDArray[Any], low: int, high: int, silence: float) -> NDArray[Any]:
    if low >= 0 and high <= len(values):
        return values[low:high]
    padded = np.full((high - low, values.shape[1]), silence, values.dtype)
    held = values[max(low, 0) : max(high, 0)]
    padded[max(-low, 0) :][: len(held)] = held
    return padded


def _fill(columns: dict[str, Floats], rows: Ints, coin: int, found: Mapping[str, Floats]) -> None:
    for name, values in found.items():
        if any_known(values):
            if name not in columns:
                columns[name] = np.full_like(columns["close"], np.nan)
            columns[name][:, coin][rows] = values


def silence(symbols: tuple[str, ...], bar: int, first: int = 0, rows: int = 0) -> Market:
    closes = np.full((rows, len(symbols)), np.nan)
    return Market(symbols, bar, first, {"close": closes}, closes > 0)


def aligned(market: Market, symbols: tuple[str, ...]) -> Market:
    """With just these coins. One that it lacks is silent."""
    if market.symbols == symbols:
        return market
    lacking = len(market.symbols)
    coins = [market.symbols.index(s) if s in market.symbols else lacking for s in symbols]
    padded = replace(
        market,
        symbols=(*market.symbols, ""),
        columns={
            name: np.column_stack([values, np.full(len(market), np.nan)])
            for name, values in market.columns.items()
        },
        candle=np.column_stack([market.candle, np.zeros(len(market), bool)]),
    )
    return replace(padded.of_coins(np.array(coins, np.int64)), symbols=symbols)
