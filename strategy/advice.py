"""What rules, exits and gates have in common."""

from typing import ClassVar

from pennant.strategy.plugins import BarReader


class Adviser(BarReader):
    uses_forecasts: ClassVar[bool] = False
    """Whether it reads `max_up`, `max_drop` or `sigma`. If nothing does, no model is fitted."""
