"""A run of bar closes, with the forecasts at each and the figures that past bars give."""

from functools import cached_property

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.models import forecaster_of
from pennant.strategy.market import Market
from pennant.strategy.portfolio import semi_covariance
from pennant.strategy.screening import screened, unbroken_spans
from pennant.strategy.settings import Settings
from pennant.strategy.spread import half_spread


class MarketView:
    """It holds later rows too, so a rule is handed only a `View` of one."""

    def __init__(self, market: Market, forecasts: Forecasts, settings: Settings) -> None:
        self.market, self.forecasts, self.settings = market, forecasts, settings
        self.symbols = market.symbols
        self.times: list[int] = forecasts.times.tolist()
        self.columns: dict[str, Floats] = {
            "max_up": forecasts.values[..., 0].astype(float),
            "max_drop": forecasts.values[..., 1].astype(float),
            "sigma": forecasts.sigma,
            "spo_cost": forecasts.spo_cost,
            **{name: forecasts.output(name) for name in forecaster_of(settings).outputs},
        }
        """The forecasts, and the rule's own indicators once the engine has added them."""
        self.series_read: set[str] = set()
        """The side series that the rule, the exit or a gate has asked for."""
        self._risk: tuple[object, Floats] = (None, np.empty(0))

    @cached_property
    def prices(self) -> Floats:
        """The last believed price at each close; NaN while it is stale or not in the universe."""
        spans = unbroken_spans(self.market, self.times[0], self.times[-1] + 1)
        prices = np.concatenate([self._prices(first, end - 1, 0) for first, end in spans])
        if self.market.members is not None:
            prices[~self.market.between(self.times[0], self.times[-1] + 1).universe_rows()] = np.nan
        return prices

    def screened(self, time: int, bars: int) -> Market:
        """Good for reading that many bars up to `time`, and nothing after it."""
        oldest = time - bars * self.market.bar - self.settings.data.stale_after
        return screened(self.market, time, oldest, time + 1).between(oldest, time + 1)

    def semi_covariance(self, time: int, window: int) -> Floats:
        """Of one-bar returns, over the `window` that ends at `time`."""
        if self._risk[0] != (time, window):
            prices = self._prices(time, time, self.market.count(window))
            returns = prices[1:] / prices[:-1] - 1
            risk = semi_covariance(returns, self.settings.portfolio.benchmark)
            # A coin that is back from a long silence is taken to be as risky as the worst.
            unseen = np.flatnonzero(np.isnan(returns).mean(axis=0) > 0.9)
            risk[unseen, unseen] = risk.diagonal().max()
            risk.flags.writeable = False
            self._risk = ((time, window), risk)
        return self._risk[1]

    def half_spreads(self, row: int) -> Floats:
        if not self._has_ticks:
            return np.zeros(len(self.symbols))
        time, bars = self.times[row], self.market.count(self.settings.costs.spread_window)
        return half_spread(self.screened(time, bars).between(time, time + 1, bars - 1))

    @cached_property
    def _has_ticks(self) -> bool:
        return bool((self.market.traded & ~self.market.candle).any())

    def _prices(self, first: int, last: int, before: int) -> Floats:
        bar, stale_after = self.market.bar, self.settings.data.stale_after
        closed = first // bar * bar
        bars = screened(self.market, first, closed - before * bar - stale_after, last + 1)
        return bars.prices(closed, last + 1, stale_after, before)
