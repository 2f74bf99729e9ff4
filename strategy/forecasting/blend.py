"""Trees blended with a ridge regression.

The size of the next move is close to a weighted sum of recent ranges, which shallow trees can only
approach in steps; the trees add what is not linear.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from pennant.strategy.arrays import Floats
from pennant.strategy.forecasting import trees
from pennant.strategy.forecasting.ridge import Ridge

if TYPE_CHECKING:
    from xgboost import Booster


@dataclass(frozen=True)
class Blend:
    booster: "Booster"
    ridge: Ridge
    linear_share: float

    def predict(self, values: Floats) -> Floats:
        grown, linear = trees.predict(self.booster, values), self.ridge.predict(values)
        return (1 - self.linear_share) * grown + self.linear_share * linear


class BlendForecaster(trees.TreeForecaster):
    """A forecaster that fits such a blend, with its options."""

    fits_closely: ClassVar[bool] = False

    linear_share: float = Field(default=0.5, ge=0, le=1)
    """Weight of a ridge regression in the forecast; the trees have the rest."""
    ridge: float = Field(default=3000.0, gt=0)
    """Shrinkage of that regression, in rows' worth of evidence."""

    def blend(
        self, rows: Floats, targets: Floats, weights: Floats, seed: int, penalty: float
    ) -> Blend:
        booster = self.grow(rows, targets, seed, self.trees, weights)
        return Blend(booster, Ridge.fit(rows, targets, weights, penalty), self.linear_share)
