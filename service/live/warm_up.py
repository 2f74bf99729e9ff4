"""What must be ready before a live strategy's first decision."""

import asyncio
import gc
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache, partial
from importlib import import_module
from time import monotonic
from typing import Any

from pennant.service.backtests.run import Workbench
from pennant.service.concurrency import run_all
from pennant.service.config.compute import ComputeSettings
from pennant.service.live.bars import base_bar
from pennant.service.live.exchange import Exchange
from pennant.service.live.fits import HUNG_MODEL_REST_SECONDS
from pennant.service.live.fitting import Course
from pennant.service.live.runner import Lacking, Runner
from pennant.service.live.state_store import StateStore
from pennant.service.live.universes import Universes
from pennant.service.patience import PatientCaller
from pennant.service.publishing.publisher import Context
from pennant.service.state.strategy_group import Closing
from pennant.service.store import Store
from pennant.service.workers.worker import Worker
from pennant.strategy.data.universe import NOTICE, Members
from pennant.strategy.driver import Driver
from pennant.strategy.engine import Books, Engine
from pennant.strategy.forecasting.walk_forward import fit_time
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plugin import Hung
from pennant.strategy.portfolio import compile_ahead
from pennant.strategy.settings import MAX_COINS, Settings
from pennant.strategy.times import DAY, MINUTE, ceil, floor, format_duration, iso, month_start

_GIVE_WAY_SECONDS = 300
"""The longest that a paper record waits for the portfolio to warm up."""


class WarmUp:
    def __init__(
        self, exchange: Exchange, state_store: StateStore, universes: Universes, context: Context
    ) -> None:
        self._exchange, self._state_store = exchange, state_store
        self._universes, self._context = universes, context
        self._hung: dict[str, tuple[float, str]] = {}
        """By strategy, if its paper record hung: when to try again, and the cause."""
        self.runners: dict[str, Runner] = {}
        """Every strategy's. Those with capital warm up first."""

    async def run(self, runner: Runner, time: int) -> None:
        """Its coins, their history, its paper record and its model, all as of `time`."""
        strategy, exchange = runner.strategy, self._exchange
        settings, close = strategy.settings, floor(time, strategy.settings.data.bar)
        deadline, can_wait = monotonic() + _GIVE_WAY_SECONDS, self._can_wait(strategy)
        funded = [self.runners[name] for name in self._state_store.group.capital]
        while can_wait and monotonic() < deadline and any(one.warming for one in funded):
            runner.report("Waiting for the strategies with capital to warm up", 0)
            await asyncio.sleep(0.25)
        if settings.universe.top:
            await self._choose(runner, time)
        if settings.universe.exclude or settings.portfolio.caps:
            await exchange.check_exclusions()
        if not isinstance(strategy.rule, Closing):  # That only sells, and must wait for nothing.
            runner.report("Reading the exchange's list of pairs", 0)
            await exchange.learn_listings()
        await exchange.store_through(time)
        await self._fetch(runner, time)
        trees = strategy.uses_forecasts and settings.model.recipe != "volatility"
        solves = strategy.rule.optimises or strategy.limited
        libraries = asyncio.to_thread(load_libraries, trees, solves, len(settings.portfolio.caps))
        await run_all([self._paper_record(runner, time), libraries])
        if fits := runner.fits:
            runner.report("Fitting the model", 0)
            fits.course = fits.course or Course(settings, runner.symbols, runner.members)
            fits.need_from(strategy.name, due := fit_time(settings, close))
            await fits.wait_for(due)

    def _can_wait(self, strategy: Strategy) -> bool:
        """Whether it needs a paper record, holds nothing, and is not known to be followed."""
        own = self._state_store.state.strategies[strategy.name]
        config, capital = self._context.config(), self._state_store.group.capital
        followed = {*capital, config.default_strategy, *config.signals.webhook_strategies}
        return bool(strategy.record_window) and own.is_flat and strategy.name not in followed

    async def _choose(self, runner: Runner, time: int) -> None:
        name, universe = runner.strategy.name, runner.strategy.settings.universe
        runner.members = members = await self._universes.members(runner.strategy, runner.report)
        held = self._state_store.state.coins_of(name)
        runner.symbols = tuple(sorted(held.union(*members.values())))
        if members[month_start(time)] or held:
            return
        stored = await asyncio.to_thread(self._context.store.series)
        wanted = self._context.config().symbols
        first = min(
            [time, *(one.first for one in stored if one.symbol in (wanted or [one.symbol]))]
        )
        month = month_start(
            month_start(max(time, first + universe.min_age + NOTICE - 1)) + 32 * DAY
        )
        raise Lacking(
            f"Too little history: a coin needs {format_duration(universe.min_age)} of it before a "
            f"month begins (universe.min_age), so the first can be chosen for {iso(month)}, in "
            f"{format_duration(ceil(month - time, DAY))}"
        )

    async def _fetch(self, runner: Runner, time: int) -> None:
        strategy, fetch = runner.strategy, self._exchange.fetch
        bar, name = strategy.settings.data.bar, strategy.name
        coins = sorted(self._universes.coins(name)) if runner.members else runner.symbols
        close = floor(time, bar)
        oldest = strategy.data_start(close) - bar
        if base_bar(bar) != MINUTE:
            coins = ()  # One-minute candles cannot make other bars; only ticks can.
        # The paper record is filled on minutes, and the bar that is open is added up from them.
        minutes_from = oldest if bar == MINUTE else floor(strategy.warm_up_start(close), bar)
        if oldest < minutes_from:
            await fetch(coins, oldest, minutes_from, runner.report, bar, not runner.members)
        await fetch(coins, minutes_from, time, runner.report, MINUTE, not runner.members)

    async def _paper_record(self, runner: Runner, time: int) -> None:
        strategy, context, paper = runner.strategy, self._context, Books(0)
        if self._state_store.state.strategies[strategy.name].warm:
            return
        retry_at, cause = self._hung.get(strategy.name, (0, ""))
        if monotonic() < retry_at:
            raise Hung(cause)
        if strategy.record_window:
            report = partial(runner.report, "Working out the guard's paper record")
            report(0)
            terms = strategy.name, strategy.settings, runner.symbols, runner.members
            # Each further process would hold the model's whole window of bars.
            compute = context.config().compute
            compute = compute.model_copy(update={"workers": compute.workers or 1})
            job = partial(paper_books, context.store, *terms, compute, time)
            worker = Worker("warming")
            try:
                paper = await worker.run(job, report)
            except Hung as error:
                self._hung[strategy.name] = monotonic() + HUNG_MODEL_REST_SECONDS, str(error)
                raise
            finally:
                worker.stop()
        self._state_store.adopt_paper(strategy.name, paper)


def paper_books(
    store: Store,
    name: str,
    settings: Settings,
    symbols: Sequence[str],
    members: Members | None,
    compute: ComputeSettings,
    last: int,
    tell: Callable[[Any], None],
) -> Books:
    """The paper trades that the gates read, as of the time `last`. Tells its progress."""
    engine = Engine(Strategy.of(settings, name), Books(last + 1), PatientCaller())
    strategy, driver = engine.strategy, Driver([engine])
    if not any(one.first < last for one in store.series(symbols)):
        return engine.books
    span, known = (last + 1, last + 1), {strategy.name: members} if members else {}
    bench = Workbench.of(store, compute)
    with closing(
        bench.chunks([strategy], symbols, *span, lambda _, done: tell(done), known)
    ) as parts:
        for chunks, until in parts:
            driver.run(chunks, min(until, last))
    return engine.books


@cache
def load_libraries(trees: bool, solves: bool, caps: int) -> None:
    """Do the lazy imports and compile the portfolio problem now, so that no decision waits."""
    if solves:
        compile_ahead(MAX_COINS, caps)
    if trees:
        import_module("xgboost")
    # A full collection would walk every object of these libraries, and stall an exit meanwhile.
    gc.freeze()
