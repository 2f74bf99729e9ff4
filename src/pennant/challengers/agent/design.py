"""What an agent sees and may do. It is fixed before training, and saved with the agent."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from pennant.service.config.keys import with_overrides
from pennant.strategy.plugins.indicators import Feature
from pennant.strategy.plugins.plugin import create
from pennant.strategy.reading import values_of, within
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import Settings
from pennant.strategy.settings_model import Chosen, SettingsModel, flattened, nested
from pennant.strategy.view import View

NAME = "agent"
BARE = {"guard.enabled": False, "gates": []}
"""A rule sees the account that no gate has touched, so that is the one to learn and to judge on."""


class Trainee(Rule):
    """Stands in for an agent that is yet to be made, to tell which settings it could read."""

    uses_forecasts: ClassVar[bool] = True

    def decide(self, view: View) -> None:
        return None


class Choices(SettingsModel):
    """The part that is not read from the settings."""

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

    @classmethod
    def of(cls, choices: Choices, symbols: tuple[str, ...], settings: Settings) -> "Design":
        chosen = choices.model_dump(include=set(Choices.model_fields))
        return cls(**chosen, symbols=symbols, features=settings.model.features)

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
