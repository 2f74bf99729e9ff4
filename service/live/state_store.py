"""Holds the live state, and turns each change to it into events and journal entries."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from pennant.service.config.schema import Config
from pennant.service.journal.journal import Journal
from pennant.service.journal.tables import Entry, SpanRow
from pennant.service.publishing.close_summary import CloseSummary
from pennant.service.publishing.events import Announcer
from pennant.service.publishing.messages import describe, obstacles
from pennant.service.publishing.orders import orders_of
from pennant.service.schemas import Event as Published
from pennant.service.schemas import MarketKind, Span, SpanCause, mode_of
from pennant.service.state.live_state import (
    DecisionState,
    PendingDecision,
    StrategyState,
    last_sold,
)
from pennant.service.state.strategy_group import StrategyGroup, settings_digest
from pennant.strategy.engine import Books
from pennant.strategy.errors import PennantError
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.times import floor, from_datetime
from pennant.strategy.trading.events import BidsPlaced, BidsWithdrawn, Event, Signal
from pennant.strategy.trading.position import Position, Reason, SellSignal

log = logging.getLogger(__name__)

_BUY_WAIT_SECONDS = 10
_WATCHFUL_WAIT_SECONDS = 2
"""In its place while any line is watched, since no trade is read until the disk has answered."""


@dataclass
class Step:
    """What a group of strategies did in one step, on copies of their books."""

    states: dict[str, DecisionState]
    events: dict[str, list[Event]] = field(default_factory=dict)
    """What the published books have done, in order."""
    ungated: dict[str, list[Event]] = field(default_factory=dict)
    """What the ungated books have done."""
    pending_decision: dict[str, PendingDecision] = field(default_factory=dict)
    summaries: dict[str, CloseSummary] = field(default_factory=dict)
    entry: Entry = field(default_factory=Entry)
    sold: dict[str, dict[int, Position]] = field(default_factory=dict)
    """Copies of published positions, from the first stop at which their sell had yet to fill."""

    def positions(self, name: str) -> list[Position]:
        """A published book's open positions, and those that it closed in this step."""
        closed = [one for one in self.events[name] if isinstance(one, Position)]
        return [*self.states[name].books.published.positions, *closed]


class StateStore:
    """Nothing that it has done may be shown to anyone before `commit` has returned."""

    def __init__(
        self,
        journal: Journal,
        market: MarketKind,
        config: Callable[[], Config],
        symbols: Sequence[str],
    ) -> None:
        self._journal, self._live, self._config = journal, mode_of(market) == "live", config
        self.state, latest = journal.load()
        self._claim_for(config().feed.market)
        self.group = StrategyGroup.of(config(), self.state)
        bars = [one.settings.data.bar for one in self.group.strategies.values()]
        memory = max(*bars, valid_for := config().signals.valid_for)
        known = {n: journal.recent(n, own, memory + valid_for) for n, own in latest.items()}
        self.announcer = Announcer(market, config, known, memory)
        self.risk = config().risk
        """The settings in force. `controls.obey` takes an edit over."""
        self.overruled = 0
        """Counts the times that a step under way must be done again."""
        self.summaries: dict[str, CloseSummary] = {}
        self.ungated: dict[str, list[Position]] = {}
        """Copies of the ungated books' positions, which may be followed on ahead, to be shown."""
        self.timely: Callable[[], tuple[int, int]] = lambda: (0, 0)
        """The time now, and the time before which an exit is late."""
        self._entry, self._unsaved = Entry(), False
        for name in self.group.strategies:
            self._enrol(name, symbols)
        self._recall()

    def spans(self) -> list[Span]:
        return self._journal.spans()

    def open(self, since: int) -> None:
        """The books are about to be shown the trades from `since` on."""
        for name in self.group.names:
            own = self.state.strategies[name]
            own.score = replace(own.score, since=own.score.since or since + 1)
            if name != PORTFOLIO and (not own.warm or (self._live and since > own.reached)):
                self.rebase(name, since)
            if name != PORTFOLIO and self._live:
                self._mind_capital(name)
        self._unsaved = True

    def rebase(self, name: str, since: int) -> None:
        """Start a new paper record, to be warmed up to `since`. What is held stays as it is."""
        own, strategy = self.state.strategies[name], self.group.strategies[name]
        books, settings = own.books, strategy.settings
        # A rule that trades part of the way at each close would go further if it were asked twice.
        has_decided = (
            settings.perpetual and own.warm and own.decided >= floor(since, settings.data.bar)
        )
        books.start = max(books.start, own.decided + 1, own.reached + 1, since + 1)
        books.shadows, books.contexts, books.record = {}, {}, []
        own.warm, own.decided = not self._live, since if self._live else 0
        if self._live and strategy.rule.catches_up and not has_decided:
            own.pending_decision = "decision"
            own.undecided |= not (
                books.published.positions or books.published.bids or own.held_back
            )
        self._unsaved = True

    def adopt_paper(self, name: str, paper: Books) -> None:
        own = self.state.strategies[name]
        books, own.warm, self._unsaved = own.books, True, True
        books.shadows, books.contexts, books.record = paper.shadows, paper.contexts, paper.record

    def adopt(self, step: Step) -> bool:
        """Apply a step. If it opens anything and cannot be saved, change nothing and return False.

        After a crash, nobody would close such a position.
        """
        announcer, entry = self.announcer.draft(), self._entry.followed_by(step.entry)
        for name in step.states:
            self._announce(name, step, announcer)
        states = {name: self._after(name, step) for name in step.states}
        if entry.decisions:
            entry.forget_before = entry.decisions[-1].time - self._config().signals.keep_decisions
        new = (event for _, event in announcer.events[len(self.announcer.events) :])
        if written := self._live and any(map(_adds_risk, new)):
            state = replace(self.state, strategies=self.state.strategies | states)
            seconds = _WATCHFUL_WAIT_SECONDS if self.state.is_watching else _BUY_WAIT_SECONDS
            try:
                self._journal.write(state, replace(entry, events=announcer.events), seconds)
            except PennantError as error:
                log.error("An order that adds risk was not published: %s", error)
                return False
        self.state.strategies |= states
        self.announcer, self._entry = announcer, entry
        self.summaries |= step.summaries
        for name in step.ungated:
            self._copy_ungated(name)
        self._unsaved |= self._live or bool(step.summaries or announcer.events or entry.fills)
        if written:
            self._journalled()
        return True

    def sell(self, name: str, sold: Position) -> None:
        """Publish a sell ahead of the book, which will record it when it comes to that time."""
        assert sold.sell
        own = self.state.strategies[name]
        own.published_sells[sold.id], own.sold = sold.sell, sold
        own.watched.pop(sold.id, None)
        self.announcer.signal(name, Signal.to_sell(sold), sold)
        self._unsaved = True

    def close_now(self, name: str, position: Position, now: int, reason: Reason) -> None:
        """Publish a position's close at its last prices."""
        prices = {leg.symbol: leg.quote.printed for leg in position.legs}
        self.sell(name, replace(position, sell=SellSignal(now, reason, prices)))

    def withdraw(self, now: int, reason: str) -> None:
        """Every bid that stands. They are placed again as soon as buys are allowed."""
        for name, own in self.state.strategies.items():
            for strategy, bids in own.standing_bids(now).items():
                self.announcer.bids(name, BidsWithdrawn(now, strategy, bids, bids.cash, reason))
                own.withdrawn[strategy], bidder = now, self.state.strategies[strategy]
                bidder.pending_decision, self._unsaved = bidder.pending_decision or "buys", True

    def let_go(self, gone: Collection[str], now: int) -> None:
        """Of delisted coins: their bids, and the positions that no clock would sell.

        The exchange itself closes a perpetual that it delists, so then no position waits.
        """
        if (halted := self.state.halted.keys()) & set(gone):
            self.note_halts(halted - set(gone), now)
        if not (gone := {*gone, *(self.state.halted.keys() - self.state.halts(now))}):
            return
        self.withdraw_from(gone, now, "delisted")
        settled = self._config().feed.perpetual
        for name, own in self.state.strategies.items():
            for position in own.held:
                if (settled or position.lines.due(now) is None) and gone & set(position.symbols):
                    self.close_now(name, position, now, "delisted" if settled else "end")

    def withdraw_from(self, coins: Collection[str], now: int, reason: str) -> None:
        """Withdraw the bids if one is for any of these coins. The others are placed again."""
        for own in self.state.strategies.values() if coins else ():
            for strategy, bids in own.standing_bids(now).items():
                if any(one.symbol in coins for one in orders_of(strategy, bids)):
                    self.withdraw(now, reason)

    def note_halts(self, halted: set[str], now: int) -> None:
        """The exchange lists these of the followed coins as not trading, and no others."""
        before = self.state.halted
        for symbol in sorted(halted - before.keys()):
            log.warning("The exchange has halted %s, so it cannot be bought or sold", symbol)
        for symbol in sorted(before.keys() - halted):
            log.info("%s is no longer listed as halted", symbol)
            for own in self.state.strategies.values():  # It may have wanted to sell meanwhile.
                if symbol in own.left_out and symbol in own.coins and not own.books.published.bids:
                    own.pending_decision = "decision"
        self.state.halted = {symbol: before.get(symbol, now) for symbol in sorted(halted)}
        self._unsaved |= halted != before.keys()
        self.withdraw_from(halted, now, "halted")

    def forget_after(self, time: int) -> None:
        """The state has been set back to this time. Do the same to the journal's other tables."""
        self._entry.forget_after, self._unsaved = time, True
        for name in self.group.strategies:
            self._copy_ungated(name)

    def mark(self, start: int, end: int, cause: SpanCause, strategy: str = "") -> None:
        """Note a span that a backtest may not repeat. It is saved with the next change."""
        spans = self._entry.spans
        if spans and spans[-1][2:] == (cause, strategy) and start <= spans[-1].end:
            before = spans.pop()
            start, end = min(start, before.start), max(end, before.end)
        spans.append(SpanRow(start, end, cause, strategy))

    def overrule(self, now: int) -> None:
        """A person has changed the terms, so that a step which began before must not be adopted."""
        self.overruled, self._unsaved = self.overruled + 1, True
        self.mark(now, now, "settings")

    def touch(self) -> None:
        """The state has been changed in a way that the next commit must save."""
        self._unsaved = True

    def commit(self, always: bool = False) -> None:
        """Journal all that has happened. Live, a sell does not wait for a journal that fails."""
        if self._unsaved or always:
            save = self._journal.keep if self._live else self._journal.write
            save(self.state, replace(self._entry, events=self.announcer.events))
            self._journalled()

    def _claim_for(self, market: str) -> None:
        """Refuse the journal of the other market, whose positions would be taken for this one's."""
        state = self.state
        if state.market != market and any(own.reached for own in state.strategies.values()):
            raise PennantError(
                f"the journal {self._journal.path} is of the {state.market} market, but "
                f"feed.market is {market}; set that back, or use another --data folder"
            )
        state.market = market

    def _journalled(self) -> None:
        for line in self.announcer.lines:
            log.info("%s", line)
        self.announcer.events, self.announcer.lines = [], []
        self._entry, self._unsaved = Entry(), False

    def _enrol(self, name: str, symbols: Sequence[str]) -> None:
        strategy, own = (
            self.group.strategies[name],
            self.state.strategies.setdefault(name, StrategyState()),
        )
        books, ranked = own.books, strategy.settings.universe.top
        if (
            digest := settings_digest(strategy, self._config().symbols if ranked else symbols)
        ) != own.settings_digest:
            if own.settings_digest:
                self.mark(own.reached, max(own.reached, self.state.followed), "settings", name)
            own.settings_digest, own.warm, own.members = (digest, False, {})
        if self._live and strategy.rule.catches_up and not own.warm:
            own.undecided |= not (
                books.published.positions or books.published.bids or own.held_back
            )
        # A buy that was vetoed must not leave a one-position rule free while a backtest's is not.
        if not (strategy.gates or strategy.rule.one_position):
            books.ungated = None
        elif books.ungated is None:
            books.ungated = books.published.copy()
        coins = () if ranked else symbols
        self.summaries[name] = CloseSummary.at_start(strategy, books, own.decided, coins)
        self._copy_ungated(name)

    def _mind_capital(self, name: str) -> None:
        """A strategy that has just been given capital decides again, for the portfolio's sake."""
        own, funded = self.state.strategies[name], bool(self.group.capital.get(name))
        if funded and own.in_portfolio is False and self.group.strategies[name].rule.catches_up:
            own.undecided, own.pending_decision = True, "decision"
            if own.books.published.bids:
                self.withdraw(self.timely()[0], "settings")
        own.in_portfolio = funded

    def _copy_ungated(self, name: str) -> None:
        if ungated := self.state.strategies[name].books.ungated:
            self.ungated[name] = [position.copy() for position in ungated.held(name)]

    def _recall(self) -> None:
        """Clients have seen what the last process could not write, so it stands, under its ids."""
        for name, event in self._journal.noted():
            last, own = self.announcer.last.get(name), self.state.strategies.get(name)
            if not (last and own and event.id == last.id + 1):
                continue
            if event.effect == "close" and any(p.id == event.position_id for p in own.held):
                time, reason = from_datetime(event.time), cast(Reason, event.reason)
                own.published_sells[event.position_id] = SellSignal(
                    time, reason, event.prices, event.late
                )
                own.watched.pop(event.position_id, None)
            elif event.time < last.time or (event.effect == "close" and _opens(last)):
                continue  # It is from another journal.
            if event.action == "withdraw":
                own.withdrawn[event.strategy] = from_datetime(event.time)
                self.state.strategies[event.strategy].pending_decision = "buys"
            self.announcer.add(name, event)
            self._unsaved = True

    def _announce(self, name: str, step: Step, announcer: Announcer) -> None:
        """Publish a book's events, but for the sells and withdrawals that went out ahead of it."""
        own, done, events = self.state.strategies[name], step.states[name], step.events[name]
        positions, withdrawn = {one.id: one for one in step.positions(name)}, dict(own.withdrawn)
        positions |= step.sold.get(name, {})
        now, timely = self.timely()
        for one in events:
            if isinstance(one, BidsPlaced | BidsWithdrawn):
                if not withdrawn.pop(one.strategy, None) or isinstance(one, BidsPlaced):
                    announcer.bids(name, one)
            elif not isinstance(one, Signal):
                continue
            elif not (sell := own.published_sells.get(one.position_id)):
                late = one.effect == "close" and one.time < timely
                signal = replace(one, time=now, late=True) if late else one
                announcer.signal(name, signal, positions[one.position_id])
            elif one.reason == "bid":  # More had filled than was known at the sell. It goes too.
                announcer.signal(name, one)
                sold = replace(positions[one.position_id], sell=sell)
                announcer.signal(name, Signal.to_sell(sold), sold)
        bought = {one.time for one in events if isinstance(one, Signal) and one.effect == "open"}
        for one in step.ungated[name]:
            if isinstance(one, Signal) and one.effect == "open" and one.time not in bought:
                why = obstacles(done.reasons) if done.reasons_at == one.time else ""
                text = f"{describe(one.weights)}  not signalled{f'. {why}' if why else ''}"
                announcer.say(name, "paper", one.time, text)

    def _after(self, name: str, step: Step) -> StrategyState:
        """A strategy's state with the step's books, and without what those have overtaken."""
        own, events = self.state.strategies[name], step.events[name]
        new = replace(own, **vars(step.states[name]))
        book = new.books.published
        held = {position.id for position in book.positions if not position.sell}
        unchanged = held - {one.position_id for one in events if isinstance(one, Signal)}
        same_bids = book.bids.keys() - {e.strategy for e in events if isinstance(e, BidsPlaced)}
        new.watched = {key: one for key, one in own.watched.items() if key in unchanged}
        new.published_sells = {key: one for key, one in own.published_sells.items() if key in held}
        new.withdrawn = {key: time for key, time in own.withdrawn.items() if key in same_bids}
        new.sold = last_sold([*step.positions(name), own.sold])
        if (pending := step.pending_decision.get(name)) or (pending == "" and not new.withdrawn):
            new.pending_decision = pending
        return new


def _opens(event: Published) -> bool:
    """Whether it asks a client to open a position. A fill has happened already."""
    return event.effect == "open" and event.action != "fill"


def _adds_risk(event: Published) -> bool:
    enlarges = event.action == "resize" and not event.reduces
    return _opens(event) or enlarges or event.action == "bids"
