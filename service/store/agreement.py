"""Compares offered data with stored data: whether it is the same market, and what is new."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pennant.service.store.frames import in_order
from pennant.service.store.parts import within
from pennant.strategy.arrays import Bools, Ints
from pennant.strategy.data.bars import Rows, joined, take, tick_bars, traded
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MILLISECOND, MINUTE, SECOND, iso

# Exports round their figures, and an exchange's candles and trades can put a trade at the turn of
# a minute on different sides of it. Another market is off in nearly every bar.
_PRICE_ROUNDING = 1e-4
_VOLUME_ROUNDING = 0.02
_ODD_SHARE = 0.05
_PRICE_NEVER = 0.01


@dataclass(frozen=True)
class Overlap:
    agreeing: Ints
    """The opens of the bars that both sides hold in full, and agree on."""
    differing: int
    unfinished: Ints
    """The opens of stored bars that were saved while they formed, and that the offered finish."""


def compare(
    symbol: str,
    stored: Rows,
    offered: Rows,
    stored_whole: Bools,
    offered_whole: Bools,
    allowed: int,
) -> Overlap:
    """Refuse `offered` if it contradicts `stored`. Both are bars of one length.

    A bar that is not known to be whole may be any part of the other side's. `allowed` bars may
    differ a little, however short the overlap.
    """
    times, left, right = np.intersect1d(stored["time"], offered["time"], True, return_indices=True)
    old, new = take(stored, left), take(offered, right)
    old_whole, new_whole = stored_whole[left], offered_whole[right]

    def excess(a: Rows, b: Rows) -> tuple[Bools, Bools]:
        """Where `a` holds what `b` does not: slightly, and beyond excuse."""
        high, low, volume = (a[n] / b[n] for n in ("high", "low", "volume"))
        beyond = np.maximum(high - 1, 1 - low)
        return (beyond > _PRICE_ROUNDING) | (volume > 1 + _VOLUME_ROUNDING), beyond > _PRICE_NEVER

    with np.errstate(divide="ignore", invalid="ignore"):
        (old_more, old_far), (new_more, new_far) = excess(old, new), excess(new, old)
    # A bar with no trade only repeats a price.
    shared = traded(stored)[left] & traded(offered)[right]
    differs = shared & ((old_more & new_whole) | (new_more & old_whole))
    closes_apart = np.abs(old["close"] / new["close"] - 1)
    closes_apart *= shared & old_whole & new_whole
    differs |= closes_apart > _PRICE_ROUNDING
    far = shared & ((old_far & new_whole) | (new_far & old_whole) | (closes_apart > _PRICE_NEVER))

    # Any download's last candle may have been forming, and later ones can hide where it ended.
    unfinished = (differs | ~traded(stored)[left]) & is_start_of(old, new)
    forming = differs & (unfinished | is_start_of(new, old))
    if forming.sum() <= max(1, (shared & ~differs).sum()):
        differs, far = differs & ~forming, far & ~forming
    if far.any() or differs.sum() > max(allowed, _ODD_SHARE * shared.sum()):
        at = int(np.argmax(far if far.any() else differs))
        raise PennantError(
            f"this data contradicts the stored {symbol} in {differs.sum():,} of the "
            f"{shared.sum():,} bars that they share: at {iso(times[at])} the store has "
            f"{_shown(old, at)}, and this has {_shown(new, at)}. It looks like another "
            "market (spot against perpetuals, say) or time zone. Nothing was stored; keep it "
            "apart with another --data folder or --symbol"
        )
    agreeing = shared & ~old_more & ~new_more
    return Overlap(times[agreeing], int(differs.sum()), times[unfinished & ~differs])


def is_start_of(part: Rows, whole: Rows) -> Bools:
    """Row by row, whether a candle could be what the other was before it had closed."""
    opens, high, low, volume = ((part[n], whole[n]) for n in ("open", "high", "low", "volume"))
    is_inside = (high[0] <= high[1] * (1 + 1e-9)) & (low[0] >= low[1] * (1 - 1e-9))
    return np.asarray(
        np.isclose(*opens, 1e-9, 0) & is_inside & (volume[0] * (1 + 1e-6) < volume[1])
    )


def with_true_volumes(bars: Rows) -> Rows:
    """Mark a volume of zero as unknown where the price moved, so that it contradicts nothing."""
    return bars | {"volume": np.where(traded(bars) & (bars["volume"] == 0), np.nan, bars["volume"])}


def _shown(bars: Rows, row: int) -> str:
    return ", ".join(f"{n} {bars[n][row]:.10g}" for n in ("high", "low", "close", "volume"))


def merge_ticks(symbol: str, stored: Rows, offered: Rows) -> tuple[Rows, Rows]:
    """Return the offered ticks that the store lacks, and all in order, each trade once."""
    if (unseen := _unseen_ids(stored, offered)) is not None:
        fresh = take(offered, unseen)
        return fresh, in_order(joined([stored, fresh]))

    fresh = take(offered, _unseen_trades(symbol, stored, offered))
    # Within an instant that both hold, ids cannot be compared: the earlier recording goes first.
    first = stored["time"][0]
    is_early = (fresh["time"] == first) & (offered["time"][0] < first)
    ticks = joined([take(fresh, is_early), stored, take(fresh, ~is_early)])
    ticks["id"][np.isin(ticks["time"], np.intersect1d(stored["time"], fresh["time"]))] = -1
    return fresh, in_order(ticks)


def _unseen_ids(stored: Rows, offered: Rows) -> Bools | None:
    """None unless both number their trades alike: trades and aggregate trades do not."""
    old, new = stored["id"], offered["id"]
    if min(old.min(), new.min()) < 0:
        return None
    order = np.argsort(old, kind="stable")
    twin = order[np.minimum(np.searchsorted(old[order], new), len(old) - 1)]
    seen = old[twin] == new
    for name, slack in (("time", SECOND), ("price", 0), ("size", 0)):
        ours, theirs = stored[name][twin[seen]], offered[name][seen]
        if (np.abs(ours - theirs) > (slack or 1e-6 * ours)).any():
            return None
    if not seen.any():
        ids = np.concatenate([old, new])
        times = np.concatenate([stored["time"], offered["time"]])
        if (np.diff(times[np.argsort(ids, kind="stable")]) < -SECOND).any():
            return None
        # Two numberings would also pass that test if they shared under a second.
        if max(old.min(), new.min()) - min(old.max(), new.max()) > 1000 * len(ids):
            return None
    return np.asarray(~seen)


def _unseen_trades(symbol: str, stored: Rows, offered: Rows) -> Bools:
    step = max(_precision(stored), _precision(offered))
    old, new = (ticks["time"] // step * step for ticks in (stored, offered))
    old_keys, new_keys = _keys(stored, old), _keys(offered, new)
    old_only, new_only = ~old_keys.isin(new_keys), ~new_keys.isin(old_keys)

    # A file can end partway through an instant, so the two ends of the overlap prove nothing,
    # unless both recordings share them.
    start, end = max(old[0], new[0]) + step, min(old[-1], new[-1])
    if old[0] == new[0] < old[-1] == new[-1]:
        start, end = old[0], old[-1] + step
    old_minutes = old[old_only & (old >= start) & (old < end)] // MINUTE
    new_minutes = new[new_only & (new >= start) & (new < end)] // MINUTE
    if not np.isin(new_minutes, old_minutes).any():
        return np.asarray(new_only)

    # Each has rows that the other lacks: the same trades grouped another way, or another market.
    ours, theirs = (tick_bars(within(t, start, end), MINUTE) for t in (stored, offered))
    ours_whole, theirs_whole = (np.ones(len(bars["time"]), bool) for bars in (ours, theirs))
    compare(symbol, ours, theirs, ours_whole, theirs_whole, 0)
    return np.asarray((new < old[0]) | (new > old[-1]) | ~np.isin(new // MINUTE, old // MINUTE))


def _precision(ticks: Rows) -> int:
    times = ticks["time"]
    if times[0] < times[-1] and not (times % MINUTE).any():  # Spreadsheets drop the seconds.
        return MINUTE
    return MILLISECOND if (times % SECOND).any() else SECOND


def _keys(ticks: Rows, times: Ints) -> pd.Index:
    """One for each row: the third of three identical trades matches only another third."""
    figures = {name: ticks[name].astype(np.float32) for name in ("price", "size")}
    hashes = pd.util.hash_pandas_object(pd.DataFrame(figures).assign(time=times), index=False)
    return pd.Index(hashes.to_numpy() + hashes.groupby(hashes).cumcount().to_numpy(np.uint64))
