"""The one loop that takes strategies through time: advance to a close, then decide at it."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from heapq import merge
from itertools import repeat

import numpy as np

from pennant.strategy.allocation import Allocator, Cut
from pennant.strategy.arrays import Bools, Floats, Ints
from pennant.strategy.data.market import Market
from pennant.strategy.data.tape import Tape
from pennant.strategy.engine import ON_PAPER, Decision, Engine, Follower
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.gates.brake import Brake
from pennant.strategy.loss_limit import LossLimit, LossRecord
from pennant.strategy.market_view import MarketView
from pennant.strategy.plugins.checks import Check
from pennant.strategy.risk_settings import RiskSettings
from pennant.strategy.settings import PORTFOLIO, Settings
from pennant.strategy.trading.book import Book

_ROUNDING = 1e-9

Vetoes = Callable[[str, int], Sequence[Check]]
"""What else stands in the way of a strategy's buy at a close."""
OrderTimes = Callable[[str, int, Sequence[Check]], int]
"""When a strategy's orders of a close are placed, given its vetoes."""
Observer = Callable[[Book, Cut, bool], None]
"""Is shown an account after each decision, with its cut, and whether a trade could come of it."""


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
        risk: RiskSettings | None = None,
        loss: LossRecord | None = None,
    ) -> None:
        self.engines = {engine.strategy.name: engine for engine in engines}
        self.portfolio = portfolio or Book()
        self.observers: dict[str, Observer] = {}
        """By strategy, or for the portfolio."""
        self._capital, self._following = capital or {}, list[Allocator]()
        self._sized: list[Allocator] = []
        """The portfolio's allocator, and then those of its copies on worse terms."""
        self._limit: LossLimit | None = None
        if capital:
            risk, members = risk or RiskSettings(), [self.engines[name] for name in capital]
            for name in filter(capital.get, capital):
                self.engines[name].brake = Brake.of(
                    self.engines[name].strategy.settings, risk.scale
                )
            bar = min(one.strategy.settings.data.bar for one in members)
            self._limit = LossLimit(self.portfolio, risk, loss or LossRecord(), bar)
            self.follow(self.portfolio, capital, risk=risk)

    @property
    def loss(self) -> LossRecord:
        """Where the portfolio's loss limit stands."""
        return self._limit.record if self._limit else LossRecord()

    def follow(
        self,
        book: Book,
        capital: Mapping[str, float],
        change: Callable[[Settings], Settings] | None = None,
        risk: RiskSettings | None = None,
    ) -> None:
        """Let `book` trade these strategies' signals too, on terms that `change` may alter.

        With `risk`, it is sized as the portfolio is, and stops when the portfolio does.
        """
        members = [self.engines[name] for name in capital]
        allocator = Allocator(book, capital, risk, members[0].strategy.settings.perpetual)
        self._following.append(allocator)
        if risk:
            allocator.stopped = bool(self.loss.stopped_at)
            self._sized.append(allocator)
        rates = [one.strategy.settings.account.interest for one in members]
        rate = float(np.average(rates, weights=[share or _ROUNDING for share in capital.values()]))
        book.earn(PORTFOLIO, rate, min(one.books.start for one in members))
        for engine in members:
            settings = engine.strategy.settings
            engine.followers.append(Follower(allocator, change(settings) if change else settings))

    def run(
        self,
        chunks: Mapping[str, Chunk],
        until: int,
        vetoes: Vetoes | None = None,
        every_close: bool = False,
        order_times: OrderTimes | None = None,
        stops: Sequence[int] = (),
        at_stop: Callable[[int], None] = lambda time: None,
    ) -> dict[str, Pass]:
        """Decide at the chunks' closes in order of time, then advance every book to `until`.

        Unless `every_close` is asked for, those at which nothing can come of it are passed over.
        It calls `at_stop` with every book as a run to each of the `stops` would have left it.
        """
        tapes = {name: replace(chunk.tape) for name, chunk in chunks.items()}
        passes = {name: self._prepare(name, chunk) for name, chunk in chunks.items()}
        asked = {name: self._asked(name, one, every_close) for name, one in passes.items()}
        turns = []
        for name, one in passes.items():
            times, rows = one.market.forecasts.times, asked[name]
            unreached = skippable = np.zeros(len(rows), bool)
            if not every_close and len(rows):
                others = [
                    p.market.forecasts.times[asked[n]] for n, p in passes.items() if n != name
                ]
                unreached, skippable = (x[rows] for x in self._in_vain(name, one.market, others))
            marks = rows.tolist(), unreached.tolist(), skippable.tolist()
            turns.append(zip(times[rows].tolist(), repeat(name), *marks))
        # The portfolio's decisions whose orders are placed at `moment`: whether each could trade.
        moment, together = 0, dict[str, bool]()
        ahead, resting = deque(stops), set[str]()

        def stop_before(time: int) -> None:
            while ahead and ahead[0] < time:
                self._reach(tapes, ahead[0], moment, together)
                at_stop(ahead.popleft())

        for time, name, row, out_of_reach, in_vain in merge(*turns):
            if in_vain and name in resting:
                continue
            resting.discard(name)
            stop_before(time)
            if together and (time > moment or name in together):
                self._settle(tapes, min(moment, until), together)
            engine, one = self.engines[name], passes[name]
            engine.advance(tapes[name], time)
            vetoed = vetoes(name, time) if vetoes else ()
            if in_vain and not vetoed and engine.at_rest:
                if not (vetoes or engine.books.published.interest):  # Only those could wake it.
                    resting.add(name)
                continue
            if name in self._capital:
                self._watch(tapes, time)
            for follower in engine.followers:
                follower.allocator.book.advance(tapes, time)
            order_time = order_times(name, time, vetoed) if order_times else time
            # Live, a rule is also asked at the closes that its screen keeps from a backtest.
            ruined = engine.books.published.liquidated_at and order_time != ON_PAPER
            if ruined and not any(miss[row] >= 0 for miss in one.misses.values()):
                for follower in engine.followers:
                    follower.allocator.close(name, order_time)
            if decision := engine.decide(one.market, row, vetoed, order_time):
                one.decisions.append(decision)
                if observer := self.observers.get(name):
                    observer(engine.books.published, Cut(), not out_of_reach)
            if name in self._capital:
                moment, together[name] = (
                    max(moment, order_time),
                    bool(decision and not out_of_reach),
                )
        stop_before(until)
        self._reach(tapes, until, moment, together)
        return passes

    def finish(self, end: int) -> None:
        """Close whatever is still open, at the last prices."""
        bars = {name: engine.strategy.settings.data.bar for name, engine in self.engines.items()}
        for engine in self.engines.values():
            for book in filter(None, (engine.books.published, engine.books.ungated)):
                book.finish(end, bars)
        for allocator in self._following:
            allocator.book.finish(end, bars)

    def _reach(
        self, tapes: Mapping[str, Tape], until: int, moment: int, together: dict[str, bool]
    ) -> None:
        """Size the orders of the last decisions, and advance every book to `until`."""
        if together:
            self._settle(tapes, min(moment, until), together)
        for name, tape in tapes.items():
            self.engines[name].advance(tape, until)
        self._watch(tapes, until)
        for allocator in self._following:
            allocator.book.advance(tapes, until)

    def _settle(self, tapes: Mapping[str, Tape], time: int, together: dict[str, bool]) -> None:
        """Size the portfolio's orders, now that all its strategies of that moment have decided."""
        if waiting := [one for one in self._sized if one.pending]:
            for name in self._capital.keys() & tapes.keys() - together.keys():
                self.engines[name].advance(tapes[name], time)
            own = {name: self.engines[name].books.published for name in self._capital}
            for allocator in waiting:
                allocator.settle(own)
        if observer := self.observers.get(PORTFOLIO):
            observer(self.portfolio, self._sized[0].cut, any(together.values()))
        together.clear()

    def _watch(self, tapes: Mapping[str, Tape], until: int) -> None:
        """Take the portfolio on to `until`, and stop it at any close past its loss limit."""
        if not (limit := self._limit):
            return
        limit.watch(tapes, until)
        if (time := limit.record.stopped_at) and not self._sized[0].stopped:
            for allocator in self._sized:
                allocator.book.advance(tapes, time)
                allocator.stop(time)
            limit.watch(tapes, until)

    def _prepare(self, name: str, chunk: Chunk) -> Pass:
        engine = self.engines[name]
        market = MarketView(chunk.market, chunk.forecasts, engine.strategy.settings)
        return Pass(market, engine.prepare(market) if market.times else {})

    def _asked(self, name: str, one: Pass, every_close: bool) -> Ints:
        """The rows that the rule's screen lets through."""
        asked = np.ones(len(one.market.times), bool)
        strategy = self.engines[name].strategy
        if not (every_close or strategy.exit.revises or strategy.trims):
            for miss in one.misses.values():
                asked &= ~(miss >= 0)
        return np.flatnonzero(asked)

    def _in_vain(self, name: str, view: MarketView, others: Sequence[Ints]) -> tuple[Bools, Bools]:
        """The closes whose bids no trade reaches; and those whose cash no other could want either.

        The last is never among the second: its bids are the ones that stand when the run returns.
        """
        strategy, times, bar = self.engines[name].strategy, view.forecasts.times, view.market.bar
        # A user's code may bid otherwise than the rule that it inherits from, or fail at any close.
        known = all(part.built_in for part in strategy.advisers) and not strategy.exit.revises
        if not known or (depth := strategy.rule.shallowest_bid()) is None:
            return np.zeros(len(times), bool), np.zeros(len(times), bool)
        market = view.market.between(view.times[0] + bar, view.times[-1] + bar + 1)
        unreached: Bools = ~(market["low"] <= view.prices * np.exp(_ROUNDING - depth)).any(axis=1)
        in_vain = unreached.copy()
        for theirs in others:
            in_vain &= theirs.searchsorted(times) == theirs.searchsorted(times + bar)
        in_vain[-1] = False
        return unreached, in_vain
