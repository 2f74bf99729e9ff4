"""The one loop behind live, replays and the demo. It knows only what has been delivered.

Two paths share the trader. Each delivery moves the open positions on at once. Closing a bar,
forecasting and deciding follow behind, and may wait for a fit without holding up an exit.
A `Loop` runs under one set of strategy settings, and always begins from the journal.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from pennant.strategy.outlook import Outlook, outlook_memory

from pennant.service.concurrency import run_all
from pennant.service.config.schema import Config
from pennant.service.feeds.protocol import FeedError
from pennant.service.live import view
from pennant.service.live.board import Board, Snapshot
from pennant.service.live.condition import (
    Condition,
    feed_check,
    feed_warnings,
    journal_check,
    live_condition,
    on_time,
    short_history,
    unread,
)
from pennant.service.live.disk import disk_check
from pennant.service.live.exit_path import ExitPath
from pennant.service.live.fits import Fits
from pennant.service.live.journal import Journal
from pennant.service.live.recent import Recent
from pennant.service.live.source import Source, StartOver
from pennant.service.live.trader import Trader
from pennant.service.live.view import Evidence
from pennant.service.live.warm_up import first_forecast, load_libraries, paper_books
from pennant.service.store import Store
from pennant.service.workers.worker import Worker
from pennant.strategy.checks import Check
from pennant.strategy.engine import warm_up_start
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.walk_forward import fit_time, fit_times, history_start
from pennant.strategy.gates import gates
from pennant.strategy.market import Market
from pennant.strategy.times import HOUR, SECOND, ceil, floor, iso

log = logging.getLogger(__name__)

_PULSE_SECONDS = 0.25
_BLIND_SECONDS = 5
"""How long an exit that is due waits for a feed that is behind to bring the price."""
_STUCK_SECONDS = 60
_RETRY_SECONDS = 10


class Loop:
    def __init__(
        self,
        source: Source,
        store: Store,
        symbols: tuple[str, ...],
        config: Callable[[], Config],
        journal: Journal,
        board: Board,
        keep_edit: Callable[[], None] | None = None,
    ) -> None:
        """With `keep_edit` the settings are on trial, and it is called once they have warmed up."""
        self._keep_edit = keep_edit
        self._source, self._store, self._symbols = source, store, symbols
        self._config, self._settings, self._board = config, config().strategy, board
        self._live, self._bar = source.end is None, self._settings.data.bar
        self._journal, self._trader = journal, Trader(journal, source.market, config)
        self._ledger = ledger = self._trader.ledger
        # A coin that was dropped from the settings is followed for as long as it is held.
        held = {leg.symbol for trade in ledger.open_trades for leg in trade.position.legs}
        self._followed = (*symbols, *sorted(held - set(symbols)))
        self._recent = Recent.empty(self._settings, symbols)
        nothing = self._recent.market
        self._exits = ExitPath(
            self._trader, self._followed, nothing, config, board.measures, self._live
        )
        self._worker = Worker("fitting")
        self._fits = Fits(self._worker, source, store, symbols, self._settings, board.measures)
        self._evidence = Evidence.of(self._trader.engine, ledger.decided, nothing, None)
        self._disk = disk_check(store.root)

        self._stage: str | None = "Starting"
        self._warm_until = 0
        self._fault: str | None = None
        self._deciding_since: float | None = None
        self._wall_lead = time.time_ns() - time.monotonic_ns()
        guess = time.time_ns() + ledger.clock_offset
        self._set_clock(guess if self._live else max(ledger.followed, source.start))
        self._bars_due = asyncio.Event()
        self._logged = ""
        self._publish()

    async def run(self) -> None:
        """Until it is cancelled: a market that has ended is still served."""
        try:
            await run_all([self._trade(), self._fits.run(), self._pulse()])
        except asyncio.CancelledError:  # After an error, the journal's last entry is the sound one.
            self._trader.commit(always=True)
            raise
        finally:
            self._worker.stop()
            await self._source.close()

    async def _trade(self) -> None:
        if self._ledger.finished:
            await self._show_the_end()
        elif self._live:
            await self._trade_live()
        else:
            since = await self._open()
            await self._warm_up(since)
            await self._follow(since)
            self._trader.finish(self._now)
            self._weigh_evidence()
            await self._worker.retire()

    async def _trade_live(self) -> None:
        try:
            since = await self._open()
            mend = self._exits.mend(self._source.candles, lambda: self._now)
            await run_all([self._follow(since), self._keep_deciding(since), mend])
        except FeedError as error:
            # No price will come again, but the apex can still sell by the clock.
            self._fault = str(error)
            while self._must_stay_up:
                await asyncio.sleep(_PULSE_SECONDS)
            raise

    async def _open(self) -> int:
        """Pick up where the journal left off. Returns the close from which ticks will come."""
        ledger, trader = self._ledger, self._trader
        since, now = await self._source.open(self._config(), self._followed, trader, self._report)
        self._set_clock(now)
        text = f"{self._settings.model_dump_json()}{self._symbols}"
        basis = hashlib.sha256(text.encode()).hexdigest()[:16]
        if ledger.basis not in ("", basis):
            trader.mark(ledger.decided, now, "settings")
        if self._live and ledger.followed:
            trader.mark(min(ledger.followed, now), now, "downtime")
            trader.resume(now)
        if basis != ledger.basis or since > ledger.decided or not ledger.warm:
            trader.rebase(basis, since)
        self._exits.begin(since, now)
        self._publish()
        return since

    # The exit path.

    async def _follow(self, since: int) -> None:
        async with aclosing(self._source.deliveries(since)) as deliveries:
            async for delivery in deliveries:
                self._notice_sleep()
                self._set_clock(delivery.now)
                self._exits.take(delivery, self._now)
                self._fits.allow(self._source.fit_horizon(self._closable))
                if self._live:
                    self._ledger.clock_offset = delivery.now - time.time_ns()
                    self._publish()
                    self._bars_due.set()
                else:  # A stored market can wait, so it never gets ahead of the decisions.
                    await self._close_bars()
                    self._publish()

    async def _pulse(self) -> None:
        exits = self._exits
        while True:
            await asyncio.sleep(_PULSE_SECONDS)
            self._notice_sleep()
            if self._live:
                self._disk = disk_check(self._store.root)
                self._journal.tend()
                if exits.started:
                    exits.mind_the_lag(self._now)
                    exits.look_ahead(self._now)
                if exits.behind_since and time.monotonic() - exits.behind_since > _BLIND_SECONDS:
                    self._trader.sell_if_due(self._now)
            self._publish()

    # The decision path.

    async def _keep_deciding(self, since: int) -> None:
        while True:
            try:
                if self._stage:
                    await self._warm_up(since)
                await self._close_bars()
                if await self._source.refilled(closed := self._recent.closed):
                    whole = await asyncio.to_thread(self._recent.loaded, self._store, closed)
                    self._recent = replace(self._recent, market=whole.market)
            except PennantError as error:
                if not self._must_stay_up:
                    raise
                self._fault = str(error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._fault = None
                await self._bars_due.wait()
                self._bars_due.clear()

    @property
    def _must_stay_up(self) -> bool:
        """Clients hold a position, or its sell may not have reached them or the disk."""
        if not self._live or self._keep_edit:
            return False
        standing = self._now < self._trader.stands_until(self._now)
        return bool(self._ledger.held or standing or self._journal.error)

    async def _warm_up(self, since: int) -> None:
        settings, store, symbols = self._settings, self._store, self._symbols
        first = warm_up_start(settings, since) if not self._ledger.warm else since
        oldest = min(history_start(settings, first), first - outlook_memory(settings))
        await self._source.fetch(symbols, oldest - self._bar, since, self._report)
        await run_all([self._warm_books(since), asyncio.to_thread(load_libraries, len(symbols))])

        self._report("Fitting the model", 0)
        self._recent = await asyncio.to_thread(self._recent.loaded, store, since)
        self._fits.skip_to(fit_time(settings, since))
        self._fits.allow(self._source.fit_horizon(self._closable))
        # There is nothing to decide yet, but there are forecasts to show.
        in_effect = fit_time(settings, since) + settings.model.delay
        await self._forecast(self._recent, ceil(in_effect, self._bar))
        self._stage = None
        if self._keep_edit:
            self._keep_edit()
            self._keep_edit = None
        self._weigh_evidence()

    async def _warm_books(self, since: int) -> None:
        if self._ledger.warm:
            return
        job = partial(
            paper_books, self._store, self._symbols, self._settings, self._config().compute, since
        )
        report = partial(self._report, "Working out the guard's paper record")
        if gates(self._settings):
            report(0)
            self._trader.adopt(await self._worker.run(job, report))
        else:
            self._trader.adopt(replace(self._ledger.books, trades=[], record=[]))
        self._exits.follow()

    async def _close_bars(self) -> None:
        exits = self._exits
        while (start := self._recent.closed) < self._closable:
            end = min(self._closable, start + ceil(HOUR, self._bar))
            self._deciding_since = time.monotonic()
            if start < exits.ticks.whole_from:
                raise StartOver("Too many ticks were waiting for a decision")
            ticks = exits.ticks.copy(start, end)
            recent = await asyncio.to_thread(self._recent.extended, ticks, exits.candles, end)
            outlook = await self._forecast(recent, start + self._bar)
            outlook.buyable[:, [coin in exits.news.dropped for coin in outlook.symbols]] = False
            self._trader.decide(outlook, exits.follow, exits.until, self._vetoes)
            self._deciding_since = None
            exits.forget_before(end)
            if self._fits.error and not outlook.forecasts.fit_times.all():
                self._trader.mark(start, end, "no_fit")
            self._weigh_evidence()
            if self._live:
                self._board.measures.decision_delay.observe((self._now - end) / SECOND)

    async def _forecast(self, recent: Recent, first: int) -> Outlook:
        due = fit_times(self._settings, first, recent.market.end)
        while True:
            models = await self._fits.wait_for(due)
            # After the fit, which may have seen a side series that is newer than those held here.
            before, recent = recent, await asyncio.to_thread(recent.with_side_series, self._store)
            if recent is before:
                break
            log.info("Picked up newly imported side series")
            self._trader.mark(first, recent.closed, "side_series")
            if _side_names(before.market) - _side_names(recent.market):
                self._fits.start_over(due[0])
        self._recent, outlook = await asyncio.to_thread(recent.forecast, models, first)
        self._warm_until = 0
        if not outlook.forecasts.fit_times[-1] and not self._fits.error:
            self._warm_until = first_forecast(recent.market, self._settings, recent.closed)
        return outlook

    def _vetoes(self, close: int) -> list[Check]:
        if not self._live:
            return []
        self._notice_sleep()
        config, now, exits = self._config(), self._now, self._exits
        lateness = feed_check(config, max(exits.news.lateness.values(), default=0))
        timely = on_time(config, close, now, exits.started)
        return [timely, lateness, self._disk, journal_check(self._journal)]

    async def _show_the_end(self) -> None:
        self._recent = await asyncio.to_thread(
            self._recent.loaded, self._store, self._ledger.decided
        )
        log.info("This replay has run before; add --fresh to run it again")

    # What clients see.

    def _weigh_evidence(self) -> None:
        recent = self._recent
        self._evidence = Evidence.of(
            self._trader.engine, recent.closed, recent.market, recent.forecasts
        )
        self._publish()

    def _publish(self) -> None:
        self._trader.commit()
        now, condition, recent = self._now, self._condition(), self._recent
        warnings = [*self._board.warnings.values(), *filter(None, [self._source.warning])]
        warnings += feed_warnings(self._exits.news)
        signals = view.signals(
            self._trader,
            self._config(),
            self._source.market,
            now,
            condition,
            self._evidence,
            warnings,
        )
        self._board.post(Snapshot(signals, condition.cause, recent.market, recent.forecasts))
        if (topic := (condition.cause or condition.status).partition(":")[0]) != self._logged:
            self._logged = topic
            well = "Finished" if self._ledger.finished else "Ready"
            level = logging.WARNING if condition.status == "stale" else logging.INFO
            log.log(level, "%s", condition.cause or f"{well} at {iso(floor(now, SECOND))}")

    def _condition(self) -> Condition:
        if self._ledger.finished:
            return Condition("finished")
        now, condition, exits, held = self._now, Condition("ok"), self._exits, self._ledger.held
        lag = exits.lag(now) if self._live and exits.started else None
        if self._fault:
            cause = f"Buys are paused because of an error: {self._fault}"
            return Condition("stale", cause, lag=lag)
        if self._stage:
            return Condition("warming_up", self._stage, lag=lag)
        if lag is not None:
            config = self._config()
            condition = live_condition(
                config, now, lag, exits.news, self._fits, self._disk, self._journal
            )
            if blind := unread(exits.news, held.weights if held else ()):
                return replace(condition, status="stale", cause=blind)
            busy = time.monotonic() - self._deciding_since if self._deciding_since else 0
            if busy > _STUCK_SECONDS and not condition.cause:
                cause = f"Buys are paused because no decision has been made: for {busy:.0f}s"
                return replace(condition, status="stale", cause=cause)
        if self._warm_until and not condition.cause:
            cause = short_history(now, self._warm_until)
            return replace(condition, status="warming_up", cause=cause)
        return condition

    def _report(self, stage: str, done: float) -> None:
        self._stage = f"{stage}: {done:.0%}" if done else stage

    # Time.

    def _set_clock(self, now: int) -> None:
        self._clock = now, time.monotonic_ns()

    def _notice_sleep(self) -> None:
        """The steady clock stops while a machine is suspended, so old trades would look new."""
        before, self._wall_lead = self._wall_lead, time.time_ns() - time.monotonic_ns()
        if self._live and self._wall_lead - before > self._config().signals.max_lag:
            raise StartOver("This machine has slept, or its clock has jumped")

    @property
    def _now(self) -> int:
        now, read_at = self._clock
        return now + (time.monotonic_ns() - read_at if self._live else 0)

    @property
    def _closable(self) -> int:
        """The last close whose bar is final. A replay decides nothing at its very end."""
        if self._source.end is None:
            return floor(self._exits.until - self._config().signals.grace, self._bar)
        return floor(min(self._exits.until, self._source.end - 1), self._bar)


def _side_names(market: Market) -> set[tuple[str, str | None]]:
    return {(series.name, series.symbol) for series in market.side_series}
