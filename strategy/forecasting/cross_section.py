"""The model that ranks perpetuals against each other, besides forecasting their rise and fall."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pennant.strategy.arrays import Bools, Floats
from pennant.strategy.data import ranking
from pennant.strategy.data.funding import paid_by_coin
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting import trees
from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.forecaster import FittedModel
from pennant.strategy.forecasting.swing import SwingForecaster
from pennant.strategy.forecasting.training import FeatureCache, TrainingSet
from pennant.strategy.settings import Settings

_RANKED = (*ranking.SIGNALS, "carry_1", "carry_30", "momentum_7", "momentum_30", "calm")
"""The features whose ranks the trees read. A higher rank may never lower the forecast."""
_EARNED = "earned"
"""A long's return after funding over the horizon that ends at a row, which labels an older one."""
_TREES, _DEPTH, _RATE, _FEWEST_ROWS = 100, 2, 0.03, 1000


@dataclass(frozen=True)
class CrossSectionModel:
    swing: FittedModel
    ranker: trees.Trees | None
    """None until enough coins have had known funding."""
    importance: Mapping[str, float]

    def predict(self, features: Features) -> Floats:
        rows, ranked = _ranked(features, features.sigma > 0)
        outlook = np.full((*ranked.shape, 1), np.nan)
        if self.ranker and ranked.any():
            outlook[ranked] = self.ranker.predict(rows[ranked])
        return np.concatenate([self.swing.predict(features), outlook], axis=-1)


class CrossSectionForecaster(SwingForecaster):
    """Adds `outlook`: a coin's return after funding, in sigmas, less the mean of the coins'.

    Its features are each coin's own. They are ranked only among the universe of the fit, so a
    forecast does not depend on what else is loaded.
    """

    outputs: ClassVar[tuple[str, ...]] = ("outlook",)
    reads: ClassVar[tuple[str, ...]] = tuple(
        key for key in SwingForecaster.reads if key != "model.sample_every"
    )
    reads_funding: ClassVar[bool] = True

    def lookback(self, settings: Settings) -> int:
        return max(ranking.HIGH_BARS * settings.data.bar, settings.model.horizon)

    def sample_every(self, settings: Settings) -> int:
        return 1

    def features(self, market: Market, settings: Settings, start: int, end: int) -> Features:
        swing, before = (
            super().features(market, settings, start, end),
            market.count(self.lookback(settings)),
        )
        bars, horizon = market.between(start, end, before), market.count(settings.model.horizon)
        close = market.prices(start, end, settings.data.stale_after, before)
        funding = paid_by_coin(bars)
        table = ranking.signals(close, bars["high"], funding)
        table["calm"] = -table.pop("volatility")
        table |= {f"carry_{width}": ranking.carry(funding, width) for width in (1, 30)}
        table |= {f"momentum_{width}": close / np.roll(close, width, 0) for width in (7, 30)}
        table[_EARNED] = close / np.roll(close, horizon, 0) - 1 + ranking.carry(funding, horizon)
        own = Features.of({name: column[before:] for name, column in table.items()}, swing.sigma)
        values = np.concatenate([swing.values, own.values], axis=-1)
        return Features((*swing.names, *own.names), values, swing.sigma)

    def build(self, history: FeatureCache, time: int) -> CrossSectionModel | None:  # type: ignore[override]
        if (swing := super().build(history, time)) is None:
            return None
        ranker = self._ranker(history.known_at(time), history.settings)
        shares = trees.importance([ranker], _RANKED) if ranker else swing.importance
        return CrossSectionModel(swing, ranker, shares)

    def _ranker(self, known: TrainingSet, settings: Settings) -> trees.Trees | None:
        features, horizon = known.features, settings.model.horizon // known.step
        # The newest bar is left out: live, its last payment may come after the fit has begun.
        earned = features.select((_EARNED,)).values[horizon:-1, :, 0]
        features, usable = features[: len(earned)], known.usable[: len(earned)]
        rows, ranked = _ranked(features, usable & np.isfinite(earned))
        if ranked.sum() < _FEWEST_ROWS:
            return None
        clip = settings.model.label_clip
        labels = np.where(ranked, np.clip(earned / features.sigma, -clip, clip), 0)
        labels -= (labels.cumsum(axis=1)[:, -1] / np.maximum(ranked.sum(axis=1), 1))[:, None]
        fixed = {
            "max_depth": _DEPTH,
            "eta": _RATE,
            "monotone_constraints": str((1,) * len(_RANKED)),
        }
        return self.grow(rows[ranked], labels[ranked], settings.model.seed, _TREES, None, **fixed)


def _ranked(features: Features, among: Bools) -> tuple[Floats, Bools]:
    """The features' ranks at each bar, and which coins were ranked: those with known carry."""
    values = features.select(_RANKED).values.astype(float)
    among = among & np.isfinite(values[..., 0])
    tables = np.where(among, np.moveaxis(values, -1, 0), np.nan)
    ranks = ranking.ranks(tables.reshape(-1, among.shape[1])).reshape(tables.shape)
    return np.nan_to_num(np.moveaxis(ranks, 0, -1)), among
