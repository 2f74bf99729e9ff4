"""The brake: a gate that stops buys while an account is too far below its peak."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pennant.strategy.gates.gate import Gate
from pennant.strategy.gates.record import ShadowTrade
from pennant.strategy.plugins.checks import Check, check
from pennant.strategy.settings import Settings
from pennant.strategy.view import View


class AccountView(View):
    """The view given to a gate that judges the account itself, and not the paper record."""

    drawdown: float
    """How far the account's equity is below its peak, as a fraction."""


class Brake(Gate):
    """It is asked once at each decision to trade, and needs no ungated book beside it."""

    limit: float

    @classmethod
    def of(cls, settings: Settings) -> "Brake | None":
        limit = settings.brake.max_drawdown
        return None if limit is None else cls(limit=limit)

    def check(
        self, view: View, weights: Mapping[str, float], record: Sequence[ShadowTrade]
    ) -> list[Check]:
        """Its check is listed only when it fails."""
        assert isinstance(view, AccountView)
        return [] if view.drawdown <= self.limit else [self.at(view.drawdown)]

    def at(self, drawdown: float) -> Check:
        detail = "How far the equity is below its peak; raise brake.max_drawdown to buy again"
        words = detail, "drawdown", "fraction"
        found = check("brake", max(0.0, drawdown), "at most", self.limit, *words, source="brake")
        return replace(found, obstacle="The brake blocks buys until brake.max_drawdown is raised")
