"""Two small networks that judge a moving-average crossover's signals: entries, and exits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from pennant.challengers.neural.learner import Learner, Network, attributions, repeatable
from pennant.strategy.arrays import Floats, Ints, carry_forward, rows_since, trailing_mean
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.forecaster import shares
from pennant.strategy.forecasting.swing import SwingForecaster
from pennant.strategy.forecasting.training import Arrays, FeatureCache, TrainingSet
from pennant.strategy.settings import Settings

_FOR_LABELS = ("side", "log_price")
"""The first columns. No network reads them."""
_LONGEST = 4
"""In slow averages: how far the features look back, and an entry's label ahead."""


class Judge(Network):
    """The return that follows a signal, in units of sigma. Untrained, it gives the mean."""

    def __init__(self, options: Learner, columns: int) -> None:
        super().__init__(columns)
        layers = [
            layer
            for width in (columns, options.hidden)
            for layer in (nn.Linear(width, options.hidden), nn.SiLU(), nn.Dropout(options.dropout))
        ]
        self.layers = nn.Sequential(*layers, last := nn.Linear(options.hidden, 1))
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.register_buffer("mean_gain", torch.zeros(()))
        self.register_buffer("gain_spread", torch.ones(()))

    def forward(self, rows: Tensor) -> Tensor:
        return self.mean_gain + self.gain_spread * self.layers(rows)


@dataclass(frozen=True)
class FilterModel:
    multiples: Floats
    """The mean of label / sigma, which serves as its forecast of the largest rise and fall."""
    judges: tuple[Judge, ...]
    importance: Mapping[str, float]

    def predict(self, features: Features) -> Floats:
        wanted = features.sigma > 0
        sigmas = np.full((*wanted.shape, 2 + len(self.judges)), np.nan)
        sigmas[..., :2], rows = self.multiples, features.values[wanted][:, len(_FOR_LABELS) :]
        with repeatable():
            for index, judge in enumerate(self.judges, 2):
                sigmas[wanted, index] = judge(judge.scaled(rows))[:, 0].numpy()
        return np.asarray(sigmas * features.sigma[..., None])


class SignalFilter(Learner):
    """It learns from every crossing in `model.window`, whether or not that was traded."""

    outputs: ClassVar[tuple[str, ...]] = ("entry_gain", "exit_gain")
    """The return expected, before costs, from buying at a crossing up and from not yet selling at
    a crossing down. At any other close they mean nothing."""

    fast: int = Field(default=24, ge=1)
    """Bars in the fast average."""
    slow: int = Field(default=120, ge=2, le=10_000)
    """Bars in the slow one."""
    wait: int = Field(default=24, ge=1, le=10_000)
    """An exit is put off by at most this many bars."""

    @model_validator(mode="after")
    def _can_cross(self) -> Self:
        if self.fast >= self.slow:
            raise ValueError("fast must be below slow, or the averages never cross")
        return self

    def lookback(self, settings: Settings) -> int:
        own = (_LONGEST * self.slow + 1) * settings.data.bar
        return max(SwingForecaster().lookback(settings), own)

    def sample_every(self, settings: Settings) -> int:
        return 1

    def gaps(self, close: Floats) -> Floats:
        """How far the fast average is above the slow one, at each row that has enough before it."""
        fast = trailing_mean(close[self.slow - self.fast :], self.fast)
        gaps = np.log(fast / trailing_mean(close, self.slow))
        return np.concatenate([np.full_like(close[: self.slow - 1], np.nan), gaps])

    def features(self, market: Market, settings: Settings, start: int, end: int) -> Features:
        present = SwingForecaster().features(market, settings, start, end)
        before, unit = _LONGEST * self.slow, present.sigma
        close = market.prices(start, end, settings.data.stale_after, before)
        logs, gaps = np.log(close), self.gaps(close)
        crossings = np.abs(signals(sides(gaps)))
        table = {
            **dict(zip(_FOR_LABELS, (sides(gaps[before:]), logs[before:]), strict=True)),
            "gap_change": (gaps[before:] - gaps[before - self.fast : -self.fast]) / unit,
            "crossings": trailing_mean(crossings[before - self.slow + 1 :], self.slow),
        }
        for name, back in {"fast": self.fast, "slow": self.slow, "long": before}.items():
            table[f"return_{name}"] = (logs[before:] - logs[before - back : -back]) / unit
        own = np.stack(list(table.values()), axis=-1, dtype=np.float32)
        return Features((*table, *present.names), np.dstack([own, present.values]), present.sigma)

    def learn(self, history: FeatureCache, known: TrainingSet) -> FilterModel | None:
        names, judges, sizes = known.features.names[len(_FOR_LABELS) :], [], []
        for sign, longest in ((1, _LONGEST * self.slow), (-1, self.wait)):
            bars, coins, gains = outcomes(known, sign, longest)
            if not (split := self.split(known.times[bars], longest * known.step)):
                return None
            rows = {
                "values": known.features.values[bars, coins, len(_FOR_LABELS) :],
                "targets": gains / known.features.sigma[bars, coins],
            }
            with repeatable(history.settings.model.seed):
                saved = history.trained(
                    self._train, rows | {"earlier": split[0], "later": split[1]}
                )
                judges.append(Judge(self, len(names)).ready(saved))
            sizes.append(saved["attributions"])
        multiples = known.table(history.settings)[1].mean(axis=0)
        return FilterModel(multiples, tuple(judges), shares(names, np.sum(sizes, axis=0)))

    def _train(self, rows: Arrays) -> Arrays:
        values, earlier, later = rows["values"], rows["earlier"], rows["later"]
        judge, targets = Judge(self, values.shape[1]), torch.tensor(rows["targets"]).float()
        judge.fit_scaler(values[earlier])
        judge.mean_gain.copy_(targets[earlier].mean())
        judge.gain_spread.copy_(targets[earlier].std())
        inputs = judge.scaled(values)

        def error(some: Tensor) -> Tensor:
            return (((judge(inputs[some])[:, 0] - targets[some]) / judge.gain_spread) ** 2).mean()

        self.descend(judge, error, earlier, later)
        found = attributions(judge.eval(), inputs[later]) / float(judge.gain_spread)
        return {**judge.weights(), "attributions": found}


def sides(gaps: Floats) -> Floats:
    """1 where the fast average is above by more than rounding, and otherwise -1; or NaN."""
    return np.where(gaps > 1e-12, 1.0, gaps * 0 - 1)


def signals(side: Floats) -> Floats:
    """1 at a crossing up, -1 at a crossing down, and otherwise 0."""
    return np.nan_to_num(np.diff(side, axis=0, prepend=np.nan) / 2)


def outcomes(known: TrainingSet, sign: int, longest: int) -> tuple[Ints, Ints, Floats]:
    """Each such signal's row and coin, and the return until the next or for `longest` bars.

    A signal that is younger than that is left out even if the next has come: those that end soon
    are mostly the losers, and would stand for them all.
    """
    side, logs = (known.features.values[..., column] for column in range(len(_FOR_LABELS)))
    bars, coins = np.nonzero(((signals(side) == sign) & known.usable)[:-longest])
    ends = bars + np.minimum(rows_since((side != sign)[::-1])[::-1][bars, coins], longest)
    logs = carry_forward(logs.astype(float), longest)
    return bars, coins, np.expm1(logs[ends, coins] - logs[bars, coins])
