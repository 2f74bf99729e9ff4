"""Prices from an exchange. Importing this package loads no network or numerical library."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from pennant.service.config.feed import FeedSettings
from pennant.service.feeds.clock import Clock
from pennant.strategy.errors import PennantError

if TYPE_CHECKING:
    from pennant.service.feeds.protocol import Feed


def open_feed(
    settings: FeedSettings, *, attempts: int | None = None, clock: Clock | None = None
) -> "Feed":
    """The feed that the settings name. Nothing is contacted before its `open`.

    A request for history is tried `attempts` times, or by default until it succeeds. The feed
    keeps `clock` to the exchange's time.
    """
    if settings.exchange == "binance":
        from pennant.service.feeds.binance.feed import BinanceFeed

        return BinanceFeed(settings, attempts, clock or Clock())
    if find_spec("ccxt") is None:
        raise PennantError(
            f"feed.exchange is {settings.exchange}, which needs the ccxt extra; in Pennant's "
            "folder run  pip install '.[ccxt]'  or set feed.exchange to binance"
        )
    from pennant.service.feeds.through_ccxt.feed import CcxtFeed

    return CcxtFeed(settings, attempts, clock or Clock())
