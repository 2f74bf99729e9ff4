"""The loop of a replay and of the demo. A stored market can wait for its decisions."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence

from pennant.service.backtests.run import Workbench
from pennant.service.concurrency import run_all
from pennant.service.live.controls import obey
from pennant.service.live.group_runner import GroupRunner
from pennant.service.live.state_store import StateStore
from pennant.service.patience import PatientCaller
from pennant.service.publishing.health import TOO_LITTLE_HISTORY, Finding, StrategyHealth, paused
from pennant.service.publishing.publisher import Context, Publisher
from pennant.service.replay.cursor import Range, ReplayCursor
from pennant.service.replay.source import HURRY, Replay
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, SECOND, ceil

log = logging.getLogger(__name__)

_PULSE_SECONDS = 0.25
_STEP_SECONDS = 0.05
_STRIDE = 7 * DAY
"""Played at a time at full speed, as copying, saving and publishing cost more than deciding."""
_STRIDE_BARS = 7 * 24
"""Bars under an hour have a shorter stride, of whole days, so that an edit does not wait long."""


class ReplayLoop:
    """A replay's loop. It runs under one set of settings, and always begins from the journal."""

    def __init__(self, replay: Replay, symbols: tuple[str, ...], context: Context) -> None:
        self._replay, self._context, self.followed = replay, context, symbols
        self._state_store = StateStore(context.journal, replay.market, context.config, symbols)
        self._needs = dict(replay.needs)
        self._playing: list[ReplayCursor] = []
        self._now = max(self._state_store.state.followed, replay.start)
        self._stage: str | None = "Starting"
        self._wall, self._last_sold = time.monotonic(), list[int]()
        self._errors: dict[str, str] = {}
        self._publisher = Publisher(self._state_store, replay.market, context)
        self._publish()

    async def run(self) -> None:
        """Run until cancelled. A market that has ended is still served."""
        cursors = self._playing = await self._cursors()
        try:
            await run_all([self._play(cursors), self._pulse()])
        except asyncio.CancelledError:  # After an error, the journal's last entry is the sound one.
            self._state_store.commit(always=True)
            raise
        finally:
            for cursor in cursors:
                cursor.stop()

    async def _cursors(self) -> list[ReplayCursor]:
        state_store, replay, bench = self._state_store, self._replay, await self._bench()
        whole, cursors = Range(self._context.config().symbols, replay.start, replay.end), []
        for group in state_store.group.groups:
            if names := [name for name in group.strategies if name not in self._needs]:
                group_runner = GroupRunner(group.only(names), state_store, PatientCaller())
                cursors.append(ReplayCursor(group_runner, state_store.state, bench, whole))
        return cursors

    async def _bench(self) -> Workbench:
        context = self._context
        return await asyncio.to_thread(Workbench.of, context.store, context.config().compute)

    async def _play(self, cursors: list[ReplayCursor]) -> None:
        state_store, store, end = self._state_store, self._context.store, self._replay.end
        if state_store.state.finished:
            log.info("This replay has run before; add --fresh to run it again")
        revision = await asyncio.to_thread(store.side_revision)
        state_store.open(self._now - 1)
        await self._play_to(self._now)
        self._stage = None
        strategies = [
            one for cursor in cursors for one in cursor.group_runner.group.strategies.values()
        ]
        bar = min(strategy.settings.data.bar for strategy in strategies)
        step, stride = ceil(HOUR, bar), min(_STRIDE, ceil(_STRIDE_BARS * bar, DAY))
        while self._now < end:
            self._publish()
            if (speed := self._replay.speed) is None:
                to = ceil(ceil(self._now + 1, stride), step)
            else:
                to = self._now + min(await self._passing(speed), step)
            before, revision = revision, await asyncio.to_thread(store.side_revision)
            if revision != before:
                log.info("Picked up newly imported side series")
                state_store.mark(self._now, self._now, "side_series")
                for cursor in cursors:
                    await cursor.read_again(await self._bench())
            stops = range(ceil(self._now + 1, step), min(to, end), step) if speed is None else ()
            await self._play_to(min(to, end), stops)
            state_store.state.followed = self._now = min(to, end)
        state_store.state.finished = True
        state_store.touch()
        self._publish()

    async def _play_to(self, time: int, stops: Sequence[int] = ()) -> None:
        """Move every group on. If one fails, it is stale and the market waits for an edit."""
        for cursor in self._playing:
            try:
                await cursor.play(time, self._report, stops)
            except PennantError as error:
                self._errors = dict.fromkeys(cursor.group_runner.group.strategies, str(error))
                await asyncio.Event().wait()

    async def _passing(self, speed: float) -> int:
        """Wait a moment, and return the market time that has passed since the last call."""
        valid_for, state_store = self._context.config().signals.valid_for, self._state_store
        show, states = self._replay.for_show, state_store.state.strategies
        # The demo slows down for the rules that hold one short position at a time.
        shown = [
            name for name, one in state_store.group.strategies.items() if one.rule.one_position
        ]
        sold = [last.id for name in shown if (last := states[name].sold_on_paper)]
        if show and sold != self._last_sold:
            self._last_sold = sold
            await asyncio.sleep(valid_for / SECOND / speed)
            self._wall = time.monotonic()
        await asyncio.sleep(_STEP_SECONDS)
        # Time spent waiting for a fit is not made up for: that would skip past signals.
        passed, self._wall = min(time.monotonic() - self._wall, 0.25), time.monotonic()
        if show and not any(map(state_store.ungated.get, shown)):
            # A buy may lie anywhere in the step, and must have most of its time left after it.
            return min(int(passed * speed * HURRY * SECOND), valid_for // 4)
        return int(passed * speed * SECOND)

    async def _pulse(self) -> None:
        while True:
            await asyncio.sleep(_PULSE_SECONDS)
            self._publish()

    def _report(self, stage: str, done: float) -> None:
        if self._stage:
            self._stage = f"{stage}: {done:.0%}" if done else stage

    def _publish(self) -> None:
        state_store = self._state_store
        # A group may be a step ahead of the clock, and no reply is dated before its own events.
        now = max(self._now, *(one.reached for one in state_store.state.strategies.values()))
        if not self._stage:
            obey(state_store, self._context, now)
        self._publisher.publish(now, lambda name: StrategyHealth(list(self._findings(name))))

    def _findings(self, name: str) -> Iterator[Finding]:
        state_store = self._state_store
        if cause := self._needs.get(name):
            yield Finding("off", f"It cannot run on this store: {cause}")
        if error := self._errors.get(name):
            yield paused(f"of an error: {error}")
        # Even one that has run before is not `finished` until it has all that it had to show.
        if self._stage:
            yield Finding("warming_up", self._stage)
        if state_store.state.finished:
            yield Finding("finished")
        for cursor in self._playing:
            yield from (paused(one.detail, one) for one in cursor.failures.vetoes(name, self._now))
        if (
            state_store.group.strategies[name].needs_forecasts
            and not state_store.summaries[name].model
        ):
            yield Finding("warming_up", TOO_LITTLE_HISTORY)
