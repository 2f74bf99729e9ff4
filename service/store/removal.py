"""Taking a symbol or a side series out of the store."""

from dataclasses import dataclass
from typing import Literal

from pennant.service.store.claims import Claim
from pennant.service.store.labels import PAIR, set_label
from pennant.service.store.parts import CANDLES, EARLIEST, LATEST, SIDE, TICKS, Parts, WritableParts
from pennant.strategy.errors import PennantError


@dataclass(frozen=True)
class Holding:
    """The rows of one kind that the store has for one symbol."""

    symbol: str
    """Empty for a side series that is for all coins."""
    kind: Literal["ticks", "candles", "side"]
    name: str
    """A side series' name, or the candles' length in nanoseconds."""
    rows: int
    first: int
    last: int


def holdings(parts: Parts, symbol: str | None, series: str | None) -> list[Holding]:
    """All of a symbol; or a side series, for one symbol or for every one."""
    found = []
    for owner, layer, *figures in _layers(parts, symbol, series):
        if layer == TICKS:
            found.append(Holding(owner, "ticks", "", *figures))
        elif layer.startswith(CANDLES):
            found.append(Holding(owner, "candles", layer.removeprefix(CANDLES), *figures))
        elif layer.startswith(SIDE):
            found.append(Holding(owner, "side", layer.removeprefix(SIDE), *figures))
    return found


def remove(
    parts: WritableParts, symbol: str | None, series: str | None, claims: list[Claim]
) -> list[Holding]:
    for claim in claims:
        # The live service fits again when a side series goes, but cannot do without a coin's past.
        if claim.holds(symbol) and (claim.history_until or not series):
            way_out = (
                "stop it, or let it end"
                if claim.history_until
                else (f"take {symbol} out of its symbols once it is not held, or stop it")
            )
            raise PennantError(
                f"{claim.holder} is using {series or symbol}, so nothing was removed; {way_out}"
            )
    removed = holdings(parts, symbol, series)
    for owner, layer, *_ in _layers(parts, symbol, series):
        parts.drop(parts.find(owner, layer, EARLIEST, LATEST))
    if removed and symbol and not series:
        set_label(parts.db, symbol, PAIR, None)
        for table in ("series", "coverage"):
            parts.db.execute(f"DELETE FROM {table} WHERE symbol = ?", (symbol,))
    if removed:
        # The revision is the sum over this table, whose rows therefore stay. It rises for a symbol
        # too: a replay must not resume on other prices that are later stored under the same name.
        parts.db.execute(
            "INSERT INTO side_series (name, symbol, delay, revision) VALUES ('', '', 0, 1) "
            "ON CONFLICT DO UPDATE SET revision = revision + 1"
        )
    return removed


def _layers(
    parts: Parts, symbol: str | None, series: str | None
) -> list[tuple[str, str, int, int, int]]:
    assert symbol or series
    return parts.db.execute(
        "SELECT symbol, layer, sum(size), min(first), max(last) FROM parts "
        "WHERE symbol = coalesce(?, symbol) AND layer = coalesce(?, layer) GROUP BY symbol, layer",
        (symbol or None, SIDE + series if series else None),
    ).fetchall()
