"""Columns worked out from many bars at once, for a model or for a rule."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.data.bars import PUBLIC_COLUMNS, nanoseconds, timestamps
from pennant.strategy.data.funding import FUNDING, paid_by_coin
from pennant.strategy.data.market import Market
from pennant.strategy.data.screening import screened, unbroken_spans
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.plugins.plugin import BarReader
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, ceil, floor

Columns = Mapping[str, Any]
"""By name: a DataFrame or an array, with a row for each bar and a column for each coin.

A rule's may also be an array of three dimensions, which gives it a whole table at each bar.
"""

_PRICES = ("open", "high", "low", "close")


def coin_labels(symbols: tuple[str, ...]) -> pd.Index:
    """Making one afresh is much of the cost of a small table."""
    return _labels(symbols).view()


@lru_cache(maxsize=16)
def _labels(symbols: tuple[str, ...]) -> pd.Index:
    return pd.Index(symbols)


class Bars:
    """Consecutive bars of every coin. `bars.close` and the like are DataFrames, by time of close.

    A bar with no trade repeats the last close with no volume. Where a coin is stale, not yet
    listed, or in an earlier series, all is NaN. Suspect prices are left out.
    """

    def __init__(
        self, market: Market, settings: Settings, start: int, end: int, read: set[str] | None = None
    ) -> None:
        """`read` is given the name of each side series that is asked for."""
        self.symbols, self.bar = market.symbols, market.bar
        self._read = set() if read is None else read
        self._bars = market.between(start, end)
        self._close = market.prices(start, end, settings.data.stale_after)
        self.times, self._side_window = self._bars.times, settings.model.side_window

    def array(self, column: str) -> Floats:
        """One column, or `funding`, as a fresh array of shape (bars, coins)."""
        if column == "funding":
            return self._funding()
        if column not in PUBLIC_COLUMNS:
            raise PennantError(f"a bar has no {column!r}; it has {', '.join(PUBLIC_COLUMNS)}")
        empty = (
            self._close
            if column in _PRICES
            else self._close * (0 if column == "volume" else np.nan)
        )
        return np.where(self._bars.traded, self._bars[column], empty)

    def side_series(self, name: str) -> pd.DataFrame:
        """The newest value published by each close; NaN once it is `model.side_window` old.

        A rule may read these. A feature may not, since the model is given them as they are.
        """
        if not (named := [one for one in self._bars.side_series if one.name == name]):
            raise PennantError(
                f"there is no side series {name[:40]!r} here; add it with `pennant import "
                "--series`, and read it in a rule and not in a model's feature"
            )
        self._read.add(name)
        table = np.full(self._close.shape, np.nan)
        # A coin's own series is laid over the one for all coins.
        for series in sorted(named, key=lambda one: one.symbol or ""):
            values = series.newest(self.times, self._side_window)[:, None]
            coins = [series.symbol in (None, symbol) for symbol in self.symbols]
            table[:, coins] = np.where(np.isnan(values), table[:, coins], values)
        return self._frame(table)

    @property
    def funding(self) -> pd.DataFrame:
        """The sum of the funding rates that longs paid in each bar; NaN where it is not known."""
        return self._frame(self._funding())

    def _funding(self) -> Floats:
        if not any(one.name == FUNDING for one in self._bars.side_series):
            raise PennantError(
                "there are no funding payments here; add them with `pennant import --funding` or "
                "`pennant download`, and read them in a rule and not in a model's feature"
            )
        self._read.add(FUNDING)
        return paid_by_coin(self._bars)

    def __getitem__(self, column: str) -> pd.DataFrame:
        return getattr(self, column)

    def __getattr__(self, column: str) -> pd.DataFrame:
        if column not in PUBLIC_COLUMNS:
            raise AttributeError(f"a bar has no {column!r}; it has {', '.join(PUBLIC_COLUMNS)}")
        return self._frame(self.array(column))

    def _frame(self, table: Floats) -> pd.DataFrame:
        return pd.DataFrame(table, timestamps(self.times), coin_labels(self.symbols), copy=False)


class Feature(BarReader):
    """A column for the models to learn from. Name it under `model.features`."""

    @abstractmethod
    def compute(self, bars: Bars) -> Any:
        """A table shaped like `bars.close`, or several by name. A row may not read later ones."""


def reach(lookback: int, settings: Settings) -> int:
    """How much market `computed` needs before its first row."""
    bar = settings.data.bar
    return period_of(lookback, bar) + (lookback + 1) * bar + settings.data.stale_after


def computed(
    compute: Callable[[Bars], Columns],
    lookback: int,
    market: Market,
    settings: Settings,
    start: int,
    end: int,
    for_model: bool = False,
    read: set[str] | None = None,
) -> dict[str, Floats]:
    """The columns for the closes in [start, end). Those for a model are all flat.

    Each row is worked out from a first bar that its own time fixes, so that even a running average
    gives the same bits in a backtest and live.
    """
    bar, period = market.bar, period_of(lookback, market.bar)
    parts: list[dict[str, Floats]] = []
    if for_model:  # The key of its cached forecasts would not cover them.
        market = replace(market, side_series=())
    for span in unbroken_spans(market, ceil(start, bar), end):
        edges = [span[0], *range(floor(span[0], period) + period, span[1], period), span[1]]
        for first, last in pairwise(edges):
            oldest = floor(first, period) - lookback * bar
            seen = screened(market, first, oldest - settings.data.stale_after, last)
            bars = Bars(seen, settings, oldest, last, read)
            skip = (first - oldest) // bar
            if not isinstance(columns := compute(bars), Mapping):
                raise PennantError(
                    f"it gave a {type(columns).__name__}, and must give tables by name, "
                    "like {'average': bars.close.rolling(20).mean()}"
                )
            parts.append(
                {n: as_table(n, one, bars, for_model)[skip:] for n, one in columns.items()}
            )
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def period_of(lookback: int, bar: int) -> int:
    """Rows are worked out this much at a time, on the UTC clock."""
    return ceil(max(lookback, 720) * bar, DAY)


def as_table(name: str, found: Any, bars: Bars, flat: bool = True) -> Floats:
    """A plug-in's column, checked, with NaN for whatever is not finite."""
    if not flat and np.ndim(found) == 3 and len(found) == len(bars.times):
        return np.where(np.isfinite(found), found, np.nan)
    is_labelled = hasattr(found, "index")
    names = tuple(found.columns.tolist()) if is_labelled and isinstance(found, pd.DataFrame) else ()
    if names and names != bars.symbols and set(names) == set(bars.symbols):
        found = found[list(bars.symbols)]
    stamped = is_labelled and isinstance(found.index, pd.DatetimeIndex)
    if stamped and len(found) == len(bars.times) and (nanoseconds(found.index) != bars.times).any():
        raise PennantError(f"{name} has other times than the bars; keep the index of bars.close")
    table, shape = np.asarray(found, float), (len(bars.times), len(bars.symbols))
    if table.shape not in (shape, shape[:1]):
        raise PennantError(
            f"{name} has the shape {table.shape}; it needs a row for each bar and a column for "
            f"each coin, {shape}, like bars.close"
        )
    if table.ndim == 1:
        table = np.broadcast_to(table[:, None], shape)
    return np.where(np.isfinite(table), table, np.nan)
