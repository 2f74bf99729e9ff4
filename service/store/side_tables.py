"""Side series in the store."""

import re

import numpy as np
import pandas as pd

from service.store.parts import EARLIEST, LATEST, SIDE, Parts, WritableParts, time_span
from strategy.errors import PennantError
from strategy.side_series import SideSeries
from strategy.times import format_duration, iso

_ALL_COINS = ""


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
            known = rows["time"].to_numpy() + delay
            found.append(SideSeries(name, symbol or None, known, rows["value"].to_numpy()))
    return found


def side_revision(parts: Parts) -> int:
    return int(parts.db.execute("SELECT total(revision) FROM side_series").fetchone()[0])


def clear_side_rows(parts: WritableParts, name: str, symbol: str | None) -> None:
    parts.drop(parts.find(symbol or _ALL_COINS, SIDE + name, EARLIEST, LATEST))


def add_side_rows(
    parts: WritableParts, name: str, symbol: str | None, rows: pd.DataFrame, delay: int
) -> int:
    """Returns how many rows were new. A stored value never changes: decisions rest on it."""
    check_side_name(name)
    owner, layer = symbol or _ALL_COINS, SIDE + name
    title = f"{name} for {symbol or 'all coins'}"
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
