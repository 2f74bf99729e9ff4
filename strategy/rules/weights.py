"""A table of target weights, as a rule."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
from pydantic import PrivateAttr

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.bars import nanoseconds
from pennant.strategy.errors import PennantError
from pennant.strategy.plan import Plan
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import Settings
from pennant.strategy.symbols import normalise_symbol
from pennant.strategy.times import iso
from pennant.strategy.view import View


class Weights(Rule):
    """A row is traded at the first bar close from its time on, and stands until the next."""

    _times: Ints = PrivateAttr()
    _table: Floats = PrivateAttr()
    _symbols: tuple[str, ...] = PrivateAttr()

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """`frame` has a time index and a column for each coin. A missing weight is zero."""
        if not isinstance(frame, pd.DataFrame):
            raise PennantError("weights must be a DataFrame, with a column for each coin")
        if not isinstance(frame.index, pd.DatetimeIndex) or frame.index.hasnans or frame.empty:
            raise PennantError("weights need rows, with the time of each as a DatetimeIndex")
        symbols = tuple(normalise_symbol(str(name)) for name in frame.columns)
        if frame.index.has_duplicates or len(set(symbols)) < len(symbols):
            raise PennantError("weights must have each time and each coin once; drop the repeats")
        try:
            table = frame.sort_index().astype(float).fillna(0).to_numpy()
        except (TypeError, ValueError) as error:
            raise PennantError(f"weights must be numbers: {error}") from None
        rule = cls()
        rule._times, rule._table, rule._symbols = np.sort(nanoseconds(frame.index)), table, symbols
        for row in np.flatnonzero((table < 0).any(axis=1) | ~(table.sum(axis=1) <= 1 + 1e-6))[:1]:
            raise PennantError(
                f"the weights at {iso(rule._times[row])} are {table[row].round(4).tolist()[:8]}; "
                "with no short sales or borrowing, each is 0 or more and their sum at most 1"
            )
        return rule

    @property
    def symbols(self) -> tuple[str, ...]:
        return self._symbols

    @property
    def first(self) -> int:
        return int(self._times[0])

    def standing(self, symbol: str, times: Ints) -> Floats:
        """The coin's weight at each of these closes."""
        weights = np.append(0, self._table[:, self._symbols.index(symbol)])
        return weights[self._times.searchsorted(times, side="right")]

    def lookback(self, settings: Settings) -> int:
        return 0

    def decide(self, view: View) -> Mapping[str, float] | Plan | None:
        row = int(self._times.searchsorted(view.time, side="right")) - 1
        if row < 0:
            return None
        wanted = dict(zip(self._symbols, self._table[row].tolist(), strict=True))
        if self._times[row] > view.time - view.settings.data.bar:
            return wanted
        # Between rows nothing is rebalanced, but a coin that could not be bought is tried again.
        held = view.weights
        lacking = [{s: weight} for s, weight in wanted.items() if weight and s not in held]
        return Plan(lacking) if lacking else None
