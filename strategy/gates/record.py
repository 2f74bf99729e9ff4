"""The rule's trades on paper, and what they add up to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from statistics import fmean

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
    worst: float = 0.0
    """Its lowest gross return at a bar's close."""

    @classmethod
    def of(cls, position: Position, context: dict[str, list[float]]) -> "ShadowTrade":
        assert position.closed_at is not None
        worst = min((value for _, value in position.watch.path), default=0.0)
        return cls(position.closed_at, position.signal_time, position.net_return, context, worst)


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
        counted = one_at_a_time(trades)
        returns = np.array([trade.net_return for trade in counted])
        equity = np.cumprod(np.append(1.0, 1 + returns))
        drawdown = float(1 - equity[-1] / equity.max())
        if len(returns) < 2:
            return cls(len(returns), float(returns[0]) if trades else None, None, drawdown, None)
        mean, worst = float(returns.mean()), min(returns.min(), *(one.worst for one in counted))
        # Many small wins and rare large losses look steady whenever the losses are late. Had they
        # come as often as they must with no edge, they would have added this much variance. For
        # trades that either win one sum or lose another, this makes it the score test.
        unseen = max(mean, 0) * max(mean - worst - returns.max(), 0)
        error = math.sqrt((returns.var(ddof=1) + unseen) / len(returns))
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


def before_open(
    trades: list[ShadowTrade], still_open: Sequence[int], now: int
) -> list[ShadowTrade]:
    """Without those that began beside a trade that is still open, given by its signal's time.

    Wins may close sooner than losses, so those that have closed are no fair sample.
    """
    if not still_open:
        return trades
    first = min(still_open)
    return [t for t in trades if t.signal_time < first or not _overlaps(first, now, t.signal_time)]


def one_at_a_time(trades: Sequence[ShadowTrade]) -> list[ShadowTrade]:
    """Trades that were open together rode the same moves, so only the first of them counts.

    Those of one decision count as one, with their mean return.
    """
    kept: list[ShadowTrade] = []
    by_signal = attrgetter("signal_time")
    for time, group in groupby(sorted(trades, key=by_signal), by_signal):
        if kept and _overlaps(kept[-1].signal_time, kept[-1].closed_at, time):
            continue
        trade = (together := list(group))[0]
        if len(together) > 1:
            mean, worst = fmean(t.net_return for t in together), fmean(t.worst for t in together)
            trade = ShadowTrade(max(together).closed_at, time, mean, worst=worst)
        kept.append(trade)
    return sorted(kept, key=attrgetter("closed_at"))


def _overlaps(start: int, end: int, later_start: int) -> bool:
    return later_start < end - _MIDNIGHT_OVERLAP * (later_start // DAY > start // DAY)
