"""Volatility over the horizon: the unit that labels and features are measured in."""

import numpy as np

from pennant.strategy.arrays import Floats, trailing_mean
from pennant.strategy.data.market import Market
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, HOUR, MINUTE

# Fixed, so that the yardstick stays the same whatever is tuned.
_SPANS, _DAYS = (30 * MINUTE, 4 * HOUR, DAY), (7, 30, 90)


def widths(settings: Settings) -> tuple[int, ...]:
    """In bars."""
    bar = settings.data.bar
    return _DAYS if bar == DAY else tuple(max(1, span // bar) for span in _SPANS)


def sigma(market: Market, settings: Settings, start: int, end: int) -> Floats:
    """The mean of three root-mean-square returns, scaled to the horizon.

    Stale bars are left out of the means, so silence never reads as calm; while stale it is NaN.
    """
    spans = widths(settings)
    longest = max(spans)
    prices = market.prices(start, end, settings.data.stale_after, before=longest)
    squares = np.log(prices[1:] / prices[:-1]) ** 2
    total = sum(np.sqrt(trailing_mean(squares[longest - width :], width)) for width in spans)
    scaled = total / len(spans) * np.sqrt(market.count(settings.model.horizon))
    return np.where((scaled > 0) & (prices[longest:] > 0), scaled, np.nan)
