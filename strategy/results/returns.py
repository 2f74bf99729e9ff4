"""From an equity curve to the figures that compare it with any other."""

import math

import numpy as np

from pennant.strategy.arrays import Floats, Ints, ratio
from pennant.strategy.times import DAY, ceil


def drawdowns(equity: Floats, low: Floats | None = None) -> Floats:
    """The fall from the highest close so far: at each close, or at each bar's `low`."""
    peaks = np.maximum.accumulate(equity)
    if low is None:
        return np.asarray(1 - equity / peaks)
    return np.asarray(1 - np.minimum(low / np.append(peaks[0], peaks[:-1]), equity / peaks))


def period_returns(equity: Floats, times: Ints, period: int) -> tuple[Floats, int]:
    """The return of each period on the UTC clock, and the period: a bar, if that is longer."""
    period = max(period, int(np.diff(times).max(initial=0)))
    marks = [times[0], *range(ceil(int(times[0]) + 1, period), times[-1], period), times[-1]]
    sampled = equity[np.unique(np.searchsorted(times, marks))]
    return sampled[1:] / sampled[:-1] - 1, period


def periods_a_year(period: int) -> float:
    return 365 * DAY / period


def sharpe(returns: Floats, period: int | None = None) -> float | None:
    """With no risk-free rate, and scaled to a year if given the period. None if nothing varies."""
    if len(returns) < 2 or not np.ptp(returns):
        return None
    return float(sharpe_of_rows(returns)) * (math.sqrt(periods_a_year(period)) if period else 1)


def sharpe_of_rows(returns: Floats) -> Floats:
    """Per period, along the last axis. Zero where nothing varies."""
    return np.nan_to_num(ratio(returns.mean(axis=-1), returns.std(axis=-1, ddof=1)))


def sortino(returns: Floats, period: int) -> float | None:
    downside = math.sqrt((np.minimum(returns, 0) ** 2).mean()) if len(returns) > 1 else 0
    yearly = math.sqrt(periods_a_year(period))
    return float(returns.mean()) * yearly / downside if downside else None
