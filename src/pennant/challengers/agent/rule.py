"""A saved agent, as a rule like any other."""

from functools import cached_property
from pathlib import Path

from pennant.challengers.agent.design import Answer, Design, decode
from pennant.challengers.agent.observation import Observer
from pennant.challengers.agent.policy import Policy, edited, fingerprints
from pennant.strategy.errors import PennantError
from pennant.strategy.plugins.plan import Plan
from pennant.strategy.plugins.plugin import Training
from pennant.strategy.reading import DEFAULTS
from pennant.strategy.settings import Settings
from pennant.strategy.times import parse_time
from pennant.strategy.view import View


class Agent(Observer):
    file: Path
    """An `agent.safetensors` from `pennant train`. It is read once, as the run starts."""

    @cached_property
    def policy(self) -> Policy:
        return Policy.load(self.file.expanduser())

    @property
    def design(self) -> Design:
        return self.policy.card.design

    def training(self) -> Training:
        return Training(self.policy.card.trained_until, self.policy.digest())

    def lookback(self, settings: Settings) -> int:
        """Also refuses settings that it was not trained with, as this is the first to see them."""
        card = self.policy.card
        given = self.design.relies_on(settings)
        # A setting that is newer than the agent's file counts as trained with its default.
        trained = {key: DEFAULTS.get(key) for key in given} | card.relies_on
        keys = [key for key in trained if trained.get(key) != given.get(key)]
        if wrong := [f"{key}={trained.get(key)}" for key in keys]:
            raise PennantError(
                f"the agent was trained with {', '.join(wrong[:4])}; set the same in its strategy, "
                "as the config.yaml of its training does"
            )
        now = fingerprints(self.design, settings, parse_time(card.trained_until))
        if names := edited(card.fingerprints, now):
            raise PennantError(
                f"the feature {names[0]} has changed since the agent was trained; restore it, or "
                "train the agent again"
            )
        return super().lookback(settings)

    def decide(self, view: View) -> Answer:
        # An agent that this one has replaced may have left coins that this one cannot see.
        known = set(self.design.symbols)
        if others := [one.weights for one in view.holdings if not one.weights.keys() <= known]:
            return Plan([dict.fromkeys(coins, 0.0) for coins in others])
        return decode(self.design, self.policy.act(self.observe(view)), view)
