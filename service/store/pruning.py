"""Giving up old recorded ticks. Their one-minute bars stay, as candles."""

import pandas as pd

from pennant.service.store.claims import Claim
from pennant.service.store.coverage import RECORDED, Span, covered, uncover, uncovered, without
from pennant.service.store.parts import CANDLES, EARLIEST, TICK_BARS, TICKS, Parts, WritableParts
from pennant.service.store.series import bar_length
from pennant.strategy.times import DAY, MINUTE, ceil, floor

_STEP = 7 * DAY
"""The most at one time, since other writers wait meanwhile."""


def prune(parts: WritableParts, symbol: str, before: int, claims: list[Claim]) -> int | None:
    """Prune the oldest that is due. Returns how many ticks went, or None if nothing was due."""
    if not (spans := _due(parts, symbol, before, claims)):
        return None
    count, layer = 0, f"{CANDLES}{MINUTE}"
    for start, end in without(spans, [(spans[0][0] + _STEP, before)]):
        if (bars := parts.read(symbol, TICK_BARS, start, end)) is not None:
            candles = parts.read(symbol, layer, start, end)
            both = pd.concat([bars.assign(from_ticks=False), candles])
            parts.replace(symbol, layer, both.drop_duplicates("time").sort_values("time"))
            parts.cut(symbol, TICK_BARS, start, end)
            count += parts.cut(symbol, TICKS, start, end)
        for kind in (True, RECORDED):
            uncover(parts.db, symbol, start, end, kind)
    return count


def _due(parts: Parts, symbol: str, before: int, claims: list[Claim]) -> list[Span]:
    """Whole minutes only: the rest of a minute may hold imported ticks, or have been missed."""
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
