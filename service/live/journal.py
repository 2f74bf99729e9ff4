"""The SQLite file in which a decision, its events and the ledger land together or not at all."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from pennant.service.live.ledger import Ledger
from pennant.service.live.messages import (
    ClosedTrade,
    Event,
    MarketKind,
    Performance,
    Span,
    SpanCause,
)
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE, to_datetime

FORMAT_VERSION = 1
_RESERVE_BYTES = 4 * 2**20
_CURVE_POINTS = 1500
_SHOWN = 200
_SPAN_JOIN = 5 * MINUTE
_LEDGER = TypeAdapter(Ledger)

_TABLES = f"""
BEGIN;
CREATE TABLE ledger (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE events (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE decisions (
    time INTEGER PRIMARY KEY, outcome TEXT NOT NULL, model TEXT, inputs TEXT, checks TEXT);
CREATE INDEX passing_decisions ON decisions (time) WHERE outcome != 'buy';
CREATE TABLE trades (position_id INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE curve (
    n INTEGER PRIMARY KEY, time INTEGER UNIQUE, worth REAL, bare_worth REAL, buy_and_hold REAL);
CREATE TABLE spans (start INTEGER NOT NULL, stop INTEGER NOT NULL, cause TEXT NOT NULL);
CREATE INDEX spans_by_cause ON spans (cause, stop);
CREATE TABLE webhooks (target TEXT PRIMARY KEY, delivered INTEGER NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class DecisionRow(NamedTuple):
    time: int
    outcome: str
    model: str | None
    inputs: str
    checks: str


@dataclass
class Entry:
    """What has happened since the last write."""

    events: list[Event] = field(default_factory=list)
    decisions: list[DecisionRow] = field(default_factory=list)
    trades: list[ClosedTrade] = field(default_factory=list)
    spans: list[tuple[int, int, SpanCause]] = field(default_factory=list)
    worth: tuple[int, float, float, float] | None = None
    forget_before: int = 0
    """Decisions older than this go, unless they bought."""


class JournalReader:
    """Holds nothing open, so it works from any thread, and beside a running service."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def events(self, after: int, limit: int) -> list[Event]:
        rows = self._rows("SELECT body FROM events WHERE id > ? ORDER BY id LIMIT ?", after, limit)
        return [Event.model_validate_json(body) for (body,) in rows]

    def spans(self, limit: int = -1) -> list[Span]:
        rows = self._rows("SELECT * FROM spans ORDER BY start DESC LIMIT ?", limit)
        return [Span(start=to_datetime(a), end=to_datetime(b), cause=c) for a, b, c in rows[::-1]]

    def performance(self, market: MarketKind) -> Performance:
        curve = self._rows("SELECT time, worth, bare_worth, buy_and_hold FROM curve ORDER BY time")
        trades = self._rows("SELECT body FROM trades ORDER BY position_id DESC LIMIT ?", _SHOWN)
        return Performance(
            market=market,
            times=[to_datetime(row[0]) for row in curve],
            worth=[row[1] for row in curve],
            bare_worth=[row[2] for row in curve],
            buy_and_hold=[row[3] for row in curve],
            trades=[ClosedTrade.model_validate_json(body) for (body,) in trades[::-1]],
            unrepeatable=tuple(self.spans(_SHOWN)),
        )

    def _rows(self, query: str, *values: object) -> list[Any]:
        with _explained(self.path), closing(sqlite3.connect(self.path)) as db:
            return db.execute(query, values).fetchall()


class Journal(JournalReader):
    """The one writer. It gives up a reserve file when the disk fills, so that exits still fit."""

    def __init__(self, path: Path, fresh: bool = False) -> None:
        super().__init__(path)
        self._reserve = path.with_suffix(".reserve")
        with _explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = _lock(path)
            if fresh:
                _remove_database(path)
            self._db = sqlite3.connect(path, check_same_thread=False)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise PennantError(
                    f"the journal {path} has format version {version}, and this Pennant reads up "
                    f"to {FORMAT_VERSION}; upgrade Pennant, or use another --data folder"
                )
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            self._db.execute("PRAGMA wal_autocheckpoint = 250")
            if not version:
                self._db.executescript(_TABLES)
        with suppress(OSError):
            self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))  # Random: it cannot be squeezed.

    def load(self) -> tuple[Ledger, Event | None]:
        """The ledger, and the last event."""
        with _explained(self.path):
            ledger = self._db.execute("SELECT body FROM ledger").fetchone()
            last = self._db.execute("SELECT body FROM events ORDER BY id DESC").fetchone()
            return (
                _LEDGER.validate_json(ledger[0]) if ledger else Ledger(),
                Event.model_validate_json(last[0]) if last else None,
            )

    def write(self, ledger: Ledger, entry: Entry) -> None:
        with _explained(self.path):
            try:
                self._write(ledger, entry)
            except sqlite3.OperationalError:
                self._reserve.unlink(missing_ok=True)
                self._write(ledger, entry)

    def delivered(self, targets: list[str], latest: int) -> list[int]:
        """The last event that each webhook has taken. A new one starts after `latest`."""
        with _explained(self.path), self._db as db:
            known = dict(db.execute("SELECT target, delivered FROM webhooks"))
            cursors = [known.get(target, latest) for target in targets]
            if targets:
                db.execute("DELETE FROM webhooks")
                rows = zip(targets, cursors, strict=True)
                db.executemany("INSERT INTO webhooks VALUES (?, ?)", rows)
        return cursors

    def note_delivery(self, target: str, event_id: int) -> None:
        # If this is lost the event is sent again, which receivers must expect anyway.
        with suppress(sqlite3.OperationalError), self._db as db:
            db.execute("UPDATE webhooks SET delivered = ? WHERE target = ?", (event_id, target))

    def close(self) -> None:
        self._db.close()
        self._reserve.unlink(missing_ok=True)
        os.close(self._lock)

    def _write(self, ledger: Ledger, entry: Entry) -> None:
        with self._db as db:
            db.execute("REPLACE INTO ledger VALUES (1, ?)", (_LEDGER.dump_json(ledger).decode(),))
            for event in entry.events:
                db.execute("INSERT INTO events VALUES (?, ?)", (event.id, event.model_dump_json()))
            db.executemany("INSERT OR IGNORE INTO decisions VALUES (?,?,?,?,?)", entry.decisions)
            db.execute(
                "DELETE FROM decisions WHERE time < ? AND outcome != 'buy'", (entry.forget_before,)
            )
            for trade in entry.trades:
                # After a downtime a position ends twice: for real, and as the bare rule had it.
                verb = "REPLACE" if trade.real else "INSERT OR IGNORE"
                row = trade.position_id, trade.model_dump_json()
                db.execute(f"{verb} INTO trades VALUES (?, ?)", row)
            for span in entry.spans:
                self._add_span(*span)
            if entry.worth:
                self._add_point(entry.worth)

    def _add_span(self, start: int, end: int, cause: SpanCause) -> None:
        joined = self._db.execute(
            "UPDATE spans SET start = min(start, ?), stop = max(stop, ?) "
            "WHERE cause = ? AND stop >= ?",
            (start, end, cause, start - _SPAN_JOIN),
        )
        if not joined.rowcount:
            self._db.execute("INSERT INTO spans VALUES (?, ?, ?)", (start, end, cause))

    def _add_point(self, point: tuple[int, float, float, float]) -> None:
        self._db.execute("INSERT OR IGNORE INTO curve VALUES (NULL, ?, ?, ?, ?)", point)
        count, first = self._db.execute("SELECT count(*), min(time) FROM curve").fetchone()
        if count > _CURVE_POINTS:
            step = 2 * (point[0] - first) // _CURVE_POINTS + 1
            self._db.execute(
                "DELETE FROM curve WHERE time < ? "
                "AND n NOT IN (SELECT min(n) FROM curve GROUP BY (time - ?) / ?)",
                (point[0], first, step),
            )


def discard(path: Path) -> None:
    """Delete a journal, unless it is in use."""
    with suppress(PennantError):
        lock = _lock(path)
        _remove_database(path)
        for suffix in (".reserve", ".lock"):
            path.with_suffix(suffix).unlink(missing_ok=True)
        os.close(lock)


def _remove_database(path: Path) -> None:
    for ending in ("-wal", "-shm", ""):
        Path(f"{path}{ending}").unlink(missing_ok=True)


def _lock(path: Path) -> int:
    """The system lets go of it when the process ends, however it ends."""
    lock = os.open(path.with_suffix(".lock"), os.O_CREAT | os.O_RDWR, 0o644)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        what = "a live service" if path.stem == "live" else "this same replay"
        raise PennantError(
            f"{what} is already running on {path.parent.parent}; stop it, or use another --data "
            "folder. `pennant import` and `pennant backtest` can run beside it"
        ) from None
    return lock


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise PennantError(
            f"cannot use the journal {path}: {getattr(error, 'strerror', None) or error}. Nothing "
            "that was published is lost; make sure that the folder is writable and has free "
            "space, and start again"
        ) from error
    except (sqlite3.DatabaseError, ValidationError) as error:
        raise PennantError(
            f"the journal {path} is damaged; restore it from a backup, or move it away to start "
            "flat, with event ids from 1"
        ) from error
