"""What the loop needs from a source of live prices."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

from pennant.service.feeds.listing import Listing
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MINUTE

INTERVALS = {MINUTE: "1m", HOUR: "1h", DAY: "1d"}
"""The candles that are fetched, by the names that Binance and ccxt give them."""


class FeedError(PennantError):
    """Final: trying again would not help."""


class Unreachable(FeedError):
    """The exchange did not answer when it was needed. Another run may fare better."""


class Unlisted(FeedError):
    """The exchange no longer knows a pair, which does not show that it was never traded."""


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
    lost: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """For each coin, a span whose trades the exchange could not give back."""
    set_aside: int = 0
    """Rows since the last batch that were voided, or had no real price or size."""
    rejected: int = 0
    """Trades since the last batch that were dated ahead."""
    early: Sequence[Tick] = ()
    """Trades that wait only for another coin. Each is shown here once, and later in `ticks`."""
    glimpses: Sequence[Tick] = ()
    """Trades beyond a gap in their own coin's record. They too come again."""
    whole: Mapping[str, int] = field(default_factory=dict)
    """For the coins that are further on than `until`: how far, counting their `early` trades."""
    lateness: Mapping[str, int] = field(default_factory=dict)
    """For the coins whose trades have been coming behind the others': by how long."""
    unread: Mapping[str, str] = field(default_factory=dict)
    """The coins whose trades are not being read now, and why."""
    dropped: Mapping[str, str] = field(default_factory=dict)
    """The coins that are gone for good, and why."""
    stalled: Mapping[str, str] = field(default_factory=dict)
    """The coins whose trades cannot be had for now, and why. `until` does not hold for them."""
    given_up: Mapping[str, str] = field(default_factory=dict)
    """For the spans in `lost` that were waited for in vain: the cause."""


class Feed(Protocol):
    source: str
    """Names the market in the store, such as `binance`, so that two are never spliced."""
    quote: str
    """The currency of the pairs that a universe is drawn from."""
    perpetual: bool
    """Whether its pairs are perpetuals. Only then can it be asked about funding."""

    async def open(self, symbols: Sequence[str]) -> int:
        """Check the link and the symbols, if any, and return the exchange's time."""

    async def time(self) -> int:
        """The exchange's time."""

    async def listings(self, symbols: Sequence[str] = ()) -> Mapping[str, Listing]:
        """Every pair, asked afresh; delisted ones too, where the exchange tells.

        If `symbols` are named, the other pairs may be left out.
        """

    def candles(
        self, symbol: str, start: int, end: int, bar: int = MINUTE
    ) -> AsyncIterator[pd.DataFrame]:
        """Pages of the closed candles that open in [start, end), as bars frames."""

    def follow(self, symbols: Sequence[str], since: int) -> AsyncIterator[Batch]:
        """Every trade from `since` on, for ever."""

    async def latest_trades(self, symbol: str) -> list[Tick]:
        """The newest trades that REST has, oldest first."""

    async def funding(self, symbol: str, start: int, end: int) -> pd.DataFrame:
        """The payments stamped in [start, end), in any order, as `time` and `value`."""

    async def next_payments(self) -> Mapping[str, int]:
        """When each contract that trades is to pay next."""

    async def close(self) -> None: ...


@runtime_checkable
class Vigilant(Protocol):
    """A feed that can do more for a position that is held. It can `follow` with no `open`."""

    def mind(self, symbols: Sequence[str]) -> None:
        """These coins are held, so their silences are the first to be checked."""


@runtime_checkable
class Paced(Protocol):
    """A feed whose requests wait their turn, so that asking about every pair can take long."""

    seconds_a_request: float

    async def turnover(self) -> Mapping[str, float]:
        """Each pair's quote volume over the last day. Empty if the exchange does not tell."""


@runtime_checkable
class FullHistory(Protocol):
    """A feed that can give back its whole past: where it has nothing, nothing was traded."""

    async def archived_symbols(self) -> list[str]:
        """Every pair that has a past, even one that is no longer in the listings."""

    def trades(self, symbol: str, start: int, end: int) -> AsyncIterator[pd.DataFrame]:
        """Pages of the trades in [start, end), as ticks frames."""
