"""Where a backtest reads its prices from."""

from collections.abc import Sequence
from typing import Protocol

from pennant.strategy.market import Market
from pennant.strategy.side_series import SideSeries
from pennant.strategy.tape import Tape


class History(Protocol):
    def spans(self) -> dict[str, tuple[int, int]]:
        """Each symbol's first open and last close."""

    def side_series(self) -> Sequence[SideSeries]: ...

    def market(self, symbols: Sequence[str], bar: int, start: int, end: int) -> Market:
        """The bars that close in [start, end), with every side series."""

    def tape(self, market: Market) -> Tape:
        """Those bars, with whatever is finer."""
