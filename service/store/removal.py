"""Deletes from the store: a symbol, a side series, or old recorded ticks."""

from typing import NamedTuple

import numpy as np

from pennant.service.store.claims import Claim
from pennant.service.store.coverage import (
    FUNDED,
    RECORDED,
    Span,
    covered,
    uncover,
    uncovered,
    without,
)
from pennant.service.store.frames import each_time_once
from pennant.service.store.parts import (
    CANDLES,
    EARLIEST,
    LATEST,
    SIDE,
    TICK_BARS,
    TICKS,
    Parts,
    WritableParts,
)
from pennant.service.store.series import PAIR, bar_length, set_label
from pennant.strategy.data.bars import joined
from pennant.strategy.data.funding import FUNDING
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, MINUTE, ceil, floor

_STEP = 7 * DAY
"""The most that is pruned at one time, since other writers wait meanwhile."""


class Holding(NamedTuple):
    """The rows that the store has in one layer of one symbol."""

    symbol: str
    """Empty for a side series that is for all coins."""
    layer: str
    rows: int
    first: int
    last: int


def holdings(parts: Parts, symbol: str | None, series: str | None) -> list[Holding]:
    """List all of a symbol; or a side series, for one symbol or for every one."""
    assert symbol or series
    found = parts.db.execute(
        "SELECT symbol, layer, sum(size), min(first), max(last) FROM parts "
        "WHERE symbol = coalesce(?, symbol) AND layer = coalesce(?, layer) GROUP BY symbol, layer",
        (symbol or None, SIDE + series if series else None),
    )
    return [Holding(*row) for row in found]


def remove(
    parts: WritableParts, symbol: str | None, series: str | None, claims: list[Claim]
) -> list[Holding]:
    for claim in claims:
        # The live service fits again when a side series goes, but cannot do without a coin's past.
        if claim.holds(symbol) and (claim.history_until or not series):
            dropping = f"take {symbol} out of its symbols once it is not held, or stop it"
            way_out = "stop it, or let it end" if claim.history_until else dropping
            raise PennantError(
                f"{claim.holder} is using {series or symbol}, so nothing was removed; {way_out}"
            )
    removed = holdings(parts, symbol, series)
    for owner, layer, *_ in removed:
        parts.drop(parts.find(owner, layer, EARLIEST, LATEST))
        if layer == SIDE + FUNDING:
            uncover(parts.db, owner, EARLIEST, LATEST, FUNDED)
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


def prune(parts: WritableParts, symbol: str, before: int, claims: list[Claim]) -> int | None:
    """Turn the oldest due ticks into one-minute candles, and count them. None if none is due."""
    if not (spans := _due(parts, symbol, before, claims)):
        return None
    count, layer = 0, f"{CANDLES}{MINUTE}"
    for start, end in without(spans, [(spans[0][0] + _STEP, before)]):
        if bars := parts.columns(symbol, TICK_BARS, start, end):
            bars["from_ticks"] = np.zeros_like(bars["from_ticks"])
            if candles := parts.columns(symbol, layer, start, end):
                bars = each_time_once(joined([bars, candles]))
            parts.replace(symbol, layer, bars)
            parts.cut(symbol, TICK_BARS, start, end)
            count += parts.cut(symbol, TICKS, start, end)
        for kind in (True, RECORDED):
            uncover(parts.db, symbol, start, end, kind)
    return count


def _due(parts: Parts, symbol: str, before: int, claims: list[Claim]) -> list[Span]:
    """Find what may be pruned, in whole minutes: the rest of one may be imported or missed."""
    first = max([EARLIEST, *(claim.history_until for claim in claims if claim.holds(symbol))])
    lacking = uncovered(covered(parts.db, symbol, first, before, True), first, before)
    spans = without(covered(parts.db, symbol, first, before, RECORDED), lacking)
    for layer in parts.layers(symbol):
        # Candles under a minute would be read in place of the bars that are kept.
        if (bar_length(layer) or MINUTE) < MINUTE:
            found = parts.find(symbol, layer, first, before)
            spans = without(spans, [(part.first, part.last + 1) for part in found])
    minutes = [(ceil(max(a, first), MINUTE), floor(min(b, before), MINUTE)) for a, b in spans]
    return [(start, end) for start, end in minutes if start < end]
