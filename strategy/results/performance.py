"""From trades to net worth, and from net worth to figures."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.position import Position
from pennant.strategy.results.result import Summary
from pennant.strategy.times import DAY, HOUR

_RESAMPLES = 2000
_FEWEST_DAYS = 5


def net_worth(positions: Sequence[Position], times: Ints) -> Floats:
    """Worth at each time, from 1. What is still held counts at what selling it would bring."""
    when, worth, capital = [0], [1.0], 1.0
    for position in positions:
        assert position.exit_time is not None
        kept = (1 + position.net_return) / (1 + position.gross_return)
        for time, gross in position.path:
            when.append(time)
            worth.append(capital * kept * (1 + gross))
        capital *= 1 + position.net_return
        when.append(position.exit_time)
        worth.append(capital)
    curve = np.array(worth)[np.searchsorted(when, times, side="right") - 1]
    curve[0] = 1.0
    return curve


def drawdowns(worth: Floats) -> Floats:
    return np.asarray(1 - worth / np.maximum.accumulate(worth))


def risk_ratios(worth: Floats, times: Ints) -> tuple[float | None, float | None]:
    """Sharpe and Sortino, from hourly returns and scaled to a year."""
    step = max(HOUR, int(np.diff(times).max()))
    sampled = worth[
        np.unique(np.searchsorted(times, [*range(times[0], times[-1], step), times[-1]]))
    ]
    returns = sampled[1:] / sampled[:-1] - 1
    if len(returns) < 2:
        return None, None
    yearly = float(returns.mean()) * math.sqrt(365 * DAY / step)
    spread, downside = float(returns.std(ddof=1)), math.sqrt((np.minimum(returns, 0) ** 2).mean())
    return yearly / spread if spread else None, yearly / downside if downside else None


def mean_interval(positions: Sequence[Position]) -> tuple[float, float] | None:
    """A 95% interval for the mean net trade.

    Trades on one day share that day's market, so whole days are resampled. The studentised form
    keeps its coverage with few days, where the plain percentile interval is too narrow.
    """
    days = np.unique([p.signal_time // DAY for p in positions], return_inverse=True)[1]
    counts = np.bincount(days.astype(int))
    if len(counts) < _FEWEST_DAYS:
        return None
    totals = np.bincount(days, [position.net_return for position in positions])

    def estimate(rows: Ints) -> tuple[Floats, Floats]:
        trades = counts[rows].sum(axis=-1, keepdims=True)
        mean = totals[rows].sum(axis=-1, keepdims=True) / trades
        squares = ((totals[rows] - mean * counts[rows]) ** 2).sum(axis=-1, keepdims=True)
        return mean, np.maximum(np.sqrt(squares) / trades, 1e-12)

    mean, error = estimate(np.arange(len(counts)))
    draws = np.random.default_rng(0).integers(len(counts), size=(_RESAMPLES, len(counts)))
    means, errors = estimate(draws)
    high, low = np.quantile((means - mean) / errors, [0.975, 0.025])
    return float(mean[0] - high * error[0]), float(mean[0] - low * error[0])


def break_even_fee(positions: Sequence[Position]) -> float | None:
    """Exact when every coin filled: a fee then scales each trade by (1 - fee) / (1 + fee)."""
    if not positions:
        return None
    growth = float(np.mean([math.log1p(position.net_at_fee(0)) for position in positions]))
    return math.tanh(growth / 2)


def mean_or_none(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None


def summarise(positions: Sequence[Position], times: Ints) -> Summary:
    worth = net_worth(positions, times)
    filled = [position for position in positions if position.filled]
    net = [position.net_return for position in filled]
    gross = [position.gross_return for position in filled]
    capital = np.cumprod(np.append(1.0, np.add(net, 1)))
    held: defaultdict[str, float] = defaultdict(float)
    for position in filled:
        for symbol, weight in position.weights.items():
            held[symbol] += weight / len(filled)
    sharpe, sortino = risk_ratios(worth, times)
    exposed = sum((p.exit_time or 0) - p.signal_time for p in filled)
    return Summary(
        trades=len(positions),
        net_return=capital[-1] - 1,
        gross_return=float(np.prod(np.add(gross, 1))) - 1,
        costs_paid=float((capital[:-1] * np.subtract(gross, net)).sum()),
        break_even_fee=break_even_fee(filled),
        # An exit and the next entry can share a bar, which would hide the exit from the curve.
        max_drawdown=max(drawdowns(worth).max(), drawdowns(capital).max()),
        sharpe=sharpe,
        sortino=sortino,
        win_rate=mean_or_none([value > 0 for value in net]),
        exposure=exposed / int(times[-1] - times[0]),
        mean_trade=mean_or_none(net),
        mean_trade_interval=mean_interval(filled),
        mean_gross_trade=mean_or_none(gross),
        exit_reasons=dict(Counter(p.reason for p in positions).most_common()),
        coins_held=dict(sorted(held.items(), key=lambda item: -item[1])),
    )
