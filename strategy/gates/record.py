"""The bare rule's paper trades, and what they add up to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, order=True)
class PaperTrade:
    closed_at: int
    signal_time: int
    net_return: float
    context: list[float]


@dataclass(frozen=True)
class Record:
    trades: int
    net_mean: float | None
    t_statistic: float | None
    """The mean, in standard errors above zero."""
    drawdown: float
    """How far below its peak the record stands now."""
    standard_error: float | None

    @classmethod
    def of(cls, trades: Sequence[PaperTrade]) -> "Record":
        returns = np.array([trade.net_return for trade in trades])
        worth = np.cumprod(np.append(1.0, 1 + returns))
        drawdown = float(1 - worth[-1] / worth.max())
        if len(returns) < 2:
            return cls(len(returns), float(returns[0]) if trades else None, None, drawdown, None)
        mean, error = float(returns.mean()), float(returns.std(ddof=1)) / math.sqrt(len(returns))
        return cls(len(returns), mean, mean / max(error, 1e-9), drawdown, error)

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval for the mean."""
        from scipy.special import stdtrit

        if self.net_mean is None or self.standard_error is None:
            return None
        reach = float(stdtrit(self.trades - 1, 0.975)) * self.standard_error
        return self.net_mean - reach, self.net_mean + reach


def closed_within(trades: Sequence[PaperTrade], now: int, window: int) -> list[PaperTrade]:
    return [trade for trade in trades if now - window < trade.closed_at <= now]
