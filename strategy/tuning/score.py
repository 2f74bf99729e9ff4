"""What a run is worth to the search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pennant.strategy.results.returns import period_returns, periods_a_year, sharpe
from pennant.strategy.results.track import Track
from pennant.strategy.times import DAY, HOUR
from pennant.strategy.tuning.intervals import Interval
from pennant.strategy.tuning.sharpe import Sharpe

_DAYS_TO_JUDGE_BY = 30 * DAY
"""Shorter intervals hold too few days, and are judged by the hour."""


@dataclass(frozen=True)
class Outcome:
    """Trades over one or more intervals, after costs."""

    trades: tuple[int, ...]
    """In each interval."""
    net_return: float
    sharpe: Sharpe
    """Of the equity's daily or hourly returns, over all the intervals."""
    score: float
    """The intervals' mean annual Sharpe ratio, less its standard error: steadiness counts."""
    period: int = HOUR
    """Of those returns."""

    @classmethod
    def of(cls, track: Track, intervals: Sequence[Interval]) -> "Outcome":
        """A trade belongs to the interval of its signal."""
        signals = np.array([trade.signal_time for trade in track.trades if trade.filled], np.int64)
        shortest = min(end - start for start, end in intervals)
        period, counts, parts = DAY if shortest >= _DAYS_TO_JUDGE_BY else HOUR, [], []
        for start, end in intervals:
            counts.append(int(((start <= signals) & (signals < end)).sum()))
            low, high = np.searchsorted(track.times, [start, end], side="right")
            rows = slice(max(low - 1, 0), high)
            returns, period = period_returns(track.equity[rows], track.times[rows], period)
            parts.append(returns)
        ratios = np.array([sharpe(returns, period) or 0.0 for returns in parts])
        error = ratios.std(ddof=1) / math.sqrt(len(ratios)) if len(ratios) > 1 else 0
        returns = np.concatenate(parts)
        net_return = float(np.prod(1 + returns)) - 1
        return cls(
            tuple(counts), net_return, Sharpe.of(returns), float(ratios.mean() - error), period
        )

    @property
    def annual_sharpe(self) -> float:
        return self.sharpe.ratio * math.sqrt(periods_a_year(self.period))

    def shortfall(self, min_trades: int) -> int:
        """Trades missing for every interval to have enough. Staying out is not a strategy."""
        return sum(max(min_trades - count, 0) for count in self.trades)
