"""What an agent sees and may do. It is fixed before training, and saved with the agent."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from pennant.service.config.keys import with_overrides
from pennant.strategy.errors import PennantError
from pennant.strategy.plugins.indicators import Feature
from pennant.strategy.plugins.plan import Plan
from pennant.strategy.plugins.plugin import create
from pennant.strategy.reading import values_of, within
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import Settings
from pennant.strategy.settings_model import Chosen, SettingsModel, flattened, nested
from pennant.strategy.view import View

NAME = "agent"
BARE = {"guard.enabled": False, "gates": []}
"""A rule sees the account that no gate has touched, so that is the one to learn and to judge on."""
TRADES = 21
"""0 holds. 1 to 10 buy with that many tenths of the cash; 11 to 20 sell tenths of the holding."""
_LEAST = 0.001
"""No trade is for less of the equity, and no sale leaves less."""

Answer = Mapping[str, float] | Plan | None


class Trainee(Rule):
    """Stands in for an agent that is yet to be made, to tell which settings it could read."""

    uses_forecasts: ClassVar[bool] = True

    def decide(self, view: View) -> None:
        return None


class Choices(SettingsModel):
    """The part of a design that is given as options, and not read from the settings."""

    window: int = Field(default=24, ge=4, le=512)
    """bars that the agent sees"""
    actions: Literal["trades", "weights"] = "trades"
    """trades: hold, or buy or sell a tenth to all. weights: each coin's target share"""
    side_series: tuple[str, ...] = ()
    """side series that it sees"""
    forecasts: bool = False
    """show it the model's forecasts"""


class Design(Choices):
    symbols: tuple[str, ...] = Field(min_length=1)
    features: Chosen = Field(default={})

    def made_features(self, settings: Settings) -> dict[str, Feature]:
        return {
            name: create(Feature, {}, settings, "the agent", name, options)  # type: ignore[type-abstract]
            for name, options in self.features.items()
        }

    def fitted(self, settings: Settings) -> Settings:
        """These settings, as an agent of this design runs under them."""
        changes: dict[str, Any] = {"rule.entry": NAME, "universe.top": None}
        if self.actions == "trades":  # Or a tenth would not be a tenth.
            changes["sizing"] = {"band": 0, "exposure": 1}
        if not self.forecasts:
            changes["model.features"] = []
        return with_overrides(settings, changes)

    def relies_on(self, settings: Settings) -> dict[str, Any]:
        """The settings that give its observations and actions their meaning, by dotted key."""
        wanted = ["data", *["sizing"] * (self.actions == "trades")]
        wanted += ["model.side_window"] * bool(self.side_series)
        wanted += ["model", "universe.top"] * self.forecasts
        values = flattened(nested(values_of(settings)))
        return {key: value for key, value in values.items() if within(key, wanted)}


def decode(design: Design, action: Any, view: View) -> Answer:
    """What an action asks of the engine. Training and a saved agent both go through this."""
    figures, symbols = np.asarray(action).ravel().tolist(), design.symbols
    if len(figures) != len(symbols):
        raise PennantError(f"an action needs one number for each of {', '.join(symbols)}")
    if design.actions == "trades":
        return _trades(symbols, figures, view)
    if not all(isinstance(figure, int | float) and -1 <= figure <= 1 for figure in figures):
        raise PennantError(f"an action's weights must be from -1 to 1, not {figures}")
    weights = [max(figure, 0.0) for figure in figures]
    total = max(sum(weights), 1.0)
    return {symbol: weight / total for symbol, weight in zip(symbols, weights, strict=True)}


def _trades(symbols: Sequence[str], codes: Sequence[int], view: View) -> Plan | None:
    if not any(codes):
        return None
    held, targets, buys = view.weights, {}, {}
    for symbol, code in zip(symbols, codes, strict=True):
        if code not in range(TRADES):
            raise PennantError(f"a trade must be a whole number from 0 to 20, not {code!r}")
        if code > 10 and symbol in held:
            left = held[symbol] * (20 - code) / 10
            if left < _LEAST or held[symbol] - left >= _LEAST:
                targets[symbol] = left if left >= _LEAST else 0.0
        elif 0 < code <= 10:
            buys[symbol] = code / 10
    cash = (1 - sum((held | targets).values())) / max(sum(buys.values()), 1.0)
    for symbol, share in buys.items():
        if share * cash >= _LEAST:
            targets[symbol] = held.get(symbol, 0.0) + share * cash
    return Plan([{symbol: weight} for symbol, weight in targets.items()]) if targets else None
