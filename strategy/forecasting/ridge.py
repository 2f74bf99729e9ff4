"""Ridge regression on standardised features."""

from dataclasses import dataclass

import numpy as np

from pennant.strategy.arrays import Floats

_CLIP = 6.0


@dataclass(frozen=True)
class Ridge:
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
        mean_score, mean_target = (
            np.average(x, axis=0, weights=weights) for x in (scores, targets)
        )
        scores -= mean_score
        weighted = scores.T * weights
        gram = weighted @ scores + penalty * np.eye(len(centre))
        beta = np.linalg.solve(gram, weighted @ (targets - mean_target))
        return cls(
            np.flatnonzero(varies).tolist(), centre, spread, beta, mean_target - mean_score @ beta
        )

    def predict(self, values: Floats) -> Floats:
        """Predict along the last axis, keeping the others."""
        scores = np.ascontiguousarray(_scores(values[..., self.columns], self.centre, self.spread))
        # Not a matrix product, whose rounding would depend on how many rows are asked for at once.
        sums = [(scores * beta).sum(axis=-1) for beta in self.beta.T]
        return np.asarray(np.stack(sums, axis=-1) + self.intercept)


def _scores(values: Floats, centre: Floats, spread: Floats) -> Floats:
    """What is missing counts as average."""
    scores = np.clip((values - centre) / spread, -_CLIP, _CLIP)
    return np.where(np.isnan(scores), 0, scores)
