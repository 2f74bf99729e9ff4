"""The allocating stage, which sizes several strategies' orders together for one account."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from pennant.strategy.exposure import Exposure
from pennant.strategy.risk_settings import RiskSettings
from pennant.strategy.trading.book import Book
from pennant.strategy.trading.events import BidsWithdrawn
from pennant.strategy.trading.sizing import Instruction

Submit = Callable[[Book, Instruction, float], None]
"""Carries out an instruction in a book, with this share of the book's equity."""

_GIVE = 0.05
"""Bids give up this share of their size before positions are trimmed inside `sizing.band`."""


class Cut(NamedTuple):
    """How far a limit keeps the sizes below those that the scale asks for."""

    share: float = 1.0
    """What is left of each size."""
    cause: str = ""
    """`cash`, or the key of the limit."""


def wanted(
    own: Mapping[str, Book], capital: Mapping[str, float], scale: float
) -> dict[str, Exposure]:
    """What each strategy would have in the portfolio with no limit, going by its own account."""
    return {name: Exposure.in_book(own[name]) * (share * scale) for name, share in capital.items()}


def cut_for(wants: Mapping[str, Exposure], risk: RiskSettings, perpetual: bool) -> Cut:
    """The one factor that brings all these strategies within the limits."""
    share, key = Exposure().room_for(sum(wants.values(), Exposure()), risk)
    is_cash = key == "max_leverage" and risk.max_leverage == 1 and not perpetual
    return Cut(share, "cash" if is_cash else key and f"risk.{key}")


class Allocator:
    """Gives each strategy its capital times the scale, all cut alike where a limit binds.

    It collects the instructions of one moment, and `settle` carries them out.
    """

    def __init__(
        self, book: Book, capital: Mapping[str, float], risk: RiskSettings | None, perpetual: bool
    ) -> None:
        """With no `risk`, each strategy has its capital and no more is asked."""
        self.book, self.capital, self._perpetual = book, capital, perpetual
        self._risk = limits = risk or RiskSettings()
        # On spot, strategies that keep to their own capital cannot reach the default limits.
        tight = limits.max_leverage < 1 or limits.max_crash_loss < 0.5
        self._can_bind = bool(risk) and (perpetual or limits.scale > 1 or tight)
        book.max_leverage = max(limits.max_leverage, 1.0)
        self.pending: dict[str, tuple[Instruction, Submit]] = {}
        self.cut = Cut()
        """As of the last time that it settled."""
        self.stopped = False
        """Whether the loss limit forbids it to open or enlarge anything."""

    def take(self, instruction: Instruction, submit: Submit) -> None:
        name = instruction.strategy
        if self.stopped:
            instruction = instruction._replace(may_open=lambda _: False)
        if self._can_bind:
            self.pending[name] = instruction, submit
        else:
            submit(self.book, instruction, self.capital[name] * self._risk.scale)

    def stop(self, time: int) -> None:
        """Withdraw the bids, and open nothing from now on. What is held stays."""
        book, self.stopped = self.book, True
        standing = ((name, one) for name, one in book.bids.items() if one.valid_until > time)
        book.events += [BidsWithdrawn(time, n, one, one.cash, "loss_limit") for n, one in standing]
        book.bids = {}

    def close(self, name: str, time: int) -> None:
        """Close a liquidated strategy's positions. Its rule sees only its own, empty account."""
        for position in self.book.held(name):
            self.book.sell(position, time, "liquidation")

    def settle(self, own: Mapping[str, Book]) -> None:
        """`own` has each strategy's own account, with its decision of this moment carried out."""
        wants = wanted(own, self.capital, self._risk.scale)
        self.cut = cut_for(wants, self._risk, self._perpetual)
        due = {name: one * self.cut.share for name, one in wants.items()}
        # Those that shrink go first, so that the others can wait for the cash from their sales.
        growth = {n: due[n].gross - Exposure.in_book(self.book, n).gross for n in self.pending}
        for name in sorted(growth, key=growth.__getitem__):
            self._carry_out(*self.pending.pop(name), due)

    def _carry_out(
        self, instruction: Instruction, submit: Submit, due: Mapping[str, Exposure]
    ) -> None:
        """Submit it at the strategy's due size, or at less where prices have used up the room."""
        book, name, risk = self.book, instruction.strategy, self._risk
        capital = self.capital[name] * risk.scale * self.cut.share
        rest = [other for other in due if other != name]
        coming = sum((due[n] for n in self.pending), Exposure())
        others = sum((Exposure.in_book(book, n) for n in rest if n not in self.pending), coming)

        def tried(instruction: Instruction) -> Exposure:
            submit(trial := book.for_trial(name), instruction, capital)
            return Exposure.in_book(trial, name)

        mine = tried(instruction)
        if not instruction.plan.targets:
            capital *= (others + replace(mine, bids=0)).room_for(Exposure({}, mine.bids), risk)[0]
        elif (others + Exposure({}, -_GIVE * coming.bids)).room_for(mine, risk)[0] < 1:
            mine = tried(instruction := instruction._replace(banded=False))
            # What another strategy holds beyond its due keeps this one from growing, and no more.
            fair = sum((due[n] for n in rest), Exposure()).room_for(mine, risk)[0]
            held = Exposure.in_book(book, name).gross / mine.gross if mine.gross else 1.0
            capital *= max(others.room_for(mine, risk)[0], min(fair, held))
        submit(book, instruction, capital)
