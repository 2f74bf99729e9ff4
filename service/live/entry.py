"""What one write adds to the journal's tables."""

import sqlite3
from dataclasses import dataclass, field
from typing import NamedTuple

from pennant.service.schemas import ClosedTrade, Event, SpanCause
from pennant.strategy.times import MINUTE, SECOND

_CURVE_POINTS = 1500
_SPAN_JOIN = 5 * MINUTE
_MOST_ROWS = 10_000
"""Of each kind but events, while they wait for a journal that cannot be written."""


class DecisionRow(NamedTuple):
    time: int
    outcome: str
    model: str | None
    inputs: str
    checks: str


@dataclass
class Entry:
    """What has happened since the last write. Writing it twice does no harm."""

    events: list[Event] = field(default_factory=list)
    decisions: list[DecisionRow] = field(default_factory=list)
    trades: list[ClosedTrade] = field(default_factory=list)
    spans: list[tuple[int, int, SpanCause]] = field(default_factory=list)
    worth: tuple[int, float, float, float] | None = None
    forget_before: int = 0
    """Decisions older than this go, unless they bought."""
    forget_after: int = 0
    """If set, what is dated later than this goes, unless it was published."""

    def followed_by(self, later: "Entry") -> "Entry":
        return Entry(
            self.events + later.events,
            (self.decisions + later.decisions)[-_MOST_ROWS:],
            (self.trades + later.trades)[-_MOST_ROWS:],
            (self.spans + later.spans)[-_MOST_ROWS:],
            later.worth or self.worth,
            later.forget_before or self.forget_before,
            later.forget_after or self.forget_after,
        )

    def write(self, db: sqlite3.Connection) -> None:
        if self.forget_after:
            _forget_after(db, self.forget_after)
        for event in self.events:
            db.execute("REPLACE INTO events VALUES (?, ?)", (event.id, event.model_dump_json()))
        db.executemany("INSERT OR IGNORE INTO decisions VALUES (?,?,?,?,?)", self.decisions)
        db.execute(
            "DELETE FROM decisions WHERE time < ? AND outcome != 'buy'", (self.forget_before,)
        )
        for trade in self.trades:
            # After a downtime a position ends twice: for real, and as the bare rule had it.
            verb = "REPLACE" if trade.real else "INSERT OR IGNORE"
            row = trade.position_id, trade.model_dump_json()
            db.execute(f"{verb} INTO trades VALUES (?, ?)", row)
        for span in self.spans:
            _add_span(db, *span)
        if self.worth:
            _add_point(db, self.worth)


def _forget_after(db: sqlite3.Connection, time: int) -> None:
    db.execute("DELETE FROM decisions WHERE time > ? AND outcome != 'buy'", (time,))
    db.execute("DELETE FROM curve WHERE time > ?", (time,))
    db.execute(
        "DELETE FROM trades WHERE position_id > ? AND NOT json_extract(body, '$.real')",
        (time // SECOND,),
    )
    db.execute("DELETE FROM spans WHERE start > ?", (time,))
    db.execute("UPDATE spans SET stop = ? WHERE stop > ?", (time, time))


def _add_span(db: sqlite3.Connection, start: int, end: int, cause: SpanCause) -> None:
    joined = db.execute(
        "UPDATE spans SET start = min(start, ?), stop = max(stop, ?) WHERE cause = ? AND stop >= ?",
        (start, end, cause, start - _SPAN_JOIN),
    )
    if not joined.rowcount:
        db.execute("INSERT INTO spans VALUES (?, ?, ?)", (start, end, cause))


def _add_point(db: sqlite3.Connection, point: tuple[int, float, float, float]) -> None:
    db.execute("INSERT OR IGNORE INTO curve VALUES (NULL, ?, ?, ?, ?)", point)
    count, first = db.execute("SELECT count(*), min(time) FROM curve").fetchone()
    if count > _CURVE_POINTS:
        step = 2 * (point[0] - first) // _CURVE_POINTS + 1
        db.execute(
            "DELETE FROM curve WHERE time < ? "
            "AND n NOT IN (SELECT min(n) FROM curve GROUP BY (time - ?) / ?)",
            (point[0], first, step),
        )
