"""How the API is served."""

from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer

from pennant.strategy.settings_model import Duration, SettingsModel
from pennant.strategy.times import DAY, HOUR, format_duration, parse_duration

# A `Duration` ends at 1000d, which is less than the history that there is to test on.
_Years = Annotated[
    int,
    Field(gt=0),
    BeforeValidator(lambda value: parse_duration(str(value))),
    PlainSerializer(format_duration),
]


class ServerSettings(SettingsModel):
    """The API and the page. A change here needs a restart."""

    host: str = Field(default="127.0.0.1", min_length=1)
    """Address to listen on. Any but loopback needs a token in the variable PENNANT_TOKEN."""
    port: int = Field(default=8000, ge=0, le=65535)
    """Port to listen on; 0 picks a free one."""
    max_streams: int = Field(default=500, ge=0, le=5000)
    """Clients of /signals/stream at one time. Fewer are let in if open files would run short."""
    max_range: _Years = 3660 * DAY
    """Longest range of a backtest started through the API."""
    max_work: Duration = 6 * HOUR
    """Such a backtest is stopped after this long, on the clock or in processor time with its
    workers."""
    max_memory_gb: float = Field(default=8.0, gt=0)
    """It is stopped too if it and its workers together hold more gigabytes than this."""
    max_queued: int = Field(default=4, ge=0, le=1000)
    """Backtests that may wait behind the one that is running."""
    kept_jobs: int = Field(default=20, ge=1, le=200)
    """Finished backtest jobs that can still be read; the oldest is dropped first."""
