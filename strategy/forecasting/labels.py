"""What the models learn to forecast: the largest rise and fall over the horizon."""

import numpy as np

from pennant.strategy.arrays import Floats, Ints, rows_since, trailing
from pennant.strategy.data.market import Market
from pennant.strategy.data.screening import between_breaks
from pennant.strategy.settings import Settings

LABELS = ("max_up", "max_drop")
NEVER = np.iinfo(np.int64).max


def labels(market: Market, settings: Settings, start: int, end: int) -> tuple[Floats, Ints]:
    """`max_up` and `max_drop` for the closes in [start, end), and when each became known.

    The shapes are (bars, coins, 2) and (bars, coins). A horizon that ends in silence is known only
    at the next trade, since until then the silence may be an outage. One that touches an outage is
    NaN, and known `NEVER`; so is one that touches a break.
    """
    reach = settings.data.stale_after + market.bar, label_lookahead(settings) + market.bar
    parts = [
        _labels(bars, settings, a, b) for bars, a, b in between_breaks(market, start, end, *reach)
    ]
    values, known = zip(*parts, strict=True)
    return np.concatenate(values), np.concatenate(known)


def _labels(market: Market, settings: Settings, start: int, end: int) -> tuple[Floats, Ints]:
    stale_after = settings.data.stale_after
    horizon, stale = market.count(settings.model.horizon), market.count(stale_after)
    reach = end + (horizon + stale) * market.bar
    ahead = market.between(start, reach)
    rows = len(ahead) - horizon - stale
    prices = market.prices(start, reach, stale_after)
    price = prices[:rows]

    highest = trailing(ahead["high"][1:], horizon, np.fmax)[:rows]
    lowest = trailing(ahead["low"][1:], horizon, np.fmin)[:rows]
    moves = np.fmax(highest / price - 1, 0), np.fmax(1 - lowest / price, 0)

    wait = rows_since(ahead.traded[::-1])[::-1]
    # A silent bar is in an outage if its coin is stale by the last bar before the next trade.
    last_silent = np.minimum(np.arange(len(ahead))[:, None] + wait - 1, len(ahead) - 1)
    turns_stale = np.isnan(np.take_along_axis(prices, np.maximum(last_silent, 0), axis=0))
    outage = (wait > 0) & (turns_stale | (wait >= stale))
    spoiled = trailing(outage, horizon + 1, np.logical_or)[:rows] > 0

    final_wait = np.minimum(wait[horizon : horizon + rows], stale)
    known = ahead.times[:rows, None] + (horizon + final_wait) * market.bar
    moves[0][spoiled], moves[1][spoiled], known[spoiled] = np.nan, np.nan, NEVER
    return np.stack(moves, axis=-1), known


def label_lookahead(settings: Settings) -> int:
    """How far past a bar its label can look."""
    return settings.model.horizon + max(settings.data.stale_after, settings.data.bar)


def learning_window(settings: Settings, window: int, horizons: int = 2) -> int:
    """`window`, stretched if need be: its last horizon holds no finished label."""
    return max(window, horizons * settings.model.horizon)
