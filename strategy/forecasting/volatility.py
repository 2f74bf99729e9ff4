"""The volatility rule: the forecast that needs no model, and that every model must beat."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from pennant.strategy.arrays import Floats, ratio, trailing_mean
from pennant.strategy.forecasting.examples import Examples, Features, History
from pennant.strategy.forecasting.labels import learning_window
from pennant.strategy.market import Market
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, HOUR, MINUTE

# Fixed, so that the yardstick stays the same whatever is tuned.
SPANS = (30 * MINUTE, 4 * HOUR, DAY)


def ratio_window(settings: Settings) -> int:
    """The history over which labels are compared with sigma."""
    return learning_window(settings, 7 * DAY, horizons=4)


def sigma(market: Market, settings: Settings, start: int, end: int) -> Floats:
    """The mean of three root-mean-square returns, scaled to the horizon.

    Stale bars are left out of the means, so silence never reads as calm; while stale it is NaN.
    """
    longest = market.count(max(SPANS))
    prices = market.prices(start, end, settings.data.stale_after, before=longest)
    squares = np.log(prices[1:] / prices[:-1]) ** 2
    widths = [market.count(span) for span in SPANS]
    total = sum(np.sqrt(trailing_mean(squares[longest - width :], width)) for width in widths)
    scaled = total / len(SPANS) * np.sqrt(market.count(settings.model.horizon))
    return np.where((scaled > 0) & (prices[longest:] > 0), scaled, np.nan)


@dataclass(frozen=True)
class VolatilityRule:
    multiples: Floats
    """Shape (coins, 2): the mean of label / sigma."""
    importance: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def learn(cls, examples: Examples) -> "VolatilityRule":
        scaled = examples.labels / examples.features.sigma[..., None]
        total = np.where(examples.usable[..., None], scaled, 0).sum(axis=0)
        return cls(ratio(total, examples.usable.sum(axis=0)[:, None]))

    def predict(self, features: Features) -> Floats:
        return features.sigma[..., None] * self.multiples


class VolatilityRecipe:
    def __init__(self, market: Market, settings: Settings) -> None:
        self._history = History(market, settings, self, ratio_window(settings))

    @staticmethod
    def features(market: Market, settings: Settings, start: int, end: int) -> Features:
        values = sigma(market, settings, start, end)
        return Features(("sigma",), values[..., None].astype(np.float32), values)

    @staticmethod
    def feature_memory(settings: Settings) -> int:
        return max(SPANS)

    @staticmethod
    def oldest_row(settings: Settings, time: int) -> int:
        return time - ratio_window(settings)

    def fit(self, time: int) -> VolatilityRule:
        return VolatilityRule.learn(self._history.known_at(time))
