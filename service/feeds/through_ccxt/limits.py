"""One of ccxt's markets, as a listing."""

import math
from typing import Any

import ccxt

from pennant.service.feeds.binance import filters
from pennant.service.feeds.listing import Listing
from pennant.strategy.symbols import SHARE

_KINDS = {
    ("symbolType", "xstocks"): SHARE,  # Bybit
    ("symbolType", "stock"): SHARE,  # Bitget
    ("aclass_base", "tokenized_asset"): SHARE,  # Kraken
    ("instCategory", "3"): SHARE,  # OKX
}
"""By a field of the exchange's own reply, and its value."""


def listing_from(market: Any, api: Any) -> Listing:
    if api.id.startswith("binance"):  # ccxt leaves out the band around the market's price.
        return filters.listing_from(market["info"])

    limits = (market.get("limits") or {}).get("price") or {}
    precision, tick = market["precision"].get("price"), 0.0
    by_digits = api.precisionMode == ccxt.SIGNIFICANT_DIGITS
    if precision is not None and not by_digits:
        tick = float(precision if api.precisionMode == ccxt.TICK_SIZE else f"1e{-int(precision)}")
    info = market.get("info") or {}
    kinds = (kind for (field, value), kind in _KINDS.items() if info.get(field) == value)
    return Listing(
        base=market["base"],
        kind=next(kinds, SHARE if market.get("stock") else ""),
        quote=market["quote"],
        trading=market["active"] is not False,
        tick_size=tick,
        price_digits=int(precision or 0) if by_digits else 0,
        prices=(float(limits.get("min") or 0), float(limits.get("max") or 0) or math.inf),
    )
