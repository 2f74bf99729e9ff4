from importlib.util import find_spec

import pytest


@pytest.fixture(autouse=True)
def ccxt_does_not_dawdle(monkeypatch):
    """Its pace between requests, and its pause on closing, are for a link with a distance."""
    if find_spec("ccxt"):
        monkeypatch.setattr("ccxt.async_support.Exchange.timeout_on_exit", 0)
        from pennant.service.feeds.through_ccxt.venues import venue_of

        monkeypatch.setitem(venue_of("binance").config, "rateLimit", 5)
