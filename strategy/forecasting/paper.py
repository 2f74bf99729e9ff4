"""The paper's recipe: a pair of deep models per coin, on raw prices, MACD, SAR and their lags.

The textbook MACD and SAR are recursions from the first bar ever seen, so they depend on uptime.
Here each bar's value comes from a fixed number of bars before it, enough for the start to fade.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from pennant.strategy.arrays import Floats, carry_forward
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting import trees
from pennant.strategy.forecasting.features import Features, sigma, widths
from pennant.strategy.forecasting.training import FeatureCache
from pennant.strategy.settings import Settings

_PRICES = ("open", "high", "low", "close")
_LAGGED = (
    *_PRICES,
    *("volume", "vwap", "sar", "macd", "macd_signal", "trades", "signed_volume"),
    *("close_return", "fell"),
)
MACD_LOOKBACK = 256
SAR_LOOKBACK = 128

_SAR_STEP, _SAR_LIMIT = 0.02, 0.2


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


def macd(close: Floats) -> tuple[Floats, Floats]:
    """MACD (12, 26) and its signal (9). Both are `MACD_LOOKBACK` rows shorter than `close`."""
    rows = len(close) - MACD_LOOKBACK
    fast = slow = close[:rows]
    signal = line = np.zeros_like(fast)
    for step in range(1, MACD_LOOKBACK + 1):
        price = close[step : step + rows]
        fast, slow = _smooth(fast, price, 12), _smooth(slow, price, 26)
        line = fast - slow
        signal = _smooth(signal, line, 9)
    return line, signal


def parabolic_sar(high: Floats, low: Floats) -> Floats:
    """Wilder's stop and reverse. The result is `SAR_LOOKBACK` rows shorter than the inputs."""
    rows = len(high) - SAR_LOOKBACK
    rising = np.ones(high[:rows].shape, bool)
    sar, extreme = low[:rows], high[:rows]
    speed = np.full(rising.shape, _SAR_STEP)
    for step in range(1, SAR_LOOKBACK + 1):
        top, bottom = high[step : step + rows], low[step : step + rows]
        recent = [slice(back, back + rows) for back in (step - 1, max(step - 2, 0))]
        sar = sar + speed * (extreme - sar)
        sar = np.where(
            rising,
            np.fmin(sar, np.fmin(low[recent[0]], low[recent[1]])),
            np.fmax(sar, np.fmax(high[recent[0]], high[recent[1]])),
        )
        turns = np.where(rising, bottom < sar, top > sar)
        sar = np.where(
            turns, np.where(rising, np.fmax(extreme, top), np.fmin(extreme, bottom)), sar
        )
        rising ^= turns
        further = np.where(rising, top > extreme, bottom < extreme)
        restart = turns | np.isnan(extreme)
        speed = np.where(restart, _SAR_STEP, np.minimum(speed + further * _SAR_STEP, _SAR_LIMIT))
        extreme = np.where(restart | further, np.where(rising, top, bottom), extreme)
    return sar


def _smooth(average: Floats, value: Floats, span: int) -> Floats:
    """One step of an exponential average, which starts afresh after a gap."""
    return np.where(np.isnan(average), value, average + 2 / (span + 1) * (value - average))
