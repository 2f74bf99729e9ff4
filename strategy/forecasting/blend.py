"""Trees blended with a ridge regression.

The size of the next move is close to a weighted sum of recent ranges, which shallow trees can only
approach in steps; the trees add what is not linear.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from pennant.strategy.arrays import Floats
from pennant.strategy.forecast_settings import ModelSettings
from pennant.strategy.forecasting import trees
from pennant.strategy.forecasting.ridge import Ridge

if TYPE_CHECKING:
    from xgboost import Booster


@dataclass(frozen=True)
class Blend:
    booster: "Booster"
    ridge: Ridge
    linear_share: float

    @classmethod
    def fit(
        cls, rows: Floats, targets: Floats, weights: Floats, model: ModelSettings, penalty: float
    ) -> Self:
        booster = trees.grow(rows, targets, model, model.trees, weights)
        return cls(booster, Ridge.fit(rows, targets, weights, penalty), model.linear_share)

    def predict(self, values: Floats) -> Floats:
        grown, linear = trees.predict(self.booster, values), self.ridge.predict(values)
        return (1 - self.linear_share) * grown + self.linear_share * linear
