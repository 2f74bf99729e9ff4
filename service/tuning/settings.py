"""What `pennant tune` searches."""

from pydantic import Field

from strategy.section import Section


class TuneSettings(Section):
    """The search that `pennant tune` runs."""

    trials: int = Field(100, ge=1)
    """Settings to try."""
