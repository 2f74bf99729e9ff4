"""A stretch of forecasts, and the fits behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.bars import timestamps


@dataclass(frozen=True)
class Fit:
    id: str
    time: int
    """It learned from what was known at this time."""
    history: int
    """How much of the window held any data."""
    importance: Mapping[str, float]


@dataclass(frozen=True)
class Forecasts:
    """A row for each bar close and a column for each coin. NaN means that it cannot be bought."""

    symbols: tuple[str, ...]
    times: Ints
    fit_times: Ints
    """Which fit was in effect; zero where none was."""
    values: Floats
    """Shape (bars, coins, 2): `max_up` and `max_drop`."""
    baseline: Floats
    """The same, by the volatility rule."""
    sigma: Floats
    spo_cost: Floats
    fits: tuple[Fit, ...]

    ARRAYS = ("times", "fit_times", "values", "baseline", "sigma", "spo_cost")

    def between(self, start: int, end: int) -> "Forecasts":
        rows = slice(*np.searchsorted(self.times, [start, end]))
        used = set(np.unique(self.fit_times[rows]).tolist())
        return Forecasts(
            symbols=self.symbols,
            fits=tuple(fit for fit in self.fits if fit.time in used),
            **{name: getattr(self, name)[rows] for name in self.ARRAYS},
        )

    @classmethod
    def join(cls, parts: Sequence["Forecasts"]) -> "Forecasts":
        return cls(
            symbols=parts[0].symbols,
            fits=tuple({fit.time: fit for part in parts for fit in part.fits}.values()),
            **{name: np.concatenate([getattr(p, name) for p in parts]) for name in cls.ARRAYS},
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each forecast: `time` (of the decision), `symbol`, `max_up`, `max_drop`."""
        rows, coins = np.nonzero(~np.isnan(self.values[..., 0]))
        return pd.DataFrame(
            {
                "time": timestamps(self.times[rows]),
                "symbol": pd.array(self.symbols, dtype="str").take(coins),
                "max_up": self.values[rows, coins, 0].astype(float),
                "max_drop": self.values[rows, coins, 1].astype(float),
            }
        )
