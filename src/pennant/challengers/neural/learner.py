"""What both neural models share: scaling, when and on which rows they train, and attribution."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from pennant.strategy.arrays import Bools, Floats, Ints
from pennant.strategy.forecasting.forecaster import FittedModel, Forecaster
from pennant.strategy.forecasting.training import Arrays, FeatureCache, TrainingSet
from pennant.strategy.settings import Settings
from pennant.strategy.times import floor

_FURTHEST = 5.0
"""In standard deviations."""
_ATTRIBUTED_ROWS, _INTEGRATION_STEPS = 128, 16
_FEWEST_TO_LEARN, _FEWEST_TO_STOP = 50, 15
_BATCHES, _LARGEST_BATCH = 16, 256


@contextmanager
def repeatable(seed: int = 0) -> Iterator[None]:
    """One thread and a seed. A program's own choice of both is put back afterwards."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


class Network(nn.Module):
    """Its layers take what `scaled` gives. The scaler is among its weights."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(columns))
        self.register_buffer("spread", torch.full((columns,), torch.inf))

    def fit_scaler(self, rows: Floats) -> None:
        """A column that is missing or constant in these rows is never read."""
        known = np.ma.masked_invalid(rows.astype(float))
        spread = known.std(axis=0).filled(0)
        self.centre.copy_(torch.tensor(known.mean(axis=0).filled(0)))
        self.spread.copy_(torch.tensor(np.where(spread > 0, spread, np.inf)))

    def scaled(self, rows: Floats) -> Tensor:
        """A missing value counts as the mean."""
        scores = (torch.tensor(rows, dtype=self.centre.dtype) - self.centre) / self.spread
        return scores.nan_to_num().clamp(-_FURTHEST, _FURTHEST)

    def weights(self) -> Arrays:
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()}

    def ready(self, weights: Arrays) -> Self:
        """To forecast with these weights.

        Rounding depends on how many rows go through at once, which differs between a backtest and
        live. Double precision keeps that far below the single precision of a forecast.
        """
        self.load_state_dict({name: torch.tensor(weights[name]) for name in self.state_dict()})
        self.double().eval().requires_grad_(False)
        return self


def attributions(forward: Callable[[Tensor], Tensor], rows: Tensor) -> Floats:
    """The mean size of each column's integrated gradients, from the mean row, over all outputs."""
    # Captum is slow to import, and saved weights have no need of it.
    from captum.attr import IntegratedGradients

    rows = rows[:: -(-len(rows) // _ATTRIBUTED_ROWS)]
    method, outputs = IntegratedGradients(forward), range(forward(rows).shape[1])
    found = [method.attribute(rows, target=one, n_steps=_INTEGRATION_STEPS) for one in outputs]
    return np.asarray(torch.cat(found).detach().abs().mean(dim=0))


class Learner(Forecaster):
    coin_by_coin: ClassVar[bool] = True
    has_own_sigma: ClassVar[bool] = True
    fits_closely: ClassVar[bool] = False

    slower: int = Field(default=3, ge=1, le=30)
    """It is trained once in this many `model.rebuild`."""
    hidden: int = Field(default=16, ge=2, le=256)
    """Units in a layer."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    learning_rate: float = Field(default=0.003, gt=0, le=1)
    epochs: int = Field(default=30, ge=1, le=1000)
    """The most passes over the rows."""
    patience: int = Field(default=4, ge=1, le=1000)
    """Training stops after this many passes that did not better the validation rows' loss."""
    validation: float = Field(default=0.2, gt=0, le=0.5)
    """The latest share of the rows, which is held out to tell when to stop."""

    def rebuild(self, settings: Settings) -> int:
        return self.slower * settings.model.rebuild

    def build(self, history: FeatureCache, time: int) -> FittedModel | None:
        """While history is young, every refit asks for a build. Neighbouring ones are then given
        the same rows, and so the same saved weights, until history has grown by up to half."""
        model, known = history.settings.model, history.known_at(time)
        step = model.refit << max(0, (known.history // model.refit).bit_length() - 2)
        shared = max(floor(time, step), floor(time, self.rebuild(history.settings)))
        for rows in (history.known_at(shared), known) if shared < time else (known,):
            if rows.history >= model.min_history and (fitted := self.learn(history, rows)):
                return fitted
        return None

    @abstractmethod
    def learn(self, history: FeatureCache, known: TrainingSet) -> FittedModel | None:
        """None if these rows are too few."""

    def split(self, times: Ints, reach: int) -> tuple[Bools, Bools] | None:
        """The rows to learn from, and the later ones to stop by. None if either are too few.

        A label looks `reach` ahead, so the rows between, whose labels overlap those later ones,
        are purged.
        """
        if len(times) < _FEWEST_TO_LEARN:
            return None
        first = np.sort(times)[-1 - int(len(times) * self.validation)]
        earlier, later = times + reach <= first, times >= first
        enough = earlier.sum() >= _FEWEST_TO_LEARN and later.sum() >= _FEWEST_TO_STOP
        return (earlier, later) if enough else None

    def descend(
        self, module: nn.Module, loss: Callable[[Tensor], Tensor], earlier: Bools, later: Bools
    ) -> None:
        """Leave `module` with the weights that did best on the later rows, its first included.

        `loss` takes the rows' numbers.
        """
        learning, stopping = (torch.tensor(np.flatnonzero(rows)) for rows in (earlier, later))
        optimiser = torch.optim.Adam(module.parameters(), self.learning_rate)
        size = min(_LARGEST_BATCH, -(-len(learning) // _BATCHES))

        def validation_loss() -> float:
            module.eval()
            with torch.no_grad():
                return float(loss(stopping))

        least, best_epoch, best = validation_loss(), 0, deepcopy(module.state_dict())
        for epoch in range(1, self.epochs + 1):
            module.train()
            for batch in learning[torch.randperm(len(learning))].split(size):
                optimiser.zero_grad()
                loss(batch).backward()
                nn.utils.clip_grad_norm_(module.parameters(), 1.0)
                optimiser.step()
            if (found := validation_loss()) < least:
                least, best_epoch, best = found, epoch, deepcopy(module.state_dict())
            elif epoch - best_epoch >= self.patience:
                break
        module.load_state_dict(best)
