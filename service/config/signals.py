"""How signals are published, and what the live service keeps."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from pennant.service.config.markets import MarketKind
from pennant.strategy.settings_model import Delay, Duration, SettingsModel
from pennant.strategy.times import DAY, MILLISECOND, MINUTE, SECOND


class SignalSettings(SettingsModel):
    """What clients see, and when."""

    valid_for: Duration = MINUTE
    """A buy or a sell stands this long; a client that is later than this does not enter."""
    max_lag: Duration = 10 * SECOND
    """Live: no buy goes out later than this after its bar, and a feed this far behind is stale."""
    grace: Delay = 250 * MILLISECOND
    """Live: how long a finished bar waits for late trades. Exits do not wait."""
    keep_decisions: Duration = 30 * DAY
    """How long the journal keeps decisions that bought nothing. Events are kept for good."""
    webhooks: tuple[str, ...] = Field(default=(), max_length=20)
    """URLs that each buy and sell is posted to, signed with $PENNANT_WEBHOOK_SECRET."""
    webhook_markets: tuple[MarketKind, ...] = ("live",)
    """Which markets post to them. Add replay or simulated only to test a receiver. On perpetuals
    a sell may open a short: write live_perpetual once the receiver reads each event's effect."""
    webhook_strategies: tuple[str, ...] = ()
    """Whose events they get: any of the strategies, or portfolio. Empty: default_strategy."""

    @field_validator("webhooks", "webhook_markets", "webhook_strategies", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value or ()

    @field_validator("webhooks")
    @classmethod
    def _web_addresses(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        if not all(map(_is_web_address, urls)):  # It may hold a secret, so it is not quoted.
            raise ValueError("each must look like https://host/path")
        return tuple(dict.fromkeys(urls))


class StoreSettings(SettingsModel):
    """What the live service keeps in the data folder."""

    keep_ticks: Duration | None = None
    """How long recorded ticks are kept, like 30d; null is for good. Their one-minute bars always
    stay, and so do ticks that were imported or downloaded."""

    @field_validator("keep_ticks")
    @classmethod
    def _beyond_a_catch_up(cls, keep: int | None) -> int | None:
        if keep is not None and keep < DAY:
            raise ValueError("must be at least 1d, or null to keep them for good")
        return keep


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return whole and url.isprintable() and " " not in url
