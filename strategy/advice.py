"""What rules, exits and gates have in common."""

from dataclasses import dataclass
from datetime import date
from typing import ClassVar

from pennant.strategy.plugins import BarReader


@dataclass(frozen=True)
class Training:
    """What a plug-in learned ahead of the run, and keeps outside its code and options."""

    until: str | date
    """The end of the data that it was fitted or chosen on. A run from earlier is in-sample."""
    digest: str = ""
    """Changes whenever the saved model does, so that no old journal or search is resumed."""


class Adviser(BarReader):
    uses_forecasts: ClassVar[bool] = False
    """Whether it reads `max_up`, `max_drop` or `sigma`. If nothing does, no model is fitted."""

    def training(self) -> Training | None:
        return None
