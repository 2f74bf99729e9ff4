"""Hold the perpetuals that rank best against the others, and sell the worst short."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import median
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from pennant.strategy import portfolio
from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.data import ranking
from pennant.strategy.errors import PennantError
from pennant.strategy.plugins.checks import check, yes_no
from pennant.strategy.plugins.indicators import Bars, Columns
from pennant.strategy.plugins.plan import Plan
from pennant.strategy.rules.rule import REBALANCING_SETTINGS, Rule
from pennant.strategy.settings import Settings
from pennant.strategy.view import View

_RISE_PER_SIGMA = math.sqrt(2 / math.pi)
"""The mean distance from a random walk's start to its high, or to its low."""
_USUAL_COINS = 50


class Neutral(Rule):
    manages_without_forecasts: ClassVar[bool] = True
    needs_funding: ClassVar[bool] = True
    summary: ClassVar[str] = (
        "Holds the coins with the cheapest funding and the strongest prices, and sells the others "
        "short, so that it does not depend on which way the market goes."
    )
    risks: ClassVar[tuple[str, ...]] = (
        "neutral sells coins short, and a short can lose more than its size: a coin that rises "
        "fivefold costs about a fifth of its capital. In a crash the exchange may close its "
        "winning shorts, which leaves the longs unhedged.",
        "Expect a Sharpe ratio of 0.5 to 1 from neutral, and not its backtest's, which holds only "
        "coins that survived. It needs about 5,000 USDT of its own to clear the smallest orders.",
    )
    tune_ranges: ClassVar[Mapping[str, Sequence[object]]] = {
        "rule.options.carry_bars": [3, 21],
        "rule.options.high_bars": [90, 365],
        "rule.options.speed": [0.15, 1.0],
        "rule.options.edge": [0.015, 0.15],
        "rule.options.correlation": [0.0, 0.8],
    }

    carry_bars: PositiveInt = ranking.CARRY_BARS
    """Carry is the funding that a long received over this many bars. A coin with an unknown
    payment in them is not opened, and is closed if two bars have one."""
    lookbacks: tuple[PositiveInt, ...] = Field(default=ranking.LOOKBACKS, min_length=1)
    """In bars. The breakout is the close's mean place in the ranges of these."""
    high_bars: PositiveInt = ranking.HIGH_BARS
    """Nearness is the close over the highest high of this many bars."""
    max_weight: float = Field(default=0.05, gt=0, le=0.5)
    """Cap on each long and each short. One that grows past it by min_trade is cut back."""
    max_net: float = Field(default=0.1, ge=0.02, le=1)
    """The longs and the shorts may differ by this share of the equity."""
    min_trade: float = Field(default=0.0025, ge=0, le=0.02)
    """A trade of less than this share of the equity is skipped. With more than 50 coins to
    rank, it shrinks as their weights do: to a tenth with 500."""
    speed: float = Field(default=1 / 3, gt=0, le=1)
    """The share of the way to its target that a weight moves at each close."""
    edge: float = Field(default=0.035, gt=0, le=1)
    """What the best coin is expected to earn, as a share of what it may lose. Trading costs are
    weighed against it, so the lower it is, the less is traded."""
    risk_bars: int = Field(default=90, ge=10)
    """The returns that the semi-covariance is taken from."""
    correlation: float = Field(default=0.3, ge=0, lt=1)
    """How much of the coins' downside correlation is believed."""
    model: bool = True
    """False is the plain form: no ranking by XGBoost, sizes from past volatility alone, and no
    regard to correlations or costs."""

    @property
    def uses_forecasts(self) -> bool:  # type: ignore[override]
        return self.model

    optimises = uses_forecasts

    @property
    def reads(self) -> tuple[str, ...]:  # type: ignore[override]
        return REBALANCING_SETTINGS + (("portfolio.benchmark",) if self.model else ())

    @property
    def unused_options(self) -> tuple[str, ...]:
        return ("speed",) if self.model else ("edge", "risk_bars", "correlation")

    def check_runnable(self, settings: Settings) -> None:
        if not settings.perpetual:
            raise PennantError(
                "its rule sells short, which spot cannot; set feed.market: perpetual, or take the "
                "strategy out of the config file"
            )

    def lookback(self, settings: Settings) -> int:
        spans = self.carry_bars, self.high_bars, *self.lookbacks, self.risk_bars * self.model
        return max(*spans, ranking.VOLATILITY_BARS) + 1

    def indicators(self, bars: Bars, settings: Settings) -> Columns:
        close, high = bars.array("close"), bars.array("high")
        funding = close * np.nan
        with suppress(PennantError):  # With no payments at all, `decide` says so.
            funding = bars.array("funding")
        spans = self.carry_bars, self.lookbacks, self.high_bars
        known = ranking.known_carry(funding, self.carry_bars)
        return {**ranking.signals(close, high, funding, *spans), "known_carry": known}

    def decide(self, view: View) -> Plan:
        signals, now = np.stack([view[name] for name in ranking.SIGNALS]), view.weights
        # A late payment is late for every contract at once, and must not close the whole book.
        unpaid = np.isnan(signals[0]) & [symbol in now for symbol in view.symbols]
        signals[0, unpaid] = view["known_carry"][unpaid]
        is_member = (view.prices > 0) & (view["volatility"] > 0) & np.isfinite(signals).all(axis=0)
        coins = np.flatnonzero(is_member)
        detail = "The coins of the universe that have a fresh price and known funding payments"
        label = "number of coins with known funding"
        checks = [check("ranked", len(coins), "at least", 2, detail, label)]
        wanted = dict.fromkeys(now, 0.0)
        if checks[0].passed:
            symbols = [view.symbols[coin] for coin in coins.tolist()]
            held = np.array([now.get(one, 0.0) for one in symbols]) / view.settings.sizing.exposure
            score = _rank(ranking.ranks(signals[:, coins]).sum(axis=0))
            target = None
            if self.model:
                try:
                    target = moved = self._solved(view, coins, score, held)
                except portfolio.SolverError as error:
                    detail = f"No weights were found, so the plain form's stand in: {error}"
                    checks.append(yes_no("solver", False, detail, "weights"))
            if target is None:
                target = self._limited(score / view["volatility"][coins])
                moved = held + self.speed * (target - held)
            wanted |= zip(symbols, self._traded(held, moved, target).tolist(), strict=True)
        return Plan([{symbol: weight} for symbol, weight in wanted.items()], checks=checks)

    def _limited(self, sizes: Floats) -> Floats:
        """Scale to a gross weight of 1, cap each coin, and shrink the larger side."""
        weights = np.clip(sizes / (np.abs(sizes).sum() or 1), -self.max_weight, self.max_weight)
        if (excess := abs(net := weights.sum()) - self.max_net) > 0:
            larger = weights * net > 0
            weights[larger] *= 1 - excess / abs(weights[larger].sum())
        return weights

    def _solved(self, view: View, coins: Ints, score: Floats, held: Floats) -> Floats:
        """The weights with the best expected return after risk and trading costs."""
        settings = view.settings
        with suppress(PennantError):  # Another model.recipe gives only the rise and the fall.
            outlook = _rank(view["outlook"][coins])
            outlook = np.where(np.isnan(outlook), score, outlook)
            score = _rank(len(ranking.SIGNALS) * score + outlook)  # It counts as one more signal.
        # What a position can lose: a long the coin's fall, and a short its rise.
        bars = settings.model.horizon / settings.data.bar
        usual = view["volatility"][coins] * _RISE_PER_SIGMA * math.sqrt(bars)
        drop, rise = (_tilt(view[name][coins] / usual) for name in ("max_drop", "max_up"))
        loss = usual * np.where(score > 0, drop, rise)
        past = view.semi_covariance(self.risk_bars * settings.data.bar)[coins][:, coins]
        together = portfolio.correlations(past)
        risk = self.correlation * together * np.outer(loss, loss)
        np.fill_diagonal(risk, loss**2)
        gain = 2 * self.edge * score * loss
        # With no costs, and coins that moved as one, the gross weight would be 1.
        aversion = np.abs(gain / loss**2).sum() / (2 * (1 - self.correlation)) or 1
        cost = settings.costs.fee + settings.costs.slippage
        terms = gain, aversion * risk, held, cost, self.max_weight, self.max_net
        return portfolio.solve_long_short(*terms, aversion * (1 - self.correlation) * loss**2)

    def _traded(self, held: Floats, moved: Floats, target: Floats) -> Floats:
        """Skip the small trades, and bring what is then held within the limits."""
        least = self.min_trade * min(1, _USUAL_COINS / len(held))
        weights = np.where(np.abs(moved - held) < least, held, moved)
        grown = np.abs(held) >= self.max_weight + least
        weights[grown] = np.clip(moved[grown], -self.max_weight, self.max_weight)
        weights /= max(1, np.abs(weights).sum())
        side = np.sign(weights.sum())
        # The positions that are furthest beyond their targets are cut first.
        for coin in np.argsort(side * (target - weights), kind="stable"):
            if (excess := side * weights.sum() - self.max_net) <= 0:
                break
            weights[coin] -= side * np.clip(side * weights[coin], 0, max(excess, least))
        return weights


def _tilt(ratios: Floats) -> Floats:
    """How a coin's forecast over its past volatility compares with the others', half believed.

    Rises are larger than falls, so without the comparison every short would be the smaller.
    """
    known = ratios > 0
    return np.sqrt(np.where(known, ratios / median(ratios[known].tolist() or [1]), 1))


def _rank(values: Floats) -> Floats:
    return ranking.ranks(values[None])[0]  # type: ignore[no-any-return]
