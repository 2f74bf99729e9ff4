"""The one engine that makes every decision: in backtests, trials, warm-up, replays and live.

A strategy has up to three kinds of book, each with an account of its own:

- *ungated* does whatever the rule says, from the start of the run. The rule sees this one;
- *published* follows it wherever the gates agree. Its events are the signals;
- *shadow* books give the paper record that the gates read. A new one begins each UTC day, flat, and
  only the newest may buy. Otherwise the record would depend on the day that the run began.
"""

from bisect import insort
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from pennant.strategy import indicators
from pennant.strategy.arrays import Floats
from pennant.strategy.checks import Check, all_pass, check, yes_no
from pennant.strategy.errors import PennantError
from pennant.strategy.gates.gate import ask_gate
from pennant.strategy.gates.record import Record, ShadowTrade, before_open, closed_within
from pennant.strategy.market_view import MarketView
from pennant.strategy.parts import Strategy
from pennant.strategy.plan import Plan, as_plan
from pennant.strategy.plugins import Caller, PluginError
from pennant.strategy.settings import Settings
from pennant.strategy.tape import Tape
from pennant.strategy.times import DAY, floor
from pennant.strategy.trading.book import Book
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position
from pennant.strategy.trading.sizing import Instruction
from pennant.strategy.view import Holding, View

T = TypeVar("T")


@dataclass
class Books:
    """All that the engine remembers. It is plain data."""

    start: int
    """Before this, the rule trades on paper only."""
    published: Book = field(default_factory=Book)
    ungated: Book | None = None
    """None where nothing can stop a buy, so that the published book serves as both."""
    shadows: dict[int, Book] = field(default_factory=dict)
    """By the day that each began."""
    contexts: dict[int, dict[int, dict[str, list[float]]]] = field(default_factory=dict)
    """What the gates noted of each open paper trade: by day, position id and gate."""
    record: list[ShadowTrade] = field(default_factory=list)
    peak: float = 1.0
    """The published book's highest equity at any decision to trade, which the brake goes by."""

    @property
    def leader(self) -> Book:
        return self.ungated or self.published


@dataclass(frozen=True)
class Follower:
    """Another account that trades a strategy's signals: a portfolio's, or one on worse terms."""

    book: Book
    capital: float
    settings: Settings


@dataclass(frozen=True)
class Decision:
    time: int
    checks: Sequence[Check]
    """The rule's."""
    gate_checks: Sequence[Check]
    """Those of the gates and the vetoes, if the rule wanted to buy."""
    failure: str | None
    """How a plug-in failed, in which case nothing was bought."""


class Engine:
    """Call `advance` up to a bar's close, and never past it, before you `decide` at it."""

    def __init__(self, strategy: Strategy, books: Books, caller: Caller | None = None) -> None:
        self.strategy, self.books, self._caller = strategy, books, caller or Caller()
        if strategy.gates and books.ungated is None:
            books.ungated = Book()
        self.followers: list[Follower] = []
        self._unprepared: str | None = None
        self._failure: str | None = None

    def prepare(self, market: MarketView) -> Mapping[str, Floats]:
        """Add the rule's indicators to `market`, and give its screen of the rows."""
        rule, settings, times = self.strategy.rule, self.strategy.settings, market.forecasts.times

        def work() -> tuple[Mapping[str, Floats], Mapping[str, Floats]]:
            found: Mapping[str, Floats] = {}
            if self.strategy.has_indicators:
                span = market.market, settings, market.times[0], market.times[-1] + 1
                compute = partial(rule.indicators, settings=settings)
                back = rule.bars_back(settings)
                found = indicators.computed(compute, back, *span, read=market.series_read)
            misses = rule.screen(times, {**market.columns, **found}, settings)
            return found, {n: np.broadcast_to(miss, times.shape) for n, miss in misses.items()}

        try:
            found, misses = self._caller.ask(rule, work)
        except PluginError as error:
            self._unprepared = str(error)
            return {}
        self._unprepared = None
        market.columns |= found
        return misses

    def advance(self, tape: Tape, until: int) -> None:
        """Fill orders and watch the lines, through the trades before `until`."""
        books, tapes = self.books, {self.strategy.name: tape}
        books.published.advance(tapes, until)
        if books.ungated:
            books.ungated.advance(tapes, until)
        for day, shadow in list(books.shadows.items()):
            given_up = day + DAY + self.strategy.longest_hold
            shadow.advance(tapes, min(until, given_up))
            if until >= given_up:
                # Left out, a loss that is never sold would flatter the record.
                shadow.finish(given_up, {self.strategy.name: tape.market.bar})
            if shadow.events:
                self._keep_record(day, shadow)
            if until >= given_up or (until > day + DAY and not (shadow.positions or shadow.bids)):
                del books.shadows[day]
                books.contexts.pop(day, None)

    def decide(self, market: MarketView, row: int, vetoes: Sequence[Check] = ()) -> Decision | None:
        """None if the rule was not asked. A failed veto stops a published buy; the rest goes on."""
        books, time, self._failure = self.books, market.times[row], self._unprepared
        flat_plan = None
        if self.strategy.record_window:
            flat_plan = _once(lambda: self._ask_rule(market, row, [Book()]))
            self._decide_on_paper(market, row, flat_plan)
        if time < books.start:
            return None
        if self.strategy.exit.revises:
            for book in self._following():
                self._revise(market, row, book)
        if self.strategy.rule.one_position and books.leader.positions:
            return Decision(time, (), (), self._failure) if self._failure else None
        plan = self._plan(market, row, self._following(), flat_plan)
        gate_checks: list[Check] = []
        if plan and (plan.targets or plan.bids):
            self._carry_out(market, row, plan, vetoes, gate_checks)
        elif not plan and not self._failure:
            return None
        return Decision(time, plan.checks if plan else (), gate_checks, self._failure)

    @property
    def at_rest(self) -> bool:
        """Whether a decision that leads to no fill would leave no trace."""
        books, limit = self.books, self.strategy.settings.brake.max_drawdown
        if books.ungated or books.published.positions or books.published.bids or self._unprepared:
            return False
        return limit is None or 0 <= 1 - books.published.equity / books.peak <= limit

    def explain(self, market: MarketView, row: int) -> Sequence[Check]:
        """The rule's checks at a row, had nothing been held."""
        plan = self._ask_rule(market, row, [Book()])
        return plan.checks if plan else ()

    def gate_checks(
        self, market: MarketView, row: int, weights: Mapping[str, float]
    ) -> list[Check]:
        """What the gates say about buying these coins or, with none, in general."""
        view, checks = self.view(market, row, self.books.published), []
        for name, gate in self.strategy.gates.items():
            record = self._record(view.time, gate.window(view.settings))
            try:
                checks += self._caller.ask(
                    gate, partial(ask_gate, name, gate, view, weights, record)
                )
            except PluginError as error:
                self._failure = str(error)
                checks.append(yes_no(name, False, str(error), f"gate {name}"))
        return checks

    def brake_check(self, limit: float) -> Check:
        drawdown = max(0.0, 1 - self.books.published.equity / self.books.peak)
        detail = "How far the equity is below its peak; raise brake.max_drawdown to buy again"
        return check("brake", drawdown, "at most", limit, detail, "drawdown", "fraction")

    def record(self, time: int) -> Record:
        return Record.of(self._record(time, self.strategy.settings.guard.window))

    def view(self, market: MarketView, row: int, book: Book) -> View:
        return View(market, row, self.strategy.lookback, book, self.strategy.name)

    def instruction(self, market: MarketView, row: int, plan: Plan) -> Instruction:
        """For any book, with no gate."""
        found: dict[tuple[tuple[str, float], ...], Lines | None] = {}

        def lines(weights: Mapping[str, float]) -> Lines | None:
            if (key := tuple(weights.items())) not in found:
                view = self.view(market, row, self.books.leader)
                found[key] = self._lines(partial(self.strategy.exit.lines, view, dict(weights)))
            return found[key]

        return Instruction(
            self.strategy.name,
            self.strategy.settings,
            market.times[row],
            plan,
            market.symbols,
            market.prices[row],
            _once(partial(market.half_spreads, row)),
            lines,
        )

    def _record(self, time: int, window: int) -> list[ShadowTrade]:
        still_open = [p.signal_time for one in self.books.shadows.values() for p in one.positions]
        return before_open(closed_within(self.books.record, time, window), still_open, time)

    def _following(self) -> list[Book]:
        """The books that trade on the rule's word, with the one that it sees first."""
        books = [self.books.ungated, self.books.published, *(one.book for one in self.followers)]
        return [book for book in books if book]

    def _carry_out(
        self, market: MarketView, row: int, plan: Plan, vetoes: Sequence[Check], asked: list[Check]
    ) -> None:
        books, instruction = self.books, self.instruction(market, row, plan)
        if (limit := self.strategy.settings.brake.max_drawdown) is not None:
            books.peak = max(books.peak, books.published.equity)
            vetoes = [*vetoes] if (brake := self.brake_check(limit)).passed else [*vetoes, brake]

        answers: dict[tuple[tuple[str, float], ...], bool] = {}
        busy = self.strategy.rule.one_position and bool(books.published.positions)

        def allowed(weights: Mapping[str, float]) -> bool:
            if (key := tuple(weights.items())) not in answers:
                checks = [*self.gate_checks(market, row, weights), *vetoes]
                asked.extend(one for one in checks if one not in asked)
                answers[key] = all_pass(checks) and not self._failure and not busy
            return answers[key]

        if books.ungated:
            books.ungated.submit(instruction)
        if self.strategy.gates or vetoes or books.ungated or self._failure:
            instruction = replace(instruction, may_buy=allowed)
        books.published.submit(instruction)
        for follower in self.followers:
            follower.book.submit(replace(instruction, settings=follower.settings), follower.capital)

    def _decide_on_paper(
        self, market: MarketView, row: int, flat_plan: Callable[[], Plan | None] | None
    ) -> None:
        books, today = self.books, floor(market.times[row], DAY)
        if today not in books.shadows:
            books.shadows[today] = Book()
        for day, shadow in books.shadows.items():
            if self.strategy.exit.revises:
                self._revise(market, row, shadow)
            waits = self.strategy.rule.one_position
            if (waits and shadow.positions) or (day < today and not shadow.positions):
                continue
            if (plan := self._plan(market, row, [shadow], flat_plan)) and (
                plan.targets or plan.bids
            ):
                instruction, before = self.instruction(market, row, plan), shadow.last_id
                shadow.submit(
                    instruction if day == today else replace(instruction, may_buy=lambda _: False)
                )
                for position in shadow.positions:
                    if position.id > before and (context := self._context(market, row, position)):
                        books.contexts.setdefault(day, {})[position.id] = context

    def _plan(
        self,
        market: MarketView,
        row: int,
        books: list[Book],
        flat_plan: Callable[[], Plan | None] | None,
    ) -> Plan | None:
        """Books that are flat get one answer between them."""
        if flat_plan and not any(book.positions for book in books):
            return flat_plan()
        return self._ask_rule(market, row, books)

    def _ask_rule(self, market: MarketView, row: int, books: list[Book]) -> Plan | None:
        """It sees the first book. Plain weights sell what any of them holds and they leave out."""
        if self._unprepared:
            return None
        rule, name, view = self.strategy.rule, self.strategy.name, self.view(market, row, books[0])

        def held() -> list[tuple[str, ...]]:
            return list({p.symbols: None for book in books for p in book.held(name)})

        try:
            return self._caller.ask(rule, lambda: as_plan(rule.decide(view), view.symbols, held))
        except PluginError as error:
            self._failure = str(error)
            return None

    def _revise(self, market: MarketView, row: int, book: Book) -> None:
        for position in book.held(self.strategy.name):
            if position.entry_time is not None:
                view, holding = self.view(market, row, book), Holding.of(position, book.equity)
                lines = self._lines(partial(self.strategy.exit.revise, view, holding))
                position.lines = lines or position.lines

    def _lines(self, question: Callable[[], Lines]) -> Lines | None:
        def ask() -> Lines:
            if not isinstance(lines := question(), Lines):
                raise PennantError(f"it gave a {type(lines).__name__}, and must give pennant.Lines")
            return lines

        try:
            return self._caller.ask(self.strategy.exit, ask)
        except PluginError as error:
            self._failure = str(error)
            return None

    def _context(self, market: MarketView, row: int, position: Position) -> dict[str, list[float]]:
        view, found = self.view(market, row, Book()), {}
        for name, gate in self.strategy.gates.items():
            try:
                question = partial(gate.context, view, position.weights)
                found[name] = self._caller.ask(gate, lambda ask=question: [*map(float, ask())])  # type: ignore[misc]
            except PluginError as error:
                self._failure = str(error)
        return {name: figures for name, figures in found.items() if figures}

    def _keep_record(self, day: int, shadow: Book) -> None:
        books = self.books
        for position in shadow.take_events():
            if isinstance(position, Position):
                context = books.contexts.get(day, {}).pop(position.id, {})
                if position.filled:
                    insort(books.record, ShadowTrade.of(position, context))
                    oldest = books.record[-1].closed_at - self.strategy.record_window
                    books.record = [trade for trade in books.record if trade.closed_at > oldest]


def _once(work: Callable[[], T]) -> Callable[[], T]:
    """As `functools.cache`, which takes too long to set up for use at every close."""
    done: list[T] = []

    def result() -> T:
        if not done:
            done.append(work())
        return done[0]

    return result
