"""All that differs between live, a replay and the demo: where prices and the time come from."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from pennant.service.config.schema import Config
from pennant.service.feeds.protocol import Batch
from pennant.service.live.ticks import Ticks
from pennant.service.live.trader import Trader
from pennant.service.progress import Progress
from pennant.service.schemas import MarketKind
from pennant.strategy.market import Market


class StartOver(Exception):
    """The source has lost its place, and the loop must begin again from the journal."""


@dataclass(frozen=True)
class Delivery:
    """What is new since the last one. The fields that it shares with a `Batch` mean the same."""

    ticks: Ticks
    until: int
    now: int
    candles: Market | None = None
    """The stored bars that it completes, if any of them has no ticks behind it."""
    gap: tuple[int, int] | None = None
    batch: Batch | None = None
    """From an exchange: all else that its feed has to say."""


class Source(Protocol):
    market: MarketKind
    symbols: tuple[str, ...]
    start: int
    end: int | None
    """None for an exchange, which has no end and waits for nobody."""

    @property
    def warning(self) -> str | None: ...

    async def choose(self, config: Config) -> tuple[str, ...]:
        """The coins to trade under an edited config, or the reason that it cannot be used."""

    async def open(
        self, config: Config, followed: Sequence[str], trader: Trader, progress: Progress
    ) -> tuple[int, int]:
        """The bar close from which to deliver, and the time now."""

    async def fetch(self, symbols: Sequence[str], start: int, end: int, progress: Progress) -> None:
        """Put into the store whatever history it lacks and can be had."""

    async def candles(
        self, symbols: Sequence[str], start: int, end: int
    ) -> Mapping[str, pd.DataFrame]:
        """The one-minute candles that open in [start, end), for a span that has no ticks."""

    async def refilled(self, closed: int) -> bool:
        """Whether the store has gained bars before `closed` that no delivery brought."""

    def deliveries(self, since: int) -> AsyncGenerator[Delivery]: ...

    def fit_horizon(self, closed: int) -> int:
        """How far models may be fitted, once the bars up to `closed` are final."""

    async def store_through(self, time: int) -> None:
        """Return once the store holds what has been delivered, up to `time` at least."""

    async def close(self) -> None: ...
