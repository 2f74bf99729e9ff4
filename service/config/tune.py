"""What `pennant tune` searches."""

from typing import Any

from pydantic import Field, field_validator

from pennant.service.config.ranges import read_range
from pennant.strategy.settings_model import SettingsModel


class TuneSettings(SettingsModel):
    """The search that `pennant tune` runs."""

    trials: int = Field(default=100, ge=1, le=100_000)
    """Settings to try. Raise it and run again to go on from where the search stopped."""
    ranges: dict[str, Any] = Field(default={})
    """Each setting to search, with [low, high] or a list of choices, like
    strategies.dip.rule.options.min_depth: [0.05, 0.15]. With none, each rule brings its own."""
    intervals: int = Field(default=4, ge=2, le=100)
    """Consecutive periods that each trial is scored on."""
    min_trades: int = Field(default=10, ge=0)
    """To win, a trial needs this many trades, or days in the market: in every interval under the
    threshold rule, and on average under others."""
    held_out: float = Field(default=0.25, ge=0.1, le=0.9)
    """Fraction at the end of the range that the search never sees."""
    at_once: int = Field(default=6, ge=1, le=256)
    """Most trials under way together. More can use more cores, but each learns from fewer."""
    seed: int = Field(default=1, ge=0, lt=2**31)
    """Seed for the search's draws."""

    @field_validator("ranges")
    @classmethod
    def _real_keys_and_values(cls, ranges: dict[str, Any]) -> dict[str, Any]:
        return {key: list(read_range(key, given).values) for key, given in ranges.items()}
