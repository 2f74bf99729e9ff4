"""Whether two sets of bars describe the same market."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pennant.strategy.arrays import Bools, Ints
from pennant.strategy.bars import traded
from pennant.strategy.errors import PennantError
from pennant.strategy.times import iso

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
    stored: pd.DataFrame,
    offered: pd.DataFrame,
    stored_whole: Bools,
    offered_whole: Bools,
    allowed: int,
) -> Overlap:
    """Refuse `offered` if it contradicts `stored`. Both are bars of one length.

    A bar that is not known to be whole may be any part of the other side's. `allowed` bars may
    differ a little, however short the overlap.
    """
    times, left, right = np.intersect1d(stored["time"], offered["time"], True, return_indices=True)
    old, new = stored.iloc[left], offered.iloc[right]
    old_whole, new_whole = stored_whole[left], offered_whole[right]

    def excess(a: pd.DataFrame, b: pd.DataFrame) -> tuple[Bools, Bools]:
        """Where `a` holds what `b` does not: slightly, and beyond excuse."""
        high, low, volume = (a[n].to_numpy() / b[n].to_numpy() for n in ("high", "low", "volume"))
        beyond = np.maximum(high - 1, 1 - low)
        return (beyond > _PRICE_ROUNDING) | (volume > 1 + _VOLUME_ROUNDING), beyond > _PRICE_NEVER

    with np.errstate(divide="ignore", invalid="ignore"):
        (old_more, old_far), (new_more, new_far) = excess(old, new), excess(new, old)
    # A bar with no trade only repeats a price.
    shared = traded(stored)[left] & traded(offered)[right]
    differs = shared & ((old_more & new_whole) | (new_more & old_whole))
    closes_apart = np.abs(old["close"].to_numpy() / new["close"].to_numpy() - 1)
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
            f"{_shown(old.iloc[at])}, and this has {_shown(new.iloc[at])}. It looks like another "
            "market (spot against perpetuals, say) or time zone. Nothing was stored; keep it "
            "apart with another --data folder or --symbol"
        )
    agreeing = shared & ~old_more & ~new_more
    return Overlap(times[agreeing], int(differs.sum()), times[unfinished & ~differs])


def is_start_of(part: pd.DataFrame, whole: pd.DataFrame) -> Bools:
    """Row by row, whether a candle could be what the other was before it had closed."""
    opens, high, low, volume = (
        (part[name].to_numpy(), whole[name].to_numpy())
        for name in ("open", "high", "low", "volume")
    )
    is_inside = (high[0] <= high[1] * (1 + 1e-9)) & (low[0] >= low[1] * (1 - 1e-9))
    return np.asarray(
        np.isclose(*opens, 1e-9, 0) & is_inside & (volume[0] * (1 + 1e-6) < volume[1])
    )


def with_true_volumes(bars: pd.DataFrame) -> pd.DataFrame:
    """A volume of zero where the price moved is not known, and so contradicts nothing."""
    return bars.assign(volume=bars["volume"].mask(traded(bars) & (bars["volume"] == 0)))


def _shown(bar: pd.Series) -> str:
    return ", ".join(f"{name} {bar[name]:.10g}" for name in ("high", "low", "close", "volume"))
