"""Side series in the store, and how long a period each of their rows may describe."""

from __future__ import annotations

import re
from typing import Literal

import numpy as np

from pennant.service.store.frames import each_time_once
from pennant.service.store.parts import EARLIEST, LATEST, SIDE, Parts, WritableParts, time_span
from pennant.service.store.series import read_label, set_label
from pennant.strategy.arrays import Ints
from pennant.strategy.data.bars import Rows, joined
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, MINUTE, SECOND, ceil, format_duration, iso

Stamp = Literal["start", "known"]
"""Whether a row's time is the start of the period that it describes, or when it was known."""

_ALL_COINS = ""
_JITTER = 0.01
_STEADY_STEPS = 4
_SHORTEST_MONTH, _LONGEST_MONTH = 28 * DAY, 31 * DAY


def check_side_name(name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise PennantError(
            f"{name[:60]!r} cannot name a series; use up to 40 lower-case letters, digits and "
            "underscores, like open_interest"
        )


def read_side_series(parts: Parts) -> list[SideSeries]:
    found = []
    query = "SELECT name, symbol, delay FROM side_series ORDER BY name, symbol"
    for name, symbol, delay in parts.db.execute(query).fetchall():
        if rows := parts.columns(symbol, SIDE + name, EARLIEST, LATEST):
            times = rows["time"]
            if read_label(parts.db, symbol, SIDE + name) == "start":
                times = _period_ends(times)
            found.append(SideSeries(name, symbol or None, times + delay, rows["value"]))
    return found


class SideTable:
    """One side series of one symbol, while it is being written. No symbol means all coins."""

    def __init__(self, parts: WritableParts, name: str, symbol: str | None) -> None:
        self._parts, self._db, self._name = parts, parts.db, name
        self._owner, self._layer = symbol or _ALL_COINS, SIDE + name
        self._title = f"{name} for {symbol or 'all coins'}"

    def begin(self, stamp: Stamp | None, replace: bool) -> None:
        """Declare the stamp before rows are added. With none, a stored series keeps its own."""
        if replace:
            self._parts.drop(self._parts.find(self._owner, self._layer, EARLIEST, LATEST))
        held = read_label(self._db, self._owner, self._layer) or "known"
        if not self._is_stored() or stamp == held:
            set_label(self._db, self._owner, self._layer, stamp)
        elif stamp:
            raise PennantError(
                f"{self._title} is stored as with --stamp {held}; "
                "give the same, or start the series afresh with --replace"
            )

    def add(self, rows: Rows, delay: int) -> int:
        """Return how many rows were new. A stored value never changes: decisions rest on it."""
        check_side_name(self._name)
        query = "SELECT delay FROM side_series WHERE name = ? AND symbol = ?"
        held = self._db.execute(query, (self._name, self._owner)).fetchone()
        if held and held[0] != delay and self._is_stored():
            raise PennantError(
                f"{self._title} is stored with --delay {format_duration(held[0])}; "
                "give the same, or start the series afresh with --replace"
            )
        fresh = len(rows["time"])
        if stored := self._parts.columns(self._owner, self._layer, *time_span(rows)):
            times, here, there = np.intersect1d(stored["time"], rows["time"], return_indices=True)
            kept, given = stored["value"][here], rows["value"][there]
            changed = ~np.isclose(kept, given, rtol=1e-6, atol=0)
            for time, old, new in zip(times[changed], kept[changed], given[changed], strict=True):
                raise PennantError(
                    f"{self._title} is stored as {old:.10g} at {iso(time)}, and this has "
                    f"{new:.10g}; use another --series name, or start the series afresh with "
                    "--replace"
                )
            fresh -= len(times)
            rows = each_time_once(joined([stored, rows]))
        if fresh:
            self._parts.replace(self._owner, self._layer, rows)
            self._db.execute(
                "INSERT INTO side_series VALUES (?, ?, ?, 1) "
                "ON CONFLICT DO UPDATE SET delay = excluded.delay, revision = revision + 1",
                (self._name, self._owner, delay),
            )
        return fresh

    def check_stamp(self, delay: int) -> Stamp | None:
        """After rows are added: no value may be used while its period could still be running."""
        stamp = read_label(self._db, self._owner, self._layer)
        rows = self._parts.read(self._owner, self._layer, EARLIEST, LATEST)
        if stamp == "known" or rows is None:
            return "known"
        times = rows["time"].to_numpy()
        if len(times) == 1:
            raise PennantError(
                f"{self._title} has one row, which does not show how long its period is. If "
                "its time is when the value was known, add --stamp known. If it is a period's "
                "start, import two rows or more with --stamp start"
            )
        if stamp == "start":
            return "start"
        if delay < (longest := int((_period_ends(times) - times).max())) * (1 - _JITTER):
            raise PennantError(
                f"--delay {format_duration(delay)} is shorter than the "
                f"{format_duration(ceil(longest, SECOND))} between rows of {self._title}, so a "
                "backtest could see the future. If a row's time is the start of the period that it "
                "describes, as with candles and pandas' resample, add --stamp start. If it is the "
                "moment when the value was known, as with a funding payment, add --stamp known"
            )
        return None

    def _is_stored(self) -> bool:
        return self._layer in self._parts.layers(self._owner)


def _period_ends(starts: Ints) -> Ints:
    """A period lasts until the next begins, unless that is whole periods later: rows are missing.

    The last is as long as those before it, or as the longest where they keep no pace. There must
    be at least two.
    """
    exact = np.diff(starts)
    # Stamps can be a moment late.
    steps = pd.Series(np.where(exact < MINUTE, exact, (exact + SECOND // 2) // SECOND * SECOND))
    is_steady = steps.groupby((steps.diff() != 0).cumsum()).transform("size") >= _STEADY_STEPS
    shortest = steps == steps.min()
    if shortest.sum() >= max(2, len(steps) / 2):
        is_steady |= shortest
    pace = steps.where(is_steady).ffill().bfill().fillna(0).to_numpy(np.int64)
    fits = (pace > 0) & (steps.to_numpy() % np.maximum(pace, 1) == 0)
    lengths = np.where(fits, np.minimum(pace, exact), exact)
    last = int(pace[-1] if fits[-_STEADY_STEPS:].all() else lengths.max())
    return np.append(starts[:-1] + lengths, _last_end(starts, last))


def _last_end(starts: Ints, length: int) -> int:
    """When the last period ends, allowing for months, which differ in length."""
    count = round(length / (365.25 / 12 * DAY))
    if not count * _SHORTEST_MONTH <= length <= count * _LONGEST_MONTH + DAY // 12:
        return int(starts[-1]) + length
    times = starts.view("datetime64[ns]")
    months = times.astype("datetime64[M]")
    if (months == times).all():
        return int((months[-1] + count).astype("datetime64[ns]").astype(np.int64))
    return int(starts[-1]) + max(length, count * _LONGEST_MONTH)
