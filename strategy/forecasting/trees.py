"""XGBoost, on one thread so that a fit is the same on any machine's number of cores."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.forecast_settings import ModelSettings

if TYPE_CHECKING:
    from xgboost import Booster


def grow(
    rows: Floats,
    targets: Floats,
    model: ModelSettings,
    trees: int,
    weights: Floats | None = None,
    **parameters: Any,
) -> "Booster":
    """Fit `trees` trees to each column of `targets`, by squared error."""
    import xgboost  # Here, so that a run served from the cache never pays for the import.

    data = xgboost.DMatrix(rows, targets, weight=weights, nthread=1)
    shared = {
        "objective": "reg:squarederror",
        "max_depth": model.depth,
        "eta": model.learning_rate,
        "max_bin": model.bins,
        "min_child_weight": model.min_leaf,
        "seed": model.seed,
        "nthread": 1,
    }
    # `xgboost.train` ends by saving and loading the model, which is a sixth of a top-up.
    booster = xgboost.Booster(shared | parameters, [data])
    for tree in range(trees):
        booster.update(data, tree)
    return booster


def predict(booster: "Booster", values: Floats) -> Floats:
    """Predict along the last axis, keeping the others."""
    rows = np.ascontiguousarray(values.reshape(-1, values.shape[-1]))
    predicted: Floats = booster.inplace_predict(rows, validate_features=False)
    return predicted.reshape(*values.shape[:-1], -1)


def importance(boosters: Iterable["Booster"], names: Sequence[str]) -> dict[str, float]:
    """Each feature's share of the total gain."""
    gain = np.zeros(len(names))
    for booster in boosters:
        for key, value in booster.get_score(importance_type="total_gain").items():
            gain[int(key[1:])] += np.sum(value)
    return {
        name: float(value / gain.sum()) for name, value in zip(names, gain, strict=True) if value
    }
