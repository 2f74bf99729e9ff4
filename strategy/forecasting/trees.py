"""XGBoost, on one thread so that a fit is the same on any machine's number of cores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from pennant.strategy.arrays import Floats
from pennant.strategy.forecasting.forecaster import Forecaster, shares

if TYPE_CHECKING:
    from xgboost import Booster


@dataclass(frozen=True)
class Trees:
    booster: "Booster"
    """It holds one set of trees for each label."""

    def predict(self, values: Floats) -> Floats:
        """Predict along the last axis, keeping the others."""
        rows = np.ascontiguousarray(values.reshape(-1, values.shape[-1]))
        predicted: Floats = self.booster.inplace_predict(rows, validate_features=False)
        return predicted.reshape(*values.shape[:-1], -1)


class TreeForecaster(Forecaster):
    """A forecaster that grows trees, with their options."""

    written_under: ClassVar[str] = "model"

    trees: int = Field(default=50, ge=1, le=1000)
    """Trees per label."""
    depth: int = Field(default=3, ge=1, le=12)
    """Levels per tree."""
    learning_rate: float = Field(default=0.08, gt=0, le=1)
    """Share of each tree's correction that is kept."""
    bins: int = Field(default=32, ge=2, le=512)
    """Buckets that each feature is cut into."""
    min_leaf: int = Field(default=200, ge=1, le=100_000)
    """Fewest rows in a leaf."""

    def grow(
        self,
        rows: Floats,
        targets: Floats,
        seed: int,
        trees: int,
        weights: Floats | None = None,
        **parameters: Any,
    ) -> Trees:
        """Fit `trees` trees to each column of `targets`, by squared error."""
        import xgboost  # Here, so that a run served from the cache never pays for the import.

        data = xgboost.DMatrix(rows, targets, weight=weights, nthread=1)
        shared = {
            "objective": "reg:squarederror",
            "max_depth": self.depth,
            "eta": self.learning_rate,
            "max_bin": self.bins,
            "min_child_weight": self.min_leaf,
            "seed": seed,
            "nthread": 1,
        }
        # `xgboost.train` ends by saving and loading the model, which is a sixth of a top-up.
        booster = xgboost.Booster(shared | parameters, [data])
        for tree in range(trees):
            booster.update(data, tree)
        return Trees(booster)


def importance(models: Iterable[Trees], names: Sequence[str]) -> dict[str, float]:
    """Each feature's share of the total gain."""
    gain = np.zeros(len(names))
    for model in models:
        for key, value in model.booster.get_score(importance_type="total_gain").items():
            gain[int(key[1:])] += np.sum(value)
    return shares(names, gain)
