"""The SQLite file that says what the store holds. Its commit is what makes a write real."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pennant.strategy.errors import PennantError

FORMAT_VERSION = 1
FILE_NAME = "catalogue.sqlite"
_LONGEST_WAIT_SECONDS = 600

_TABLES = (
    "CREATE TABLE series (symbol TEXT PRIMARY KEY, source TEXT NOT NULL)",
    """CREATE TABLE parts (
        id INTEGER PRIMARY KEY, symbol TEXT NOT NULL, layer TEXT NOT NULL,
        first INTEGER NOT NULL, last INTEGER NOT NULL, size INTEGER NOT NULL,
        file TEXT, content BLOB)""",
    "CREATE INDEX parts_in_order ON parts (symbol, layer, last, first, size)",
    """CREATE TABLE coverage (
        symbol TEXT, ticks INTEGER, start INTEGER, stop INTEGER,
        PRIMARY KEY (symbol, ticks, start)) WITHOUT ROWID""",
    """CREATE TABLE side_series (
        name TEXT, symbol TEXT, delay INTEGER NOT NULL, revision INTEGER NOT NULL,
        PRIMARY KEY (name, symbol))""",
)


@contextmanager
def reading(root: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view. A store that does not exist reads as an empty one.

    No commit can land while it is open, so no part that it lists can be deleted.
    """
    path = root / FILE_NAME
    with _explained(root):
        if path.exists():
            with closing(_connect(path)) as db:
                db.execute("BEGIN")
                if _is_laid_out(db, root):
                    yield db
                    return
        with closing(_connect(":memory:")) as db:
            _lay_out(db)
            yield db


@contextmanager
def reading_again(root: Path, db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """A later view, on a connection of `reading` whose last view has been ended."""
    with _explained(root), db:
        db.execute("BEGIN")
        _is_laid_out(db, root)
        yield db


@contextmanager
def writing(root: Path) -> Iterator[sqlite3.Connection]:
    """Wait for the turn to write. Whatever is not committed in the block is undone."""
    with _explained(root):
        root.mkdir(parents=True, exist_ok=True)
        with closing(_connect(root / FILE_NAME)) as db:
            # Spilling to disk would lock readers out until the commit.
            db.execute("PRAGMA cache_spill = OFF")
            # A commit must be on disk before the files that it replaces are deleted.
            db.execute("PRAGMA synchronous = EXTRA")
            # On macOS, a plain fsync stops at the drive's cache.
            db.execute("PRAGMA fullfsync = ON")
            db.execute("BEGIN IMMEDIATE")
            if not _is_laid_out(db, root):
                _lay_out(db)
            yield db


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_LONGEST_WAIT_SECONDS, isolation_level=None)


def _is_laid_out(db: sqlite3.Connection, root: Path) -> bool:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise PennantError(
            f"the store in {root} has format version {version}, and this Pennant reads up to "
            f"{FORMAT_VERSION}; upgrade Pennant, or use another --data folder"
        )
    return bool(version)


def _lay_out(db: sqlite3.Connection) -> None:
    for statement in _TABLES:
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


@contextmanager
def _explained(root: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        if isinstance(error, sqlite3.Error) and not isinstance(error, sqlite3.OperationalError):
            way_out = "it is damaged, so restore it or use another --data folder"
        elif "locked" in cause:
            way_out = "try again when the other command that is writing to it has finished"
        else:
            way_out = "nothing was changed; check that --data is a writable folder with free space"
        raise PennantError(f"cannot use the store in {root}: {cause}; {way_out}") from error
