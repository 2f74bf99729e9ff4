"""What was declared about stored rows and cannot be read from them."""

import sqlite3

MARKET = "market"
"""The topic for a symbol's kind of market. A side series' topic is its layer."""

# Made when first needed, so that a store without it is still of format 1.
_TABLE = """CREATE TABLE IF NOT EXISTS labels (
    symbol TEXT, topic TEXT, label TEXT NOT NULL, PRIMARY KEY (symbol, topic))"""


def read_label(db: sqlite3.Connection, symbol: str, topic: str) -> str | None:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'labels'").fetchone():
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
