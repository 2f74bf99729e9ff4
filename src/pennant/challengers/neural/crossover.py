"""A moving-average crossover, whose signals the neural filter may overrule."""

from typing import ClassVar

import numpy as np

from pennant.challengers.neural.signal_filter import SignalFilter, sides, signals
from pennant.strategy.arrays import Bools, rows_since
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.models import forecaster_of
from pennant.strategy.plugins.checks import Check, check
from pennant.strategy.plugins.indicators import Bars, Columns
from pennant.strategy.plugins.plan import Plan
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import Settings
from pennant.strategy.view import View


class FilteredCrossover(Rule):
    """Buys an equal share of a coin at a crossing up, and sells it at the crossing down.

    The averages are among `model.options`, since the networks are trained for them.
    """

    reads: ClassVar[tuple[str, ...]] = ("model.recipe", "model.options")

    entries: bool = True
    """Whether a buy needs an expected return above its costs."""
    exits: bool = True
    """Whether a sale is put off when the coin is expected to rise."""

    @property
    def uses_forecasts(self) -> bool:  # type: ignore[override]
        return self.entries or self.exits

    def lookback(self, settings: Settings) -> int:
        model = _filter_of(settings)
        return model.slow + model.wait + 1

    def indicators(self, bars: Bars, settings: Settings) -> Columns:
        model, close = _filter_of(settings), bars.array("close")
        signal = signals(side := sides(model.gaps(close)))
        recent = rows_since(signal < 0) < model.wait
        return {"side": side, "signal": signal, "crossed_down_lately": recent, "fresh": close > 0}

    def decide(self, view: View) -> Plan:
        held, priced, costs = view.weights, view.prices > 0, view.settings.costs
        kept = {view.symbols[coin] for coin in np.flatnonzero(self._worth_holding(view))}
        targets = [{symbol: 0.0} for symbol in held if symbol not in kept]
        crossed = np.flatnonzero((view["signal"] > 0) & priced)
        coins = [coin for coin in crossed if view.symbols[coin] not in held]
        detail = "Coins not held whose fast average has just crossed above the slow one"
        checks: list[Check] = [check("crossover", len(coins), "at least", 1, detail)]
        if self.entries and coins:
            gains, cost = view["entry_gain"], 2 * (costs.fee + costs.slippage)
            best = np.fmax.reduce(gains[coins])
            detail = "The best return that the filter expects of them, against a trade's costs"
            checks.append(
                check("entry_gain", best, "above", cost, detail, "expected return", "fraction")
            )
            coins = [coin for coin in coins if gains[coin] > cost]
        share = 1 / (view.settings.universe.top or len(view.symbols))
        return Plan([*targets, *({view.symbols[coin]: share} for coin in coins)], checks=checks)

    def _worth_holding(self, view: View) -> Bools:
        """With no forecast, an exit is never put off."""
        wanted = view["side"] > 0
        if self.exits:
            # A coin that is still held some bars after its crossing was spared at that crossing.
            spared = (view["signal"] == 0) | (view["exit_gain"] > 0)
            wanted |= (view["crossed_down_lately"] > 0) & spared
        left_the_universe = (view["fresh"] > 0) & np.isnan(view.prices)
        return wanted & ~left_the_universe


def _filter_of(settings: Settings) -> SignalFilter:
    if not isinstance(model := forecaster_of(settings), SignalFilter):
        raise PennantError(
            "FilteredCrossover takes its averages from its model, so model.recipe must name the "
            f"plug-in pennant.challengers.neural:SignalFilter, and not {settings.model.recipe}"
        )
    return model
