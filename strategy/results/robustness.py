"""How much of a result would be left with less luck."""

import numpy as np

from pennant.strategy.arrays import Floats, Ints, ratio
from pennant.strategy.results.result import Estimate, Robustness, Stress, Year
from pennant.strategy.results.returns import (
    drawdowns,
    period_returns,
    periods_a_year,
    sharpe,
    sharpe_of_rows,
)
from pennant.strategy.results.track import Track
from pennant.strategy.times import DAY

FEWEST_DAYS = 60
_BEST_DAYS, _RESAMPLES = 10, 1000


def robustness(track: Track, btc: Floats | None, stresses: list[Stress]) -> Robustness | None:
    """None for a range too short to say."""
    daily = period_returns(track.equity, track.times, DAY)[0]
    if len(daily) < FEWEST_DAYS:
        return None
    draws, year = _blocks(len(daily)), periods_a_year(DAY)
    estimate = alpha = beta = None
    if (value := sharpe(daily, DAY)) is not None:
        estimate = _estimate(value, sharpe_of_rows(daily[draws]) * year**0.5)
        if btc is not None and np.ptp(market := period_returns(btc, track.times, DAY)[0]):
            intercept, slope = _regress(daily[None], market[None])
            alpha = _estimate(intercept[0] * year, _regress(daily[draws], market[draws])[0] * year)
            beta = slope[0]
    return Robustness(
        without_best_days=np.prod(1 + np.sort(daily)[:-_BEST_DAYS]) - 1,
        sharpe=estimate,
        alpha=alpha,
        beta=beta,
        stresses=stresses,
    )


def years(track: Track, btc: Floats | None) -> list[Year]:
    times, found = track.times, []
    names, firsts = np.unique(
        times[:-1].astype("datetime64[ns]").astype("datetime64[Y]"), return_index=True
    )
    for name, first, last in zip(names, firsts, [*firsts[1:], len(times) - 1], strict=True):
        rows = slice(first, last + 1)
        equity, low = track.equity[rows], np.append(track.equity[first], track.low[rows][1:])
        found.append(
            Year(
                year=int(str(name)),
                trades=sum(
                    times[first] <= trade.signal_time < times[last] for trade in track.filled
                ),
                net_return=equity[-1] / equity[0] - 1,
                daily_sharpe=sharpe(*period_returns(equity, times[rows], DAY)),
                max_drawdown_from_lows=drawdowns(equity, low).max(),
                btc=None if btc is None else btc[last] / btc[first] - 1,
            )
        )
    return found


def _blocks(days: int) -> Ints:
    """Resampled runs of days, so that calm and wild spells stay together."""
    length = round(1.5 * days ** (1 / 3))
    starts = np.random.default_rng(0).integers(days, size=(_RESAMPLES, -(-days // length), 1))
    return np.asarray((starts + np.arange(length)).reshape(_RESAMPLES, -1)[:, :days] % days)


def _regress(returns: Floats, market: Floats) -> tuple[Floats, Floats]:
    moves = market - market.mean(axis=1, keepdims=True)
    slope = np.nan_to_num(ratio((returns * moves).sum(axis=1), (moves**2).sum(axis=1)))
    return returns.mean(axis=1) - slope * market.mean(axis=1), slope


def _estimate(value: float, resampled: Floats) -> Estimate:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return Estimate(value=value, low=low, high=high)
