"""The bid-ask spread, as past ticks show it."""

import numpy as np

from pennant.strategy.arrays import Floats, carry_forward
from pennant.strategy.market import Market


def half_spread(bars: Market) -> Floats:
    """Each coin's mean half spread over `bars`, as a fraction of price. Zero with no ticks.

    Taker buys print at the ask and taker sells at the bid. The gap between the latest of each is
    the spread plus whatever the price moved in between, and the moves cancel in the mean.
    """
    ticked = bars.traded & ~bars.candle
    if not ticked.any():
        return np.zeros(len(bars.symbols))
    close = bars["close"]
    # A lone trade of unknown side is placed by the way it moved the price.
    moved = np.diff(carry_forward(close, len(bars)), axis=0, prepend=np.nan)
    unplaced = ticked & np.isnan(bars["last_buy"]) & np.isnan(bars["last_sell"])
    ask = carry_forward(np.where(unplaced & (moved > 0), close, bars["last_buy"]), len(bars))
    bid = carry_forward(np.where(unplaced & (moved < 0), close, bars["last_sell"]), len(bars))
    gaps = np.where(ticked, (ask - bid) / (ask + bid), np.nan)
    seen = np.maximum((~np.isnan(gaps)).sum(axis=0), 1)
    return np.asarray(np.maximum(np.nansum(gaps, axis=0) / seen, 0))
