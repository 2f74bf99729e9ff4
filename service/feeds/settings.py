"""Where live prices come from."""

from strategy.section import Section


class FeedSettings(Section):
    """The exchange that `serve` follows and `download` reads."""

    exchange: str = "binance"
    """binance, or the id of any ccxt exchange."""
