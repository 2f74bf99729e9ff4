"""An item of Binance's exchangeInfo, as a listing."""

import math
from itertools import chain
from typing import Any

from pennant.service.feeds.listing import Listing
from pennant.strategy.symbols import LEVERAGED


def listing_from(market: Any) -> Listing:
    filters = {each["filterType"]: each for each in market.get("filters", ())}

    def figure(kind: str, name: str) -> float:
        """Zero turns a rule off."""
        return float(filters.get(kind, {}).get(name) or 0)

    by_side = "PERCENT_PRICE_BY_SIDE"
    permissions = chain(market.get("permissions") or (), *market.get("permissionSets") or ())
    return Listing(
        base=market["baseAsset"],
        kind=LEVERAGED if "LEVERAGED" in permissions else "",
        quote=market["quoteAsset"],
        trading=market["status"] == "TRADING" and market.get("isSpotTradingAllowed", True),
        tick_size=figure("PRICE_FILTER", "tickSize"),
        prices=(figure("PRICE_FILTER", "minPrice"), figure("PRICE_FILTER", "maxPrice") or math.inf),
        bid_band=(
            max(figure("PERCENT_PRICE", "multiplierDown"), figure(by_side, "bidMultiplierDown")),
            min(
                figure("PERCENT_PRICE", "multiplierUp") or math.inf,
                figure(by_side, "bidMultiplierUp") or math.inf,
            ),
        ),
    )
