"""A run of forecasts, and the fits behind it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pennant.strategy.arrays import Floats, Ints, grid
from pennant.strategy.data.bars import timestamps
from pennant.strategy.deferred import pd
from pennant.strategy.times import ceil

LEVELS = (0.5, 0.9, 0.99)


@dataclass(frozen=True)
class FitInfo:
    id: str
    time: int
    """It learned from what was known at this time."""
    history: int
    """How much of the window held any data."""
    importance: Mapping[str, float]
    multiples: list[list[float]] | None = None
    """What each label's forecast is multiplied by to give its quantiles at `LEVELS`."""
    from_baseline: bool = False
    """Whether that forecast is the volatility rule's."""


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
    fits: tuple[FitInfo, ...]
    outputs: Mapping[str, Floats] = field(default_factory=dict)
    """Whatever else the model forecasts, by name."""

    ARRAYS = ("times", "fit_times", "values", "baseline", "sigma", "spo_cost")

    @classmethod
    def blank(cls, symbols: tuple[str, ...], bar: int, start: int, end: int) -> Forecasts:
        """The closes in [start, end), with nothing forecast."""
        times = grid(ceil(start, bar), end, bar)
        values, baseline = np.full((2, len(times), len(symbols), 2), np.nan, np.float32)
        sigma, spo_cost = np.full((2, len(times), len(symbols)), np.nan, np.float32)
        return cls(symbols, times, np.zeros_like(times), values, baseline, sigma, spo_cost, ())

    def output(self, name: str) -> Floats:
        return self.outputs[name] if name in self.outputs else np.full_like(self.sigma, np.nan)

    def by_name(self) -> dict[str, Floats]:
        """`max_up`, `max_drop` and any other outputs, each in shape (bars, coins)."""
        return {"max_up": self.values[..., 0], "max_drop": self.values[..., 1], **self.outputs}

    def between(self, start: int, end: int) -> Forecasts:
        due = self.fit_times[rows := slice(*self.times.searchsorted((start, end)))]
        used = {*due[:1].tolist(), *due[1:][due[1:] != due[:-1]].tolist()}
        return Forecasts(
            symbols=self.symbols,
            fits=tuple(fit for fit in self.fits if fit.time in used),
            outputs={name: values[rows] for name, values in self.outputs.items()},
            **{name: getattr(self, name)[rows] for name in self.ARRAYS},
        )

    def of_coins(self, coins: Ints) -> Forecasts:
        symbols = tuple(self.symbols[coin] for coin in coins.tolist())
        return self._with_columns(symbols, lambda table: table.take(coins, 1))

    def without_unknown(self) -> Forecasts:
        """Without the coins that are all NaN. Most of a universe's are out of it for months."""
        tables = [*(getattr(self, name) for name in self.ARRAYS[2:]), *self.outputs.values()]
        unknown = [np.isnan(one).all(axis=0).reshape(len(self.symbols), -1) for one in tables]
        return self.of_coins(np.flatnonzero(~np.hstack(unknown).all(axis=1)))

    def among(self, symbols: tuple[str, ...]) -> Forecasts:
        """With a column for each of these, which include its own coins. The others are NaN."""
        if symbols == self.symbols:
            return self
        coins = [symbols.index(symbol) for symbol in self.symbols]

        def widened(table: Floats) -> Floats:
            wide = np.full((len(table), len(symbols), *table.shape[2:]), np.nan, table.dtype)
            wide[:, coins] = table
            return wide

        return self._with_columns(symbols, widened)

    def _with_columns(self, symbols: tuple[str, ...], change: Callable[[Any], Any]) -> Forecasts:
        outputs = {name: change(values) for name, values in self.outputs.items()}
        tables = {name: change(getattr(self, name)) for name in self.ARRAYS[2:]}
        return replace(self, symbols=symbols, outputs=outputs, **tables)

    @classmethod
    def join(cls, parts: Sequence[Forecasts]) -> Forecasts:
        others = dict.fromkeys(name for part in parts for name in part.outputs)
        return cls(
            symbols=parts[0].symbols,
            fits=tuple({fit.time: fit for part in parts for fit in part.fits}.values()),
            outputs={name: np.concatenate([p.output(name) for p in parts]) for name in others},
            **{name: np.concatenate([getattr(p, name) for p in parts]) for name in cls.ARRAYS},
        )

    def quantiles(self) -> Floats:
        """Shape (bars, coins, 2, levels). NaN where there is no forecast, or too little history."""
        multiples = np.full((len(self.times), 2, len(LEVELS)), np.nan, np.float32)
        scales = self.values.copy()
        for fit in self.fits:
            if fit.multiples:
                multiples[rows := self.fit_times == fit.time] = fit.multiples
                if fit.from_baseline:
                    scales[rows] = scales[rows] * 0 + self.baseline[rows]
        # Each label's quantile lies together in memory, as NumPy is slow along short axes.
        scales = np.ascontiguousarray(scales.transpose(2, 0, 1))
        found = np.multiply(scales[:, None], multiples.transpose(1, 2, 0)[..., None], order="C")
        np.minimum(found[1], 1, out=found[1])  # No price falls below nothing.
        return found.transpose(2, 3, 0, 1)

    def to_frame(self, quantiles: bool = False) -> pd.DataFrame:
        """A row for each forecast: `time` (of the decision), `symbol`, `max_up`, `max_drop`.

        Their quantiles may follow, as `max_up_q50` and so on, and then any other outputs.
        """
        rows, coins = np.nonzero(~np.isnan(self.values[..., 0]))
        frame = pd.DataFrame(
            {
                "time": timestamps(self.times[rows]),
                "symbol": pd.array(self.symbols, dtype="str").take(coins),
                "max_up": self.values[rows, coins, 0].astype(float),
                "max_drop": self.values[rows, coins, 1].astype(float),
            }
        )
        if quantiles:
            names = [f"{name}_q{at * 100:.0f}" for name in frame.columns[2:] for at in LEVELS]
            frame[names] = self.quantiles()[rows, coins].reshape(-1, len(names)).astype(float)
        return frame.assign(**{n: v[rows, coins].astype(float) for n, v in self.outputs.items()})
