"""The model for hours and days: a few features in bars, so that years of many coins fit quickly."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pennant.strategy.arrays import Floats, at_cells, ratio, trailing, trailing_mean
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting import trees
from pennant.strategy.forecasting.blend import Blend, BlendForecaster
from pennant.strategy.forecasting.features import Features, clock_and_side_series
from pennant.strategy.forecasting.forecaster import TABLE_KEYS
from pennant.strategy.forecasting.training import FeatureCache
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY

_LEAST = 0.2
"""In sigmas. After a wild run the regression can reach zero, and so would every quantile."""


@dataclass(frozen=True)
class SwingModel:
    blend: Blend
    importance: Mapping[str, float]

    def predict(self, features: Features) -> Floats:
        found = np.full((features.sigma.size, 2), np.nan)
        if len(wanted := np.flatnonzero(features.sigma > 0)):
            sigmas = np.maximum(self.blend.predict(at_cells(features.values, wanted)), _LEAST)
            found[wanted] = sigmas * at_cells(features.sigma, wanted)[:, None]
        return found.reshape(*features.sigma.shape, 2)


class SwingForecaster(BlendForecaster):
    """No coin's features read another's, so a forecast does not depend on what else is loaded."""

    coin_by_coin: ClassVar[bool] = True
    has_own_sigma: ClassVar[bool] = True
    reads: ClassVar[tuple[str, ...]] = TABLE_KEYS

    def lookback(self, settings: Settings) -> int:
        return (_spans(settings)[-1] + 1) * settings.data.bar

    def features(self, market: Market, settings: Settings, start: int, end: int) -> Features:
        spans = _spans(settings)
        before, bars = spans[-1], market.between(start, end, spans[-1])
        close = market.prices(start, end, settings.data.stale_after, before)
        logs, times = np.log(close), bars.times[before:]
        squares = np.diff(logs, axis=0) ** 2

        def mean(values: Floats, width: int) -> Floats:
            return trailing_mean(values[len(values) - len(times) - width + 1 :], width)

        unit = sum(np.sqrt(mean(squares, width)) for width in spans[-2:]) / 2
        unit = np.where((unit > 0) & (close[before:] > 0), unit, np.nan)
        ranges = np.where(bars.traded, np.minimum(np.log(bars["high"] / bars["low"]), 1), close * 0)
        volume = np.where(bars.traded, bars["volume"], close * 0)
        table = {f"range_{width}": mean(ranges, width) for width in spans}
        for width in spans[:-1]:
            table[f"return_{width}"] = (logs[before:] - logs[before - width : -width]) / width**0.5
        high, low = (bars[name][before - spans[-2] + 1 :] for name in ("high", "low"))
        table["below_high"] = np.log(trailing(high, spans[-2], np.fmax)) - logs[before:]
        table["above_low"] = logs[before:] - np.log(trailing(low, spans[-2], np.fmin))
        table = {name: size / unit for name, size in table.items()}
        table["volume"] = np.log1p(ratio(mean(volume, spans[1]), mean(volume, spans[-1])))
        table["volatility"] = np.log(unit)
        table |= clock_and_side_series(market, settings, times)
        return Features.of(table, unit * market.count(settings.model.horizon) ** 0.5)

    def build(self, history: FeatureCache, time: int) -> SwingModel | None:
        known, model = history.known_at(time), history.settings.model
        if known.history < model.min_history:
            return None
        rows, targets, weights = known.table(history.settings)
        blend = self.blend(rows, targets, weights, model.seed, min(self.ridge, len(rows) / 10))
        return SwingModel(blend, trees.importance([blend.trees], known.features.names))


def _spans(settings: Settings) -> tuple[int, ...]:
    """In bars. Volatility is the mean of the root-mean-square returns over the last two."""
    return (1, 4, 24, 168) if settings.data.bar < DAY else (1, 7, 30, 90)
