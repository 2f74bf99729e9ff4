"""The spans that a source has answered for, even if with no trades."""

import sqlite3

import numpy as np

from strategy.arrays import Bools, Ints

Span = tuple[int, int]


def cover(db: sqlite3.Connection, symbol: str, start: int, end: int, ticks: bool) -> None:
    """Record [start, end). What ticks cover is covered for bars too."""
    for kind in {False, ticks} if start < end else ():
        touching = covered(db, symbol, start - 1, end + 1, kind)
        whole = (
            min([int(start), *(span[0] for span in touching)]),
            max([int(end), *(span[1] for span in touching)]),
        )
        if touching != [whole]:
            db.execute(
                "DELETE FROM coverage WHERE symbol = ? AND ticks = ? AND start BETWEEN ? AND ?",
                (symbol, kind, *whole),
            )
            db.execute("INSERT INTO coverage VALUES (?, ?, ?, ?)", (symbol, kind, *whole))


def covered(db: sqlite3.Connection, symbol: str, start: int, end: int, ticks: bool) -> list[Span]:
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
