"""What a way of forecasting must provide."""

from collections.abc import Mapping
from typing import Protocol

from pennant.strategy.arrays import Floats
from pennant.strategy.forecasting.examples import Features, FeatureSource
from pennant.strategy.market import Market
from pennant.strategy.settings import Settings


class Predictor(Protocol):
    @property
    def importance(self) -> Mapping[str, float]:
        """Each feature's share of the gain."""

    def predict(self, features: Features) -> Floats:
        """`max_up` and `max_drop`, in shape (bars, coins, 2)."""


class Recipe(FeatureSource, Protocol):
    def __init__(self, market: Market, settings: Settings) -> None: ...

    @staticmethod
    def oldest_row(settings: Settings, time: int) -> int:
        """No fit at `time` or later learns from a row before this."""

    def fit(self, time: int) -> Predictor | None:
        """Learn from what was known at `time`. Calls come in order of time."""
