"""From closed bars to decisions, for one group. It follows behind the exits, and may wait."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from pennant.service.concurrency import run_all
from pennant.service.feeds.clock import StartOver
from pennant.service.history import StoredHistory
from pennant.service.live.checks import LiveChecks
from pennant.service.live.exchange import Exchange
from pennant.service.live.group_runner import GroupRunner, StepInput
from pennant.service.live.market_data import MarketData
from pennant.service.live.recent import Recent
from pennant.service.live.runner import Lacking, Runner
from pennant.service.live.state_store import StateStore
from pennant.service.live.terms import FUNDING_KNOWN, CatchUp, StepTerms
from pennant.service.live.ticks import NO_TICKS, TickBuffer, Ticks
from pennant.service.live.warm_up import WarmUp
from pennant.service.progress import silent
from pennant.service.publishing.close_summary import last_prices
from pennant.service.publishing.publisher import Context
from pennant.strategy.driver import Chunk
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.walk_forward import fit_time
from pennant.strategy.plugins.checks import SERVICE, Check, all_pass, yes_no
from pennant.strategy.times import HOUR, MINUTE, SECOND, ceil, floor

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10
"""After a failure. A warm-up that keeps failing waits longer each time, up to six times this."""
_FUNDING_POLL_SECONDS = 0.1
_WARM_UP_PATIENCE_SECONDS = 30
"""How long a strategy that is ready waits for another of its group."""
_NO_FUNDING = yes_no(
    FUNDING_KNOWN, False, "The funding payments of this close are not known yet", "funding", SERVICE
)


@dataclass(frozen=True)
class Parts:
    """The parts of the live loop that all its groups share."""

    context: Context
    exchange: Exchange
    state_store: StateStore
    market: MarketData
    checks: LiveChecks
    warm_up: WarmUp
    moved: Callable[[], None]
    """To be called after each step."""


class DecisionPath:
    def __init__(self, group_runner: GroupRunner, runners: list[Runner], parts: Parts) -> None:
        self._group_runner, self._parts = group_runner, parts
        self.runners = {runner.strategy.name: runner for runner in runners}
        self._bar = math.gcd(*(runner.recent.base.bar for runner in runners))
        self._reached = self._refills = 0
        self._first_ready = math.inf
        self._turn = asyncio.Lock()
        self.due = asyncio.Event()
        """Set it whenever there may be something to do."""

    @property
    def needs_from(self) -> int:
        """The time of the oldest tick that this group may still read."""
        return min(runner.recent.reached for runner in self.runners.values())

    @property
    def closable(self) -> int:
        """The last close whose base bar is final."""
        grace = self._parts.context.config().signals.grace
        return floor(self._parts.market.until - grace, self._bar)

    def begin(self, since: int) -> None:
        self._reached = since
        for name, runner in self.runners.items():
            coins = sorted(self._parts.state_store.state.coins_of(name))
            runner.recent = Recent.empty(runner.strategy, coins, since)

    async def run(self) -> None:
        await run_all([*map(self._warm_up, self.runners.values()), self._keep_deciding()])

    async def _warm_up(self, runner: Runner) -> None:
        """Try until it works. A failure stops only this strategy, which is stale meanwhile."""
        parts, since, wait = self._parts, self._reached, _RETRY_SECONDS
        while runner.stage:
            try:
                async with self._turn:
                    runner.warming, now = True, self._reached
                    if now > since:  # The group has gone on without it.
                        parts.state_store.rebase(runner.strategy.name, now)
                await parts.warm_up.run(runner, now)
                async with self._turn:
                    await self._join(runner, missed=self._reached > now)
                runner.lacking = False
            except Lacking as lack:
                runner.stage, runner.error, runner.lacking = str(lack), None, True
            except PennantError as error:
                runner.error = str(error)
            runner.warming = False
            self.due.set()
            if runner.stage:
                await asyncio.sleep(wait)
                wait = min(2 * wait, 6 * _RETRY_SECONDS)

    async def _join(self, runner: Runner, missed: bool) -> None:
        """Bring a warmed-up strategy into its group, and show its forecasts without deciding."""
        parts, settings, name = self._parts, runner.strategy.settings, runner.strategy.name
        await self._load(runner)
        own, closed = parts.state_store.state.strategies[name], runner.recent.closed
        if missed and own.decided < closed:
            own.decided, own.pending_decision = (
                closed,
                "decision" if runner.strategy.rule.catches_up else "",
            )
        in_effect = ceil(fit_time(settings, closed) + settings.model.delay, settings.data.bar)
        await self._step(NO_TICKS, 0, {name: in_effect})
        runner.stage = runner.error = None
        self._first_ready = min(self._first_ready, time.monotonic())
        parts.moved()

    async def _load(self, runner: Runner) -> None:
        parts = self._parts
        await parts.exchange.store_through(self._reached)
        held = parts.state_store.state.coins_of(runner.strategy.name)
        runner.recent = await asyncio.to_thread(runner.load, parts.context.store, held)

    async def _keep_deciding(self) -> None:
        while True:
            await self.due.wait()
            self.due.clear()
            if self._patient and any(runner.warming for runner in self.runners.values()):
                continue
            try:
                async with self._turn:
                    await self._decide()
            except PennantError as error:
                for runner in self.runners.values():
                    runner.error = str(error)
                await asyncio.sleep(_RETRY_SECONDS)
                self.due.set()
            else:
                for runner in self._ready:
                    runner.error = None

    async def _decide(self) -> None:
        parts = self._parts
        await self._make_up_downtime()
        await self._read_refills()
        while self._reached < self.closable:
            span = ceil(HOUR, self._bar)
            end = min(self.closable, floor(self._reached, span) + span)
            if (start := self.needs_from) < parts.market.ticks.whole_from:
                raise StartOver("Too many ticks were waiting for a decision")
            firsts = {r.strategy.name: r.recent.closed + 1 for r in self._ready}
            await self._await_funding(end)
            await self._step(parts.market.ticks.copy(start, end), end, firsts)
            self._reached = end
            parts.moved()
            delay = (parts.market.clock.now() - end) / SECOND
            parts.context.snapshots.measures.decision_delay.observe(delay)
        if any(map(self._can_catch_up, self._ready)):
            await parts.exchange.refills.settle()
        await self._read_refills()
        if pending_decision := {
            r.strategy.name: r.recent.closed for r in self._ready if self._can_catch_up(r)
        }:
            await self._step(NO_TICKS, self._reached, pending_decision, catching_up=True)
            parts.moved()

    async def _await_funding(self, close: int) -> None:
        """Wait a moment for the payments of a close at which any strategy decides.

        A backtest sizes its orders by the equity after them. One that comes later is charged then.
        """
        parts, ready = self._parts, self._ready
        if all(close % runner.strategy.settings.data.bar for runner in ready):
            return
        held = set().union(*map(parts.state_store.state.coins_of, self.runners))
        coins = held.union(*(runner.symbols for runner in ready if runner.reads_funding))
        deadline = close + parts.context.config().signals.max_lag // 2
        while parts.checks.awaited(coins, close) and parts.market.clock.now() < deadline:
            await asyncio.sleep(_FUNDING_POLL_SECONDS)
        for name in self.runners if parts.exchange.awaited(held, close) else ():
            parts.state_store.mark(close, close, "late_funding", name)

    async def _read_refills(self) -> None:
        """Load the bars again if the store has gained some that no delivery brought."""
        parts = self._parts
        count = await parts.exchange.refills.landed(self._reached, self._refills)
        if count > self._refills:
            self._refills = count
            for runner in self._ready:
                await self._load(runner)
                if runner.fits:
                    runner.fits.read_again()
            await self._step(NO_TICKS, 0, {r.strategy.name: r.recent.closed for r in self._ready})
            parts.moved()

    async def _make_up_downtime(self) -> None:
        """Take the books through a downtime too long to be had as ticks, from stored candles."""
        parts, until, chunks = self._parts, self._reached, {}
        state = parts.state_store.state
        states = [state.strategies[name] for name in self._group_runner.group.names]
        behind = [one.reached for one in states if 0 < one.reached < until and not one.is_flat]
        if not behind:
            return
        coins = sorted({coin for own in states for coin in own.coins})
        await parts.exchange.fetch(coins, floor(min(behind), MINUTE), until, silent, MINUTE, False)
        history = await asyncio.to_thread(StoredHistory, parts.context.store)
        for name, runner in self.runners.items():
            bar = runner.strategy.settings.data.bar
            market = await asyncio.to_thread(history.market, coins, bar, min(behind), until + 1)
            nothing = Forecasts.blank(market.symbols, bar, 0, 0)
            chunks[name] = Chunk(runner.seen(runner.recent), nothing, history.tape(market))
        await self._group_runner.step(
            StepInput(chunks, until, terms=StepTerms(halted=state.halts(until)))
        )
        parts.moved()

    def _can_catch_up(self, runner: Runner) -> bool:
        parts, name, closed = self._parts, runner.strategy.name, runner.recent.closed
        states, now = parts.state_store.state.strategies, parts.market.clock.now()
        own, pending_decision = states[name], states[name].pending_decision
        # A coin is back. Bids that rest are left alone, as they are renewed at the next close.
        back = own.left_out and set(own.left_out) - self._unavailable(runner.recent, name)
        loaded = self._refills == parts.exchange.refills.count
        if back and loaded and not own.books.published.bids:
            pending_decision = "decision"
        if not pending_decision or floor(now, runner.recent.market.bar) != closed:
            return False
        # One coin whose trades come late vetoes the buys, but must not hold up the sells.
        if now - parts.market.until > parts.context.config().signals.max_lag:
            return False
        # Withdrawn bids can still fill in their last bar, which must be read first.
        if name in own.withdrawn or parts.checks.lacks_funding(runner, closed):
            return False
        if pending_decision == "sizes":
            return self._is_settled(now)
        return pending_decision == "decision" or (
            parts.state_store.risk.trading == "on"
            and all_pass(parts.checks.vetoes(runner, closed, catching_up=True))
        )

    def _is_settled(self, now: int) -> bool:
        """Whether the group's books have the cash of the bids and positions just given up."""
        states = self._parts.state_store.state.strategies
        return not any(
            own.withdrawn
            or own.published_sells
            or any(p.sell and now - p.sell.time < 2 * MINUTE for p in own.books.published.positions)
            for own in (states[name] for name in self._group_runner.group.names)
        )

    async def _step(
        self, ticks: Ticks, until: int, firsts: dict[str, int], catching_up: bool = False
    ) -> None:
        """Close the bars up to `until`, and decide at each strategy's closes from its first."""
        parts, recents, chunks = self._parts, {}, {}
        followed, gone = parts.market.followed, list(parts.checks.unavailable)
        (buffer := TickBuffer(followed)).add(ticks)
        # This is asked before the payments are loaded, so that none can slip in between.
        unpaid = {n for n, one in self.runners.items() if parts.checks.lacks_funding(one, until)}

        def vetoes(name: str, close: int) -> list[Check]:
            found = parts.checks.vetoes(self.runners[name], close, catching_up)
            return [*found, _NO_FUNDING] if name in unpaid else found

        for runner in self.runners.values():
            runner.deciding_since = time.monotonic()
        try:
            for name, runner in self.runners.items():
                recent = await asyncio.to_thread(runner.recent.extended, ticks, followed, until)
                first, old = firsts.get(name, recent.market.end), recent
                terms = parts.context.store, self._patience(runner), gone
                recent, forecasts = await runner.forecast(recent, first, *terms)
                if recent is not old and recent.imported != old.imported:
                    parts.state_store.mark(first, recent.closed, "side_series", name)
                if runner.fits and runner.fits.error and not forecasts.fit_times.all():
                    parts.state_store.mark(first, recent.closed, "no_fit", name)
                recents[name] = recent
                chunks[name] = Chunk(runner.seen(recent), forecasts, recent.tape(buffer.of_coin))
            now = parts.market.clock.now()
            again = {
                n: CatchUp(now, last_prices(recents[n].base, HOUR)) for n in firsts if catching_up
            }
            halted = parts.state_store.state.halts(now)
            unavailable = set(gone).union(*(self._unavailable(recents[n], n) for n in recents))
            step_terms = StepTerms(parts.exchange.listings, unavailable, again, halted)
            await self._group_runner.step(StepInput(chunks, until, vetoes, step_terms))
            for name, recent in recents.items():
                self.runners[name].recent = recent
        finally:
            for runner in self.runners.values():
                runner.deciding_since = None

    def _unavailable(self, recent: Recent, name: str) -> set[str]:
        """A coin that is back stays among these until it has traded, as its last price is old."""
        left_out, base = self._parts.state_store.state.strategies[name].left_out, recent.base
        gone = self._parts.checks.unavailable.keys()
        if silent := set(left_out).intersection(base.symbols) - gone:
            silent -= last_prices(base, base.bar).keys()
        return silent | gone

    def _patience(self, runner: Runner) -> float | None:
        """Seconds to wait for a late fit: few, if a sell or another strategy is waiting too."""
        if len(self.runners) == 1 and not runner.strategy.rule.catches_up:
            return None
        return self._parts.context.config().signals.max_lag / SECOND / 4

    @property
    def _patient(self) -> bool:
        """Whether to wait for a strategy that is warming up. Resting bids cut the wait short.

        Only a step sees that a bid has filled, and until then no exit is watched for it.
        """
        parts, states = self._parts, self._parts.state_store.state.strategies
        waited = parts.market.clock.now() - parts.market.started
        resting = any(states[name].books.published.bids for name in self._group_runner.group.names)
        if resting and waited > parts.context.config().signals.max_lag:
            return False
        return time.monotonic() < self._first_ready + _WARM_UP_PATIENCE_SECONDS

    @property
    def _ready(self) -> list[Runner]:
        return [runner for runner in self.runners.values() if not runner.stage]
