"""The labelled rows that a fit may learn from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pennant.strategy.arrays import Bools, Floats, Ints, at_cells, grid
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.labels import NEVER, label_lookahead, labels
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
        return _counts(self.usable)

    @property
    def history(self) -> int:
        """How much labelled time the best-known coin has."""
        return int(self.counts.max()) * self.step

    def sample(self, settings: Settings) -> tuple[Ints, Ints]:
        """The bar and the coin of each row of `table`."""
        return np.divmod(self._cells(settings), self.usable.shape[1])

    def table(self, settings: Settings) -> tuple[Floats, Floats, Floats]:
        """Rows of all coins together: features, labels in units of sigma, and weights."""
        cells, clip = self._cells(settings), settings.model.label_clip
        sigma = at_cells(self.features.sigma, cells)
        targets = np.minimum(at_cells(self.labels, cells) / sigma[:, None], clip)
        # An error costs more when the market is moving, so those rows count for more.
        weights = np.sqrt(sigma)
        return at_cells(self.features.values, cells), targets, weights / weights.mean()

    def _cells(self, settings: Settings) -> Ints:
        cells, most = np.flatnonzero(self.usable), settings.model.max_rows
        return cells[np.linspace(0, len(cells) - 1, min(len(cells), most), dtype=int)]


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
        self._chunks: dict[int, Arrays] = {}
        self._names: tuple[str, ...] = ()
        self._outputs: dict[tuple[object, int], Floats] = {}

    def known_at(self, time: int, window: int | None = None) -> TrainingSet:
        """The rows of the trailing window (`model.window`), with the labels final by `time`.

        Only the coins that are in the universe at `time` count, and only their current series.
        """
        times, usable, joined = self._window(time, window or self.settings.model.window)
        outcome, unusable = joined("labels"), ~usable
        outcome[..., 0][unusable] = outcome[..., 1][unusable] = np.nan
        features = Features(self._names, joined("values"), joined("sigma"))
        return TrainingSet(times, features, outcome, usable, self._every * self._market.bar)

    def counts_at(self, time: int, window: int) -> Floats:
        """`known_at(time, window).counts`, without the copying."""
        return _counts(self._window(time, window)[1])

    def outputs(self, model: Callable[[Floats], Floats], known: TrainingSet) -> Floats:
        """`model(known.features.values)`. Windows overlap, so a chunk's is kept for the next."""
        times, length, before = known.times, self._length, self._outputs
        self._outputs, parts = {}, []
        for first in range(floor(int(times[0]), length), int(times[-1]) + 1, length):
            rows, values = self._chunk(first)["times"], self._chunk(first)["values"]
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

    def _window(self, time: int, window: int) -> tuple[Ints, Bools, Callable[[str], NDArray[Any]]]:
        """Its times, its usable rows, and a function that copies out any of its columns."""
        start, length, market = time - window, self._length, self._market
        oldest = floor(time - self._keep, length)
        self._chunks = {first: rows for first, rows in self._chunks.items() if first >= oldest}
        earliest = min(max(start, market.first), time)
        chunks = [self._chunk(first) for first in range(floor(earliest, length), time + 1, length)]
        low = chunks[0]["times"].searchsorted(start, "right")
        high = chunks[-1]["times"].searchsorted(time, "right")

        def joined(column: str) -> NDArray[Any]:
            parts = [*(chunk[column] for chunk in chunks[:-1]), chunks[-1][column][:high]]
            return np.concatenate([parts[0][low:], *parts[1:]])

        times, usable = joined("times"), joined("known") <= time
        if market.members is not None:
            usable &= market.in_universe(time)
        for begins, coin in market.breaks:
            if begins <= time:
                usable[times < begins, coin] = False
        return times, usable, joined

    def _chunk(self, first: int) -> Arrays:
        if first not in self._chunks:
            market, end = self._market, first + self._length
            features = self._make(market, first, end)
            outcome, known = labels(market, self.settings, first, end)
            times = grid(first, end, market.bar)
            # The sample moves along each day, so that every minute of the hour is seen.
            rows = (times % DAY // market.bar + times // DAY) % self._every == 0
            self._names = features.names
            table: dict[str, Any] = {"times": times, "values": features.values, "labels": outcome}
            table |= {"sigma": features.sigma, "known": np.where(features.sigma > 0, known, NEVER)}
            self._chunks[first] = {name: column[rows] for name, column in table.items()}
        return self._chunks[first]


def _counts(usable: Bools) -> Floats:
    return np.array([np.count_nonzero(coin) for coin in usable.T], float)
