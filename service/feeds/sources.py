"""Which market the settings point at. The store keeps one source for each symbol."""

from urllib.parse import urlsplit

from pennant.service.config.feed import FeedSettings

_BINANCE_TERMS = (
    "Binance licenses its public data for non-commercial use only (CC BY-NC-SA 4.0): no paid "
    "signals and no live proprietary trading without its written licence. "
    "For another exchange, set feed.exchange; see docs/exchanges.md."
)

# Listed in full because the test network and Binance.US have hosts that look alike.
_BINANCE_HOSTS = {
    *(f"{name}.binance.vision" for name in ("data", "data-api", "data-stream")),
    *(f"{name}.binance.com" for name in ("api", "api-gcp", "api1", "api2", "api3", "api4")),
    "stream.binance.com",
}


def is_binance(url: str) -> bool:
    """Whether the URL serves Binance's main spot market."""
    return urlsplit(url).hostname in _BINANCE_HOSTS


def source_name(settings: FeedSettings) -> str:
    """`binance` or `kraken`; with a host that is not the exchange's own, `binance@that.host`."""
    name = settings.exchange
    if name != "ccxt:binance":  # That one numbers its trades otherwise than the direct client.
        name = name.removeprefix("ccxt:")
    if is_binance(settings.rest_url):
        return name
    return f"{name}@{urlsplit(settings.rest_url).hostname}"


def terms(settings: FeedSettings) -> str:
    """What the user should know before using this exchange's data."""
    name = settings.exchange.removeprefix("ccxt:")
    if name == "binance":
        return _BINANCE_TERMS
    return f"Check that {name}'s terms allow what you do with its market data."
