"""The one loop that takes strategies through time: advance to a close, then decide at it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from heapq import merge
from itertools import repeat

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.checks import Check
from pennant.strategy.engine import Decision, Engine, Follower
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.market import Market
from pennant.strategy.market_view import MarketView
from pennant.strategy.settings import Settings
from pennant.strategy.tape import Tape
from pennant.strategy.trading.book import Book

Vetoes = Callable[[str, int], Sequence[Check]]
"""What else stands in the way of a strategy's buy at a close."""


@dataclass(frozen=True)
class Chunk:
    """One strategy's next closes, which are those of `forecasts`. There may be none."""

    market: Market
    """From the strategy's `market_lookback` before them."""
    forecasts: Forecasts
    tape: Tape


@dataclass
class Pass:
    """What one strategy made of a chunk. What it traded is in its books' events."""

    market: MarketView
    misses: Mapping[str, Floats] = field(default_factory=dict)
    """The rule's screen."""
    decisions: list[Decision] = field(default_factory=list)


class Driver:
    """With `capital`, those strategies also trade one shared account, each with its share of it."""

    def __init__(
        self,
        engines: Sequence[Engine],
        capital: Mapping[str, float] | None = None,
        portfolio: Book | None = None,
    ) -> None:
        self.engines = {engine.strategy.name: engine for engine in engines}
        self.portfolio = portfolio or Book()
        self._following: list[Book] = []
        if capital:
            self.follow(self.portfolio, capital)

    def follow(
        self,
        book: Book,
        capital: Mapping[str, float],
        change: Callable[[Settings], Settings] | None = None,
    ) -> None:
        """Let `book` trade these strategies' signals too, on terms that `change` may alter."""
        self._following.append(book)
        for name, share in capital.items():
            engine = self.engines[name]
            settings = engine.strategy.settings
            engine.followers.append(Follower(book, share, change(settings) if change else settings))

    def run(
        self,
        chunks: Mapping[str, Chunk],
        until: int,
        vetoes: Vetoes | None = None,
        every_close: bool = False,
    ) -> dict[str, Pass]:
        """Decide at the chunks' closes in order of time, then advance every book to `until`.

        Closes that a rule's screen rules out are passed over, unless `every_close` is asked for.
        """
        tapes = {name: replace(chunk.tape) for name, chunk in chunks.items()}
        passes = {name: self._prepare(name, chunk) for name, chunk in chunks.items()}
        for time, name, row in merge(*(self._turns(n, p, every_close) for n, p in passes.items())):
            engine, one = self.engines[name], passes[name]
            engine.advance(tapes[name], time)
            for follower in engine.followers:
                follower.book.advance(tapes, time)
            if decision := engine.decide(one.market, row, vetoes(name, time) if vetoes else ()):
                one.decisions.append(decision)
        for name, tape in tapes.items():
            self.engines[name].advance(tape, until)
        for book in self._following:
            book.advance(tapes, until)
        return passes

    def finish(self, end: int) -> None:
        """Close whatever is still open, at the last prices."""
        bars = {name: engine.strategy.settings.data.bar for name, engine in self.engines.items()}
        for engine in self.engines.values():
            for book in filter(None, (engine.books.published, engine.books.ungated)):
                book.finish(end, bars)
        for book in self._following:
            book.finish(end, bars)

    def _prepare(self, name: str, chunk: Chunk) -> Pass:
        engine = self.engines[name]
        market = MarketView(chunk.market, chunk.forecasts, engine.strategy.settings)
        return Pass(market, engine.prepare(market) if market.times else {})

    def _turns(self, name: str, one: Pass, every_close: bool) -> Iterator[tuple[int, str, int]]:
        asked = np.ones(len(one.market.times), bool)
        if not (every_close or self.engines[name].strategy.exit.revises):
            for miss in one.misses.values():
                asked &= ~(miss >= 0)
        rows = np.flatnonzero(asked)
        return zip(one.market.forecasts.times[rows].tolist(), repeat(name), rows.tolist())
