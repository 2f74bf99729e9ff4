"""The default recipe: one model for all coins, rebuilt now and then and topped up at each refit.

With only a few weeks to learn from, its trees and its regression both overfit, so a young model
leans on the volatility rule.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.forecasting import trees
from pennant.strategy.forecasting.blend import Blend
from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.forecaster import FittedModel, Forecaster
from pennant.strategy.forecasting.labels import learning_window
from pennant.strategy.forecasting.training import FeatureCache
from pennant.strategy.forecasting.volatility import VolatilityRule, ratio_window

if TYPE_CHECKING:
    from xgboost import Booster


@dataclass(frozen=True)
class PooledModel:
    blend: Blend
    importance: Mapping[str, float]
    rule_share: float
    rule: VolatilityRule
    top_up: "Booster | None" = None

    def in_sigmas(self, values: Floats) -> Floats:
        base = self.blend.predict(values)
        return base if self.top_up is None else base + trees.predict(self.top_up, values)

    def predict(self, features: Features) -> Floats:
        learned = self.in_sigmas(features.values) * features.sigma[..., None]
        plain = self.rule.predict(features)
        return learned + self.rule_share * np.nan_to_num(plain - learned)


class PooledForecaster(Forecaster):
    fits_closely: ClassVar[bool] = False

    def build(self, history: FeatureCache, time: int) -> PooledModel | None:
        known, model = history.known_at(time), history.settings.model
        if known.history < model.min_history:
            return None
        rows, targets, weights = known.table(history.settings)
        blend = Blend.fit(rows, targets, weights, model, model.ridge)
        return PooledModel(
            blend,
            trees.importance([blend.booster], known.features.names),
            model.prior / (model.prior + known.history),
            _volatility_rule(history, time),
        )

    def update(self, base: FittedModel, history: FeatureCache, time: int) -> PooledModel:
        assert isinstance(base, PooledModel)
        settings, model = history.settings, history.settings.model
        known, top_up = history.known_at(time, learning_window(settings, model.top_up_window)), None
        if known.usable.any():
            rows, targets, weights = known.table(settings)
            errors = targets - history.outputs(base.in_sigmas, known)[known.sample(settings)]
            gentle = {"eta": model.top_up_rate, "base_score": 0.0}
            top_up = trees.grow(rows, errors, model, model.top_up_trees, weights, **gentle)
        return replace(base, top_up=top_up, rule=_volatility_rule(history, time))


def _volatility_rule(history: FeatureCache, time: int) -> VolatilityRule:
    window = min(ratio_window(history.settings), history.settings.model.window)
    return VolatilityRule.learn(history.known_at(time, window))
