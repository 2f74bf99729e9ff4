"""Strategies that move in step, taken on by the same driver as in a backtest.

A step works on copies of the books, on a thread, so that no rule can hold up an exit.
"""

import asyncio
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from pennant.service.live import halts
from pennant.service.live.bars import base_bar
from pennant.service.live.decision_rows import decision_rows
from pennant.service.live.entry import Point
from pennant.service.live.evidence import Evidence
from pennant.service.live.ledger import Sheet
from pennant.service.live.lineup import Lineup
from pennant.service.live.serving_engine import News, ServingEngine, Terms
from pennant.service.live.trader import Step, Trader
from pennant.strategy.driver import Chunk, Driver, Pass, Vetoes
from pennant.strategy.market_view import MarketView
from pennant.strategy.plugins import Caller
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.times import ceil


@dataclass(frozen=True)
class Turn:
    chunks: Mapping[str, Chunk]
    """One for each strategy. A close that has been decided on is only shown."""
    until: int
    vetoes: Vetoes | None = None
    terms: Terms = field(default_factory=Terms)
    last: bool = False
    """The market ends here, so whatever is open is sold at the last prices."""


class Desk:
    def __init__(self, lineup: Lineup, trader: Trader, caller: Caller) -> None:
        self.lineup, self._trader, self._caller = lineup, trader, caller

    async def step(self, turn: Turn) -> None:
        trader = self._trader
        while True:
            sheets = {name: self._copy(trader.ledger.sheets[name]) for name in self.lineup.sheets}
            for books in (sheet.books for sheet in sheets.values()):
                for book in filter(None, (books.published, books.ungated)):
                    for position in book.positions:
                        halts.mind_halts(position, turn.terms.halted, trader.timely()[0])
            step = await asyncio.to_thread(self._run, sheets, dict(trader.evidence), turn)
            # If its buys could not be journalled, the vetoes will now say so.
            if trader.adopt(step):
                return

    def _copy(self, sheet: Sheet) -> Sheet:
        """One whose books know what has been published ahead of them."""
        books = pickle.loads(pickle.dumps(sheet.books))
        for position in books.published.positions:
            if sell := sheet.told.get(position.id):
                position.watch.exits_deferred_until = sell.time
            elif watched := sheet.watched.get(position.id):
                position.watch.exits_deferred_until = watched.position.watch.exits_deferred_until
        for name, bids in books.published.bids.items():
            if name in sheet.withdrawn:
                # Bids fill by whole bars, and a client may have been hit before it could cancel.
                bar = base_bar(self.lineup.strategies[name].settings.data.bar)
                bids.valid_until = min(bids.valid_until, ceil(sheet.withdrawn[name], bar))
        return replace(sheet, books=books, told=dict(sheet.told), withdrawn=dict(sheet.withdrawn))

    def _run(self, sheets: dict[str, Sheet], known: dict[str, Evidence], turn: Turn) -> Step:
        news: News = {name: [] for name in sheets}
        engines = {
            name: ServingEngine(strategy, sheets[name].books, self._caller, turn.terms, news)
            for name, strategy in self.lineup.strategies.items()
        }
        shared = sheets[PORTFOLIO].books.published if self.lineup.capital else None
        driver, chunks = Driver(list(engines.values()), self.lineup.capital, shared), {}
        for name, chunk in turn.chunks.items():
            first = 0 if name in turn.terms.restating else sheets[name].decided + 1
            chunks[name] = replace(chunk, forecasts=chunk.forecasts.between(first, turn.until + 1))
        _sell_as_told(sheets)
        begun = any(turn.until >= sheets[name].books.start for name in engines)
        passes = driver.run(chunks, turn.until, turn.vetoes, begun or bool(turn.terms.restating))
        _sell_as_told(sheets)
        if turn.last:
            driver.finish(turn.until)

        step = Step(sheets, news)
        for name, sheet in sheets.items():
            news[name] += sheet.books.published.take_events()
            sheet.reached = max(sheet.reached, turn.until)
            self._value(name, sheet, turn, step)
        for name, engine in engines.items():
            ungated = engine.books.ungated
            step.bare[name] = ungated.take_events() if ungated else []
            self._note(engine, passes[name], turn, step)
            if shown := self._shown(engine, passes[name], turn.chunks[name]):
                step.evidence[name] = known[name].after(engine, shown, passes[name].decisions)
        return step

    def _note(self, engine: ServingEngine, done: Pass, turn: Turn, step: Step) -> None:
        name = engine.strategy.name
        if not done.market.times:
            return
        sheet, again = step.sheets[name], name in turn.terms.restating
        sheet.decided = max(sheet.decided, done.market.times[-1])
        if engine.owed is not None:
            step.owed[name] = engine.owed
            sheet.undecided &= bool(engine.owed or (done.decisions and done.decisions[-1].failure))
            sheet.left_out = [s for s in done.market.symbols if s in turn.terms.unavailable]
        if done.decisions:
            last = done.decisions[-1]
            sheet.reasons, sheet.reasons_at = [*last.checks, *last.gate_checks], last.time
        first = 0 if again else sheet.books.start
        rows, spans = decision_rows(engine, done, first, step.news[name], step.bare[name], again)
        step.entry.decisions += rows
        step.entry.spans += spans

    def _shown(self, engine: ServingEngine, done: Pass, chunk: Chunk) -> MarketView | None:
        if done.market.times or not len(chunk.forecasts.times):
            return done.market if done.market.times else None
        engine.prepare(view := MarketView(chunk.market, chunk.forecasts, engine.strategy.settings))
        return view

    def _value(self, name: str, sheet: Sheet, turn: Turn, step: Step) -> None:
        """At a close of its shortest bars, add a point to its curves."""
        members = self.lineup.strategies
        finest = members.get(name) or min(members.values(), key=lambda s: s.settings.data.bar)
        settings, market, books = finest.settings, turn.chunks[finest.name].market, sheet.books
        if turn.until < max(sheet.score.since, sheet.reached):
            return
        equity = partial(halts.equity, halted=turn.terms.halted)
        sheet.score = sheet.score.at(equity(books.published))
        if turn.last or not turn.until % settings.data.bar:
            score = sheet.score = sheet.score.with_benchmarks(market, settings, turn.until)
            held = score.basket.worth if score.basket else 1.0
            btc = score.btc.worth if score.btc else None
            worths = equity(books.published), equity(books.leader), held
            step.entry.points.append(Point(turn.until, *worths, name, btc))


def _sell_as_told(sheets: Mapping[str, Sheet]) -> None:
    """The books make a published sell by themselves, unless they were shown other trades."""
    for sheet in sheets.values():
        book = sheet.books.published
        for position in book.positions[:]:
            if (sell := sheet.told.get(position.id)) and sell.time < position.watch.clock:
                book.sell(position, sell.time, sell.reason)
