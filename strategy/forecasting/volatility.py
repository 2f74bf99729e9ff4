"""The volatility rule: the forecast that needs no model, and that every model must beat."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from pennant.strategy.arrays import Floats, ratio
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.features import Features, sigma, widths
from pennant.strategy.forecasting.forecaster import FittedModel, Forecaster
from pennant.strategy.forecasting.labels import learning_window
from pennant.strategy.forecasting.training import FeatureCache, TrainingSet
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY


def ratio_window(settings: Settings) -> int:
    """The history over which labels are compared with sigma."""
    return learning_window(settings, 7 * DAY, horizons=4)


@dataclass(frozen=True)
class VolatilityRule:
    multiples: Floats
    """Shape (coins, 2): the mean of label / sigma."""
    importance: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def learn(cls, known: TrainingSet) -> "VolatilityRule":
        # A label at a time, since NumPy is slow to broadcast or `sum` with so short an axis.
        labels, unit, scaled = known.labels, known.features.sigma, np.zeros(known.labels.shape)
        for label in range(2):
            np.divide(labels[..., label], unit, out=scaled[..., label], where=known.usable)
        return cls(ratio(np.einsum("bcl->cl", scaled), known.counts[:, None]))

    def predict(self, features: Features) -> Floats:
        return features.sigma[..., None] * self.multiples


class VolatilityForecaster(Forecaster):
    reads: ClassVar[tuple[str, ...]] = ()
    reads_side_series: ClassVar[bool] = False
    reads_features: ClassVar[bool] = False
    coin_by_coin: ClassVar[bool] = True

    def build(self, history: FeatureCache, time: int) -> VolatilityRule:
        return VolatilityRule.learn(history.known_at(time, ratio_window(history.settings)))

    def update(self, base: FittedModel, history: FeatureCache, time: int) -> VolatilityRule:
        return self.build(history, time)

    def features(self, market: Market, settings: Settings, start: int, end: int) -> Features:
        values = sigma(market, settings, start, end)
        return Features.of({"sigma": values}, values)

    def lookback(self, settings: Settings) -> int:
        return max(widths(settings)) * settings.data.bar

    def sample_every(self, settings: Settings) -> int:
        return 1
