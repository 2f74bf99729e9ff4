"""How the API is served."""

from pydantic import Field

from pennant.strategy.settings_model import Duration, SettingsModel
from pennant.strategy.times import DAY, HOUR


class ServerSettings(SettingsModel):
    """The API and the page. A change here needs a restart."""

    host: str = Field(default="127.0.0.1", min_length=1)
    """Address to listen on. Any but loopback needs a token in the variable PENNANT_TOKEN."""
    port: int = Field(default=8000, ge=0, le=65535)
    """Port to listen on; 0 picks a free one."""
    max_streams: int = Field(default=500, ge=0, le=5000)
    """Clients of /signals/stream at one time. Fewer are let in if open files would run short."""
    max_range: Duration = 731 * DAY
    """Longest range of a backtest started through the API."""
    max_work: Duration = 6 * HOUR
    """Most processor time that such a backtest may need, by a rough estimate."""
    max_memory_gb: float = Field(default=4.0, gt=0)
    """Most memory that it may need in one process, in gigabytes, by a rough estimate."""
    max_queued: int = Field(default=4, ge=0, le=1000)
    """Backtests that may wait behind the one that is running."""
    kept_jobs: int = Field(default=20, ge=1, le=200)
    """Finished backtest jobs that can still be read; the oldest is dropped first."""
