"""The one engine that makes every decision: in backtests, trials, warm-up, replays and live.

A strategy has up to three kinds of book, each with an account of its own:

- *ungated* does whatever the rule says, from the start of the run. The rule sees this one;
- *published* follows it wherever the gates agree. Its events are the signals;
- *shadow* books give the paper record that the gates read. A new one begins each UTC day, flat, and
  only the newest may buy. Otherwise the record would depend on the day that the run began.
"""

from bisect import insort
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np

from pennant.strategy.allocation import Allocator
from pennant.strategy.arrays import Floats
from pennant.strategy.constraints import Limiter, limits_of
from pennant.strategy.data.tape import Tape
from pennant.strategy.dropped import Dropped, Kind, as_checks
from pennant.strategy.errors import PennantError
from pennant.strategy.gates.brake import Brake
from pennant.strategy.gates.gate import Gate, ask_gate
from pennant.strategy.gates.record import Record, ShadowTrade, before_open, closed_within
from pennant.strategy.illiquidity import illiquidity
from pennant.strategy.market_view import MarketView
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.checks import Check, all_pass, yes_no
from pennant.strategy.plugins.plan import CheckedBids, Plan, as_plan
from pennant.strategy.plugins.plugin import Caller, PluginError
from pennant.strategy.portfolio import Limits
from pennant.strategy.preparation import prepare
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, floor
from pennant.strategy.trading import ordering
from pennant.strategy.trading.book import Book
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position
from pennant.strategy.trading.sizing import Instruction
from pennant.strategy.view import Holding, View

T = TypeVar("T")

ON_PAPER = -1
"""The order time of a decision that is only for the paper record."""
_LIQUIDATED = yes_no("solvent", False, "Its account was liquidated", "liquidation", "margin")
_FLAT = Book()
"""An account that holds nothing. It is only ever looked at."""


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

    def __post_init__(self) -> None:
        self.published.clock = self.published.clock or self.start

    @classmethod
    def for_results(cls, start: int) -> "Books":
        """Books whose signals nobody follows."""
        return cls(start, Book(announces=False))

    @property
    def leader(self) -> Book:
        return self.ungated or self.published

    @property
    def drawdown(self) -> float:
        """How far the published book is below `peak`. It is negative above it."""
        return 1 - self.published.equity / self.peak

    def copy(self) -> "Books":
        return replace(
            self,
            published=self.published.copy(),
            ungated=self.ungated and self.ungated.copy(),
            shadows={day: book.copy() for day, book in self.shadows.items()},
            contexts={day: dict(noted) for day, noted in self.contexts.items()},
            record=self.record[:],
        )


@dataclass(frozen=True)
class Follower:
    """Another account that trades a strategy's signals: a portfolio's, or one on worse terms."""

    allocator: Allocator
    settings: Settings


@dataclass(frozen=True)
class Decision:
    time: int
    checks: Sequence[Check]
    """The rule's, and then a failed one for each cause for which a weight or a bid was dropped."""
    gate_checks: Sequence[Check]
    """Those of the gates and the vetoes, if the rule wanted to buy."""
    failure: str | None
    """How a plug-in failed, in which case nothing was bought."""


class Engine:
    """Call `advance` up to a bar's close, and never past it, before you `decide` at it."""

    def __init__(
        self,
        strategy: Strategy,
        books: Books,
        caller: Caller | None = None,
        adjust: Callable[[Instruction], Instruction] | None = None,
    ) -> None:
        """`adjust` fits each instruction to what a real exchange would accept."""
        self.strategy, self.books, self._caller = strategy, books, caller or Caller()
        self._adjust, self.brake = adjust, Brake.of(strategy.settings)
        if strategy.gates and books.ungated is None:
            books.ungated = Book(announces=books.published.announces)
        for book in filter(None, (books.published, books.ungated)):
            book.earn(strategy.name, strategy.settings.account.interest, books.start)
        self.followers: list[Follower] = []
        self.dropped: list[Dropped] = []
        """What the rule asked for in vain. Whoever reads it may empty it."""
        self.has_bid = False
        """Whether any of the rule's bids has rested."""
        self._illiquidity = lru_cache(maxsize=1)(illiquidity)
        self._unprepared: str | None = None
        self._awaited: str | None = None
        self._failure: str | None = None

    def prepare(self, market: MarketView) -> Mapping[str, Floats]:
        """Add the rule's indicators to `market`, and give its screen of the rows."""
        self._illiquidity.cache_clear()  # It would keep the last chunk's bars in memory.
        try:
            misses = prepare(self.strategy, market, self._caller)
        except PluginError as error:
            self._unprepared = self._explained(error)
            return {}
        self._unprepared = None
        return misses

    def advance(self, tape: Tape, until: int) -> None:
        """Fill orders and watch the lines, through the trades before `until`."""
        books, tapes = self.books, {self.strategy.name: tape}
        bids = books.leader.bids.get(self.strategy.name)
        books.published.advance(tapes, until)
        if books.ungated:
            books.ungated.advance(tapes, until)
        if bids and bids.missed:
            self.dropped += bids.missed
            bids.missed.clear()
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

    def decide(
        self, market: MarketView, row: int, vetoes: Sequence[Check] = (), order_time: int = 0
    ) -> Decision | None:
        """Ask the rule at a close, and place its orders at `order_time`, or else at that close.

        Returns None if the rule was not asked. A failed veto stops only a published buy.
        """
        books, time, self._failure = self.books, market.times[row], self._unprepared
        order_time = order_time or time
        flat_plan, self._awaited, earlier = None, None, len(self.dropped)
        if self.strategy.record_window:
            flat_plan = _once(lambda: self._ask_rule(market, row, [_FLAT]))
            self._decide_on_paper(market, row, flat_plan, max(order_time, time))
        if order_time < books.start:
            return None
        if self.strategy.exit.revises:
            for book in self._following():
                self._revise(market, row, book)
        if self.strategy.rule.one_position and books.leader.positions:
            return Decision(time, (), (), self._failure) if self._failure else None
        plan = self._plan(market, row, self._following(), flat_plan)
        gate_checks: list[Check] = []
        if (plan and (plan.targets or plan.bids)) or self.strategy.trims:
            gate_checks = self._carry_out(market, row, plan or Plan(), vetoes, order_time)
        if not (plan or self._failure or self._awaited):
            return None
        if self._awaited:
            self.dropped.append(Dropped(time, "decision", self._awaited, "not_listed"))
        checks = plan.checks if plan else ()
        if len(self.dropped) > earlier:
            checks = [*checks, *as_checks(self.dropped[earlier:])]
        return Decision(time, checks, gate_checks, self._failure)

    @property
    def failure(self) -> str | None:
        """How a plug-in has failed since the last decision began, if one has."""
        return self._failure

    @property
    def at_rest(self) -> bool:
        """Whether a decision that leads to no fill would leave no trace."""
        books = self.books
        if books.ungated or books.published.positions or books.published.bids or self._unprepared:
            return False
        return self.brake is None or (books.drawdown >= 0 and self.brake.allows(books.drawdown))

    def explain(self, market: MarketView, row: int) -> Sequence[Check]:
        """The rule's checks at a row, had nothing been held."""
        plan = self._ask_rule(market, row, [_FLAT])
        return plan.checks if plan else ()

    def gate_checks(
        self, market: MarketView, row: int, weights: Mapping[str, float]
    ) -> list[Check]:
        """What the gates say about buying these coins or, with none, in general."""
        view, checks = self.view(market, row, self.books.published, weights), []

        def ask(name: str, gate: Gate) -> list[Check]:
            record = self._record(view.time, gate.window(view.settings))
            return ask_gate(name, gate, view, weights, record)

        for name, gate in self.strategy.gates.items():
            try:
                checks += self._caller.ask(gate, partial(ask, name, gate))
            except PluginError as error:
                self._fail(error, market, row)
                checks.append(yes_no(name, False, str(error), f"gate {name}", name))
        return checks

    def record(self, time: int) -> Record:
        return Record.of(self._record(time, self.strategy.settings.guard.window))

    def view(self, market: MarketView, row: int, book: Book, coins: Iterable[str] = ()) -> View:
        """`coins` are those that the question is about, which another account may hold."""
        terms = market, row, self.strategy.lookback, book, self.strategy.name, coins
        if not self.strategy.limited:
            return View(*terms)
        return View(*terms, lambda: self._limits(market, row, View(*terms)))

    def instruction(self, market: MarketView, row: int, plan: Plan, time: int = 0) -> Instruction:
        """The plan as any book can carry it out, with no gate, at `time` or else at the close."""
        found: dict[tuple[tuple[str, float], ...], Lines | None] = {}

        def lines(weights: Mapping[str, float]) -> Lines | None:
            if (key := tuple(weights.items())) not in found:
                view = self.view(market, row, self.books.leader)
                found[key] = self._lines(
                    market, row, partial(self.strategy.exit.lines, view, dict(weights))
                )
            return found[key]

        instruction = Instruction(
            self.strategy.name,
            self.strategy.settings,
            time or market.times[row],
            plan,
            market.symbols,
            market.prices[row],
            partial(market.half_spreads, row),
            lines,
            {},
            illiquidity=lambda: self._illiquidity(market)[row],
        )
        return self._adjust(instruction) if self._adjust else instruction

    def _limits(self, market: MarketView, row: int, view: View) -> Limits:
        failed = partial(self._fail, market=market, row=row)
        return limits_of(view, self.strategy.constraints.values(), self._caller, failed)

    def _submitter(self, market: MarketView, row: int, seen: Book) -> Callable[..., None]:
        """Gives `submit` behind the caps and constraints, which are shown the book `seen`."""
        if not self.strategy.limited:
            return ordering.submit
        name, views = self.strategy.name, dict[tuple[str, ...], View]()

        def submit(book: Book, instruction: Instruction, capital: float = 1.0) -> None:
            held, plan = [s for p in book.held(name) for s in p.symbols], instruction.plan
            if capital and (held or plan.targets or plan.bids):
                view = self.view(market, row, seen, held)
                limiter = Limiter(views.setdefault(view.symbols, view), book, instruction, capital)
                instruction = instruction._replace(plan=limiter.fit(), banded=False)
                if self._adjust:  # A coin that it would trim may be halted.
                    instruction = self._adjust(instruction)
            ordering.submit(book, instruction, capital)

        return submit

    def _record(self, time: int, window: int) -> list[ShadowTrade]:
        still_open = [p.signal_time for one in self.books.shadows.values() for p in one.positions]
        return before_open(closed_within(self.books.record, time, window), still_open, time)

    def _following(self) -> list[Book]:
        """The books that trade on the rule's word, with the one that it sees first."""
        books = [self.books.published] + [one.allocator.book for one in self.followers]
        return [self.books.ungated, *books] if self.books.ungated else books

    def _carry_out(
        self, market: MarketView, row: int, plan: Plan, vetoes: Sequence[Check], time: int
    ) -> list[Check]:
        """Submit the plan to every book. Returns the checks that its buys were put to."""
        books, instruction = self.books, self.instruction(market, row, plan, time)
        if self.brake:
            books.peak = max(books.peak, books.published.equity)
            if not self.brake.allows(drawdown := books.drawdown):
                vetoes = [*vetoes, self.brake.at(drawdown)]
        if books.published.liquidated_at:
            vetoes = [*vetoes, _LIQUIDATED]

        asked: list[Check] = []
        answers: dict[tuple[tuple[str, float], ...], bool] = {}
        busy = self.strategy.rule.one_position and bool(books.published.positions)

        def allowed(weights: Mapping[str, float]) -> bool:
            if (key := tuple(weights.items())) not in answers:
                checks = [*self.gate_checks(market, row, weights), *vetoes]
                asked.extend(one for one in checks if one not in asked)
                answers[key] = all_pass(checks) and not self._failure and not busy
            return answers[key]

        note = partial(self._note_dropped, market, row)
        self._note_unplaced(plan, instruction, note)
        submit = self._submitter(market, row, books.leader)
        if books.ungated:
            submit(books.ungated, instruction._replace(dropped=note))
        if self.strategy.gates or vetoes or books.ungated or self._failure:
            instruction = instruction._replace(may_open=allowed)
        submit(books.published, instruction._replace(dropped=None if books.ungated else note))
        self.has_bid = self.has_bid or self.strategy.name in books.leader.bids
        for one in self.followers:
            one.allocator.take(instruction._replace(settings=one.settings), submit)
        return asked

    def _note_unplaced(
        self, plan: Plan, instruction: Instruction, note: Callable[[Kind, str, str], None]
    ) -> None:
        """Note the bids that no book will hear of."""
        if not (isinstance(plan.bids, CheckedBids) and (placed := instruction.plan.bids)):
            return
        for symbol in plan.bids.unplaced:
            note("bid", symbol, "stale")
        if placed is not plan.bids:  # Live, the exchange's rules have been applied.
            lost = (np.minimum(plan.bids.prices, plan.bids.weights) > 0) & np.isnan(placed.prices)
            for coin in np.flatnonzero(lost).tolist():
                cause = "rejected" if instruction.prices[coin] > 0 else "stale"
                note("bid", instruction.symbols[coin], cause)

    def _note_dropped(
        self, market: MarketView, row: int, kind: Kind, symbol: str, cause: str
    ) -> None:
        """To a book, any coin with no price is stale."""
        if cause == "stale" and symbol not in market.selection(row).among:
            cause = "not_listed" if market.market.members is None else "outside_universe"
        self.dropped.append(Dropped(market.times[row], kind, symbol, cause))

    def _fail(self, error: PluginError, market: MarketView, row: int) -> None:
        """A plug-in that reads a coin before its listing is not at fault, and only has to wait."""
        if awaited := market.market.awaited(error, market.times[row]):
            self._awaited = awaited
        else:
            self._failure = self._explained(error)

    def _explained(self, error: PluginError) -> str:
        if self.strategy.settings.universe.top and isinstance(error.__cause__, KeyError):
            return f"{error} (it is shown only the month's universe and the coins that it holds)"
        return str(error)

    def _decide_on_paper(
        self, market: MarketView, row: int, flat_plan: Callable[[], Plan | None], time: int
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
            plan = self._plan(market, row, [shadow], flat_plan) or Plan()
            if plan.targets or plan.bids or self.strategy.trims:
                instruction, before = self.instruction(market, row, plan, time), shadow.last_id
                if day < today:
                    instruction = instruction._replace(may_open=lambda _: False)
                self._submitter(market, row, shadow)(shadow, instruction)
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
        self._awaited = (awaited := market.selection(row).awaited) or self._awaited
        if not view.symbols or awaited:
            return None

        def held() -> list[tuple[str, ...]]:
            return list({p.symbols: None for book in books for p in book.held(name)})

        def may_name(symbol: str) -> bool:
            """With a universe, which other coins are loaded depends on where the run ends."""
            ranked = market.market.members is not None
            return isinstance(symbol, str) and (ranked or symbol in market.symbols)

        shorts = self.strategy.settings.perpetual
        try:
            plan = self._caller.ask(
                rule, lambda: as_plan(rule.decide(view), view.symbols, held, may_name, shorts)
            )
        except PluginError as error:
            self._fail(error, market, row)
            return None
        if plan and isinstance(plan.bids, CheckedBids):
            coins = market.selection(row, view.symbols).coins
            return Plan(plan.targets, plan.bids.spread(coins, len(market.symbols)), plan.checks)
        return plan

    def _revise(self, market: MarketView, row: int, book: Book) -> None:
        for position in book.held(self.strategy.name):
            if position.entry_time is not None:
                view, holding = self.view(market, row, book), Holding.of(position, book.equity)
                lines = self._lines(market, row, partial(self.strategy.exit.revise, view, holding))
                position.lines = lines or position.lines

    def _lines(self, market: MarketView, row: int, question: Callable[[], Lines]) -> Lines | None:
        def ask() -> Lines:
            if not isinstance(lines := question(), Lines):
                raise PennantError(f"it gave a {type(lines).__name__}, and must give pennant.Lines")
            return lines

        try:
            return self._caller.ask(self.strategy.exit, ask)
        except PluginError as error:
            self._fail(error, market, row)
            return None

    def _context(self, market: MarketView, row: int, position: Position) -> dict[str, list[float]]:
        view, found = self.view(market, row, _FLAT, position.weights), {}
        for name, gate in self.strategy.gates.items():
            try:
                question = partial(gate.context, view, position.weights)
                found[name] = self._caller.ask(gate, lambda ask=question: [*map(float, ask())])  # type: ignore[misc]
            except PluginError as error:
                self._fail(error, market, row)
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
