"""Undoing what a recorded trade that was dated ahead has done to a store.

It sits at a time at which it did not happen, and the span up to it counts as recorded, although
nothing was recorded there once the service had been stopped.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pennant.service.store import catalogue
from pennant.service.store.coverage import RECORDED, Span, covered, uncover
from pennant.service.store.parts import EARLIEST, LATEST, TICK_BARS, TICKS, Parts, WritableParts
from pennant.strategy.data.bars import tick_bars
from pennant.strategy.times import MILLISECOND, MINUTE, ceil, floor

_MOST_AHEAD = 1000
"""More ticks than this in the future mean a wrong clock or other data, which is left alone."""
_SILENCE_OVER_USUAL = 5
_MOST_HOLES = 20
_AROUND = 10 * MINUTE


def repair(root: Path, source: str, now: int, suspects: Sequence[int]) -> dict[str, list[int]]:
    """Remove such trades, and let the spans that were wrongly covered be fetched again.

    `suspects` are times near which one may lie. Returns the stamps of those removed, by symbol.
    """
    with catalogue.reading(root) as db:
        parts = Parts(root, db)
        rows = db.execute("SELECT symbol FROM series WHERE source = ?", (source,)).fetchall()
        found = {symbol: _damage(parts, symbol, now, suspects) for (symbol,) in rows}
    found = {symbol: damage for symbol, damage in found.items() if any(damage)}
    if found:
        with catalogue.writing(root) as db:
            writable = WritableParts(root, db)
            try:
                for symbol, (stamps, holes) in found.items():
                    for stamp, tick_id in stamps:
                        _remove(writable, symbol, stamp, tick_id)
                    for hole in holes:
                        for kind in (False, True, RECORDED):
                            uncover(db, symbol, *hole, kind)
                writable.commit()
            finally:
                writable.close()
    return {symbol: [time for time, _ in stamps] for symbol, (stamps, _) in found.items() if stamps}


def _damage(
    parts: Parts, symbol: str, now: int, suspects: Sequence[int]
) -> tuple[set[tuple[int, int]], list[Span]]:
    """The time and id of each misdated tick, and the spans that are covered but empty."""
    bars = parts.read(symbol, TICK_BARS, EARLIEST, LATEST)
    opens = np.empty(0, np.int64) if bars is None else bars["time"].to_numpy()
    if bars is not None and bars["trades"][opens > now].sum() > _MOST_AHEAD:
        return set(), []
    stamps = _rows(parts.read(symbol, TICKS, now, LATEST))
    holes = [(now, LATEST)] if covered(parts.db, symbol, now, LATEST, ticks=True) else []
    for time in suspects:
        stamps |= _out_of_turn(parts.read(symbol, TICKS, time - _AROUND, time + _AROUND))

    usual = np.quantile(np.diff(opens), 0.9) if len(opens) > 10 else MINUTE
    silences = []
    for start, stop in covered(parts.db, symbol, EARLIEST, LATEST, ticks=True):
        edges = np.concatenate([[start], opens[(opens > start) & (opens < stop)], [stop]])
        long = np.flatnonzero(np.diff(edges) > _SILENCE_OVER_USUAL * usual)
        silences += [(int(edges[n]), int(edges[n + 1]), stop) for n in long]
    for start, end, stop in sorted(silences, key=lambda one: one[0] - one[1])[:_MOST_HOLES]:
        ticks = parts.read(symbol, TICKS, floor(start, MINUTE), end + _AROUND)
        first = 0 if ticks is None else int(np.searchsorted(ticks["time"], end))
        if ticks is not None and first < len(ticks):
            steps = np.diff(ticks["id"].to_numpy()[max(first - 1, 0) : first + 2]).tolist()
            # What was recorded ended at this very trade, or went on with other ids than its next.
            alone = stop - ticks["time"].iat[first] <= MILLISECOND
            if steps[:1] == [1] and steps[1:] in ([], [1]) and not alone:
                continue  # The coin was only quiet.
            if alone or (first and steps[0] <= 1 and steps[1:] > [1] and ticks["id"].iat[0] >= 0):
                stamps |= _rows(ticks[first : first + 1])
        holes.append((floor(start, MINUTE), ceil(end + 1, MINUTE)))
    return stamps, holes


def _out_of_turn(ticks: pd.DataFrame | None) -> set[tuple[int, int]]:
    """Those whose id lies below an unbroken run of ids on both sides of them."""
    if ticks is None or len(ticks) < 3:
        return set()
    ids = ticks["id"].to_numpy()
    dips = (ids[2:] == ids[:-2] + 1) & (ids[1:-1] < ids[:-2]) & (ids[1:-1] >= 0)
    return _rows(ticks[1:-1][dips])


def _rows(ticks: pd.DataFrame | None) -> set[tuple[int, int]]:
    if ticks is None:
        return set()
    return set(zip(ticks["time"].tolist(), ticks["id"].tolist(), strict=True))


def _remove(parts: WritableParts, symbol: str, stamp: int, tick_id: int) -> None:
    minute = floor(stamp, MINUTE)
    for layer, time in ((TICKS, stamp), (TICK_BARS, minute)):
        for part in parts.find(symbol, layer, time, time + 1):
            rows = parts.load(part).to_pandas()
            wrong = (rows["time"] == time) & (rows["id"] == tick_id if layer == TICKS else True)
            parts.drop([part])
            if not wrong.all():
                parts.replace(symbol, layer, rows[~wrong])
    if others := parts.columns(symbol, TICKS, minute, minute + MINUTE):
        parts.replace(symbol, TICK_BARS, tick_bars(others, MINUTE))
