"""How much of a result would be left with less luck, or on worse terms."""

from collections.abc import Callable, Iterator

import numpy as np

from pennant.strategy.arrays import Floats, Ints, ratio
from pennant.strategy.results.performance import (
    excess_returns,
    period_returns,
    periods_a_year,
    sharpe,
    sharpe_of_rows,
)
from pennant.strategy.results.result import Estimate, Robustness, Stress
from pennant.strategy.results.track import Track
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, HOUR

FEWEST_DAYS = 60
_BEST_DAYS, _RESAMPLES = 10, 1000


def robustness(
    track: Track, btc: Floats | None, stresses: list[Stress], cash: Floats | None = None
) -> Robustness | None:
    """Resample the daily returns above those of `cash`. None if there are too few of them."""
    daily = excess_returns(track.equity, track.times, DAY, cash)[0]
    if len(daily) < FEWEST_DAYS:
        return None
    year = periods_a_year(DAY)
    estimate = alpha = beta = None
    if (value := sharpe(daily, DAY)) is not None:
        drawn = [sharpe_of_rows(daily.take(days)) for days in _resamples(len(daily))]
        estimate = _estimate(value, np.concatenate(drawn) * year**0.5)
        if btc is not None and np.ptp(market := excess_returns(btc, track.times, DAY, cash)[0]):
            intercept, slope = _regress(daily[None], market[None])
            drawn = [_regress(daily.take(x), market.take(x))[0] for x in _resamples(len(daily))]
            alpha, beta = _estimate(intercept[0] * year, np.concatenate(drawn) * year), slope[0]
    returns = np.sort(period_returns(track.equity, track.times, DAY)[0])
    return Robustness(
        without_best_days=np.prod(1 + returns[:-_BEST_DAYS]) - 1,
        sharpe=estimate,
        alpha=alpha,
        beta=beta,
        stresses=stresses,
    )


def _resamples(days: int) -> Iterator[Ints]:
    """Draw runs of days, a tenth at a time. Runs keep calm and wild spells together."""
    length = round(1.5 * days ** (1 / 3))
    starts = np.random.default_rng(0).integers(days, size=(_RESAMPLES, -(-days // length)))
    runs = (np.arange(days)[:, None] + np.arange(length)) % days
    for some in np.split(starts, 10):
        yield runs.take(some, axis=0).reshape(len(some), -1)[:, :days]


def _regress(returns: Floats, market: Floats) -> tuple[Floats, Floats]:
    moves = market - market.mean(axis=1, keepdims=True)
    slope = np.nan_to_num(ratio((returns * moves).sum(axis=1), (moves**2).sum(axis=1)))
    return returns.mean(axis=1) - slope * market.mean(axis=1), slope


def _estimate(value: float, resampled: Floats) -> Estimate:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return Estimate(value=value, low=low, high=high)


def _harsher_fills(settings: Settings) -> Settings:
    costs = settings.costs
    through, share = max(0.01, costs.trade_through), costs.volume_share / 2
    return _with(
        settings, trade_through=through, volume_share=share, slippage=costs.slippage + 0.001
    )


def _triple_costs(settings: Settings) -> Settings:
    costs = settings.costs
    return _with(settings, fee=3 * costs.fee, slippage=3 * costs.slippage, impact=3 * costs.impact)


def _late_exits(settings: Settings) -> Settings:
    return _with(settings, exit_delay=settings.costs.exit_delay + HOUR)


def _with(settings: Settings, **costs: float) -> Settings:
    return settings.model_copy(update={"costs": settings.costs.model_copy(update=costs)})


STRESSES: dict[str, Callable[[Settings], Settings]] = {
    "harsher fills": _harsher_fills,
    "triple costs": _triple_costs,
    "exits an hour late": _late_exits,
}
"""The worse terms on which the same signals are also followed."""
