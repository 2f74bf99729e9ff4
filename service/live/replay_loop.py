"""The loop of a replay and of the demo. A stored market can wait for its decisions."""

import asyncio
import logging
import time

from pennant.service.backtests.run import Workbench
from pennant.service.concurrency import run_all
from pennant.service.live.condition import Condition
from pennant.service.live.desk import Desk
from pennant.service.live.publisher import Context, Publishing
from pennant.service.live.replay import HURRY, Replay
from pennant.service.live.script import Range, Script
from pennant.service.live.trader import Trader
from pennant.service.patience import PatientCaller
from pennant.strategy.settings import THRESHOLD
from pennant.strategy.times import HOUR, SECOND, ceil, floor

log = logging.getLogger(__name__)

_PULSE_SECONDS = 0.25
_STEP_SECONDS = 0.05


class ReplayLoop:
    """It runs under one set of strategy settings, and always begins from the journal."""

    def __init__(self, replay: Replay, symbols: tuple[str, ...], context: Context) -> None:
        self._replay, self._context, self.followed = replay, context, symbols
        self._trader = Trader(context.journal, replay.market, context.config, symbols)
        self._needs = dict(replay.needs)
        self._playing: list[Script] = []
        self._now = max(self._trader.ledger.followed, replay.start)
        self._stage: str | None = "Starting"
        self._wall, self._last_sold = time.monotonic(), 0
        self._publishing = Publishing(self._trader, replay.market, context)
        self._publish()

    async def run(self) -> None:
        """Until it is cancelled: a market that has ended is still served."""
        scripts = self._playing = await self._scripts()
        try:
            await run_all([self._play(scripts), self._pulse()])
        except asyncio.CancelledError:  # After an error, the journal's last entry is the sound one.
            self._trader.commit(always=True)
            raise
        finally:
            for script in scripts:
                script.stop()

    async def _scripts(self) -> list[Script]:
        trader, replay, bench = self._trader, self._replay, await self._bench()
        whole, scripts = Range(self._context.config().symbols, replay.start, replay.end), []
        for group in trader.lineup.groups:
            if names := [name for name in group.strategies if name not in self._needs]:
                desk = Desk(group.only(names), trader, PatientCaller())
                scripts.append(Script(desk, trader.ledger, bench, whole))
        return scripts

    async def _bench(self) -> Workbench:
        context = self._context
        return await asyncio.to_thread(Workbench.of, context.store, context.config().compute)

    async def _play(self, scripts: list[Script]) -> None:
        trader, store, end = self._trader, self._context.store, self._replay.end
        if trader.ledger.finished:
            log.info("This replay has run before; add --fresh to run it again")
        revision = await asyncio.to_thread(store.side_revision)
        trader.open(self._now - 1)
        for script in scripts:
            await script.play(self._now, self._report)
        self._stage = None
        if self._context.keep_edit:
            self._context.keep_edit()
        strategies = [one for script in scripts for one in script.desk.lineup.strategies.values()]
        step = ceil(HOUR, min(strategy.settings.data.bar for strategy in strategies))
        while self._now < end:
            self._publish()
            if (speed := self._replay.speed) is None:
                to = floor(self._now, step) + step
            else:
                to = self._now + min(await self._passing(speed), step)
            before, revision = revision, await asyncio.to_thread(store.side_revision)
            if revision != before:
                log.info("Picked up newly imported side series")
                trader.mark(self._now, self._now, "side_series")
                for script in scripts:
                    await script.read_again(await self._bench())
            for script in scripts:
                await script.play(min(to, end), self._report)
            trader.ledger.followed = self._now = min(to, end)
        trader.ledger.finished = True
        trader.touch()
        self._publish()

    async def _passing(self, speed: float) -> int:
        """Wait a moment, and return the market time that has passed since the last call."""
        valid_for, trader = self._context.config().signals.valid_for, self._trader
        show = self._replay.for_show
        sheet = trader.ledger.sheets.get(THRESHOLD)
        if show and sheet and (sold := sheet.sold_on_paper) and sold.id != self._last_sold:
            self._last_sold = sold.id
            await asyncio.sleep(valid_for / SECOND / speed)
            self._wall = time.monotonic()
        await asyncio.sleep(_STEP_SECONDS)
        # Time spent waiting for a fit is not made up for: that would skip past signals.
        passed, self._wall = min(time.monotonic() - self._wall, 0.25), time.monotonic()
        if show and not trader.bare.get(THRESHOLD):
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
        trader = self._trader
        # A desk may be a step ahead of the clock, and no reply is dated before its own events.
        now = max(self._now, *(sheet.reached for sheet in trader.ledger.sheets.values()))
        self._publishing.publish(now, {n: self._condition(n) for n in trader.lineup.strategies})

    def _condition(self, name: str) -> Condition:
        trader = self._trader
        if cause := self._needs.get(name):
            return Condition("off", f"It cannot run on this store: {cause}")
        # Even one that has run before is not `finished` until it has all that it had to show.
        if self._stage:
            return Condition("warming_up", self._stage)
        if trader.ledger.finished:
            return Condition("finished")
        for script in self._playing:
            for veto in script.failures.vetoes(name, self._now):
                return Condition("stale", f"Buys are paused because {veto.detail}")
        strategy = trader.lineup.strategies[name]
        waits = strategy.uses_forecasts and not strategy.rule.manages_without_forecasts
        if waits and not trader.evidence[name].model:
            return Condition("warming_up", "Too little history for a model (model.min_history)")
        return Condition("ok")
