"""The paper's recipe: a pair of deep models per coin, on raw prices and their lags."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from pennant.strategy.arrays import Floats, carry_forward
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting import trees
from pennant.strategy.forecasting.features import Features, sigma, widths
from pennant.strategy.forecasting.indicators import MACD_LOOKBACK, SAR_LOOKBACK, macd, parabolic_sar
from pennant.strategy.forecasting.training import FeatureCache
from pennant.strategy.settings import Settings

_PRICES = ("open", "high", "low", "close")
_LAGGED = (
    *_PRICES,
    *("volume", "vwap", "sar", "macd", "macd_signal", "trades", "signed_volume"),
    *("close_return", "fell"),
)


@dataclass(frozen=True)
class PaperModels:
    by_coin: Mapping[int, trees.Trees]
    importance: Mapping[str, float]

    def predict(self, features: Features) -> Floats:
        forecasts = np.full((*features.sigma.shape, 2), np.nan)
        for coin, grown in self.by_coin.items():
            forecasts[:, coin] = grown.predict(features.values[:, coin])
        return forecasts


class PaperForecaster(trees.TreeForecaster):
    reads: ClassVar[tuple[str, ...]] = ("model.seed",)
    reads_side_series: ClassVar[bool] = False
    coin_by_coin: ClassVar[bool] = True

    lags: int = Field(default=6, ge=0, le=60)
    """Earlier bars shown to the model."""

    def features(self, market: Market, settings: Settings, start: int, end: int) -> Features:
        lags = self.lags
        before = MACD_LOOKBACK + lags
        bars = market.between(start, end, before)
        close = market.prices(start, end, settings.data.stale_after, before)
        column = {name: np.where(bars.traded, bars[name], close) for name in _PRICES}
        column["vwap"] = bars["vwap"]
        longer = market.between(start, end, before + market.count(settings.data.stale_after))
        for name in ("volume", "trades", "signed_volume"):
            column[name] = _zero_when_empty(longer, name, len(bars))

        recent = {name: values[MACD_LOOKBACK:] for name, values in column.items()}
        skip = MACD_LOOKBACK - SAR_LOOKBACK
        recent["sar"] = parabolic_sar(column["high"][skip:], column["low"][skip:])
        recent["macd"], recent["macd_signal"] = macd(close)
        recent["macd_histogram"] = recent["macd"] - recent["macd_signal"]
        recent["fell"] = np.heaviside(recent["open"] - recent["close"], 0)
        for name in _PRICES:
            recent[f"{name}_return"] = recent[name] / column[name][MACD_LOOKBACK - 1 : -1] - 1

        table = {name: values[lags:] for name, values in recent.items()}
        for lag in range(1, lags + 1):
            table |= {f"{name}_lag{lag}": recent[name][lags - lag : -lag] for name in _LAGGED}
        return Features.of(table, sigma(market, settings, start, end))

    def lookback(self, settings: Settings) -> int:
        return max(*widths(settings), MACD_LOOKBACK + self.lags) * settings.data.bar

    def rebuild(self, settings: Settings) -> int:
        return settings.model.refit

    def sample_every(self, settings: Settings) -> int:
        return 1

    def build(self, history: FeatureCache, time: int) -> PaperModels:
        known, model = history.known_at(time), history.settings.model
        values, labels = known.features.values, known.labels
        by_coin = {
            coin: self.grow(values[rows, coin], labels[rows, coin], model.seed, self.trees)
            for coin, rows in enumerate(known.usable.T)
            if rows.any()
        }
        return PaperModels(by_coin, trees.importance(by_coin.values(), known.features.names))


def _zero_when_empty(bars: Market, name: str, rows: int) -> Floats:
    """The last `rows` of a column, zero in an empty bar that follows a bar which had it."""
    had = np.where(bars.traded, np.isfinite(bars[name]), np.nan)
    empty = ~bars.traded & (carry_forward(had, len(bars) - rows - 1) == 1)
    return np.where(empty, 0, bars[name])[-rows:]
