"""Joining two recordings of the same minutes, so that each trade counts once."""

import numpy as np
import pandas as pd

from pennant.service.store.agreement import compare
from pennant.service.store.frames import bars_of, in_order
from pennant.service.store.parts import within
from pennant.strategy.arrays import Bools, Ints
from pennant.strategy.times import MILLISECOND, MINUTE, SECOND


def merge(
    symbol: str, stored: pd.DataFrame, offered: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The offered ticks that the store lacks, and all the ticks in order."""
    if (unseen := _unseen_ids(stored, offered)) is not None:
        return offered[unseen], in_order(pd.concat([stored, offered[unseen]]))

    fresh = offered[_unseen_trades(symbol, stored, offered)]
    # Within an instant that both hold, ids cannot be compared: the earlier recording goes first.
    first = stored["time"].iat[0]
    is_early = (fresh["time"] == first) & (offered["time"].iat[0] < first)
    ticks = pd.concat([fresh[is_early], stored, fresh[~is_early]], ignore_index=True)
    ticks.loc[ticks["time"].isin(np.intersect1d(stored["time"], fresh["time"])), "id"] = -1
    return fresh, in_order(ticks)


def _unseen_ids(stored: pd.DataFrame, offered: pd.DataFrame) -> Bools | None:
    """None unless both number their trades alike: trades and aggregate trades do not."""
    old, new = stored["id"].to_numpy(), offered["id"].to_numpy()
    if min(old.min(), new.min()) < 0:
        return None
    order = np.argsort(old, kind="stable")
    twin = order[np.minimum(np.searchsorted(old[order], new), len(old) - 1)]
    seen = old[twin] == new
    for name, slack in (("time", SECOND), ("price", 0), ("size", 0)):
        ours, theirs = stored[name].to_numpy()[twin[seen]], offered[name].to_numpy()[seen]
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


def _unseen_trades(symbol: str, stored: pd.DataFrame, offered: pd.DataFrame) -> Bools:
    step = max(_precision(stored), _precision(offered))
    old, new = (ticks["time"].to_numpy() // step * step for ticks in (stored, offered))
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
    ours, theirs = (bars_of(within(t, start, end), MINUTE) for t in (stored, offered))
    compare(symbol, ours, theirs, np.ones(len(ours), bool), np.ones(len(theirs), bool), 0)
    return np.asarray((new < old[0]) | (new > old[-1]) | ~np.isin(new // MINUTE, old // MINUTE))


def _precision(ticks: pd.DataFrame) -> int:
    times = ticks["time"].to_numpy()
    if times[0] < times[-1] and not (times % MINUTE).any():  # Spreadsheets drop the seconds.
        return MINUTE
    return MILLISECOND if (times % SECOND).any() else SECOND


def _keys(ticks: pd.DataFrame, times: Ints) -> pd.Index:
    """One for each row: the third of three identical trades matches only another third."""
    figures = ticks[["price", "size"]].astype(np.float32).assign(time=times)
    hashes = pd.util.hash_pandas_object(figures, index=False)
    return pd.Index(hashes.to_numpy() + hashes.groupby(hashes).cumcount().to_numpy(np.uint64))
