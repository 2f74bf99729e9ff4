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

    def limit(name: str, side: str) -> float:
        return float(((market.get("limits") or {}).get(name) or {}).get(side) or 0)

    def step(name: str) -> float:
        precision = market["precision"].get(name)
        if precision is None or by_digits:
            return 0.0
        return float(precision if api.precisionMode == ccxt.TICK_SIZE else f"1e{-int(precision)}")

    by_digits = api.precisionMode == ccxt.SIGNIFICANT_DIGITS
    info = market.get("info") or {}
    kinds = (kind for (field, value), kind in _KINDS.items() if info.get(field) == value)
    return Listing(
        base=market["base"],
        kind=next(kinds, SHARE if market.get("stock") else ""),
        quote=market["quote"],
        trading=market["active"] is not False,
        tick_size=step("price"),
        price_digits=int(market["precision"].get("price") or 0) if by_digits else 0,
        lot_size=step("amount"),
        min_units=limit("amount", "min"),
        min_order=limit("cost", "min"),
        prices=(limit("price", "min"), limit("price", "max") or math.inf),
    )
