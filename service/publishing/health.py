"""A strategy's status, and the checks behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pennant.service.schemas import Status
from pennant.strategy.checks import Check


@dataclass(frozen=True)
class StrategyHealth:
    status: Status
    cause: str | None = None
    """Why it is not healthy. What follows a colon is detail, and a change there is not logged."""
    checks: list[Check] = field(default_factory=list)
    lag: int | None = None
    busy: bool = False
    """Whether a warm-up is under way."""
    lacking: bool = False
    """Whether the market has too little history for it to hold anything."""


def blend(conditions: Mapping[str, StrategyHealth]) -> StrategyHealth:
    """Of several strategies together: well as soon as one of them is."""
    if not conditions:
        return StrategyHealth("ok", "No strategy has capital; give some under strategies")
    order = ("ok", "finished", "stale", "warming_up", "off")
    name = min(conditions, key=lambda name: order.index(conditions[name].status))
    best = conditions[name]
    return replace(best, cause=f"{best.cause} ({name})") if best.cause else best
