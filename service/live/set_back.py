"""Bringing a ledger back to the present after a trade that was dated ahead has moved its clocks."""

from collections.abc import Sequence

from pennant.service.live.ledger import Ledger
from pennant.service.schemas import Span
from pennant.strategy.times import MINUTE, from_datetime


def skipped(spans: Sequence[Span]) -> list[tuple[int, int]]:
    """Where the time leapt ahead: every trade after that was taken for a straggler."""
    late = [(from_datetime(s.start), from_datetime(s.end)) for s in spans if s.cause == "straggler"]
    return [(start, end) for start, end in late if end - start > MINUTE]


def is_ahead(ledger: Ledger, now: int) -> bool:
    return max(ledger.followed, ledger.decided, ledger.recorded) > now + MINUTE


def set_back(ledger: Ledger, now: int, leaps: Sequence[tuple[int, int]]) -> None:
    """Published events stand. The paper record is worked out afresh, and so is what is held."""
    books, held = ledger.books, ledger.held
    if is_ahead(ledger, now):
        books.trades = [trade for trade in books.trades if trade.real]
        for trade in books.trades:
            trade.paper = trade.bare = False
            if trade.position.sell:
                trade.position.abandon(now)
                trade.position.closed_at = min(now, trade.position.closed_at or now)
        books.start, books.record, ledger.warm, ledger.bare_sold_at = 0, [], False, 0
        ledger.followed = min([now, *(start for start, end in leaps if end > now)])
        ledger.decided = ledger.recorded = 0
    if held is None:
        return
    if held.signal_time > now:
        held.overdue, held.clock = "unfilled", now
        return
    opened = held.entry_time if held.entry_time and held.entry_time < now else held.signal_time
    unread = [max(start, opened) for start, end in leaps if end > opened]
    if unread or held.clock > now + MINUTE:
        held.clock, held.asleep_until = min(unread, default=opened), 0
        held.path = [point for point in held.path if point[0] <= held.clock]
