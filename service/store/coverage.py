"""The spans that a source has answered for, even if with no trades."""

import sqlite3
from bisect import bisect_left, bisect_right

import numpy as np

from pennant.strategy.arrays import Bools, Ints

Span = tuple[int, int]

RECORDED = 2
"""A kind of span, beside False for bars and True for ticks: only the live service covered it."""


def cover(db: sqlite3.Connection, symbol: str, start: int, end: int, ticks: bool) -> None:
    """Record [start, end). What ticks cover is covered for bars too."""
    if start >= end:
        return
    for kind in {False, ticks}:
        add_span(db, symbol, start, end, kind)
    if ticks:  # So an import is never pruned. The live service marks its own spans afterwards.
        uncover(db, symbol, start, end, RECORDED)


def add_span(db: sqlite3.Connection, symbol: str, start: int, end: int, kind: int) -> None:
    touching = covered(db, symbol, start - 1, end + 1, kind)
    whole = (
        min([int(start), *(span[0] for span in touching)]),
        max([int(end), *(span[1] for span in touching)]),
    )
    if touching != [whole]:
        _rewrite(db, symbol, kind, touching, [whole])


def uncover(db: sqlite3.Connection, symbol: str, start: int, end: int, kind: int) -> None:
    spans = covered(db, symbol, start, end, kind)
    _rewrite(db, symbol, kind, spans, without(spans, [(int(start), int(end))]))


def covered(db: sqlite3.Connection, symbol: str, start: int, end: int, ticks: int) -> list[Span]:
    """The covered spans that reach into [start, end), in order and uncut."""
    return db.execute(
        "SELECT start, stop FROM coverage "
        "WHERE symbol = ? AND ticks = ? AND stop > ? AND start < ? ORDER BY start",
        (symbol, ticks, int(start), int(end)),
    ).fetchall()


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
