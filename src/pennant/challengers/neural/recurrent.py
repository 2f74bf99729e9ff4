"""One recurrent network for all coins, and then a head for each over its frozen body."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field
from torch import Tensor, nn

from pennant.challengers.neural.learner import Learner, Network, attributions, repeatable
from pennant.strategy.arrays import Floats, Ints, ratio, trailing_mean
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.forecaster import shares
from pennant.strategy.forecasting.labels import label_lookahead
from pennant.strategy.forecasting.swing import SwingForecaster
from pennant.strategy.forecasting.training import Arrays, FeatureCache, TrainingSet
from pennant.strategy.plugins.indicators import Bars
from pennant.strategy.settings import Settings

_CHANNELS = ("bar_return", "bar_below_high", "bar_above_low", "bar_volume", "bar_flow")


class RecurrentNetwork(Network):
    """A row is a sequence of bars, oldest first, and then columns that describe the present."""

    def __init__(self, options: "Recurrent", columns: int, coins: int) -> None:
        super().__init__(columns)
        self._sequence, hidden = options.steps * len(_CHANNELS), options.hidden
        cell = nn.LSTM if options.cell == "lstm" else nn.GRU
        self.cell = cell(len(_CHANNELS), hidden, batch_first=True)
        self.dense = nn.Sequential(
            nn.Linear(hidden + columns - self._sequence, 2 * hidden),
            nn.SiLU(),
            nn.Dropout(options.dropout),
        )
        self.shared_head = nn.Linear(2 * hidden, 2)
        # What each coin's head adds to the shared one. The last is for coins that have no head.
        self.heads = nn.Embedding.from_pretrained(torch.zeros(coins + 1, 2 * (2 * hidden + 1)))

    def body(self, rows: Tensor) -> Tensor:
        states, _ = self.cell(rows[:, : self._sequence].unflatten(1, (-1, len(_CHANNELS))))
        return self.dense(torch.cat([states[:, -1], rows[:, self._sequence :]], dim=1))

    def head(self, body: Tensor, coins: Tensor | None = None) -> Tensor:
        """Both labels, in units of sigma."""
        found = self.shared_head(body)
        if coins is not None:
            own = self.heads(coins).unflatten(1, (2, -1))
            found = found + (own[..., 1:] * body[:, None]).sum(dim=-1) + own[..., 0]
        return nn.functional.softplus(found)

    def forward(self, rows: Tensor, coins: Tensor | None = None) -> Tensor:
        return self.head(self.body(rows), coins)


@dataclass(frozen=True)
class RecurrentModel:
    network: RecurrentNetwork
    heads: Ints
    """Which head each of the market's coins has."""
    importance: Mapping[str, float]

    def predict(self, features: Features) -> Floats:
        wanted = features.sigma > 0
        found = np.full((*wanted.shape, 2), np.nan)
        if wanted.any():
            with repeatable():
                rows = self.network.scaled(features.values[wanted])
                sigmas = self.network(rows, torch.tensor(self.heads[wanted.nonzero()[1]]))
            found[wanted] = sigmas.numpy() * features.sigma[wanted][:, None]
        return found


class Recurrent(Learner):
    """It sees the latest bars one by one, and beside them all that `swing` sees."""

    cell: Literal["lstm", "gru"] = "lstm"
    steps: int = Field(default=24, ge=2, le=128)
    """Bars in a sequence."""
    heads: bool = True
    """False leaves every coin with the shared head."""

    def lookback(self, settings: Settings) -> int:
        return max(SwingForecaster().lookback(settings), (self.steps + 1) * settings.data.bar)

    def sample_every(self, settings: Settings) -> int:
        """A row is large, and a universe's are kept for every coin that was ever in it."""
        rows = settings.model.window // settings.data.bar * (settings.universe.top or 1)
        return max(super().sample_every(settings), rows // settings.model.max_rows)

    def features(self, market: Market, settings: Settings, start: int, end: int) -> Features:
        """Each row holds its own sequence, so rows may be thinned, and no state outlives one."""
        present = SwingForecaster().features(market, settings, start, end)
        bars = Bars(market, settings, start - self.steps * market.bar, end)
        close, volume = bars.array("close"), bars.array("volume")[1:]
        high, low = bars.array("high")[1:], bars.array("low")[1:]
        moves = close[1:] / close[:-1], high / close[1:], close[1:] / low
        unit = present.sigma / market.count(settings.model.horizon) ** 0.5

        def windows(values: Floats) -> Floats:
            return sliding_window_view(values.astype(np.float32), self.steps, axis=0)

        channels = [
            *(windows(np.log(move).clip(-1, 1)) / unit[..., None] for move in moves),
            np.log1p(ratio(windows(volume), trailing_mean(volume, self.steps)[..., None])),
            windows(ratio(bars.array("signed_volume")[1:], volume)),
        ]
        sequences = np.stack(channels, axis=-1, dtype=np.float32).reshape(*unit.shape, -1)
        names = [f"{name}_{age}" for age in reversed(range(self.steps)) for name in _CHANNELS]
        values = np.concatenate([sequences, present.values], axis=-1)
        return Features((*names, *present.names), values, present.sigma)

    def learn(self, history: FeatureCache, known: TrainingSet) -> RecurrentModel | None:
        settings, names = history.settings, known.features.names
        bars, coins = known.sample(settings)
        if not (split := self.split(known.times[bars], label_lookahead(settings))):
            return None
        # Heads are numbered among the coins that were learned from, whatever else is loaded.
        learned, heads = np.unique(coins, return_inverse=True)
        values, targets, weights = known.table(settings)
        rows = {"values": values, "targets": targets, "weights": weights, "heads": heads}
        with repeatable(settings.model.seed):
            saved = history.trained(self._train, rows | {"earlier": split[0], "later": split[1]})
            network = RecurrentNetwork(self, len(names), len(learned)).ready(saved)
        head_of = np.full(known.usable.shape[1], len(learned))
        head_of[learned] = np.arange(len(learned))
        whole = [*_CHANNELS * self.steps, *names[len(_CHANNELS) * self.steps :]]
        return RecurrentModel(network, head_of, shares(whole, saved["attributions"]))

    def _train(self, rows: Arrays) -> Arrays:
        values, heads = rows["values"], torch.tensor(rows["heads"])
        earlier, later = rows["earlier"], rows["later"]
        network = RecurrentNetwork(self, values.shape[1], int(heads.max()) + 1)
        network.fit_scaler(values[earlier])
        inputs = network.scaled(values)
        targets, weights = (torch.tensor(rows[name]).float() for name in ("targets", "weights"))

        def error(found: Tensor, some: Tensor) -> Tensor:
            return ((found - targets[some]) ** 2 * weights[some, None]).mean()

        self.descend(network, lambda some: error(network(inputs[some]), some), earlier, later)
        network.eval().requires_grad_(False)
        if self.heads:
            body = torch.cat([network.body(part) for part in inputs.split(4096)])

            def own_error(some: Tensor) -> Tensor:
                return error(network.head(body[some], heads[some]), some)

            self.descend(network.heads.requires_grad_(), own_error, earlier, later)
        return {**network.weights(), "attributions": attributions(network, inputs[later])}
