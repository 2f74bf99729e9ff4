"""Volatility over the horizon: the unit that labels and features are measured in."""

import numpy as np

from pennant.strategy.arrays import Floats, trailing_mean
from pennant.strategy.market import Market
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, HOUR, MINUTE

# Fixed, so that the yardstick stays the same whatever is tuned.
SPANS = (30 * MINUTE, 4 * HOUR, DAY)


def sigma(market: Market, settings: Settings, start: int, end: int) -> Floats:
    """The mean of three root-mean-square returns, scaled to the horizon.

    Stale bars are left out of the means, so silence never reads as calm; while stale it is NaN.
    """
    longest = market.count(max(SPANS))
    prices = market.prices(start, end, settings.data.stale_after, before=longest)
    squares = np.log(prices[1:] / prices[:-1]) ** 2
    widths = [market.count(span) for span in SPANS]
    total = sum(np.sqrt(trailing_mean(squares[longest - width :], width)) for width in widths)
    scaled = total / len(SPANS) * np.sqrt(market.count(settings.model.horizon))
    return np.where((scaled > 0) & (prices[longest:] > 0), scaled, np.nan)
