"""What the rule may know at each bar close: the forecasts, and figures from past bars."""

from functools import cached_property

import numpy as np

from pennant.strategy.arrays import Bools, Floats, trailing_mean
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.market import Market
from pennant.strategy.portfolio import semi_covariance
from pennant.strategy.screening import screened, unbroken_spans
from pennant.strategy.settings import Settings
from pennant.strategy.spread import half_spread
from pennant.strategy.times import HOUR, MINUTE

_CONTEXT_SPANS = (5 * MINUTE, 30 * MINUTE, 4 * HOUR)


def outlook_memory(settings: Settings) -> int:
    """How much market an outlook needs ahead of its first forecast."""
    risk = settings.portfolio.risk_window + settings.model.refit + settings.model.delay
    spans = (risk, settings.costs.spread_window, settings.rule.slow_average, *_CONTEXT_SPANS)
    return max(spans) + settings.data.stale_after + 2 * settings.data.bar


class Outlook:
    def __init__(self, market: Market, forecasts: Forecasts, settings: Settings) -> None:
        self.market, self.forecasts, self._settings = market, forecasts, settings
        self.symbols = market.symbols
        self.times: list[int] = forecasts.times.tolist()
        self.max_up: Floats = forecasts.values[..., 0].astype(float)
        self.max_drop: Floats = forecasts.values[..., 1].astype(float)
        self.buyable: Bools = ~np.isnan(self.max_up)
        self._risk: tuple[int, Floats] = (0, np.empty(0))

    def prices(self, row: int, before: int = 0) -> Floats:
        """The last prices at a row, and at the `before` rows ahead of it."""
        return self._prices(self.times[row], self.times[row], before)

    def risk(self, row: int) -> Floats:
        """The semi-covariance over the horizon, as of the fit in effect."""
        fitted = int(self.forecasts.fit_times[row])
        if self._risk[0] != fitted:
            portfolio, count = self._settings.portfolio, self.market.count
            prices = self._prices(fitted, fitted, count(portfolio.risk_window))
            returns = prices[1:] / prices[:-1] - 1
            risk = semi_covariance(returns, portfolio.benchmark)
            # A coin that is back from a long silence is taken to be as risky as the worst.
            unseen = np.flatnonzero(np.isnan(returns).mean(axis=0) > 0.9)
            risk[unseen, unseen] = risk.diagonal().max()
            self._risk = (fitted, risk * count(self._settings.model.horizon))
        return self._risk[1]

    def half_spread(self, row: int) -> Floats:
        time, bars = self.times[row], self.market.count(self._settings.costs.spread_window)
        return half_spread(self._bars(time, bars))

    @cached_property
    def crossed(self) -> Bools:
        """Where the fast average has just risen above the slow one."""
        spans = unbroken_spans(self.market, self.times[0], self.times[-1] + 1)
        return np.concatenate([self._crossed(first, end - 1) for first, end in spans])

    def _crossed(self, first: int, last: int) -> Bools:
        rule = self._settings.rule
        fast, slow = self.market.count(rule.fast_average), self.market.count(rule.slow_average)
        prices = self._prices(first, last, slow)
        lead = trailing_mean(prices[slow - fast :], fast) / trailing_mean(prices, slow) - 1
        above = lead > 1e-12
        return above[1:] & ~above[:-1]

    def context(self, row: int, weights: Floats) -> list[float]:
        """The portfolio's situation in a few numbers, for the trade filter."""
        held = np.flatnonzero(weights)
        backs = [self.market.count(span) for span in _CONTEXT_SPANS]
        prices = self.prices(row, max(backs))[:, held]
        sigma = self.forecasts.sigma[row, held].astype(float)
        recent = self._bars(self.times[row], backs[0])
        volume = np.nansum(recent["volume"][:, held], axis=0)
        columns = [
            self.max_up[row, held] / sigma,
            self.max_drop[row, held] / sigma,
            np.log(sigma),
            np.nansum(recent["signed_volume"][:, held], axis=0) / np.where(volume, volume, 1),
            *(np.log(prices[-1] / prices[-1 - back]) / sigma for back in backs),
        ]
        return [float(value) for value in np.nan_to_num(columns) @ weights[held]]

    def _bars(self, time: int, count: int) -> Market:
        start = time - (count - 1) * self.market.bar
        return screened(self.market, time, start, time + 1).between(start, time + 1)

    def _prices(self, first: int, last: int, before: int) -> Floats:
        bar, stale_after = self.market.bar, self._settings.data.stale_after
        closed = first // bar * bar
        bars = screened(self.market, first, closed - before * bar - stale_after, last + 1)
        return bars.prices(closed, last + 1, stale_after, before)
