"""The journal's tables, and what one write adds to them."""

import sqlite3
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from pennant.service.schemas import ClosedTrade, Event, SpanCause
from pennant.strategy.times import MINUTE, SECOND
from pennant.strategy.trading.account import CashFlow, Fill

_CURVE_POINTS = 1500
_SPAN_JOIN = 5 * MINUTE
_MOST_ROWS = 10_000
"""Of each kind but events, while they wait for a journal that cannot be written."""
_FILL_COLUMNS = attrgetter(
    "time", "strategy", "position_id", "symbol", "side", "price", "units", "fee"
)
_FLOW_COLUMNS = attrgetter("time", "strategy", "symbol", "kind", "amount", "position_id")
_PHRASES = (
    b'{"id":,"time":"20:00:00Z","action":"bids","effect":null,"weights":{"BTCUSDT":0.0},"prices":'
    b'{"ETHUSDT":},"reason":"rule","position_id":0,"market":"live","valid_until":"20:00:00Z",'
    b'"late":false,"strategy":"dip","stop_prices":{},"target_prices":{},"orders":[{"strategy":'
    b'"dip","symbol":"USDT","price":,"weight":0.0,"valid_until":"20:00:00Z","stop_price":null,'
    b'"target_price":null,"sell_by":"20:00:00Z"}],"from_bid":false,"reduces":false,"sides":{},'
    b'"previous_weights":{},"entry_prices":{},"net_return":null}'
)
"""zlib's preset dictionary. It is part of the format: change it, and stored bids are lost."""

# The `body` of an event is JSON, compressed by zlib if it lists orders.
# In each, `strategy` may be `portfolio`. A span with none is every strategy's.
# `default_strategy` has one row: its name, its newest event when it became the default, and whether
# it was the default of a release that had no such setting.
_TABLES = """
CREATE TABLE IF NOT EXISTS ledger (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS webhooks (target TEXT PRIMARY KEY, delivered INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS default_strategy (name TEXT, since INTEGER, inherited INTEGER);
CREATE TABLE IF NOT EXISTS events (
    id INTEGER NOT NULL, body TEXT NOT NULL, strategy TEXT NOT NULL, PRIMARY KEY (strategy, id));
CREATE TABLE IF NOT EXISTS decisions (
    time INTEGER NOT NULL, outcome TEXT NOT NULL, model TEXT, inputs TEXT, checks TEXT,
    strategy TEXT NOT NULL, PRIMARY KEY (time, strategy));
CREATE INDEX IF NOT EXISTS passing_decisions ON decisions (time) WHERE outcome != 'buy';
CREATE TABLE IF NOT EXISTS trades (
    position_id INTEGER NOT NULL, body TEXT NOT NULL, strategy TEXT NOT NULL,
    PRIMARY KEY (strategy, position_id));
CREATE TABLE IF NOT EXISTS fills (
    time INTEGER NOT NULL, origin TEXT NOT NULL, position_id INTEGER NOT NULL, symbol TEXT NOT NULL,
    side TEXT NOT NULL, price REAL NOT NULL, units REAL NOT NULL, fee REAL NOT NULL,
    strategy TEXT NOT NULL, UNIQUE (strategy, time, position_id, symbol, side, units));
CREATE TABLE IF NOT EXISTS cash_flows (
    time INTEGER NOT NULL, origin TEXT NOT NULL, symbol TEXT NOT NULL, kind TEXT NOT NULL,
    amount REAL NOT NULL, position_id INTEGER NOT NULL, strategy TEXT NOT NULL,
    UNIQUE (strategy, time, position_id, symbol, kind));
CREATE TABLE IF NOT EXISTS curve (
    n INTEGER PRIMARY KEY, time INTEGER, worth REAL, bare_worth REAL, buy_and_hold REAL,
    strategy TEXT NOT NULL, btc REAL, UNIQUE (strategy, time));
CREATE TABLE IF NOT EXISTS spans (
    start INTEGER NOT NULL, stop INTEGER NOT NULL, cause TEXT NOT NULL, strategy TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS spans_by_cause ON spans (cause, stop)
"""


class DecisionRow(NamedTuple):
    time: int
    outcome: str
    model: str | None
    inputs: str
    checks: str
    strategy: str


class Point(NamedTuple):
    time: int
    worth: float
    bare_worth: float
    buy_and_hold: float
    strategy: str
    btc: float | None = None


class SpanRow(NamedTuple):
    start: int
    end: int
    cause: SpanCause
    strategy: str = ""


@dataclass
class Entry:
    """What has happened since the last write. Writing it twice does no harm.

    Events, trades, fills and cash flows come with the name of their strategy, or `portfolio`.
    """

    events: list[tuple[str, Event]] = field(default_factory=list)
    decisions: list[DecisionRow] = field(default_factory=list)
    trades: list[tuple[str, ClosedTrade]] = field(default_factory=list)
    fills: list[tuple[str, Fill]] = field(default_factory=list)
    cash_flows: list[tuple[str, CashFlow]] = field(default_factory=list)
    spans: list[SpanRow] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    forget_before: int = 0
    """Decisions older than this go, unless they bought."""
    forget_after: int = 0
    """If set, what is dated later than this goes, unless it was published."""

    def followed_by(self, later: "Entry") -> "Entry":
        return Entry(
            self.events + later.events,
            (self.decisions + later.decisions)[-_MOST_ROWS:],
            (self.trades + later.trades)[-_MOST_ROWS:],
            (self.fills + later.fills)[-_MOST_ROWS:],
            (self.cash_flows + later.cash_flows)[-_MOST_ROWS:],
            (self.spans + later.spans)[-_MOST_ROWS:],
            (self.points + later.points)[-_MOST_ROWS:],
            later.forget_before or self.forget_before,
            later.forget_after or self.forget_after,
        )

    def write(self, db: sqlite3.Connection) -> None:
        if self.forget_after:
            _forget_after(db, self.forget_after)
        events = ((event.id, _packed(event), name) for name, event in self.events)
        db.executemany("REPLACE INTO events VALUES (?,?,?)", events)
        db.executemany("INSERT OR IGNORE INTO decisions VALUES (?,?,?,?,?,?)", self.decisions)
        db.execute(
            "DELETE FROM decisions WHERE time < ? AND outcome != 'buy'", (self.forget_before,)
        )
        for name, trade in self.trades:
            # A position ends twice: for real, and as the ungated book had it.
            verb = "REPLACE" if trade.real else "INSERT OR IGNORE"
            row = trade.position_id, trade.model_dump_json(), name
            db.execute(f"{verb} INTO trades VALUES (?,?,?)", row)
        fills = ((*_FILL_COLUMNS(fill), name) for name, fill in self.fills)
        db.executemany("INSERT OR IGNORE INTO fills VALUES (?,?,?,?,?,?,?,?,?)", fills)
        flows = ((*_FLOW_COLUMNS(flow), name) for name, flow in self.cash_flows)
        db.executemany("INSERT OR IGNORE INTO cash_flows VALUES (?,?,?,?,?,?,?)", flows)
        for span in self.spans:
            _add_span(db, span)
        _add_points(db, self.points)


def create_tables(db: sqlite3.Connection) -> None:
    """Create those that are missing, one by one: a script would end the caller's transaction."""
    for statement in _TABLES.split(";"):
        db.execute(statement)


def unpacked(body: str | bytes) -> Event:
    """Read a row of `events`. Raises a `ValidationError` if it is damaged."""
    with suppress(zlib.error):
        body = (
            zlib.decompressobj(zdict=_PHRASES).decompress(body) if isinstance(body, bytes) else body
        )
    return Event.model_validate_json(body)


def _packed(event: Event) -> str | bytes:
    """Each hour's bids are nearly all of a journal, and repeat themselves."""
    if not event.orders:
        return event.model_dump_json()
    packer = zlib.compressobj(zdict=_PHRASES)
    return packer.compress(event.model_dump_json().encode()) + packer.flush()


def _forget_after(db: sqlite3.Connection, time: int) -> None:
    db.execute("DELETE FROM decisions WHERE time > ? AND outcome != 'buy'", (time,))
    db.execute("DELETE FROM curve WHERE time > ?", (time,))
    db.execute(
        "DELETE FROM trades WHERE position_id > ? AND NOT json_extract(body, '$.real')",
        (time // SECOND,),
    )
    db.execute("DELETE FROM spans WHERE start > ?", (time,))
    db.execute("UPDATE spans SET stop = ? WHERE stop > ?", (time, time))


def _add_span(db: sqlite3.Connection, span: SpanRow) -> None:
    joined = db.execute(
        "UPDATE spans SET start = min(start, ?), stop = max(stop, ?) "
        "WHERE cause = ? AND strategy = ? AND stop >= ?",
        (*span, span.start - _SPAN_JOIN),
    )
    if not joined.rowcount:
        db.execute("INSERT INTO spans VALUES (?,?,?,?)", span)


def _add_points(db: sqlite3.Connection, points: list[Point]) -> None:
    """A curve is counted again only when the room that it was found to have is used up."""
    room: dict[str, int] = {}
    for point in points:
        db.execute("REPLACE INTO curve VALUES (NULL,?,?,?,?,?,?)", point)
        left = room.get(point.strategy, 0)
        room[point.strategy] = left - 1 if left > 0 else _thin_curve(db, point)


def _thin_curve(db: sqlite3.Connection, point: Point) -> int:
    """If its newest point has made it too long. Returns the room that it had."""
    own = "FROM curve WHERE strategy = :name"
    values: dict[str, object] = {"name": point.strategy, "now": point.time}
    count, first = db.execute(f"SELECT count(*), min(time) {own}", values).fetchone()
    if count > _CURVE_POINTS:
        db.execute(
            f"DELETE {own} AND time < :now "
            f"AND n NOT IN (SELECT min(n) {own} GROUP BY (time - :first) / :step)",
            values | {"first": first, "step": 2 * (point.time - first) // _CURVE_POINTS + 1},
        )
    return _CURVE_POINTS - int(count)
