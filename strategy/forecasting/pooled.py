"""The default recipe: one model for all coins, rebuilt now and then and topped up at each refit.

The base blends trees with a ridge regression. The size of the next move is close to a weighted sum
of recent ranges, which shallow trees can only approach in steps; the trees add what is not linear.
With only a few weeks to learn from both overfit, so a young model leans on the volatility rule.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.forecasting import trees
from pennant.strategy.forecasting.examples import Examples, Features, History
from pennant.strategy.forecasting.features import MEMORY, pooled_features
from pennant.strategy.forecasting.labels import learning_window
from pennant.strategy.forecasting.ridge import Ridge
from pennant.strategy.forecasting.volatility import VolatilityRule, ratio_window
from pennant.strategy.market import Market
from pennant.strategy.settings import Settings
from pennant.strategy.times import floor

if TYPE_CHECKING:
    from xgboost import Booster


@dataclass(frozen=True)
class PooledModel:
    booster: "Booster"
    ridge: Ridge
    linear_share: float
    importance: Mapping[str, float]
    rule_share: float
    rule: VolatilityRule | None = None
    top_up: "Booster | None" = None

    def in_sigmas(self, values: Floats) -> Floats:
        share = self.linear_share
        base = (1 - share) * trees.predict(self.booster, values) + share * self.ridge.predict(
            values
        )
        return base if self.top_up is None else base + trees.predict(self.top_up, values)

    def predict(self, features: Features) -> Floats:
        learned = self.in_sigmas(features.values) * features.sigma[..., None]
        plain = self.rule.predict(features) if self.rule else learned
        return learned + self.rule_share * np.nan_to_num(plain - learned)


class PooledRecipe:
    def __init__(self, market: Market, settings: Settings) -> None:
        self._model = model = settings.model
        self._every = max(1, min(model.sample_every, market.count(model.horizon) // 3))
        self._bar = market.bar
        self._top_up_window = learning_window(settings, model.top_up_window)
        self._ratio_window = min(ratio_window(settings), model.window)
        kept = max(model.window, self._top_up_window) + model.rebuild
        self._history = History(market, settings, self, kept, self._every)
        self._base: tuple[int, PooledModel | None] = (-1, None)

    @staticmethod
    def features(market: Market, settings: Settings, start: int, end: int) -> Features:
        return pooled_features(market, settings, start, end)

    @staticmethod
    def feature_memory(settings: Settings) -> int:
        return MEMORY

    @staticmethod
    def oldest_row(settings: Settings, time: int) -> int:
        model = settings.model
        newest = time - learning_window(settings, model.top_up_window)
        return min(floor(time, model.rebuild) - model.window, newest)

    def fit(self, time: int) -> PooledModel | None:
        rebuilt = floor(time, self._model.rebuild)
        if self._base[0] != rebuilt:
            self._base = (rebuilt, self._build(rebuilt))
        base = self._base[1]
        # While history is too young for a scheduled base, every refit builds its own.
        if (model := self._top_up(base, time) if base else self._build(time)) is None:
            return None
        week = self._history.known_at(time, self._ratio_window)
        return replace(model, rule=VolatilityRule.learn(week))

    def _build(self, time: int) -> PooledModel | None:
        examples = self._history.known_at(time, self._model.window)
        history = int(examples.usable.sum(axis=0).max()) * self._every * self._bar
        if history < self._model.min_history:
            return None
        rows, targets, weights = self._table(examples)
        booster = trees.grow(rows, targets, self._model, self._model.trees, weights)
        return PooledModel(
            booster,
            Ridge.fit(rows, targets, weights, self._model.ridge),
            self._model.linear_share,
            trees.importance([booster], examples.features.names),
            self._model.prior / (self._model.prior + history),
        )

    def _top_up(self, base: PooledModel, time: int) -> PooledModel:
        model, examples = self._model, self._history.known_at(time, self._top_up_window)
        if not examples.usable.any():
            return base
        rows, targets, weights = self._table(examples)
        errors = targets - base.in_sigmas(rows)
        gentle = {"eta": model.top_up_rate, "base_score": 0.0}
        return replace(
            base, top_up=trees.grow(rows, errors, model, model.top_up_trees, weights, **gentle)
        )

    def _table(self, examples: Examples) -> tuple[Floats, Floats, Floats]:
        """Features, labels in units of sigma, and weights."""
        bars, coins = np.nonzero(examples.usable)
        kept = np.linspace(0, len(bars) - 1, min(len(bars), self._model.max_rows), dtype=int)
        rows = bars[kept], coins[kept]
        sigma = examples.features.sigma[rows]
        targets = np.minimum(examples.labels[rows] / sigma[:, None], self._model.label_clip)
        # An error costs more when the market is moving, so those rows count for more.
        weights = np.sqrt(sigma)
        return examples.features.values[rows], targets, weights / weights.mean()
