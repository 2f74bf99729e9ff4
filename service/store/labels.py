"""What was declared about stored rows and cannot be read from them."""

import json
import sqlite3
from collections.abc import Mapping

from pennant.strategy.symbols import Pair

MARKET = "market"
"""The topic for a symbol's kind of market. A side series' topic is its layer."""
PAIR = "pair"
"""The topic for a symbol's base, quote and kind, as its exchange listed them."""

# Made when first needed, so that a store without it is still of format 1.
_TABLE = """CREATE TABLE IF NOT EXISTS labels (
    symbol TEXT, topic TEXT, label TEXT NOT NULL, PRIMARY KEY (symbol, topic))"""


def read_label(db: sqlite3.Connection, symbol: str, topic: str) -> str | None:
    if not _has_labels(db):
        return None
    query = "SELECT label FROM labels WHERE symbol = ? AND topic = ?"
    return next((label for (label,) in db.execute(query, (symbol, topic))), None)


def set_label(db: sqlite3.Connection, symbol: str, topic: str, label: str | None) -> None:
    if label == read_label(db, symbol, topic):
        return
    db.execute(_TABLE)
    db.execute("DELETE FROM labels WHERE symbol = ? AND topic = ?", (symbol, topic))
    if label:
        db.execute("INSERT INTO labels VALUES (?, ?, ?)", (symbol, topic, label))


def listed_pairs(db: sqlite3.Connection) -> dict[str, Pair]:
    query = "SELECT symbol, label FROM labels WHERE topic = ?"
    rows = db.execute(query, (PAIR,)).fetchall() if _has_labels(db) else []
    return {symbol: Pair(*json.loads(label)) for symbol, label in rows}


def note_pairs(db: sqlite3.Connection, pairs: Mapping[str, Pair]) -> None:
    for (symbol,) in db.execute("SELECT symbol FROM series").fetchall():
        if symbol in pairs:
            set_label(db, symbol, PAIR, json.dumps(pairs[symbol]))


def _has_labels(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'labels'").fetchone())
