"""SPO+ (Elmachtoub and Grigas, "Smart 'Predict, then Optimize'") for a buy-or-not decision.

The decision is w in {0, 1}, at cost c * w, so the best decision is to buy where c < 0.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from pennant.strategy.arrays import Floats
from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.training import TrainingSet
from pennant.strategy.plugins.plugin import Plugin
from pennant.strategy.settings import Settings
from pennant.strategy.settings_model import Duration
from pennant.strategy.times import DAY

_CLIP = 5.0
_DAMPING = 0.01


class Spo(Plugin):
    """The SPO+ gate: a linear model, trained on decisions, must expect the buy to pay."""

    written_under: ClassVar[str] = "spo"
    reads: ClassVar[tuple[str, ...]] = ("model.seed",)

    enabled: bool = False
    """Part of the bare rule when on."""
    drop_penalty: float = Field(default=5.0, gt=0, le=1000)
    """The cost of buying is drop_penalty * max_drop - max_up."""
    window: Duration = DAY
    """History that each fit learns from."""
    steps: int = Field(default=200, ge=1, le=10_000)
    """Subgradient steps per fit."""
    batch: int = Field(default=64, ge=1, le=10_000)
    """Rows per step."""
    step_size: float = Field(default=0.3, gt=0, le=100)
    """Length of the first step; later ones shrink."""
    ridge: float = Field(default=0.01, ge=0, le=1)
    """Penalty on the size of the coefficients."""


def spo_of(settings: Settings) -> Spo | None:
    """The SPO+ model's options, or None while it is off."""
    spo = Spo.model_validate(settings.spo) if settings.spo.get("enabled") else None
    return spo if spo and spo.enabled else None


def spo_plus_slope(cost: Floats, predicted: Floats) -> Floats:
    """A subgradient in the predicted cost p of the loss, max(c - 2p, 0) + (2p - c) * (c < 0)."""
    return 2 * (1.0 * (cost < 0) - (2 * predicted - cost < 0))


def descend(rows: Floats, costs: Floats, spo: Spo, seed: int) -> Floats:
    """Minimise the mean loss plus ridge / 2 * |beta|² by stochastic subgradient descent."""
    batches = np.random.default_rng(seed).integers(len(rows), size=(spo.steps, spo.batch))
    beta, total = np.zeros(rows.shape[1]), np.zeros(rows.shape[1])
    # Lags are nearly copies of each other, and plain steps crawl along the valleys that they make.
    # Dividing by the second moments makes one step length suit every direction.
    moments = rows.T @ rows / len(rows) + max(spo.ridge, _DAMPING) * np.eye(len(beta))
    size = spo.step_size * np.linalg.inv(moments)
    for step, batch in enumerate(batches, 1):
        sample = rows[batch]
        slope = spo_plus_slope(costs[batch], sample @ beta) @ sample / spo.batch
        beta = beta - size @ (slope + spo.ridge * beta) / np.sqrt(step)
        total += step * beta
    # The iterates jitter around the optimum; their mean, leaning to the late ones, settles.
    return total / (spo.steps * (spo.steps + 1) / 2)


@dataclass(frozen=True)
class CostModel:
    """One linear model per coin. Each array has a row per coin."""

    centre: Floats
    spread: Floats
    beta: Floats
    """The intercept comes last. NaN for a coin with nothing to learn from."""

    @classmethod
    def learn(cls, known: TrainingSet, spo: Spo, seed: int) -> "CostModel":
        _, coins, width = known.features.values.shape
        model = cls(np.zeros((coins, width)), np.ones((coins, width)), np.zeros((coins, width + 1)))
        for coin, usable in enumerate(known.usable.T):
            up, drop = known.labels[usable, coin].T
            costs = spo.drop_penalty * drop - up
            if not costs.any():
                model.beta[coin] = np.nan
                continue
            values = np.ma.masked_invalid(known.features.values[usable, coin].astype(float))
            model.centre[coin] = values.mean(axis=0).filled(0)
            spread = values.std(axis=0).filled(0)
            model.spread[coin] = np.where(spread > 0, spread, np.inf)
            rows = _standardised(values.data, model.centre[coin], model.spread[coin])
            unit = np.abs(costs).mean()
            model.beta[coin] = unit * descend(rows, costs / unit, spo, seed)
        return model

    def predict(self, features: Features) -> Floats:
        rows = _standardised(features.values, self.centre, self.spread)
        return np.asarray((rows * self.beta).sum(axis=-1))


def _standardised(values: Floats, centre: Floats, spread: Floats) -> Floats:
    """Z-scores, with what is missing at the mean, and a column of ones."""
    scores = np.nan_to_num(np.clip((values - centre) / spread, -_CLIP, _CLIP))
    return np.concatenate([scores, np.ones((*scores.shape[:-1], 1))], axis=-1)
