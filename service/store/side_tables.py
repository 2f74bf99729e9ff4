"""Side series in the store."""

import re
from typing import Literal

import numpy as np
import pandas as pd

from pennant.service.store.labels import read_label, set_label
from pennant.service.store.parts import EARLIEST, LATEST, SIDE, Parts, WritableParts, time_span
from pennant.service.store.periods import period_ends
from pennant.strategy.errors import PennantError
from pennant.strategy.side_series import SideSeries
from pennant.strategy.times import SECOND, ceil, format_duration, iso

Stamp = Literal["start", "known"]
"""Whether a row's time is the start of the period that it describes, or when it was known."""

_ALL_COINS = ""
_JITTER = 0.01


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
        if (rows := parts.read(symbol, SIDE + name, EARLIEST, LATEST)) is not None:
            times = rows["time"].to_numpy()
            if read_label(parts.db, symbol, SIDE + name) == "start":
                times = period_ends(times)
            found.append(SideSeries(name, symbol or None, times + delay, rows["value"].to_numpy()))
    return found


def side_revision(parts: Parts) -> int:
    return int(parts.db.execute("SELECT total(revision) FROM side_series").fetchone()[0])


def clear_side_rows(parts: WritableParts, name: str, symbol: str | None) -> None:
    parts.drop(parts.find(symbol or _ALL_COINS, SIDE + name, EARLIEST, LATEST))


def declare_stamp(parts: WritableParts, name: str, symbol: str | None, stamp: Stamp | None) -> None:
    """Before rows are added. With none given, a stored series keeps its own."""
    owner, layer = symbol or _ALL_COINS, SIDE + name
    is_stored = layer in parts.layers(owner)
    held = read_label(parts.db, owner, layer) or "known"
    if is_stored and stamp not in (None, held):
        raise PennantError(
            f"{_title(name, symbol)} is stored as with --stamp {held}; "
            "give the same, or start the series afresh with --replace"
        )
    if stamp or not is_stored:
        set_label(parts.db, owner, layer, stamp)


def check_stamp(parts: WritableParts, name: str, symbol: str | None, delay: int) -> Stamp | None:
    """After rows are added: no value may be used while its period could still be running."""
    owner, layer = symbol or _ALL_COINS, SIDE + name
    stamp = read_label(parts.db, owner, layer)
    rows = parts.read(owner, layer, EARLIEST, LATEST)
    if stamp == "known" or rows is None:
        return "known"
    times = rows["time"].to_numpy()
    if len(times) == 1:
        raise PennantError(
            f"{_title(name, symbol)} has one row, which does not show how long its period is. If "
            "its time is when the value was known, add --stamp known. If it is a period's start, "
            "import two rows or more with --stamp start"
        )
    if stamp == "start":
        return "start"
    if delay < (longest := int((period_ends(times) - times).max())) * (1 - _JITTER):
        raise PennantError(
            f"--delay {format_duration(delay)} is shorter than the "
            f"{format_duration(ceil(longest, SECOND))} between rows of {_title(name, symbol)}, so "
            "a backtest could see the future. If a row's time is the start of the period that it "
            "describes, as with candles and pandas' resample, add --stamp start. If it is the "
            "moment when the value was known, as with a funding payment, add --stamp known"
        )
    return None


def add_side_rows(
    parts: WritableParts, name: str, symbol: str | None, rows: pd.DataFrame, delay: int
) -> int:
    """Returns how many rows were new. A stored value never changes: decisions rest on it."""
    check_side_name(name)
    owner, layer = symbol or _ALL_COINS, SIDE + name
    title = _title(name, symbol)
    query = "SELECT delay FROM side_series WHERE name = ? AND symbol = ?"
    held = parts.db.execute(query, (name, owner)).fetchone()
    if held and held[0] != delay and layer in parts.layers(owner):
        raise PennantError(
            f"{title} is stored with --delay {format_duration(held[0])}; "
            "give the same, or start the series afresh with --replace"
        )
    fresh = len(rows)
    if (stored := parts.read(owner, layer, *time_span(rows))) is not None:
        both = stored.merge(rows, on="time")
        changed = both[~np.isclose(both["value_x"], both["value_y"], rtol=1e-6, atol=0)]
        for time, old, new in changed.itertuples(index=False):
            raise PennantError(
                f"{title} is stored as {old:.10g} at {iso(time)}, and this has {new:.10g}; "
                "use another --series name, or start the series afresh with --replace"
            )
        fresh -= len(both)
        rows = pd.concat([stored, rows]).drop_duplicates("time").sort_values("time")
    if fresh:
        parts.replace(owner, layer, rows)
        parts.db.execute(
            "INSERT INTO side_series VALUES (?, ?, ?, 1) "
            "ON CONFLICT DO UPDATE SET delay = excluded.delay, revision = revision + 1",
            (name, owner, delay),
        )
    return fresh


def _title(name: str, symbol: str | None) -> str:
    return f"{name} for {symbol or 'all coins'}"
