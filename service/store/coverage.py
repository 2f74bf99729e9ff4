"""The spans that a source has answered for, even if with no trades.

Each span has a kind: False for bars of a minute or less, True for ticks, `RECORDED`, `FUNDED`, the
length of longer candles, or minus a length for candles that an exchange no longer has.
"""

import sqlite3
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

import numpy as np

from pennant.strategy.arrays import Bools, Ints
from pennant.strategy.times import MINUTE

Span = tuple[int, int]

RECORDED = 2
"""Only the live service covered it."""
FUNDED = 3
"""The funding payments are stored, from just after its start up to and including its end."""


def add_span(db: sqlite3.Connection, symbol: str, start: int, end: int, kind: int) -> None:
    touching = covered(db, symbol, start - 1, end + 1, kind)
    whole = (
        min([int(start), *(span[0] for span in touching)]),
        max([int(end), *(span[1] for span in touching)]),
    )
    if touching != [whole]:
        _rewrite(db, symbol, kind, touching, [whole])


def uncover(db: sqlite3.Connection, symbol: str, start: int, end: int, kind: int) -> None:
    if spans := covered(db, symbol, start, end, kind):
        _rewrite(db, symbol, kind, spans, without(spans, [(int(start), int(end))]))


def covered(db: sqlite3.Connection, symbol: str, start: int, end: int, ticks: int) -> list[Span]:
    """The covered spans that reach into [start, end), in order and uncut."""
    return db.execute(
        "SELECT start, stop FROM coverage "
        "WHERE symbol = ? AND ticks = ? AND stop > ? AND start < ? ORDER BY start",
        (symbol, ticks, int(start), int(end)),
    ).fetchall()


def covered_for(
    db: sqlite3.Connection, symbol: str, start: int, end: int, bar: int | None
) -> list[Span]:
    """The same for all that can make bars of length `bar`, or of any length."""
    rows = db.execute(
        "SELECT ticks, start, stop FROM coverage "
        "WHERE symbol = ? AND (ticks = 0 OR ticks > ?) AND stop > ? AND start < ?",
        (symbol, MINUTE, int(start), int(end)),
    )
    return joined((a, b) for length, a, b in rows if not (length and bar and bar % length))


def joined(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that touch made one."""
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(found[-1][1], end)
        elif start < end:
            found.append((start, end))
    return found


def uncovered(spans: list[Span], start: int, end: int) -> list[Span]:
    starts = [start, *(span[1] for span in spans)]
    ends = [*(span[0] for span in spans), end]
    return [(a, b) for a, b in zip(starts, ends, strict=True) if a < b]


def wholly_inside(spans: list[Span], opens: Ints, bar: int) -> Bools:
    """Which bars lie inside one span from their open to their close."""
    starts, ends = np.array([(-1, -1), *spans]).T
    return np.asarray(opens + bar <= ends[np.searchsorted(starts, opens, side="right") - 1])


def without(spans: list[Span], holes: list[Span]) -> list[Span]:
    """What is left of `spans` outside the `holes`. Each list is in order, with no overlaps."""
    holes, left = [hole for hole in holes if hole[0] < hole[1]], []
    for start, end in spans:
        first = bisect_right(holes, start, key=lambda hole: hole[1])
        last = bisect_left(holes, end, key=lambda hole: hole[0])
        left += uncovered(holes[first:last], start, end)
    return left


def _rewrite(
    db: sqlite3.Connection, symbol: str, kind: int, old: list[Span], new: list[Span]
) -> None:
    db.executemany(
        "DELETE FROM coverage WHERE symbol = ? AND ticks = ? AND start = ?",
        [(symbol, kind, start) for start, _ in old],
    )
    db.executemany("INSERT INTO coverage VALUES (?, ?, ?, ?)", [(symbol, kind, *s) for s in new])
