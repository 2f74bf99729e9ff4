"""All that a rule, a gate or an exit may know at one bar's close."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from pennant.strategy.arrays import Floats
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.market_view import MarketView
from pennant.strategy.plugins.indicators import Bars, coin_labels
from pennant.strategy.portfolio import Limits
from pennant.strategy.settings import Settings
from pennant.strategy.trading.book import Book
from pennant.strategy.trading.leg import Leg
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position


@dataclass(frozen=True)
class Holding:
    """A position that has no sell signal."""

    weights: dict[str, float]
    """Each coin's share of the equity now. Until its buy has filled, the share that was wanted."""
    entry_time: int | None
    entry_prices: dict[str, float]
    gross_return: float
    """Since the entry, as the lines measure it."""
    lines: Lines

    @classmethod
    def of(cls, position: Position, equity: float) -> Holding:
        legs = position.legs
        return cls(
            {leg.symbol: _share(leg, equity) for leg in legs},
            position.entry_time,
            {leg.symbol: leg.entry for leg in legs if leg.entry},
            position.return_at(position.last_prices),
            position.lines,
        )


class View:
    """It ends now, and whatever it gives is a copy. Arrays are in the order of `symbols`."""

    def __init__(
        self,
        market: MarketView,
        row: int,
        lookback: int,
        book: Book,
        strategy: str,
        asked_about: Iterable[str] = (),
        limits: Callable[[], Limits] | None = None,
    ) -> None:
        self._limits = limits
        self._market, self._row, self._lookback = market, row, lookback
        self._positions: Sequence[Position] = book.held(strategy) if book.positions else ()
        self._equity = book.equity if self._positions else 1.0
        held = [leg.symbol for position in self._positions for leg in position.legs]
        self._shown = market.selection(row, [*held, *asked_about])
        self.time: int = market.times[row]
        """The bar's close, in nanoseconds since 1970."""
        self.symbols: tuple[str, ...] = self._shown.symbols
        """The month's universe, or else the coins listed so far; and any others that are held."""
        self.settings: Settings = market.settings

    @property
    def now(self) -> pd.Timestamp:
        return pd.Timestamp(self.time, tz="UTC")

    @property
    def prices(self) -> Floats:
        """NaN for a coin that cannot be bought: it is stale, or outside the universe."""
        return self._market.prices[self._row][self._shown.coins]  # type: ignore[no-any-return]

    def __getitem__(self, name: str) -> Floats:
        """A forecast (`max_up`, `max_drop`, `sigma`), or one of the rule's own indicators."""
        market, shown = self._market, self._shown
        if name in market.indicator_names and name in (own := market.indicators(shown)):
            return own[name][self._row - shown.rows.start].copy()  # type: ignore[no-any-return]
        if name not in market.columns:
            names = ", ".join(dict.fromkeys([*market.columns, *market.indicator_names]))
            raise PennantError(f"there is no {name!r}; there are {names}")
        values: Floats = market.columns[name][self._row]
        return values.copy() if len(self.symbols) == len(market.symbols) else values[shown.coins]

    def series(self, name: str) -> pd.Series:
        """The same, by symbol."""
        return pd.Series(self[name], coin_labels(self.symbols), copy=False)

    def bars(self, count: int | None = None) -> Bars:
        """The latest bars, this one included: by default as many as the plug-in's `lookback`."""
        count = max(self._lookback, 1) if count is None else count
        if not 0 < count <= self._lookback + 1:
            raise PennantError(f"{count} bars were asked for; raise the plug-in's lookback to that")
        market = self._market.screened(self.time, count)
        if len(self.symbols) < len(market.symbols):
            market = market.of_coins(self._shown.coins)
        first = self.time - (count - 1) * market.bar
        return Bars(market, self.settings, first, self.time + 1, self._market.series_read)

    def semi_covariance(self, window: int, as_of: int | None = None) -> Floats:
        """Of one-bar returns below `portfolio.benchmark`, in a window that ends now or earlier."""
        time = self.time if as_of is None else min(as_of, self.time)
        if self.time - time + window >= (self._lookback + 1) * self.settings.data.bar:
            raise PennantError("that window is longer than the plug-in's lookback; raise it")
        return self._market.semi_covariance(time, window, self._shown)

    @property
    def fitted_at(self) -> int:
        """The time of the fit behind the forecasts; zero if there is none."""
        return int(self._market.forecasts.fit_times[self._row])

    @cached_property
    def limits(self) -> Limits | None:
        """The strategy's caps and constraints, if it has any, for a rule that optimises."""
        return self._limits() if self._limits else None

    @cached_property
    def holdings(self) -> tuple[Holding, ...]:
        return tuple(Holding.of(position, self._equity) for position in self._positions)

    @property
    def weights(self) -> dict[str, float]:
        """Each held coin's share of the equity, which is negative for a short."""
        weights: dict[str, float] = {}
        for position in self._positions:
            for leg in position.legs:
                weights[leg.symbol] = weights.get(leg.symbol, 0) + _share(leg, self._equity)
        return weights

    @property
    def gains(self) -> dict[str, float]:
        """Each held coin's return since its entry, before costs: that of its newest position.

        A short's is positive when the price has fallen.
        """
        legs = (leg for position in self._positions for leg in position.legs)
        return {x.symbol: x.sign * (x.price_ratio(x.quote.last) - 1) for x in legs}


def _share(leg: Leg, equity: float) -> float:
    return leg.units * leg.quote.last / equity if leg.entry else leg.weight
