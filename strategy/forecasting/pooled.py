"""The default recipe: one model for all coins, rebuilt now and then and topped up at each refit.

With only a few weeks to learn from, its trees and its regression both overfit, so a young model
leans on the volatility rule.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from pennant.strategy.arrays import Floats
from pennant.strategy.forecasting import trees
from pennant.strategy.forecasting.blend import Blend, BlendForecaster
from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.forecaster import FittedModel
from pennant.strategy.forecasting.labels import learning_window
from pennant.strategy.forecasting.training import FeatureCache
from pennant.strategy.forecasting.volatility import VolatilityRule, ratio_window
from pennant.strategy.settings import Settings
from pennant.strategy.settings_model import Delay, Duration
from pennant.strategy.times import DAY


@dataclass(frozen=True)
class PooledModel:
    blend: Blend
    importance: Mapping[str, float]
    rule_share: float
    rule: VolatilityRule
    top_up: trees.Trees | None = None

    def in_sigmas(self, values: Floats) -> Floats:
        base = self.blend.predict(values)
        return base if self.top_up is None else base + self.top_up.predict(values)

    def predict(self, features: Features) -> Floats:
        learned = self.in_sigmas(features.values) * features.sigma[..., None]
        plain = self.rule.predict(features)
        return learned + self.rule_share * np.nan_to_num(plain - learned)


class PooledForecaster(BlendForecaster):
    prior: Delay = 4 * DAY
    """The volatility rule is blended in as if it were this much history."""
    top_up_trees: int = Field(default=3, ge=1, le=100)
    """Trees added at each refit."""
    top_up_rate: float = Field(default=0.015, gt=0, le=1)
    """Their learning rate."""
    top_up_window: Duration = DAY
    """History that those trees learn from."""

    def update_window(self, settings: Settings) -> int:
        return learning_window(settings, self.top_up_window)

    def build(self, history: FeatureCache, time: int) -> PooledModel | None:
        known, model = history.known_at(time), history.settings.model
        if known.history < model.min_history:
            return None
        rows, targets, weights = known.table(history.settings)
        blend = self.blend(rows, targets, weights, model.seed, self.ridge)
        return PooledModel(
            blend,
            trees.importance([blend.trees], known.features.names),
            self.prior / (self.prior + known.history),
            _volatility_rule(history, time),
        )

    def update(self, base: FittedModel, history: FeatureCache, time: int) -> PooledModel:
        assert isinstance(base, PooledModel)
        settings, seed = history.settings, history.settings.model.seed
        known, top_up = history.known_at(time, self.update_window(settings)), None
        if known.usable.any():
            rows, targets, weights = known.table(settings)
            errors = targets - history.outputs(base.in_sigmas, known)[known.sample(settings)]
            gentle = {"eta": self.top_up_rate, "base_score": 0.0}
            top_up = self.grow(rows, errors, seed, self.top_up_trees, weights, **gentle)
        return replace(base, top_up=top_up, rule=_volatility_rule(history, time))


def _volatility_rule(history: FeatureCache, time: int) -> VolatilityRule:
    window = min(ratio_window(history.settings), history.settings.model.window)
    return VolatilityRule.learn(history.known_at(time, window))
