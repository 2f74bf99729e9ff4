"""The live loop. It knows only what has been delivered.

Each delivery goes to the exit watcher at once. Each group's decisions follow behind, at their own
pace. A `Loop` runs under one set of strategy settings, and always begins from the journal.
"""

import asyncio
import time
from contextlib import aclosing

from pennant.service.concurrency import run_all
from pennant.service.feeds.clock import Clock
from pennant.service.feeds.protocol import FeedError
from pennant.service.journal.disk import disk_check
from pennant.service.live.checks import LiveChecks
from pennant.service.live.controls import obey
from pennant.service.live.decisions import DecisionPath, Parts
from pennant.service.live.exchange import Exchange
from pennant.service.live.exits import ExitWatcher
from pennant.service.live.fits import Fits
from pennant.service.live.group_runner import GroupRunner
from pennant.service.live.market_data import MarketData
from pennant.service.live.recent import Recent
from pennant.service.live.runner import Runner
from pennant.service.live.state_store import StateStore
from pennant.service.live.universes import Universes
from pennant.service.live.warm_up import WarmUp
from pennant.service.patience import PatientCaller
from pennant.service.publishing.publisher import Context, Publisher
from pennant.service.state.strategy_group import Closing, StrategyGroup
from pennant.strategy.forecasting.walk_forward import forecast_settings
from pennant.strategy.times import SECOND

_PULSE_SECONDS = 0.25
"""Between snapshots. An event is shown at once."""
_BLIND_SECONDS = 5
"""How long an exit that is due waits for a feed that is behind to bring the price."""
_MOST_PATIENCE_SECONDS = 30


class Loop:
    def __init__(self, exchange: Exchange, symbols: tuple[str, ...], context: Context) -> None:
        self._exchange, self._context = exchange, context
        self._state_store = state_store = StateStore(
            context.journal, exchange.market, context.config, symbols
        )
        self._clock = clock = Clock(state_store.state.clock_offset)
        self._universes = universes = Universes(exchange, state_store, clock.now)
        self.followed = _followed(state_store, universes, symbols, context.config().symbols)
        self._market = market = MarketData(self.followed, clock, context, state_store.mark)
        self._exits = ExitWatcher(state_store, market)
        state_store.timely = lambda: (now := clock.now(), market.timely(now))
        self._checks = checks = LiveChecks(exchange, state_store.state, market, context)
        warm_up = WarmUp(exchange, state_store, universes, context)
        parts = Parts(context, exchange, state_store, market, checks, warm_up, self._moved)
        self._fits = self._models()
        self._paths = [self._path(group, symbols, parts) for group in state_store.group.groups]
        self._runners = {name: one for path in self._paths for name, one in path.runners.items()}
        warm_up.runners = self._runners
        self._publisher = Publisher(state_store, exchange.market, context)
        self._publish()

    async def run(self) -> None:
        try:
            await run_all([self._trade(), self._pulse(), *(f.run() for f in self._fits.values())])
        except asyncio.CancelledError:  # After an error, the journal's last entry is the sound one.
            self._state_store.commit(always=True)
            raise
        finally:
            await self._exchange.close()

    def _path(self, group: StrategyGroup, symbols: tuple[str, ...], parts: Parts) -> DecisionPath:
        context, runners = self._context, []
        # A plug-in that hangs must leave the others of its group the time to buy.
        seconds = min(context.config().signals.max_lag / SECOND / 4, _MOST_PATIENCE_SECONDS)
        caller = PatientCaller(seconds)
        for name, strategy in group.strategies.items():
            fits = None
            if strategy.uses_forecasts:
                fits = self._fits[forecast_settings(strategy.settings)]
            held = tuple(sorted(self._state_store.state.coins_of(name)))
            coins = held or symbols if isinstance(strategy.rule, Closing) else symbols
            runners.append(Runner(strategy, coins, Recent.empty(strategy, held, 0), fits, caller))
        return DecisionPath(GroupRunner(group, self._state_store, caller), runners, parts)

    def _models(self) -> dict[str, Fits]:
        """Make each model's fits, by its settings. Those with capital wait for none without it."""
        group, context, found = self._state_store.group, self._context, dict[str, Fits]()
        terms = context.store, self._exchange.store_through, context.snapshots.measures
        for strategy in sorted(
            group.strategies.values(),
            key=lambda one: (not group.capital.get(one.name), one.settings.data.bar),
        ):
            key = forecast_settings(strategy.settings)
            if strategy.uses_forecasts and key not in found:
                found[key] = Fits(*terms, ahead=list(found.values()))
        return found

    async def _trade(self) -> None:
        try:
            since = await self._open()
            tasks = [self._universes.run(self.followed), *(path.run() for path in self._paths)]
            if self.followed:  # Otherwise it starts over as soon as a universe has been chosen.
                mend = self._exits.mend(self._exchange.candles, self._clock.now)
                tasks = [self._follow(since), mend, *tasks]
            await run_all(tasks)
        except FeedError as error:
            # No price will come again, but the clock can still sell.
            self._checks.feed_error = str(error)
            while self._must_stay_up:
                await asyncio.sleep(_PULSE_SECONDS)
            raise

    async def _open(self) -> int:
        """Pick up where the journal left off. Returns the close from which ticks will come."""
        state_store, state = self._state_store, self._state_store.state

        def report(stage: str, done: float) -> None:
            for runner in self._runners.values():
                runner.report(stage, done)

        since, now = await self._exchange.open(
            self._context.config(), self.followed, state_store, self._clock, report
        )
        state.clock_offset = self._clock.offset
        if state.followed and any(own.reached for own in state.strategies.values()):
            state_store.mark(min(state.followed, now), now, "downtime")
        state_store.open(since)
        for path in self._paths:
            path.begin(since)
        if self.followed:
            self._exits.begin(since, now)
        self._publish()
        return since

    async def _follow(self, since: int) -> None:
        clock, state_store = self._clock, self._state_store
        async with aclosing(self._exchange.deliveries(since)) as deliveries:
            async for delivery in deliveries:
                clock.notice_sleep(self._context.config().signals.max_lag)
                self._exits.take(delivery)
                state_store.state.clock_offset = clock.offset
                if state_store.announcer.events:
                    self._publish()
                self._wake()

    async def _pulse(self) -> None:
        exits, market, checks, context = self._exits, self._market, self._checks, self._context
        while True:
            await asyncio.sleep(_PULSE_SECONDS)
            self._clock.notice_sleep(max_lag := context.config().signals.max_lag)
            checks.disk = disk_check(context.store.root)
            context.journal.tend()
            now = self._clock.now()
            obey(self._state_store, context, now)
            if market.started:
                market.mind_the_lag()
            behind = time.monotonic() - market.behind_since if market.behind_since else 0
            if market.started or behind > _BLIND_SECONDS:
                exits.check(blind=behind > _BLIND_SECONDS)
            if market.started:
                self._state_store.let_go(market.batch.dropped, now)
                self._state_store.withdraw_from(checks.unavailable, now, "stale_coin")
                self._wake()
            # A start has as long to catch up as a running feed has to fall behind.
            settled = now - market.started > max_lag if market.started else behind > _BLIND_SECONDS
            if settled and market.lag(now) > max_lag:
                self._state_store.withdraw(now, "stale_feed")
            self._publish()

    def _wake(self) -> None:
        for path in self._paths:
            path.due.set()
            for runner in path.runners.values():
                if runner.fits and not self._checks.lacks_funding(runner, path.closable):
                    runner.fits.allow(path.closable)

    def _moved(self) -> None:
        """A group has made a step."""
        self._exits.after_step(min(path.needs_from for path in self._paths))
        self._publish()

    def _publish(self) -> None:
        checks = self._checks
        self._publisher.publish(
            self._clock.now(),
            lambda name: checks.health(self._runners[name]),
            [*self._exchange.warnings, *filter(None, [self._universes.error]), *checks.warnings],
            list(checks.unread(self._state_store.state.held_coins)),
            checks.unavailable,
            [runner.recent.base for runner in self._runners.values()],
            self._exchange.listings,
        )

    @property
    def _must_stay_up(self) -> bool:
        """Whether clients hold a position or a bid, or a sell may not have reached them or disk."""
        state_store, now = self._state_store, self._clock.now()
        return bool(self._context.journal.error) or any(
            own.held or state_store.announcer.orders(name, now) or own.standing_bids(now)
            for name, own in state_store.state.strategies.items()
        )


def _followed(
    state_store: StateStore, universes: Universes, symbols: tuple[str, ...], named: tuple[str, ...]
) -> tuple[str, ...]:
    """A coin that was dropped from the settings or the universe is followed while it is held."""
    coins = set(named)
    for name, strategy in state_store.group.strategies.items():
        coins |= universes.coins(name) if strategy.settings.universe.top else set(symbols)
        coins |= state_store.state.coins_of(name)
    return tuple(sorted(coins))
