"""What the loop needs from a source of live prices."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import pandas as pd

from strategy.errors import PennantError


class FeedError(PennantError):
    """Final: trying again would not help."""


class Unreachable(FeedError):
    """The exchange did not answer when it was needed. Another run may fare better."""


class Tick(NamedTuple):
    """Tuples of these sort into the order in which the strategy reads them."""

    time: int
    symbol: str
    id: int
    price: float
    size: float
    side: int
    trades: int = 1


@dataclass(frozen=True)
class Batch:
    """The trades since the last batch. It may be empty: time passes in a quiet market too."""

    ticks: Sequence[Tick]
    """Sorted, each delivered once. Only a straggler is older than an earlier batch's `until`."""
    until: int
    """Exchange time before which every trade has been delivered. It stalls while a link is down."""
    now: int
    """The exchange's present time; far ahead of `until` during a break or a refill."""
    problem: str | None = None
    """What is wrong with the link, while something is."""
    gap: tuple[int, int] | None = None
    """A span whose trades the exchange could not give back."""
    set_aside: int = 0
    """Rows since the last batch that were voided, or had no real price or size."""


class Feed(Protocol):
    source: str
    """Names the market in the store, such as `binance`, so that two are never spliced."""
    notice: str | None
    """Terms that the user should see at start-up."""

    async def open(self, symbols: Sequence[str]) -> int:
        """Check the link and the symbols, and return the exchange's time."""

    def candles(self, symbol: str, start: int, end: int) -> AsyncIterator[pd.DataFrame]:
        """Pages of the closed one-minute candles that open in [start, end), as bars frames."""

    def follow(
        self, symbols: Sequence[str], since: int, last_ids: Mapping[str, int]
    ) -> AsyncIterator[Batch]:
        """Every trade from `since` on, or after a symbol's id in `last_ids`, for ever."""

    async def close(self) -> None: ...


@runtime_checkable
class FullHistory(Protocol):
    """A feed that can give back its whole past: where it has nothing, nothing was traded."""

    async def time(self) -> int:
        """The exchange's time."""

    def trades(self, symbol: str, start: int, end: int) -> AsyncIterator[pd.DataFrame]:
        """Pages of the trades in [start, end), as ticks frames."""
