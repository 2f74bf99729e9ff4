"""The rule's trades on paper, and what they add up to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from pennant.strategy.times import DAY, MINUTE
from pennant.strategy.trading.position import Position

# Each day's paper trading begins without waiting for the last day's final trade.
_MIDNIGHT_OVERLAP = 90 * MINUTE


@dataclass(frozen=True, order=True)
class ShadowTrade:
    closed_at: int
    signal_time: int
    net_return: float
    context: dict[str, list[float]] = field(default_factory=dict, compare=False)
    """What each gate noted as it was bought."""

    @classmethod
    def of(cls, position: Position, context: dict[str, list[float]]) -> "ShadowTrade":
        assert position.closed_at is not None
        return cls(position.closed_at, position.signal_time, position.net_return, context)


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
    def of(cls, trades: Sequence[ShadowTrade]) -> "Record":
        returns = np.array([trade.net_return for trade in one_at_a_time(trades)])
        equity = np.cumprod(np.append(1.0, 1 + returns))
        drawdown = float(1 - equity[-1] / equity.max())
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


def closed_within(trades: Sequence[ShadowTrade], now: int, window: int) -> list[ShadowTrade]:
    return [trade for trade in trades if now - window < trade.closed_at <= now]


def one_at_a_time(trades: Sequence[ShadowTrade]) -> list[ShadowTrade]:
    """Trades that were open together rode the same moves, so only the first of them counts."""
    kept: list[ShadowTrade] = []
    for trade in sorted(trades, key=attrgetter("signal_time")):
        if kept:
            new_day = trade.signal_time // DAY > kept[-1].signal_time // DAY
            if trade.signal_time < kept[-1].closed_at - _MIDNIGHT_OVERLAP * new_day:
                continue
        kept.append(trade)
    return sorted(kept)
