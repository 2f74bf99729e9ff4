"""The labelled rows that a fit may learn from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pennant.strategy.arrays import Bools, Floats, Ints, grid
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.labels import label_lookahead, labels
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, ceil, floor

FeatureMaker = Callable[[Market, int, int], Features]
"""Gives a row for each close in [start, end)."""
Arrays = Mapping[str, NDArray[Any]]
Trainer = Callable[[Arrays], Arrays]
"""Gives a model's weights, from its rows and the model's settings alone."""
SavedWeights = Callable[[Trainer, Arrays], Arrays]
"""Gives what the trainer would for these rows, and calls it only if that was not saved."""


def chunk_length(bar: int) -> int:
    """How much time is worked out at once: whole days, and enough bars to be worth a pass."""
    return ceil(480 * bar, DAY)


@dataclass(frozen=True)
class TrainingSet:
    times: Ints
    features: Features
    labels: Floats
    usable: Bools
    """Shape (bars, coins). Every other label is NaN."""
    step: int
    """The time from one row to the next."""

    @cached_property
    def counts(self) -> Floats:
        """How many usable rows each coin has."""
        return np.array([np.count_nonzero(coin) for coin in self.usable.T], float)

    @property
    def history(self) -> int:
        """How much labelled time the best-known coin has."""
        return int(self.counts.max()) * self.step

    def sample(self, settings: Settings) -> tuple[Ints, Ints]:
        """The bar and the coin of each row of `table`."""
        bars, coins = np.nonzero(self.usable)
        kept = np.linspace(0, len(bars) - 1, min(len(bars), settings.model.max_rows), dtype=int)
        return bars[kept], coins[kept]

    def table(self, settings: Settings) -> tuple[Floats, Floats, Floats]:
        """Rows of all coins together: features, labels in units of sigma, and weights."""
        rows = self.sample(settings)
        sigma = self.features.sigma[rows]
        targets = np.minimum(self.labels[rows] / sigma[:, None], settings.model.label_clip)
        # An error costs more when the market is moving, so those rows count for more.
        weights = np.sqrt(sigma)
        return self.features.values[rows], targets, weights / weights.mean()


class FeatureCache:
    """Features and labels, worked out a chunk at a time and kept while fits still ask for them."""

    def __init__(
        self,
        market: Market,
        settings: Settings,
        make: FeatureMaker,
        keep: int,
        every: int = 1,
        saved: SavedWeights | None = None,
    ) -> None:
        self.settings, self._saved = settings, saved
        self._market, self._make, self._keep, self._every = market, make, keep, every
        self._length = chunk_length(market.bar)
        self._chunks: dict[int, tuple[Ints, Floats, Floats, Floats, Ints]] = {}
        self._names: tuple[str, ...] = ()
        self._outputs: dict[tuple[object, int], Floats] = {}

    def known_at(self, time: int, window: int | None = None) -> TrainingSet:
        """The rows of the trailing window (`model.window`), with the labels final by `time`.

        Only the coins that are in the universe at `time` count, and only their current series.
        """
        start, length = time - (window or self.settings.model.window), self._length
        oldest = floor(time - self._keep, length)
        self._chunks = {first: rows for first, rows in self._chunks.items() if first >= oldest}
        parts = []
        earliest = min(max(start, self._market.first), time)
        for first in range(floor(earliest, length), time + 1, length):
            columns = self._chunk(first)
            rows = slice(*np.searchsorted(columns[0], [start, time], side="right"))
            parts.append([column[rows] for column in columns])
        times, values, sigma, outcome, known = map(np.concatenate, zip(*parts, strict=True))
        usable = (known <= time) & (sigma > 0) & self._market.in_universe(time)
        for begins, coin in self._market.breaks:
            if begins <= time:
                usable[times < begins, coin] = False
        for label in np.moveaxis(outcome, -1, 0):
            label[~usable] = np.nan
        features = Features(self._names, values, sigma)
        return TrainingSet(times, features, outcome, usable, self._every * self._market.bar)

    def outputs(self, model: Callable[[Floats], Floats], known: TrainingSet) -> Floats:
        """`model(known.features.values)`. Windows overlap, so a chunk's is kept for the next."""
        times, length, before = known.times, self._length, self._outputs
        self._outputs, parts = {}, []
        for first in range(floor(int(times[0]), length), int(times[-1]) + 1, length):
            rows, values, *_ = self._chunk(first)
            found = before.get((model, first))
            self._outputs[model, first] = found = model(values) if found is None else found
            parts.append(found[(times[0] <= rows) & (rows <= times[-1])])
        return np.concatenate(parts)

    def trained(self, train: Trainer, rows: Arrays) -> Arrays:
        """`train(rows)`, which is saved: the same rows, code and settings are not trained twice."""
        return self._saved(train, rows) if self._saved else train(rows)

    def extend(self, market: Market, changed: int) -> None:
        """Go on with a market that differs from the last only in the closes from `changed` on."""
        settled = changed - label_lookahead(self.settings) - market.bar - self._length
        self._chunks = {first: rows for first, rows in self._chunks.items() if first <= settled}
        self._market, self._outputs = market, {}

    def _chunk(self, first: int) -> tuple[Ints, Floats, Floats, Floats, Ints]:
        if first not in self._chunks:
            market, end = self._market, first + self._length
            features = self._make(market, first, end)
            outcome, known = labels(market, self.settings, first, end)
            times = grid(first, end, market.bar)
            # The sample moves along each day, so that every minute of the hour is seen.
            rows = (times % DAY // market.bar + times // DAY) % self._every == 0
            self._names = features.names
            columns = times, features.values, features.sigma, outcome, known
            self._chunks[first] = tuple(column[rows] for column in columns)
        return self._chunks[first]
