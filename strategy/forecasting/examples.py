"""The labelled rows that a fit may learn from."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pennant.strategy.arrays import Bools, Floats, Ints
from pennant.strategy.forecasting.labels import labels
from pennant.strategy.market import Market
from pennant.strategy.screening import between_breaks
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, floor


@dataclass(frozen=True)
class Features:
    names: tuple[str, ...]
    values: Floats
    """Shape (bars, coins, features), float32. NaN is missing."""
    sigma: Floats
    """Shape (bars, coins): volatility over the horizon. NaN where a coin cannot be forecast."""

    def __getitem__(self, rows: slice) -> "Features":
        return Features(self.names, self.values[rows], self.sigma[rows])

    def select(self, names: tuple[str, ...]) -> "Features":
        """The columns that a model was fitted on: a side series may have been added since."""
        if names == self.names:
            return self
        return Features(names, self.values[..., [self.names.index(n) for n in names]], self.sigma)


class FeatureSource(Protocol):
    @staticmethod
    def features(market: Market, settings: Settings, start: int, end: int) -> Features:
        """A row for each close in [start, end), from that bar and earlier ones alone."""

    @staticmethod
    def feature_memory(settings: Settings) -> int:
        """How far back one row of features looks."""


def feature_lookback(source: FeatureSource, settings: Settings) -> int:
    return source.feature_memory(settings) + settings.data.stale_after + 2 * settings.data.bar


def features_of(
    source: FeatureSource, market: Market, settings: Settings, start: int, end: int
) -> Features:
    """A source's features, which read no suspect price and nothing from across a break."""
    spans = between_breaks(market, start, end, feature_lookback(source, settings))
    parts = [source.features(bars, settings, first, last) for bars, first, last in spans]
    if len(parts) == 1:
        return parts[0]
    values, sigma = zip(*((part.values, part.sigma) for part in parts), strict=True)
    return Features(parts[0].names, np.concatenate(values), np.concatenate(sigma))


@dataclass(frozen=True)
class Examples:
    times: Ints
    features: Features
    labels: Floats
    usable: Bools
    """Shape (bars, coins). Nothing outside it may be read: those labels lie in the future."""


class History:
    """Features and labels, worked out a day at a time and kept while fits still ask for them."""

    def __init__(
        self, market: Market, settings: Settings, source: FeatureSource, window: int, every: int = 1
    ) -> None:
        self._market, self._settings, self._source = market, settings, source
        self._window, self._every = window, every
        self._days: dict[int, tuple[Ints, Floats, Floats, Floats, Ints]] = {}
        self._names: tuple[str, ...] = ()

    def known_at(self, time: int, window: int | None = None) -> Examples:
        """The rows of the trailing window, usable where their labels were final by `time`.

        Of a coin that has begun a new series, only that series counts.
        """
        start = time - (window or self._window)
        oldest = floor(time - self._window, DAY)
        self._days = {day: rows for day, rows in self._days.items() if day >= oldest}
        first_day = min(max(floor(start, DAY), floor(self._market.first, DAY)), floor(time, DAY))
        parts = []
        for day in range(first_day, time + 1, DAY):
            columns = self._day(day)
            rows = slice(*np.searchsorted(columns[0], [start, time], side="right"))
            parts.append([column[rows] for column in columns])
        times, values, sigma, outcome, known = map(np.concatenate, zip(*parts, strict=True))
        usable = (known <= time) & (sigma > 0)
        for begins, coin in self._market.breaks:
            if begins <= time:
                usable[times < begins, coin] = False
        return Examples(times, Features(self._names, values, sigma), outcome, usable)

    def _day(self, day: int) -> tuple[Ints, Floats, Floats, Floats, Ints]:
        if day not in self._days:
            span = (self._market, self._settings, day, day + DAY)
            features, (outcome, known) = features_of(self._source, *span), labels(*span)
            times = np.arange(day, day + DAY, self._market.bar)
            # The sample moves along each day, so that every minute of the hour is seen.
            rows = (np.arange(len(times)) + day // DAY) % self._every == 0
            self._names = features.names
            self._days[day] = (
                times[rows],
                features.values[rows],
                features.sigma[rows],
                outcome[rows],
                known[rows],
            )
        return self._days[day]
