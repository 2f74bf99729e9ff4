"""An exchange as the loop's source: its history, its ticks, and the recording of them."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Sequence

from pennant.service.config.schema import LIVE_SYMBOLS, Config
from pennant.service.feeds import open_feed
from pennant.service.feeds.history import fill_candles
from pennant.service.feeds.protocol import Feed, FeedError, Unreachable
from pennant.service.feeds.sources import source_name
from pennant.service.live.disk import disk_check
from pennant.service.live.ledger import Ledger
from pennant.service.live.messages import MarketKind
from pennant.service.live.recorder import Recorder
from pennant.service.live.source import Delivery, StartOver
from pennant.service.live.ticks import from_feed
from pennant.service.progress import Progress
from pennant.service.store import Store
from pennant.strategy.errors import PennantError
from pennant.strategy.times import HOUR, MINUTE, SECOND, floor

log = logging.getLogger(__name__)

TICK_CATCH_UP = 2 * HOUR
"""A longer downtime is made up from candles: its ticks would take minutes to fetch."""


class Exchange:
    market: MarketKind = "live"
    start = 0
    end: int | None = None

    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._settings = store, config.feed
        self.symbols = _wanted(config)
        self._feed: Feed | None = None
        self._recorder: Recorder | None = None

    @property
    def warning(self) -> str | None:
        return self._recorder.error if self._recorder else None

    async def choose(self, config: Config) -> tuple[str, ...]:
        symbols = _wanted(config)
        if (name := source_name(config.feed)) != source_name(self._settings):
            raise PennantError(
                f"this service follows {source_name(self._settings)}, and two exchanges are never "
                f"spliced; run {name} with another --data folder"
            )
        if symbols != self.symbols or config.feed != self._settings:
            feed = open_feed(config.feed)
            try:
                await feed.open(symbols)
            finally:
                await feed.close()
        self.symbols, self._settings = symbols, config.feed
        return symbols

    async def open(
        self, config: Config, followed: Sequence[str], ledger: Ledger, progress: Progress
    ) -> tuple[int, int]:
        self.symbols, self._settings = _wanted(config), config.feed  # An edit may have been undone.
        self._feed = feed = open_feed(config.feed)
        if ledger.exchange not in ("", feed.source):
            raise PennantError(
                f"the live service in {self._store.root} followed {ledger.exchange}, and two "
                f"exchanges are never spliced; use another --data folder for {feed.source}"
            )
        progress(f"Calling {feed.source}", 0)
        while True:
            try:
                now = await self._greet(feed, followed)
                break
            except Unreachable as error:
                if not ledger.followed:
                    raise
                # Clients may hold a position, so the API must stay up.
                progress(f"Waiting for the exchange: {error}", 0)
                await asyncio.sleep(config.feed.max_backoff / SECOND)

        bar = self._bar = config.data.bar
        since = floor(min(ledger.recorded, ledger.decided), bar)
        if not since or (now - since > TICK_CATCH_UP + bar and not bar % MINUTE):
            since = floor(now, bar)
        ledger.exchange, ledger.recorded = feed.source, since
        self._recorder = Recorder(self._store, feed.source, self._listed, ledger)
        return since, now

    async def fetch(self, symbols: Sequence[str], start: int, end: int, progress: Progress) -> None:
        assert self._feed and self._recorder
        if self._bar % MINUTE:  # One-minute candles cannot make such bars; only ticks can.
            return
        listed = [symbol for symbol in symbols if symbol in self._listed]
        # Imported files are checked against these candles before ticks may be added to them.
        async with self._recorder.turn:
            await fill_candles(self._feed, self._store, listed, start, end, progress)

    async def deliveries(self, since: int) -> AsyncGenerator[Delivery]:
        assert self._feed and self._recorder
        coins, recorder = {symbol: i for i, symbol in enumerate(self._listed)}, self._recorder
        recording = asyncio.create_task(recorder.run())
        try:
            async for batch in self._feed.follow(self._listed, since):
                delivery = Delivery(
                    from_feed(batch.ticks, coins),
                    batch.until,
                    batch.now,
                    problem=batch.problem,
                    gap=batch.gap,
                    set_aside=batch.set_aside,
                )
                recorder.add(delivery)
                yield delivery
                if recorder.overflowed and disk_check(self._store.root).passed:
                    raise StartOver("There is room on the disk again")
        finally:
            recording.cancel()

    def fit_horizon(self, closed: int) -> int:
        return closed

    async def store_through(self, time: int) -> None:
        assert self._recorder
        if self._recorder.recorded < time:
            await self._recorder.flush()

    async def close(self) -> None:
        if self._feed:
            await self._feed.close()
        if self._recorder:
            await self._recorder.close()
        self._feed = self._recorder = None

    async def _greet(self, feed: Feed, followed: Sequence[str]) -> int:
        self._listed = followed
        try:
            return await feed.open(followed)
        except FeedError as error:
            if isinstance(error, Unreachable) or len(followed) == len(self.symbols):
                raise
            # A held coin that was delisted must not keep the service from starting.
            log.warning("A held coin cannot be followed, and will be sold at its apex: %s", error)
        self._listed = self.symbols
        return await feed.open(self.symbols)


def _wanted(config: Config) -> tuple[str, ...]:
    symbols = config.symbols or LIVE_SYMBOLS
    config.check_runnable(len(symbols))
    return symbols
