"""Hold the coins that are breaking out, sized by their risk, and keep the rest in cash.

The idea is from Zarattini, Pagani and Barbon, "Catching Crypto Trends" (2025).
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from pennant.strategy import portfolio
from pennant.strategy.arrays import Floats, Ints, trailing, trailing_mean
from pennant.strategy.plugins.checks import Check, check, yes_no
from pennant.strategy.plugins.indicators import Bars, Columns
from pennant.strategy.plugins.plan import Plan
from pennant.strategy.rules.rule import REBALANCING_SETTINGS, Rule
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY
from pennant.strategy.view import View

_YEAR = 365 * DAY
_RANGE_PER_SIGMA = math.sqrt(8 / math.pi)
"""The mean distance from a random walk's high to its low."""


class Trend(Rule):
    manages_without_forecasts: ClassVar[bool] = True
    summary: ClassVar[str] = (
        "It holds the coins that are breaking out, sized by their risk, and keeps the rest in cash."
    )
    risks: ClassVar[tuple[str, ...]] = (
        "trend is mainly a way to fall less than the market. Its gain over BTC since 2022 cannot "
        "be told from zero, and it can stay below its peak for two years.",
    )
    tune_ranges: ClassVar[Mapping[str, Sequence[object]]] = {
        "rule.options.min_score": [0.0, 0.6],
        "rule.options.volatility": [0.25, 1.0],
        "rule.options.risk_bars": [30, 180],
        "rule.options.correlation": [0.0, 0.8],
        "sizing.band": [0.05, 0.5],
    }

    lookbacks: tuple[PositiveInt, ...] = Field(default=(5, 10, 20, 30, 60, 90), min_length=1)
    """In bars. The score is the share of these over which a breakout still stands."""
    min_score: float = Field(default=0.2, ge=0, lt=1)
    """A coin is held only above this score."""
    volatility: float = Field(default=0.5, gt=0)
    """A coin whose yearly volatility is above this gets a smaller share."""
    risk_bars: int = Field(default=90, ge=10)
    """The returns that volatility and semi-covariance are taken from."""
    correlation: float = Field(default=0.3, ge=0, lt=1)
    """How much of the coins' downside correlation is believed."""
    pull: float = Field(default=2.0, gt=0)
    """A coin held alone gets this many times its plain share; coins that fall together, less."""
    max_risk: float = Field(default=0.15, gt=0)
    """Cap on the whole holding's yearly downside deviation."""
    model: bool = True
    """False is the plain form: past volatility, no minimum score, and no regard to other coins."""

    @property
    def uses_forecasts(self) -> bool:  # type: ignore[override]
        return self.model

    optimises = uses_forecasts

    @property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        return REBALANCING_SETTINGS + (("portfolio.benchmark",) if self.model else ())

    @property
    def unused_options(self) -> tuple[str, ...]:
        return () if self.model else ("min_score", "correlation", "pull", "max_risk")

    def trend_lookbacks(self) -> Sequence[int]:
        return self.lookbacks

    def lookback(self, settings: Settings) -> int:
        """Long enough for any breakout that began earlier to have been renewed or stopped."""
        return max(4 * max(self.lookbacks), self.risk_bars + 1)

    def indicators(self, bars: Bars, settings: Settings) -> Columns:
        close = bars.array("close")
        returns = np.vstack(
            [np.full((self.risk_bars, close.shape[1]), np.nan), close[1:] / close[:-1] - 1]
        )
        variance = (
            trailing_mean(returns**2, self.risk_bars) - trailing_mean(returns, self.risk_bars) ** 2
        )
        volatility = np.sqrt(np.maximum(variance, 0) * _YEAR / bars.bar)
        return {"score": trend_score(close, self.lookbacks), "volatility": volatility}

    def decide(self, view: View) -> Plan:
        settings, score = view.settings, view["score"]
        volatility = view["volatility"]
        if self.model:
            forecast = (view["max_up"] + view["max_drop"]) / _RANGE_PER_SIGMA
            volatility = np.where(
                forecast > 0, forecast * math.sqrt(_YEAR / settings.model.horizon), volatility
            )
        least, priced = self.min_score * self.model, (view.prices > 0) & (volatility > 0)
        coins = np.flatnonzero(priced & (score > least))
        slots = settings.universe.top or len(view.symbols)
        weights = score[coins] * np.minimum(1, self.volatility / volatility[coins]) / slots
        detail = "The highest trend score: the share of look-backs over which a breakout stands"
        words = detail, "best trend score", "fraction"
        checks: list[Check] = [
            check("trend_score", score[priced].max(initial=0), "above", least, *words)
        ]
        chosen = [view.symbols[coin] for coin in coins.tolist()]
        if self.model and chosen:
            try:
                weights = self._weigh(view, coins, weights, volatility[coins], 1.5 / slots)
            except portfolio.SolverError as error:
                failed = yes_no("solver", False, f"No weights were found: {error}", "weights")
                sold = [{symbol: 0.0} for symbol in view.weights if symbol not in chosen]
                return Plan(sold, checks=[failed])
        wanted = dict.fromkeys(view.weights, 0.0) | dict(zip(chosen, weights.tolist(), strict=True))
        return Plan([{symbol: weight} for symbol, weight in wanted.items()], checks=checks)

    def _weigh(
        self, view: View, coins: Ints, plain: Floats, volatility: Floats, cap: float
    ) -> Floats:
        """The semi-covariance gives the correlations, and the forecasts give the sizes."""
        past = view.semi_covariance(self.risk_bars * view.settings.data.bar)[coins][:, coins]
        together = portfolio.correlations(past)
        np.fill_diagonal(together, 1)
        risk = together * np.outer(volatility, volatility) / 2
        believed = self.correlation * risk + (1 - self.correlation) * np.diag(risk.diagonal())

        def solve(within: tuple[portfolio.Limits, Ints] | None = None) -> Floats:
            linear = -2 * self.pull * plain * risk.diagonal()
            weights = portfolio.solve_with_cash(linear, believed, min(cap, 1), within)
            return weights * min(1, self.max_risk / (math.sqrt(weights @ risk @ weights) or 1))

        weights = solve()
        if view.limits and view.limits.excess(weights, coins):
            with suppress(portfolio.SolverError):  # The engine then lets only the sales through.
                return solve((view.limits, coins))
        return weights


def trend_score(close: Floats, lookbacks: tuple[int, ...]) -> Floats:
    """A breakout begins at the highest close of its look-back, and ends at or below its stop.

    The stop is the highest that the middle of that range has been since.
    """
    padded = np.vstack([np.full((max(lookbacks), close.shape[1]), np.nan), close])
    highs, lows = (
        np.stack([trailing(padded, width, combine)[-len(close) :] for width in lookbacks], axis=1)
        for combine in (np.maximum, np.minimum)
    )
    middles, breaks_out = (highs + lows) / 2, (close[:, None] >= highs) & (highs > lows)
    stops, last = np.where(breaks_out, middles, np.nan), np.full(highs.shape[1:], np.nan)
    for price, middle, stop in zip(close, middles, stops, strict=True):
        last = np.fmax(last, middle, out=stop, where=price > last)
    return np.asarray((stops > 0).sum(axis=1) / len(lookbacks))
