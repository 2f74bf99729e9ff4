"""Where messages for people are sent."""

from string import Template

from pydantic import Field, field_validator

from pennant.service.config.markets import Mode
from pennant.service.config.secrets import ALERT_PREFIX
from pennant.strategy.settings_model import SettingsModel


class AlertSettings(SettingsModel):
    """Messages for people: trades, the guard and brakes, staleness, and a daily summary."""

    urls: tuple[str, ...] = Field(default=(), max_length=20, repr=False)
    """Apprise URLs, for Telegram, Discord, Slack, ntfy, mail and more. Write each secret as a
    variable whose name begins with PENNANT_ALERT_, like tgram://$PENNANT_ALERT_BOT/12345."""
    markets: tuple[Mode, ...] = ("live",)
    """Which markets send them. Add replay or simulated only to see what they look like."""

    @field_validator("urls", "markets", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value or ()

    @field_validator("urls")
    @classmethod
    def _own_variables(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        for number, url in enumerate(map(Template, urls), 1):
            names = url.get_identifiers()
            if not (url.is_valid() and all(name.startswith(ALERT_PREFIX) for name in names)):
                raise ValueError(  # It may hold a secret, so it is not quoted.
                    f"in URL {number}, each $ must begin a variable named like ${ALERT_PREFIX}BOT, "
                    "as only those are kept from child processes"
                )
        return tuple(dict.fromkeys(urls))
