"""Where the fitting happens. None of this changes a result."""

from pydantic import Field

from strategy.section import Section


class ComputeSettings(Section):
    """Cores and cache. None of this changes a result."""

    workers: int = Field(0, ge=0, le=256)
    """Processes that fit models; 0 uses every core."""
