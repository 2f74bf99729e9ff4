"""What a stored series is, what was declared about it, and which sources may add to it."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from pennant.service.store.parts import CANDLES, TICK_BARS, TICKS
from pennant.strategy.errors import PennantError
from pennant.strategy.symbols import SIMULATED_PREFIX, Pair, normalise_symbol
from pennant.strategy.times import MINUTE

IMPORTED = "import"
SIMULATED = "simulated"

SPOT, PERPETUAL, MIDPOINTS, UNMARKED = "spot", "perpetual", "midpoints", "unmarked"
"""What a file's prices are of. Most files do not say, and most of those are spot."""
_MARKET_WORDS = {
    SPOT: "marked as spot",
    PERPETUAL: "marked as perpetuals or futures",
    MIDPOINTS: "midpoints of bids and asks",
    UNMARKED: "not marked as spot or perpetuals",
}

MARKET = "market"
"""The topic for a symbol's kind of market. A side series' topic is its layer."""
PAIR = "pair"
"""The topic for a symbol's base, quote and kind, as its exchange listed them."""

# Made when first needed, so that a store without it is still of format 1.
_LABELS = """CREATE TABLE IF NOT EXISTS labels (
    symbol TEXT, topic TEXT, label TEXT NOT NULL, PRIMARY KEY (symbol, topic))"""


@dataclass(frozen=True)
class Series:
    symbol: str
    source: str
    """`import`, `simulated`, or an exchange's id."""
    first: int
    """The open of the first bar."""
    last: int
    """The close of the last bar."""
    has_ticks: bool
    bar: int = MINUTE
    """The length of the finest stored bars."""
    ticks: int = 0
    candles: int = 0
    lengths: tuple[int, ...] = field(default=(), compare=False)
    """Of all the stored bars, shortest first. Ticks are kept as one-minute bars too."""


def list_series(db: sqlite3.Connection, symbols: Sequence[str] | None = None) -> list[Series]:
    among = "" if symbols is None else f"WHERE symbol IN ({','.join('?' * len(symbols))})"
    layers = db.execute(
        "SELECT symbol, source, layer, min(first), max(last), sum(size) "
        f"FROM parts JOIN series USING (symbol) {among} GROUP BY symbol, layer ORDER BY symbol",
        tuple(symbols or ()),
    )
    found = []
    for (symbol, source), group in groupby(layers, key=lambda row: row[:2]):
        bars, ticks, candles = [], 0, 0
        for *_, layer, first, last, size in group:
            if bar := bar_length(layer):
                bars.append((first, last + bar, bar))
            ticks += size * (layer == TICKS)
            candles += size * layer.startswith(CANDLES)
        if bars:
            opens, closes, lengths = zip(*bars, strict=True)
            span = min(opens), max(closes)
            each = tuple(sorted(set(lengths)))
            found.append(Series(symbol, source, *span, ticks > 0, each[0], ticks, candles, each))
    return found


def market_of(source: str) -> str | None:
    """The market of an exchange's source, such as `binance-perpetual@host`. None for the others."""
    if source in (IMPORTED, SIMULATED):
        return None
    return PERPETUAL if source.partition("@")[0].endswith(f"-{PERPETUAL}") else SPOT


def check_market(stored: Iterable[Series], perpetual: bool) -> None:
    """Refuse prices that were downloaded from the other market. Imported ones run on either."""
    other = SPOT if perpetual else PERPETUAL
    for series in stored:
        if market_of(series.source) == other:
            raise PennantError(
                f"the stored {series.symbol} comes from {series.source}, a {other} market; set "
                f"feed.market to {other}, or use another --data folder"
            )


def bar_length(layer: str) -> int | None:
    """None for a layer that does not hold bars."""
    if layer.startswith(CANDLES):
        return int(layer.removeprefix(CANDLES))
    return MINUTE if layer == TICK_BARS else None


def admit(db: sqlite3.Connection, symbol: str, source: str) -> str:
    """Refuse what must never be mixed. Returns the source that the series has had until now."""
    if symbol != normalise_symbol(symbol):
        raise PennantError(f"{symbol!r} must be spelled {normalise_symbol(symbol)}")
    simulated = source == SIMULATED
    if symbol.startswith(SIMULATED_PREFIX) != simulated:
        raise PennantError(
            f"{symbol} cannot hold {source} data: names that start with {SIMULATED_PREFIX} are for "
            "the simulated market, and only those; use another symbol"
        )
    other = db.execute("SELECT source FROM series LIMIT 1").fetchone()
    if other and (other[0] == SIMULATED) != simulated:
        raise PennantError("simulated and real data never share a store; use another --data folder")

    row = db.execute("SELECT source FROM series WHERE symbol = ?", (symbol,)).fetchone()
    if not row or not has_prices(db, symbol):
        set_label(db, symbol, MARKET, None)
        if not row or row[0] != source:
            db.execute("DELETE FROM coverage WHERE symbol = ?", (symbol,))
            set_source(db, symbol, source)
        return source
    if row[0] == source:
        return source
    if IMPORTED not in (source, row[0]):
        raise PennantError(
            f"the stored {symbol} comes from {row[0]}, and two exchanges are never spliced under "
            f"one symbol; use another --data folder for {source}"
        )
    if {market_of(source), read_label(db, symbol, MARKET)} == {SPOT, PERPETUAL}:
        raise PennantError(
            f"the stored {symbol} was imported from another market than {source}, and spot and "
            "perpetuals never share a symbol; change feed.market, or use another --data folder"
        )
    return str(row[0])


def is_imported(db: sqlite3.Connection, symbol: str) -> bool:
    query = "SELECT 1 FROM series WHERE symbol = ? AND source = ?"
    return bool(db.execute(query, (symbol, IMPORTED)).fetchone())


def has_prices(db: sqlite3.Connection, symbol: str) -> bool:
    query = "SELECT 1 FROM parts WHERE symbol = ? AND layer NOT LIKE 'side:%'"
    return bool(db.execute(query, (symbol,)).fetchone())


def join_market(
    db: sqlite3.Connection, symbol: str, offered: str, is_new: bool, is_vouched: bool
) -> None:
    """Refuse prices of another kind of market than the symbol holds.

    `is_vouched` if the user, or rows that both share, say that unmarked ones are of the same.
    """
    # The first release and the live feed record no market.
    held = offered if is_new else read_label(db, symbol, MARKET) or UNMARKED
    (source,) = db.execute("SELECT source FROM series WHERE symbol = ?", (symbol,)).fetchone() or [
        IMPORTED
    ]
    held = PERPETUAL if market_of(source) == PERPETUAL else held
    kinds = {held, offered}
    is_doubtful = kinds == {PERPETUAL, UNMARKED}
    if len(kinds) > 1 and kinds != {SPOT, UNMARKED} and not (is_doubtful and is_vouched):
        way_out = ". If both are perpetuals, add --market perpetual" if is_doubtful else ""
        raise PennantError(
            f"its prices are {_MARKET_WORDS[offered]}, and the other rows of {symbol} are "
            f"{_MARKET_WORDS[held]}. Two markets never share a symbol, so nothing was "
            f"stored; keep them apart with another --data folder or --symbol{way_out}"
        )
    if offered != UNMARKED:
        set_label(db, symbol, MARKET, offered)


def set_source(db: sqlite3.Connection, symbol: str, source: str) -> None:
    db.execute("INSERT OR REPLACE INTO series VALUES (?, ?)", (symbol, source))


def read_label(db: sqlite3.Connection, symbol: str, topic: str) -> str | None:
    """A label says what was declared about stored rows, and cannot be read from them."""
    if not _has_labels(db):
        return None
    query = "SELECT label FROM labels WHERE symbol = ? AND topic = ?"
    return next((label for (label,) in db.execute(query, (symbol, topic))), None)


def set_label(db: sqlite3.Connection, symbol: str, topic: str, label: str | None) -> None:
    if label == read_label(db, symbol, topic):
        return
    db.execute(_LABELS)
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
