"""Trees blended with a ridge regression.

The size of the next move is close to a weighted sum of recent ranges, which shallow trees can only
approach in steps; the trees add what is not linear.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from pennant.strategy.arrays import Floats
from pennant.strategy.forecasting.trees import TreeForecaster, Trees

_CLIP = 6.0


@dataclass(frozen=True)
class Ridge:
    """A ridge regression on standardised features."""

    columns: list[int]
    """The features that varied in training. The others take no part."""
    centre: Floats
    spread: Floats
    beta: Floats
    intercept: Floats

    @classmethod
    def fit(cls, rows: Floats, targets: Floats, weights: Floats, penalty: float) -> "Ridge":
        """`penalty` is in rows' worth of evidence that every slope is zero."""
        varies = np.fmax.reduce(rows, axis=0) > np.fmin.reduce(rows, axis=0)
        values = rows[:, varies].astype(float)
        centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        scores = _scores(values, centre, spread)
        mean_score = np.average(scores, axis=0, weights=weights)
        mean_target = np.average(targets, axis=0, weights=weights)
        scores -= mean_score
        weighted = scores.T * weights
        gram = weighted @ scores + penalty * np.eye(len(centre))
        beta = np.linalg.solve(gram, weighted @ (targets - mean_target))
        intercept = mean_target - mean_score @ beta
        return cls(np.flatnonzero(varies).tolist(), centre, spread, beta, intercept)

    def predict(self, values: Floats) -> Floats:
        """Predict along the last axis, keeping the others."""
        scores = _scores(values.take(self.columns, axis=-1), self.centre, self.spread)
        # Not a matrix product, whose rounding would depend on how many rows are asked for at once.
        sums = [(scores * beta).sum(axis=-1) for beta in self.beta.T]
        return np.asarray(np.stack(sums, axis=-1) + self.intercept)


def _scores(values: Floats, centre: Floats, spread: Floats) -> Floats:
    """What is missing counts as average."""
    scores = values - centre
    scores /= spread
    scores[np.isnan(scores)] = 0
    return scores.clip(-_CLIP, _CLIP, out=scores)


@dataclass(frozen=True)
class Blend:
    trees: Trees
    ridge: Ridge
    linear_share: float

    def predict(self, values: Floats) -> Floats:
        grown, linear = self.trees.predict(values), self.ridge.predict(values)
        return (1 - self.linear_share) * grown + self.linear_share * linear


class BlendForecaster(TreeForecaster):
    """A forecaster that fits such a blend, with its options."""

    fits_closely: ClassVar[bool] = False

    linear_share: float = Field(default=0.5, ge=0, le=1)
    """Weight of a ridge regression in the forecast; the trees have the rest."""
    ridge: float = Field(default=3000.0, gt=0)
    """Shrinkage of that regression, in rows' worth of evidence."""

    def blend(
        self, rows: Floats, targets: Floats, weights: Floats, seed: int, penalty: float
    ) -> Blend:
        grown = self.grow(rows, targets, seed, self.trees, weights)
        return Blend(grown, Ridge.fit(rows, targets, weights, penalty), self.linear_share)
