"""Prices that were probably never real, and steps that are not returns.

A *suspect* price lies far from the closes around it, with no volume to show for the move. A *break*
is a redenomination or a reused ticker. A bar is judged by itself and the bars before it, so a jump
is suspect until the next close confirms it, and a break is marked on its second bar.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pennant.strategy.arrays import Bools, Floats, Ints
from pennant.strategy.data.bars import Rows, as_rows, real_bars
from pennant.strategy.deferred import pd
from pennant.strategy.times import DAY, HOUR, iso

PRICES = ("open", "high", "low", "close")
MARKS = ("suspect", "step")
OPEN, HIGH, LOW, CLOSE, SQUEEZE = 1, 2, 4, 8, 16
"""A bar's `suspect` mark is the sum of these. `SQUEEZE` says that its suspect high came on heavy
volume: no long may gain by it, but it counts against a short."""

_WINDOW, _FEWEST = 60, 10
LOOKBACK = _WINDOW + 2
"""The traded bars before a bar that its marks depend on."""

SMALL_MOVE = 0.05
"""No smaller log move is ever suspect."""
_RANGES, _USUAL = 8, 0.9
"""A suspect move is so many times the usual range, which is this quantile of the last ranges."""
_LEAST_STEP = 0.5
_NEVER_USUAL = math.log(5)
_HEAVY_VOLUME = 3


@dataclass(frozen=True)
class Anomaly:
    time: int
    """The bar's open."""
    kind: Literal["suspect", "break"]
    detail: str

    def __str__(self) -> str:
        return self.worded(iso(self.time))

    def worded(self, time: str) -> str:
        name = "suspect candle" if self.kind == "suspect" else "break"
        return f"{name} at {time}: {self.detail}"


def is_break(step: float, silence: int) -> bool:
    """Whether a gap of this price ratio, after so long without a trade, begins a new series.

    A fall needs more proof than a rise: taking a collapse for a break would hide a loss.
    """
    rise = 1.9 if silence >= HOUR else 4
    fall = 1.9 if silence >= 7 * DAY else 4 if silence >= HOUR else 50
    return step >= rise or step <= 1 / fall


def mark(opens: Ints, prices: Floats, volume: Floats, bar: int) -> dict[str, Floats]:
    """The columns `suspect` and `step` for one coin's traded bars, or none if nothing is odd.

    `prices` has a row for each of `PRICES`. `step` is the new series' price over the old one's.
    Both columns are NaN on an ordinary bar.
    """
    previous = np.append(prices[3, :1], prices[3, :-1])
    ranges = np.maximum(prices.max(axis=0), previous) / np.minimum(prices.min(axis=0), previous)
    if not len(rows := _wide_rows(ranges)):
        return {}
    window = rows[:, None] + np.arange(-_WINDOW, 0)
    surge = np.nan_to_num(volume[rows] / _quantile(volume, window, 0.5), nan=1.0)
    # A real move grows with the square root of its volume, and a bad print has none behind it.
    usual = np.log(_quantile(ranges, window, _USUAL)) * np.sqrt(np.maximum(surge, 1))
    limit = np.where(rows < _FEWEST, _NEVER_USUAL, np.maximum(_RANGES * usual, SMALL_MOVE))

    logs = np.log(prices[:, rows])
    last, before = (np.log(prices[3, np.maximum(rows - back, 0)]) for back in (1, 2))
    jump = _beyond(logs[3], last, before)
    silence = opens[rows] - opens[np.maximum(rows - 1, 0)] - bar
    stepped = _stepped(jump, _beyond(logs[0], last, before), silence, surge)
    doubted = stepped | _too_far(jump, limit)

    after_doubted = np.isin(rows - 1, rows[doubted])
    from_close = np.where(after_doubted, np.where(doubted, before, logs[3]), last)
    moves = _beyond(logs[:3], from_close, np.where(doubted, from_close, logs[3]))
    # A fall that lasts to the close, on heavy volume, is a crash however deep its wick.
    crash = ~doubted & (jump < -SMALL_MOVE) & (surge >= _HEAVY_VOLUME)
    odd = _too_far(moves, np.where(stepped, SMALL_MOVE, limit)) & ~(crash & (moves < 0))
    bits = np.array([OPEN, HIGH, LOW]) @ odd + CLOSE * doubted
    bits += SQUEEZE * (odd[1] & ~stepped & (surge >= _HEAVY_VOLUME))

    suspect, step = np.full((2, len(opens)), np.nan)
    suspect[rows[bits > 0]] = bits[bits > 0]
    firsts = rows[stepped & (rows + 1 < len(opens))]
    firsts = firsts[_confirmed(prices[3], firsts)]
    step[firsts + 1] = prices[3, firsts] / prices[3, firsts - 1]
    return {"suspect": suspect, "step": step} if bits.any() else {}


def find_anomalies(bars: pd.DataFrame | Rows, bar: int) -> list[Anomaly]:
    """What is odd in one coin's bars, oldest first."""
    rows = real_bars(bars if isinstance(bars, dict) else as_rows(bars))
    opens, prices = rows["time"], np.stack([rows[name] for name in PRICES])
    marks = mark(opens, prices, rows["volume"], bar)
    return describe(opens, prices, marks["suspect"], marks["step"]) if marks else []


def describe(opens: Ints, prices: Floats, suspect: Floats, step: Floats) -> list[Anomaly]:
    """Name one coin's marked bars. A jump that the next close confirmed was real."""
    found = []
    for row in np.flatnonzero(suspect > 0).tolist():
        time, bits, close = int(opens[row]), int(suspect[row]), prices[3, row]
        followed = 0 < row < len(opens) - 1
        if followed and step[row + 1] > 0:
            detail = f"the price goes from {close / step[row + 1]:.6g} to {close:.6g}"
            cause = "as in a redenomination or a reused ticker"
            found.append(Anomaly(time, "break", f"{detail}, {cause}"))
        elif not (followed and bits & CLOSE and _confirmed(prices[3], np.array([row]))[0]):
            odd = [f"{name} {prices[i, row]:.6g}" for i, name in enumerate(PRICES) if bits >> i & 1]
            usual = prices[3, max(row - 1, 0)] if bits & CLOSE else close
            found.append(Anomaly(time, "suspect", f"{', '.join(odd)}, in a market at {usual:.6g}"))
    return found


def _wide_rows(ranges: Floats) -> Ints:
    """The bars whose range could be suspect, which spares the others their quantiles.

    The usual range is at least the narrowest of any bars that outnumber those above it.
    """
    rows = np.flatnonzero(ranges > math.exp(SMALL_MOVE))
    latest = rows - np.arange(1, _WINDOW - int(_USUAL * (_WINDOW - 1)) + 1)[:, None]
    least = np.log(ranges[np.maximum(latest, 0)].min(axis=0))
    is_wide = np.log(ranges[rows]) > 0.999 * np.minimum(_RANGES * least, _LEAST_STEP)
    return rows.compress(is_wide)


def _stepped(jump: Floats, gap: Floats, silence: Ints, surge: Floats) -> Bools:
    """Which bars begin a new series, if the next close bears them out."""
    stepped = np.zeros(len(jump), bool)
    for row in np.flatnonzero(np.abs(jump) > _LEAST_STEP).tolist():
        step, tens = math.exp(jump[row]), -jump[row] / math.log(10)
        # In a split the price falls by a power of ten, and more units change hands.
        split = tens > 0.9 and abs(tens - round(tens)) < 0.02 and surge[row] >= _HEAVY_VOLUME
        # A long candle can hold the whole change, halt and all, and then shows no gap.
        gapped = gap[row] / jump[row] > 0.5
        stepped[row] = split or (is_break(step, int(silence[row])) if gapped else step >= 50)
    return stepped


def _confirmed(close: Floats, rows: Ints) -> Bools:
    """Whether the next close is nearer to each row's than to the one before it."""
    to_new, to_old = (np.abs(np.log(close[rows + 1] / close[rows - back])) for back in (0, 1))
    return np.asarray(to_new < to_old)


def _beyond(values: Floats, one: Floats, other: Floats) -> Floats:
    """How far above, or below, both of two levels."""
    return np.asarray(values - np.clip(values, np.minimum(one, other), np.maximum(one, other)))


def _too_far(moves: Floats, limit: Floats) -> Bools:
    return (moves > np.minimum(limit, _NEVER_USUAL)) | (-moves > limit)


def _quantile(values: Floats, window: Ints, share: float) -> Floats:
    """Of the values above zero in each row of indices, skipping negative ones. NaN for none."""
    held = values[np.maximum(window, 0)]
    known = (window >= 0) & (held > 0)
    ordered = np.sort(np.where(known, held, np.nan), axis=1)
    place = (share * np.maximum(known.sum(axis=1) - 1, 0)).astype(int)
    return np.asarray(ordered[np.arange(len(window)), place])
