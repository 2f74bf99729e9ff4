"""A table of target weights, as a rule."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import compress
from typing import ClassVar, Self

import numpy as np
from pydantic import PrivateAttr

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.plugins.plan import Plan, checked_weights
from pennant.strategy.rules.rule import REBALANCING_SETTINGS, Rule
from pennant.strategy.settings import Settings
from pennant.strategy.symbols import normalise_symbol, read_pairs
from pennant.strategy.times import iso
from pennant.strategy.view import View


class Weights(Rule):
    """A row is traded at the first bar close from its time on, and stands until the next."""

    reads: ClassVar[tuple[str, ...]] = REBALANCING_SETTINGS

    _times: Ints = PrivateAttr()
    _table: Floats = PrivateAttr()
    _symbols: tuple[str, ...] = PrivateAttr()
    _names: list[str] = PrivateAttr()
    _blank_rows: int = PrivateAttr()

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """`frame` has a time index, a column for each coin, and perhaps one for the cash.

        A missing weight is zero, but a row in which all are missing is no decision.
        """
        if not isinstance(frame.index, pd.DatetimeIndex) or frame.index.hasnans or frame.empty:
            raise PennantError("weights need rows, each with its time, and a column for each coin")
        names = [normalise_symbol(str(name)) for name in frame.columns]
        if frame.index.has_duplicates or len(set(names)) < len(names):
            raise PennantError(
                "weights must have each time and each coin once; drop the repeats or, if there is "
                "a row for each coin, give each a column with pivot"
            )
        try:
            numbers = frame.sort_index().replace({pd.NA: np.nan}).astype(float)
        except (TypeError, ValueError) as error:
            raise PennantError(f"weights must be numbers: {error}") from None
        cash = {"CASH", *(pair.quote for pair in read_pairs(names).values())}
        decided, coins = numbers.dropna(how="all"), [name not in cash for name in names]
        if decided.empty or not any(coins):
            raise PennantError("the weights give no coin a number; write 0 to hold none of it")
        rule = cls()
        rule._times, rule._table = nanoseconds(decided.index), np.array(decided, float)
        rule._names, rule._symbols = names, tuple(compress(names, coins))
        rule._blank_rows = len(frame) - len(decided)
        return rule

    def check_rows(self, shorts: bool) -> None:
        """Refuse a row that the market does not allow. Call it once, before the rule is used."""
        table, coins = self._table, np.isin(self._names, self._symbols)
        if shorts:  # Their sales add to the cash, which then says nothing of the size.
            table[:, ~coins] = 0
        for time, row in zip(self._times, table, strict=True):
            try:
                row[:] = checked_weights(row.tolist(), self._names, shorts)
            except PennantError as error:
                raise PennantError(f"in the row of {iso(time)}, {error}") from None
        self._table = table[:, coins]

    @property
    def notes(self) -> list[str]:
        """How the table was read, where it could have meant something else."""
        if not self._blank_rows:
            return []
        return [
            f"Rows of weights that are wholly blank ({self._blank_rows:,}) were read as no "
            "decision, so what was held stayed. To hold nothing there, use weights.fillna(0)."
        ]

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
