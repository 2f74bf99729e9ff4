"""The brake: a gate that stops buys while an account is too far below its peak."""

from dataclasses import dataclass, replace

from pennant.strategy.plugins.checks import Check, check
from pennant.strategy.risk_settings import at_scale
from pennant.strategy.settings import Settings
from pennant.strategy.wording import buys


@dataclass(frozen=True)
class Brake:
    """It is asked once at each decision to trade, and needs no ungated book beside it."""

    limit: float
    scale: float = 1.0
    """The strategy's own account is never scaled, so its fall is compounded to this scale."""
    perpetual: bool = False

    @classmethod
    def of(cls, settings: Settings, scale: float = 1.0) -> "Brake | None":
        """`scale` is the portfolio's, if the strategy has capital in it.

        A shipped limit follows it. A user's limit stays, for the portfolio and the own account.
        """
        if (limit := settings.brake.max_drawdown) is None:
            return None
        if settings.brake.is_shipped:
            return cls(limit=at_scale(limit, scale), scale=scale, perpetual=settings.perpetual)
        return cls(limit=limit, scale=max(scale, 1.0), perpetual=settings.perpetual)

    def allows(self, drawdown: float) -> bool:
        return at_scale(drawdown, self.scale) <= self.limit

    def at(self, drawdown: float) -> Check:
        detail = "How far the equity is below its peak; brake.max_drawdown is the limit"
        fall, words = at_scale(max(0.0, drawdown), self.scale), (detail, "drawdown", "fraction")
        found = check("brake", fall, "at most", self.limit, *words, source="brake")
        obstacle = f"The brake blocks {buys(self.perpetual)}; `pennant resume` releases it"
        return replace(found, obstacle=obstacle)
