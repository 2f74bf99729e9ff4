"""Strategies that move in step, taken on by the same driver as in a backtest.

A step works on copies of the books, on a thread, so that no rule can hold up an exit.
"""

import asyncio
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from pennant.service.journal.tables import Point
from pennant.service.live.bars import base_bar
from pennant.service.live.decision_rows import decision_rows
from pennant.service.live.engine import News, ServingEngine, Terms
from pennant.service.live.state_store import StateStore, Step
from pennant.service.publishing.close_summary import CloseSummary
from pennant.service.state import halts
from pennant.service.state.live_state import StrategyState
from pennant.service.state.strategy_group import StrategyGroup
from pennant.strategy.driver import Chunk, Driver, Pass, Vetoes
from pennant.strategy.market_view import MarketView
from pennant.strategy.plugins import Caller
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.times import ceil


@dataclass(frozen=True)
class StepInput:
    chunks: Mapping[str, Chunk]
    """One for each strategy. A close that has been decided on is only shown."""
    until: int
    vetoes: Vetoes | None = None
    terms: Terms = field(default_factory=Terms)
    last: bool = False
    """The market ends here, so whatever is open is sold at the last prices."""


class GroupRunner:
    def __init__(self, group: StrategyGroup, state_store: StateStore, caller: Caller) -> None:
        self.group, self._state_store, self._caller = group, state_store, caller

    async def step(self, given: StepInput) -> None:
        state_store = self._state_store
        while True:
            states = {
                name: self._copy(state_store.state.strategies[name]) for name in self.group.names
            }
            for books in (strategy_state.books for strategy_state in states.values()):
                for book in filter(None, (books.published, books.ungated)):
                    for position in book.positions:
                        halts.mind_halts(position, given.terms.halted, state_store.timely()[0])
            step = await asyncio.to_thread(self._run, states, dict(state_store.summaries), given)
            # If its buys could not be journalled, the vetoes will now say so.
            if state_store.adopt(step):
                return

    def _copy(self, strategy_state: StrategyState) -> StrategyState:
        """One whose books know what has been published ahead of them."""
        books = pickle.loads(pickle.dumps(strategy_state.books))
        for position in books.published.positions:
            if sell := strategy_state.published_sells.get(position.id):
                position.watch.exits_deferred_until = sell.time
            elif watched := strategy_state.watched.get(position.id):
                position.watch.exits_deferred_until = watched.position.watch.exits_deferred_until
        for name, bids in books.published.bids.items():
            if name in strategy_state.withdrawn:
                # Bids fill by whole bars, and a client may have been hit before it could cancel.
                bar = base_bar(self.group.strategies[name].settings.data.bar)
                bids.valid_until = min(bids.valid_until, ceil(strategy_state.withdrawn[name], bar))
        return replace(
            strategy_state,
            books=books,
            published_sells=dict(strategy_state.published_sells),
            withdrawn=dict(strategy_state.withdrawn),
        )

    def _run(
        self, states: dict[str, StrategyState], known: dict[str, CloseSummary], given: StepInput
    ) -> Step:
        news: News = {name: [] for name in states}
        engines = {
            name: ServingEngine(strategy, states[name].books, self._caller, given.terms, news)
            for name, strategy in self.group.strategies.items()
        }
        shared = states[PORTFOLIO].books.published if self.group.capital else None
        driver, chunks = Driver(list(engines.values()), self.group.capital, shared), {}
        for name, chunk in given.chunks.items():
            first = 0 if name in given.terms.catching_up else states[name].decided + 1
            chunks[name] = replace(chunk, forecasts=chunk.forecasts.between(first, given.until + 1))
        _sell_as_published(states)
        begun = any(given.until >= states[name].books.start for name in engines)
        passes = driver.run(
            chunks, given.until, given.vetoes, begun or bool(given.terms.catching_up)
        )
        _sell_as_published(states)
        if given.last:
            driver.finish(given.until)

        step = Step(states, news)
        for name, strategy_state in states.items():
            news[name] += strategy_state.books.published.take_events()
            strategy_state.reached = max(strategy_state.reached, given.until)
            self._value(name, strategy_state, given, step)
        for name, engine in engines.items():
            ungated = engine.books.ungated
            step.ungated[name] = ungated.take_events() if ungated else []
            self._note(engine, passes[name], given, step)
            if shown := self._shown(engine, passes[name], given.chunks[name]):
                step.summaries[name] = known[name].after(engine, shown, passes[name].decisions)
        return step

    def _note(self, engine: ServingEngine, done: Pass, given: StepInput, step: Step) -> None:
        name = engine.strategy.name
        if not done.market.times:
            return
        strategy_state, again = step.states[name], name in given.terms.catching_up
        strategy_state.decided = max(strategy_state.decided, done.market.times[-1])
        if engine.pending_decision is not None:
            step.pending_decision[name] = engine.pending_decision
            strategy_state.undecided &= bool(
                engine.pending_decision or (done.decisions and done.decisions[-1].failure)
            )
            strategy_state.left_out = [
                s for s in done.market.symbols if s in given.terms.unavailable
            ]
        if done.decisions:
            last = done.decisions[-1]
            strategy_state.reasons, strategy_state.reasons_at = (
                [*last.checks, *last.gate_checks],
                last.time,
            )
        first = 0 if again else strategy_state.books.start
        rows, spans = decision_rows(engine, done, first, step.news[name], step.ungated[name], again)
        step.entry.decisions += rows
        step.entry.spans += spans

    def _shown(self, engine: ServingEngine, done: Pass, chunk: Chunk) -> MarketView | None:
        if done.market.times or not len(chunk.forecasts.times):
            return done.market if done.market.times else None
        engine.prepare(view := MarketView(chunk.market, chunk.forecasts, engine.strategy.settings))
        return view

    def _value(
        self, name: str, strategy_state: StrategyState, given: StepInput, step: Step
    ) -> None:
        """At a close of its shortest bars, add a point to its curves."""
        members = self.group.strategies
        finest = members.get(name) or min(members.values(), key=lambda s: s.settings.data.bar)
        settings, market, books = (
            finest.settings,
            given.chunks[finest.name].market,
            strategy_state.books,
        )
        if given.until < max(strategy_state.score.since, strategy_state.reached):
            return
        equity = partial(halts.equity, halted=given.terms.halted)
        strategy_state.score = strategy_state.score.at(equity(books.published))
        if given.last or not given.until % settings.data.bar:
            score = strategy_state.score = strategy_state.score.with_benchmarks(
                market, settings, given.until
            )
            held = score.basket.worth if score.basket else 1.0
            btc = score.btc.worth if score.btc else None
            worths = equity(books.published), equity(books.leader), held
            step.entry.points.append(Point(given.until, *worths, name, btc))


def _sell_as_published(states: Mapping[str, StrategyState]) -> None:
    """The books make a published sell by themselves, unless they were shown other trades."""
    for strategy_state in states.values():
        book = strategy_state.books.published
        for position in book.positions[:]:
            if (
                sell := strategy_state.published_sells.get(position.id)
            ) and sell.time < position.watch.clock:
                book.sell(position, sell.time, sell.reason)
