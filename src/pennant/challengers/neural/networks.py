"""What every network here needs of PyTorch: scaling, plain weights and attribution."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from pennant.strategy.arrays import Floats
from pennant.strategy.forecasting.training import Arrays

_FURTHEST = 5.0
"""In standard deviations."""
_ATTRIBUTED_ROWS, _INTEGRATION_STEPS = 128, 16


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
