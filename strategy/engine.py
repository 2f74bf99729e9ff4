"""The one engine that makes every decision: in backtests, replays, the demo and live.

It keeps three books, which share a trade wherever they agree:

- *bare* is the unguarded rule, flat at the start and buying whenever it is flat;
- *real* is those of the bare trades that the gates let through;
- *paper* is the record that the gates read. It is the bare rule too, but it begins each UTC day
  afresh, without waiting for yesterday's last trade. Otherwise which trades it held today would
  depend on the day on which it was started.
"""

from bisect import insort
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.checks import Check, all_pass
from pennant.strategy.gates import gates, record_window
from pennant.strategy.gates.record import PaperTrade, Record, closed_within
from pennant.strategy.leg import Leg
from pennant.strategy.outlook import Outlook
from pennant.strategy.position import Position
from pennant.strategy.rule import propose, worth_a_look
from pennant.strategy.settings import Settings
from pennant.strategy.tape import Tape
from pennant.strategy.times import DAY, floor
from pennant.strategy.triangle import Triangle


@dataclass
class Trade:
    """A position, and the books that it is in."""

    position: Position
    paper: bool
    bare: bool
    real: bool
    context: list[float]


@dataclass
class Books:
    """All that the engine remembers. It is plain data, so it can be journalled."""

    start: int
    """Before this, the rule trades on paper only."""
    trades: list[Trade] = field(default_factory=list)
    """Those still open at the last decision, and any since."""
    record: list[PaperTrade] = field(default_factory=list)


@dataclass(frozen=True)
class Decision:
    time: int
    checks: list[Check]
    """Empty if no book was flat, so that there was nothing to decide."""
    trade: Trade | None = None
    flat: bool = False
    """Whether the bare book was free to buy."""


def warm_up_start(settings: Settings, start: int) -> int:
    """Where to start deciding, so that the gates have their whole record at `start`."""
    if not gates(settings):
        return start
    costs = settings.costs
    fills = 2 * (costs.latency + settings.data.bar) + costs.buy_timeout + costs.sell_timeout
    return floor(start - record_window(settings) - settings.rule.apex - fills, DAY)


def open_position(outlook: Outlook, row: int, weights: Floats, settings: Settings) -> Position:
    time, prices, spreads = outlook.times[row], outlook.prices(row)[0], outlook.half_spread(row)
    legs = [
        Leg(outlook.symbols[i], weights.item(i), spreads.item(i), prices.item(i), prices.item(i))
        for i in np.flatnonzero(weights)
    ]
    return Position(time, legs, Triangle.of(settings.rule), settings.costs, clock=time)


class Engine:
    """Call `follow` up to a bar's close before you `decide` at it. It may run further ahead."""

    def __init__(self, settings: Settings, books: Books) -> None:
        self.settings, self.books = settings, books
        self._gates = gates(settings)

    def follow(self, tape: Tape, until: int) -> None:
        """Move the open positions on through the trades before `until`."""
        for trade in self.books.trades:
            position = trade.position
            if position.closed_at is None:
                position.follow(tape, until)
                if position.closed_at is not None and trade.paper and position.filled:
                    outcome = (position.closed_at, position.signal_time, position.net_return)
                    insort(self.books.record, PaperTrade(*outcome, trade.context))

    def decide(self, outlook: Outlook, row: int, vetoes: Sequence[Check] = ()) -> Decision:
        """Buy or not at one bar close. A failed veto stops a real buy, and paper goes on."""
        time, books = outlook.times[row], self.books
        books.trades = [trade for trade in books.trades if trade.position.is_open_at(time)]
        bare = time >= books.start and not any(trade.bare for trade in books.trades)
        today = floor(time, DAY) if self._gates else 0
        paper = not any(t.paper and t.position.signal_time >= today for t in books.trades)
        if not (bare or paper):
            return Decision(time, [])

        weights, checks = propose(outlook, row, self.settings)
        if weights is None:
            return Decision(time, checks, flat=bare)
        context = outlook.context(row, weights)
        books.record = [
            p for p in books.record if p.closed_at > time - record_window(self.settings)
        ]
        if bare:
            checks += [*self.gate_checks(time, context), *vetoes]
        real = bare and all_pass(checks) and not any(trade.real for trade in books.trades)
        position = open_position(outlook, row, weights, self.settings)
        books.trades.append(Trade(position, paper, bare, real, context))
        return Decision(time, checks, books.trades[-1], bare)

    def run(self, outlook: Outlook, tape: Tape, until: int) -> Iterator[Decision]:
        """Decide at each row where a buy is possible, and follow the positions up to `until`."""
        self.follow(tape, until)
        for row in np.flatnonzero(worth_a_look(outlook, self.settings)).tolist():
            decision = self.decide(outlook, row)
            if decision.trade:
                self.follow(tape, until)
            yield decision

    def gate_checks(self, time: int, context: Sequence[float] | None = None) -> list[Check]:
        """What the gates say at `time`, about a candidate or in general."""
        if not self._gates:
            return []
        known = closed_within(self.books.record, time, record_window(self.settings))
        return [one for gate in self._gates for one in gate(known, time, context)]

    def record(self, time: int) -> Record:
        return Record.of(closed_within(self.books.record, time, self.settings.guard.window))

    def resume(self, now: int) -> None:
        """Before catching up on a downtime: a real exit that fell in it is issued at `now`.

        The paper and bare books take a copy, which exits as if there had been no downtime.
        """
        for trade in list(self.books.trades):
            if trade.real and trade.position.sell is None:
                if trade.bare or trade.paper:
                    self.books.trades.append(replace(deepcopy(trade), real=False))
                    trade.bare = trade.paper = False
                trade.position.asleep_until = now
