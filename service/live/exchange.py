"""An exchange as the loop's source: its history, its ticks, and the recording of them."""

from __future__ import annotations

import asyncio
import logging
import math
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial

from pennant.service.concurrency import Work, run_all, supervise
from pennant.service.config.schema import Config
from pennant.service.feeds import open_feed
from pennant.service.feeds.clock import Clock, StartOver
from pennant.service.feeds.history import candle_length
from pennant.service.feeds.listing import Listing
from pennant.service.feeds.outages import PAUSES, Backoff, Outage, heed_pause
from pennant.service.feeds.protocol import (
    Feed,
    FeedError,
    FullHistory,
    Paced,
    Unreachable,
    Vigilant,
)
from pennant.service.feeds.sources import source_name
from pennant.service.feeds.universe import fill_universe, unlisted
from pennant.service.journal.disk import disk_check
from pennant.service.live.bars import base_bar
from pennant.service.live.funding import Funding
from pennant.service.live.recorder import Recorder
from pennant.service.live.refills import Refills, candles_of, outlast
from pennant.service.live.state_store import StateStore
from pennant.service.live.ticks import Delivery, from_feed
from pennant.service.migrations import set_back
from pennant.service.progress import Progress
from pennant.service.schemas import market_kind
from pennant.service.state.strategy_group import enabled, live_symbols
from pennant.service.store import Store
from pennant.service.store.frames import no_bars
from pennant.service.store.series import check_market
from pennant.strategy.data.universe import Members
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.parts import Strategy
from pennant.strategy.times import HOUR, MINUTE, SECOND, floor, iso, to_datetime
from pennant.strategy.wording import moment

log = logging.getLogger(__name__)

TICK_CATCH_UP = 2 * HOUR
"""A longer downtime is made up from candles: its ticks would take minutes to fetch."""
_PERPETUAL_CATCH_UP = 10 * MINUTE
"""The same for perpetuals, which trade more, and whose trades Binance gives a tenth as fast."""
_LISTINGS_EVERY = 15 * SECOND
"""How often halts are looked for. A reading takes 80 of Binance's weight of 6,000 a minute."""
_PACED_LISTINGS_EVERY = MINUTE
"""Through ccxt and for perpetuals, where the whole list is read each time."""
_GAP_WARNING_LASTS = HOUR
_CLOSING_SECONDS = 2
_GREETING_SECONDS = 5
"""How long a position that is held waits for REST before it turns to the stream alone."""


class Exchange:
    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._config = store, config
        self.market = market_kind("live", config.feed.perpetual)
        self.listings: Mapping[str, Listing] = {}
        self.symbols = live_symbols(config)
        self._feed: Feed | None = None
        self._recorder: Recorder | None = None
        self._funding: Funding | None = None
        self._given_up: dict[str, tuple[int, str]] = {}
        """By coin, when its missed trades were last given up, and why."""
        self._unmatched: list[str] = []
        self._followed: Sequence[str] = ()
        self.failures: dict[str, str] = {}
        """The errors of the background tasks that have lately failed, by what each task does."""
        PAUSES.keep_in(store.root / "journals" / "pauses.json")

    @property
    def warnings(self) -> list[str]:
        fault = self._recorder.error if self._recorder else None
        gaps = [
            f"Some trades of {symbol} from before {moment(to_datetime(time))} could not be "
            f"fetched: {cause}"
            for symbol, (time, cause) in self._given_up.items()
            if self._clock.now() - time < _GAP_WARNING_LASTS
        ]
        unpaid = self._funding.problems.values() if self._funding else ()
        return [*filter(None, [fault]), *self._unmatched, *gaps, *unpaid]

    def delistings(self) -> dict[str, int]:
        """The followed contracts whose delisting has been announced, and its time."""
        listed = ((symbol, self.listings.get(symbol)) for symbol in self._followed)
        return {symbol: one.delisting for symbol, one in listed if one and one.delisting}

    def awaited(self, symbols: Iterable[str], close: int) -> list[str]:
        """Those with a funding payment due by this close that is not in the store yet."""
        return self._funding.awaited(self._listed(symbols), close) if self._funding else []

    @property
    def lacking(self) -> Mapping[str, str]:
        """The coins whose candles cannot be had for now, and why."""
        return self.refills.lacking if self._recorder else {}

    async def choose(self, config: Config) -> tuple[str, ...]:
        """The coins to trade under an edited config, or the reason that it cannot be used."""
        symbols = live_symbols(config)
        if (name := source_name(config.feed)) != source_name(self._config.feed):
            raise PennantError(
                f"this service follows {source_name(self._config.feed)}, and two exchanges are "
                f"never spliced; run {name} with another --data folder"
            )
        if symbols != self.symbols or config.feed != self._config.feed:
            feed = open_feed(config.feed)
            try:
                await feed.open(symbols)
            finally:
                await feed.close()
        self.symbols, self._config = symbols, config
        return symbols

    async def open(
        self,
        config: Config,
        followed: Sequence[str],
        state_store: StateStore,
        clock: Clock,
        progress: Progress,
    ) -> tuple[int, int]:
        """Returns the bar close from which to deliver, and the time now."""
        self._config, self._clock = config, clock
        self._feed = feed = open_feed(config.feed, attempts=1, clock=clock)
        self._state_store, self._state, state = state_store, state_store.state, state_store.state
        self._listings_read = asyncio.Event()
        self._followed, self._unmatched, self.failures = followed, [], {}
        self._gone: dict[str, str] = {}
        if state.exchange not in ("", feed.source):
            raise PennantError(
                f"the live service in {self._store.root} followed {state.exchange}, and two "
                f"exchanges are never spliced; use another --data folder for {feed.source}"
            )
        check_market(await asyncio.to_thread(self._store.series), feed.perpetual)
        progress(f"Calling {feed.source}", 0)
        self._leaps = [] if state.inspected else set_back.skipped(state_store.spans())
        now = await self._reach(feed, progress)
        self._clock_read = now is not None
        if now is None:
            now = clock.now()
        elif set_back.is_ahead(state, now):
            log.warning("The journal had run ahead to %s, and is set back", iso(state.followed))
            set_back.set_back(state, now, self._leaps)
            state_store.forget_after(now)
            state.inspected = False
        elif self._leaps:
            set_back.set_back(state, now, self._leaps)

        limit = _PERPETUAL_CATCH_UP if feed.perpetual else TICK_CATCH_UP
        since = _resume_from(state_store, now, limit)
        if feed.perpetual:
            coins = self._listed(followed)
            self._funding = Funding(feed, self._store, coins, clock, self.delistings)
        state.exchange, state.recorded = feed.source, since if followed else 0
        consecutive = isinstance(feed, FullHistory)
        self._recorder = Recorder(self._store, feed.source, followed, state, consecutive)
        self.refills = Refills(feed, self._store, self._recorder, followed, config.feed.max_backoff)
        return since, now

    async def fetch(
        self,
        symbols: Sequence[str],
        start: int,
        end: int,
        progress: Progress,
        bar: int,
        first: bool,
    ) -> None:
        """Put into the store whatever history it lacks and can be had.

        Imported files are checked against it before ticks may be added to them, so for coins that
        have not been fetched before it must come `first`, ahead of the recording.
        """
        assert self._feed and self._recorder
        if candle_length(bar) == MINUTE and any(
            self._config.settings_of(name).data.bar % MINUTE
            for name, entry in self._config.strategies.items()
            if entry.enabled
        ):  # Only ticks can make such bars, and a coin with minutes in their place is refused.
            symbols = [symbol for symbol in symbols if symbol not in self.symbols]
        async with AsyncExitStack() as stack:
            if first or not self._state.inspected:
                await stack.enter_async_context(self._recorder.turn)
            if self._clock_read and not self._state.inspected:
                await asyncio.to_thread(self._repair_store, self._feed.source)
                self._state.inspected = True
            while listed := self._listed(symbols):
                try:
                    wanted = {symbol: [(start, end)] for symbol in listed}
                    return await self.refills.fill(wanted, progress, bar)
                except FeedError:
                    if listed == self._listed(symbols):
                        raise

    async def universe(
        self, strategies: Sequence[Strategy], start: int, end: int, progress: Progress
    ) -> dict[str, Members]:
        """Choose these strategies' universes, and put their members' history into the store."""
        assert self._feed
        terms = strategies, self._config.symbols, start, end, progress
        choose = partial(fill_universe, self._feed, self._store, *terms, fill=self.refills.fill)
        return await outlast(choose, self._config.feed.max_backoff)

    async def learn_listings(self) -> None:
        """Return once the listings have been read since `open`."""
        await self._listings_read.wait()

    async def check_exclusions(self) -> None:
        """Warn of each name in `universe.exclude` that the exchange does not list."""
        assert self._feed
        await self.learn_listings()
        terms = self.listings, enabled(self._config), self._config.symbols
        if (found := unlisted(self._feed, *terms)) != self._unmatched:
            self._unmatched = found
            log.warning("%s", "; ".join(found))

    async def candles(
        self, symbols: Sequence[str], start: int, end: int
    ) -> Mapping[str, pd.DataFrame]:
        """Fetch these coins' one-minute candles. A coin whose request fails is left out."""
        found = {symbol: no_bars() for symbol in symbols if symbol in self._gone}

        async def fetch(symbol: str) -> None:
            assert self._feed
            with suppress(PennantError):
                found[symbol] = await candles_of(self._feed, symbol, start, end)

        await run_all(map(fetch, self._listed(symbols)))
        return found

    async def deliveries(self, since: int) -> AsyncGenerator[Delivery]:
        assert self._feed and self._recorder
        feed, recorder, state = self._feed, self._recorder, self._state
        coins = {symbol: i for i, symbol in enumerate(self._followed)}
        mind = feed.mind if isinstance(feed, Vigilant) else None
        chores: dict[str, Work] = {
            "records ticks": recorder.run,
            "fills gaps": partial(self.refills.run, self.failures),
            "reads the listings": partial(self._watch_listings, feed),
            "fetches funding": self._fetch_funding,
        }
        tasks = [asyncio.create_task(supervise(*chore, self.failures)) for chore in chores.items()]
        try:
            async for batch in feed.follow(self._listed(self._followed), since):
                if self._gone or batch.dropped:
                    self._gone = {**self._gone, **batch.dropped}
                    batch = replace(batch, dropped=self._gone)
                recorder.add(delivery := Delivery(from_feed(batch.ticks, coins), batch))
                lost = batch.lost.items()
                self.refills.want({s: span for s, span in lost if s not in state.halted})
                self._given_up |= {s: (batch.now, why) for s, why in batch.given_up.items()}
                for symbol in batch.stalled:  # It has a warning of its own.
                    self._given_up.pop(symbol, None)
                yield delivery
                if mind:
                    mind(state.held_coins)
                if recorder.overflowed and disk_check(self._store.root).passed:
                    raise StartOver("The store can take ticks again")
        finally:
            for task in tasks:
                task.cancel()

    async def store_through(self, time: int) -> None:
        """Return once the store holds what has been delivered, up to `time` at least."""
        assert self._recorder
        if self._recorder.recorded < time:
            await self._recorder.flush()

    async def close(self) -> None:
        if self._feed:
            # A link that misses its cancellation must not keep the next loop from its exits.
            closing = asyncio.create_task(self._feed.close())
            await asyncio.wait([closing], timeout=_CLOSING_SECONDS)
        if self._recorder:
            await self._recorder.close()
        self._feed = self._recorder = None

    async def _fetch_funding(self) -> None:
        if self._funding:
            await self.learn_listings()
            await self._funding.run(2 * self._config.feed.heartbeat)

    async def _watch_listings(self, feed: Feed) -> None:
        """Read every pair's listing once, and then those of the followed coins, for ever."""
        is_long = isinstance(feed, Paced) or feed.perpetual
        every = _PACED_LISTINGS_EVERY if is_long else _LISTINGS_EVERY
        backoff = Backoff(self._config.feed.max_backoff)
        while True:
            try:
                found = await feed.listings(self._listed(self._followed) if self.listings else ())
            except PennantError as error:
                log.warning("The listings cannot be read, so a halt would go unseen: %s", error)
                await backoff.wait(1)
                continue
            self.listings = {**self.listings, **found}
            ends, now = self.delistings(), self._clock.now()
            self._gone = self._gone | {
                symbol: f"it was delisted at {iso(end)}"
                for symbol, end in ends.items()
                if end <= now
            }
            followed = self.listings.keys() & self._listed(self._followed)
            halted = {symbol for symbol in followed if not self.listings[symbol].trading}
            self._state_store.note_halts(halted, self._clock.now())
            self._listings_read.set()
            backoff.reset()
            due = min([now + every, *(end for end in ends.values() if end > now)])
            while self._clock.now() < due:
                await asyncio.sleep(1)

    def _listed(self, symbols: Iterable[str]) -> list[str]:
        return [symbol for symbol in symbols if symbol not in self._gone]

    async def _reach(self, feed: Feed, progress: Progress) -> int | None:
        """The exchange's time; None if REST cannot say, and a position must not wait for it."""
        hurried = bool(self._state.held_coins) and isinstance(feed, Vigilant)
        while True:
            try:
                async with asyncio.timeout(_GREETING_SECONDS if hurried else None):
                    return await self._greet(feed)
            except (Unreachable, TimeoutError) as error:
                if hurried:
                    log.warning("Going by the trade stream alone: %s", str(error) or "REST is slow")
                    return None
                if not self._state.followed:
                    raise
                # Clients may hold a position, so the API must stay up.
                progress(f"Waiting for the exchange: {error}", 0)
                await asyncio.sleep(self._config.feed.max_backoff / SECOND)

    async def _greet(self, feed: Feed) -> int:
        if not isinstance(feed, Vigilant):  # Such a feed heeds the pauses of its hosts itself.
            try:
                heed_pause()
            except Outage as ban:
                raise Unreachable(str(ban)) from None
        try:
            return await feed.open(self._followed)
        except FeedError as error:
            if isinstance(error, Unreachable) or not self._state.followed:
                raise
            # A coin that was delisted must not keep the others from being followed.
            for symbol in self._followed:
                try:
                    await feed.open([symbol])
                except Unreachable:
                    raise
                except FeedError as refusal:
                    self._gone[symbol] = str(refusal)
            listed = self._listed(self._followed)
            misspelt = not self._state.held_coins and self._gone.keys() - await self._stored()
            if misspelt or not listed:
                raise
        for symbol, cause in self._gone.items():
            log.warning("%s is no longer followed: %s", symbol, cause)
        return await feed.open(listed)

    async def _stored(self) -> set[str]:
        return {series.symbol for series in await asyncio.to_thread(self._store.series)}

    def _repair_store(self, source: str) -> None:
        from pennant.service.migrations import misdated  # It loads pandas, and a replay need not.

        now = self._clock.now() + MINUTE
        suspects = [end for _, end in self._leaps]
        for symbol, stamps in misdated.repair(self._store.root, source, now, suspects).items():
            log.warning("Removed trades of %s misdated to %s", symbol, ", ".join(map(iso, stamps)))


def _resume_from(state_store: StateStore, now: int, catch_up: int) -> int:
    state, group = state_store.state, state_store.group
    bars = [base_bar(strategy.settings.data.bar) for strategy in group.strategies.values()]
    states, bar = [state.strategies[name] for name in group.names], math.lcm(*bars)
    times = [own.reached for own in states]
    times += [watched.origin.watch.clock for own in states for watched in own.watched.values()]
    # A strategy that is new, or was switched off for long, must not cost the others their ticks.
    near = [time for time in times if time > state.recorded - catch_up]
    since = floor(min([state.recorded, *near]), bar)
    if not since or (now - since > catch_up + bar and set(bars) == {MINUTE}):
        return floor(now, bar)
    return since
