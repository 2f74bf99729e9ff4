"""From a book's trades and equity to its drawdowns, its Sharpe ratio and its summary."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import numpy as np

from pennant.strategy.arrays import Floats, Ints, grid, ratio
from pennant.strategy.results.repricing import Repricing
from pennant.strategy.results.result import Benchmark, Summary
from pennant.strategy.results.track import Track
from pennant.strategy.times import DAY, HOUR, YEAR, ceil, months_of
from pennant.strategy.trading.position import Position

_RESAMPLES = 2000
_FEWEST_DAYS = 5
_FEWEST_FOR_A_RATIO = 10
"""Daily returns. With fewer, no correlation, Sharpe ratio or Sortino ratio of them is given."""
_ROUNDING = 1e-12


def drawdowns(equity: Floats, low: Floats | None = None) -> Floats:
    """The fall from the highest close so far: at each close, or at each bar's `low`."""
    peaks = np.maximum.accumulate(equity)
    if low is None:
        return np.asarray(1 - equity / peaks)
    return np.asarray(1 - np.minimum(low / np.append(peaks[0], peaks[:-1]), equity / peaks))


def period_returns(equity: Floats, times: Ints, period: int) -> tuple[Floats, int]:
    """The return of each period on the UTC clock, and the period: a bar, if that is longer."""
    period = max(period, int(np.diff(times).max(initial=0)))
    inner = grid(ceil(int(times[0]) + 1, period), int(times[-1]), period)
    return _returns_between(equity, times, np.concatenate([times[:1], inner, times[-1:]])), period


def cash_curve(times: Ints, interest: float) -> Floats:
    """What idle cash grows to. As in an account, interest is paid at midnights and at the end."""
    paid_until = np.append(np.maximum(times[:-1] // DAY * DAY, times[0]), times[-1])
    return np.asarray((1 + interest) ** ((paid_until - times[0]) / YEAR))


def excess_returns(
    equity: Floats, times: Ints, period: int, cash: Floats | None
) -> tuple[Floats, int]:
    """As `period_returns`, less those of the `cash` curve."""
    returns, period = period_returns(equity, times, period)
    if cash is not None and cash[-1] != cash[0]:
        returns = returns - period_returns(cash, times, period)[0]
        returns[np.abs(returns) < _ROUNDING] = 0  # Or cash itself would have a Sharpe ratio.
    return returns, period


def _returns_between(equity: Floats, times: Ints, marks: Sequence[int] | Ints) -> Floats:
    """From each mark to the next. An account that has lost everything returns nothing more."""
    rows = np.searchsorted(times, marks)
    sampled = equity[rows[np.diff(rows, prepend=-1) > 0]]
    return (
        np.divide(sampled[1:], sampled[:-1], np.ones(len(sampled) - 1), where=sampled[:-1] > 0) - 1
    )


def yearly_return(growth: float, span: int) -> float | None:
    """The compound rate a year that multiplies money by `growth` in `span`. None under a day."""
    with np.errstate(over="ignore"):
        rate = np.float64(max(growth, 0)) ** periods_a_year(max(span, DAY)) - 1
    return float(rate) if span >= DAY and np.isfinite(rate) else None


def longest_underwater(equity: Floats, times: Ints) -> int:
    """The longest time from a peak until the equity is back at it, or `times` end."""
    at_peak = drawdowns(equity) <= _ROUNDING
    last_peak = np.maximum.accumulate(np.where(at_peak, times, times[0]))
    return int((times[1:] - last_peak[:-1])[~(at_peak[1:] & at_peak[:-1])].max(initial=0))


def periods_a_year(period: int) -> float:
    return YEAR / period


def sharpe(returns: Floats, period: int | None = None) -> float | None:
    """Of excess returns, and scaled to a year if given the period. None if nothing varies."""
    if len(returns) < 2 or not np.ptp(returns):
        return None
    return float(sharpe_of_rows(returns)) * (math.sqrt(periods_a_year(period)) if period else 1)


def reported_sharpe(returns: Floats, period: int) -> float | None:
    """The yearly Sharpe ratio that a result gives. None if it would rest on too few days."""
    return None if _are_too_few(returns, period) else sharpe(returns, period)


def _are_too_few(returns: Floats, period: int) -> bool:
    return len(returns) < (_FEWEST_FOR_A_RATIO if period >= DAY else 2)


def sharpe_of_rows(returns: Floats) -> Floats:
    """Per period, along the last axis. Zero where nothing varies."""
    return np.nan_to_num(ratio(returns.mean(axis=-1), returns.std(axis=-1, ddof=1)))


def sortino(returns: Floats, period: int) -> float | None:
    if _are_too_few(returns, period):
        return None
    downside = math.sqrt((np.minimum(returns, 0) ** 2).mean())
    yearly = math.sqrt(periods_a_year(period))
    return float(returns.mean()) * yearly / downside if downside else None


def mean_interval(
    positions: Sequence[Position], sizes: Floats | None = None
) -> tuple[float, float] | None:
    """A 95% interval for the mean net trade, each weighed by its size.

    Trades on one day share that day's market, so whole days are resampled. The studentised form
    keeps its coverage with few days, where the plain percentile interval is too narrow.
    """
    days = np.unique([p.signal_time // DAY for p in positions], return_inverse=True)[1]
    sizes = np.ones(len(days)) if sizes is None else sizes
    counts = np.bincount(days.astype(int), sizes)
    if len(counts) < _FEWEST_DAYS:
        return None
    totals = np.bincount(days, sizes * [position.net_return for position in positions])

    def estimate(rows: Ints) -> tuple[Floats, Floats]:
        drawn_counts, drawn_totals = counts.take(rows), totals.take(rows)
        trades = drawn_counts.sum(axis=-1, keepdims=True)
        mean = drawn_totals.sum(axis=-1, keepdims=True) / trades
        squares = ((drawn_totals - mean * drawn_counts) ** 2).sum(axis=-1, keepdims=True)
        return mean, np.maximum(np.sqrt(squares) / trades, 1e-12)

    mean, error = estimate(np.arange(len(counts)))
    draws = np.random.default_rng(0).integers(len(counts), size=(_RESAMPLES, len(counts)))
    means, errors = estimate(draws)
    high, low = np.quantile((means - mean) / errors, [0.975, 0.025])
    return float(mean[0] - high * error[0]), float(mean[0] - low * error[0])


def correlations(curves: Mapping[str, tuple[Floats, Ints]]) -> dict[str, dict[str, float | None]]:
    """Between the daily returns of these curves, each given with its times."""
    shared = reduce(np.intersect1d, (times for _, times in curves.values()))
    daily = [
        period_returns(equity[np.searchsorted(times, shared)], shared, DAY)[0]
        for equity, times in curves.values()
    ]
    if len(daily[0]) < _FEWEST_FOR_A_RATIO:
        return {}
    with np.errstate(invalid="ignore", divide="ignore"):
        table = np.atleast_2d(np.corrcoef(daily))
    np.fill_diagonal(table, table.diagonal().round())
    return {
        a: {b: None if math.isnan(one) else one for b, one in zip(curves, row, strict=True)}
        for a, row in zip(curves, np.fmin(table, table.T).tolist(), strict=True)
    }


def mean_or_none(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None


def benchmark(equity: Floats, times: Ints, cash: Floats | None = None) -> Benchmark:
    start, end, growth = int(times[0]), int(times[-1]), equity[-1] / equity[0]
    daily, day = period_returns(equity, times, DAY)
    return Benchmark(
        net_return=growth - 1,
        yearly_return=yearly_return(growth, end - start),
        volatility=daily.std(ddof=1) * math.sqrt(periods_a_year(day)) if len(daily) > 1 else None,
        max_drawdown=drawdowns(equity).max(),
        longest_underwater_days=longest_underwater(equity, times) / DAY,
        worst_day=daily.min(),
        worst_month=_returns_between(equity, times, [*months_of(start, end), end]).min(),
        sharpe=reported_sharpe(*excess_returns(equity, times, HOUR, cash)),
        daily_sharpe=reported_sharpe(*excess_returns(equity, times, DAY, cash)),
    )


def summarise(
    track: Track, cash: Floats | None = None, perpetual: bool = False, money: float | None = None
) -> Summary:
    """`cash` is the curve of idle cash. The capacity needs the `money` behind the track."""
    equity, times, filled = track.equity, track.times, track.filled
    net, gross, stakes = np.reshape(
        [(t.net_return, t.gross_return, t.stake) for t in filled], (-1, 3)
    ).T
    repricing = Repricing(track.bars_of_fills, perpetual)
    funding = sum(leg.funding for trade in filled for leg in trade.legs)
    # A rule that adds to its winners has many small losers, and a plain mean would show only them.
    sizes = stakes / equity[np.searchsorted(times[1:], [t.signal_time for t in filled], "right")]
    sizes /= sizes.sum()
    held: defaultdict[str, float] = defaultdict(float)
    for trade, size in zip(filled, sizes.tolist(), strict=True):
        for symbol, weight in trade.weights.items():
            held[symbol] += size * abs(weight) / (sum(map(abs, trade.weights.values())) or 1)
    holds = [(trade.signal_time, trade.exit_time or 0) for trade in filled]
    return Summary(
        **benchmark(equity, times, cash).model_dump(),
        trades=len(filled),
        gross_return=equity[-1] - 1 if track.liquidated_at else repricing.gross_return(),
        costs_paid=stakes @ (gross - net) + funding,
        break_even_fee=None if track.liquidated_at else repricing.break_even_fee(),
        capacity=money and repricing.capacity(money, 1 if cash is None else cash[-1]),
        max_drawdown_from_lows=drawdowns(equity, track.low).max(),
        sortino=sortino(*excess_returns(equity, times, HOUR, cash)),
        win_rate=mean_or_none((net > 0).tolist()),
        exposure=time_covered(holds) / int(times[-1] - times[0]),
        mean_exposure=np.nan_to_num(ratio(track.gross, equity))[1:].mean(),
        turnover=_traded(track) * periods_a_year(int(times[-1] - times[0])),
        mean_trade=sizes @ net if filled else None,
        mean_trade_interval=mean_interval(filled, sizes),
        mean_gross_trade=sizes @ gross if filled else None,
        exit_reasons=dict(Counter(trade.reason for trade in track.trades).most_common()),
        coins_held=dict(sorted(held.items(), key=lambda item: -item[1])),
    )


def _traded(track: Track) -> float:
    """The sum of the fills, each as a share of the equity at the close before it."""
    fills = [fill for fill in track.fills if fill.market_price]
    equity = track.equity[np.searchsorted(track.times[1:], [fill.time for fill in fills], "right")]
    return float(np.nansum(ratio(np.abs([fill.units * fill.price for fill in fills]), equity)))


def time_covered(spans: Iterable[tuple[int, int]], start: int = 0, end: float = np.inf) -> int:
    """How much of [start, end) lies in any of these spans, which are in order."""
    total, reached = 0, start
    for first, last in spans:
        total += max(int(min(last, end)) - max(first, reached), 0)
        reached = max(reached, last)
    return int(total)
