"""Where live prices come from."""

from typing import Self
from urllib.parse import urlsplit

from pydantic import ValidationInfo, field_validator, model_validator

from pennant.strategy.settings_model import Delay, Duration, SettingsModel
from pennant.strategy.symbols import QUOTES
from pennant.strategy.times import MILLISECOND, SECOND


class FeedSettings(SettingsModel):
    """The exchange that `serve` follows and `download` reads."""

    exchange: str = "binance"
    """binance, or the id of a ccxt exchange, such as kraken. ccxt:binance goes through ccxt."""
    quote: str = "USDT"
    """With no symbols named, a universe is drawn from all the pairs in this currency."""
    rest_url: str = "https://data-api.binance.vision"
    """Base URL for requests. A ccxt exchange keeps its own unless this is changed."""
    stream_url: str = "wss://data-stream.binance.vision"
    """Base URL of the trade stream. A ccxt exchange keeps its own unless this is changed."""
    archive_url: str = "https://data.binance.vision"
    """Base URL of Binance's archive of daily and monthly files."""
    reorder_window: Delay = 40 * MILLISECOND
    """binance only: how long a trade waits for an earlier one of another coin. It delays exits."""
    heartbeat: Duration = SECOND
    """How often the link is checked against the exchange's clock and records; at least 250ms."""
    margin: Delay = 2 * SECOND
    """How late the exchange may report a trade. A quiet market is trusted up to this long ago."""
    silence: Duration = 10 * SECOND
    """A link that says nothing for this long is dropped and dialled again."""
    max_backoff: Duration = 30 * SECOND
    """Longest wait between attempts to reach the exchange."""

    @field_validator("exchange")
    @classmethod
    def _an_id(cls, exchange: str) -> str:
        exchange = exchange.strip().lower()
        if not exchange.removeprefix("ccxt:").isalnum():
            raise ValueError("must be an exchange's id, like binance or kraken")
        return exchange

    @field_validator("quote")
    @classmethod
    def _a_currency(cls, quote: str) -> str:
        if (quote := quote.strip().upper()) not in QUOTES:
            raise ValueError("must be a quote currency, like USDT, USDC, USD or EUR")
        return quote

    @field_validator("rest_url", "stream_url", "archive_url")
    @classmethod
    def _a_base_url(cls, url: str, info: ValidationInfo) -> str:
        plain = "ws" if info.field_name == "stream_url" else "http"
        parts = urlsplit(url)
        if (
            parts.scheme not in (plain, f"{plain}s")
            or not parts.hostname
            or parts.port == 0
            or parts.query
            or parts.fragment
            or "@" in parts.netloc
            or not url.isprintable()
            or " " in url
        ):
            raise ValueError(f"must look like {plain}s://host or {plain}://host:port")
        return url.rstrip("/")

    @field_validator("heartbeat")
    @classmethod
    def _within_the_message_limit(cls, heartbeat: int) -> int:
        if heartbeat < 250 * MILLISECOND:
            raise ValueError("must be at least 250ms, or the exchange drops the link")
        return heartbeat

    @model_validator(mode="after")
    def _silence_spans_some_heartbeats(self) -> Self:
        if self.silence < 4 * self.heartbeat:
            raise ValueError("feed.silence must be at least four times feed.heartbeat")
        return self
