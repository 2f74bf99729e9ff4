"""What rules, exits and gates have in common."""

from typing import ClassVar

from pennant.strategy.plugins import Plugin
from pennant.strategy.settings import Settings


class Adviser(Plugin):
    uses_forecasts: ClassVar[bool] = False
    """Whether it reads `max_up`, `max_drop` or `sigma`. If nothing does, no model is fitted."""

    def lookback(self, settings: Settings) -> int:
        """The most bars that it looks back."""
        return 100
