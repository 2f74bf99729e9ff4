"""What a set of trades is worth to the search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pennant.strategy.times import DAY, HOUR
from pennant.strategy.tuning.intervals import Interval
from pennant.strategy.tuning.sharpe import Sharpe

_ANNUAL = math.sqrt(365 * DAY / HOUR)


@dataclass(frozen=True)
class Outcome:
    """Trades over one or more intervals, after costs."""

    trades: tuple[int, ...]
    """In each interval."""
    net_return: float
    sharpe: Sharpe
    """Of hourly log returns, over all the intervals."""
    score: float
    """The intervals' mean annual Sharpe ratio, less its standard error: steadiness counts."""

    @classmethod
    def of(cls, trades: Sequence[tuple[int, float]], intervals: Sequence[Interval]) -> "Outcome":
        """A trade is its signal time and its net return. Those between intervals are left out."""
        times = np.array([time for time, _ in trades], np.int64)
        growth = np.log1p([net_return for _, net_return in trades])
        counts, hourly = [], []
        for start, end in intervals:
            inside = (start <= times) & (times < end)
            hours = math.ceil((end - start) / HOUR)
            counts.append(int(inside.sum()))
            by_hour = np.bincount((times[inside] - start) // HOUR, growth[inside], hours)
            hourly.append(by_hour.astype(float))
        ratios = np.array([Sharpe.of(returns).ratio for returns in hourly]) * _ANNUAL
        error = ratios.std(ddof=1) / math.sqrt(len(ratios)) if len(ratios) > 1 else 0
        returns = np.concatenate(hourly)
        score = float(ratios.mean() - error)
        return cls(tuple(counts), math.expm1(returns.sum()), Sharpe.of(returns), score)

    @property
    def annual_sharpe(self) -> float:
        return self.sharpe.ratio * _ANNUAL

    def shortfall(self, min_trades: int) -> int:
        """Trades missing for every interval to have enough. Staying out is not a strategy."""
        return sum(max(min_trades - count, 0) for count in self.trades)
