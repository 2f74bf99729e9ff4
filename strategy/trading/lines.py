"""Where and when a position is sold. Every kind of exit comes down to this plain data."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pennant.strategy.errors import PennantError


@dataclass(frozen=True)
class Lines:
    """Levels are gross returns since the entry, and times are nanoseconds. Any may be left out."""

    take_profit: float | None = None
    stop_loss: float | None = None
    """Below zero for a loss."""
    time_limit: int | None = None
    """The longest hold, from the entry."""
    apex_return: float | None = None
    """If set, the two lines run straight to this return, which they reach at the time limit."""
    trail: float | None = None
    """Sell this fraction below the highest close since the entry."""
    deadline: int | None = None
    """Sell at this instant, however short the hold."""

    def __post_init__(self) -> None:
        levels = [x for x in (self.take_profit, self.stop_loss, self.apex_return) if x is not None]
        times = [time for time in (self.time_limit, self.deadline) if time is not None]
        if not all(map(math.isfinite, levels)) or not all(time > 0 for time in times):
            raise PennantError(f"levels must be finite and times above zero, unlike in {self}")
        if self.trail is not None and not 0 < self.trail < 1:
            raise PennantError(f"trail must be a fraction between 0 and 1, not {self.trail}")
        if self.apex_return is not None and self.time_limit is None:
            raise PennantError("lines that meet at apex_return need a time_limit")

    @property
    def has_levels(self) -> bool:
        """Whether any price sells the position."""
        return not (self.take_profit is None and self.stop_loss is None and self.trail is None)

    def at(self, age: Any, peak: Any = 0.0) -> tuple[Any, Any]:
        """The upper and the lower line, `age` after the entry. Both arguments may be arrays."""
        upper = math.inf if self.take_profit is None else self.take_profit
        lower = -math.inf if self.stop_loss is None else self.stop_loss
        if self.apex_return is not None and self.time_limit:
            left = 1 - age / self.time_limit
            left, apex = left * (left > 0), self.apex_return
            upper = upper if self.take_profit is None else apex + (upper - apex) * left
            lower = lower if self.stop_loss is None else apex + (lower - apex) * left
        if self.trail is not None:
            lower = np.maximum(lower, (1 + peak) * (1 - self.trail) - 1)
        return upper, lower

    def tightest(self, age: Any, peak: Any) -> tuple[Any, Any]:
        """As `at`, but a line that moves outwards is given where it began."""
        upper, lower = self.at(age, peak)
        if (apex := self.apex_return) is not None:
            if self.take_profit is not None and apex > self.take_profit:
                upper = self.take_profit
            if self.stop_loss is not None and apex < self.stop_loss:
                lower = np.maximum(lower, self.stop_loss)
        return upper, lower

    def due(self, entry_time: int) -> int | None:
        """When the clock sells."""
        if self.time_limit is None:
            return self.deadline
        limit = entry_time + self.time_limit
        return limit if self.deadline is None else min(limit, self.deadline)

    def scaled(self, factor: float) -> "Lines":
        levels = {"take_profit": self.take_profit, "stop_loss": self.stop_loss}
        changes: dict[str, Any] = {name: x * factor for name, x in levels.items() if x is not None}
        return replace(self, **changes) if changes else self
