"""Binance's rows, from REST, the stream or the archive, in Pennant's terms."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from pennant.service.feeds.listing import Listing
from pennant.service.feeds.protocol import Tick
from pennant.strategy.arrays import Floats, Ints, ratio
from pennant.strategy.data.bars import as_frame, timestamps
from pennant.strategy.symbols import LEVERAGED, SHARE
from pennant.strategy.times import MILLISECOND

MALFORMED = (ValueError, LookupError, TypeError)
"""What reading a row of the wrong shape raises."""
_NEVER_MILLISECONDS = 4_102_444_800_000
"""A perpetual's delivery date is in the year 2100 until its delisting is announced."""


def tick_from(symbol: str, row: Any) -> Tick:
    # "m" says that the buyer was the maker, so the taker sold.
    side = -1 if row["m"] else 1
    time, trades = row["T"] * MILLISECOND, row["l"] - row["f"] + 1
    return Tick(int(time), symbol, int(row["a"]), float(row["p"]), float(row["q"]), side, trades)


def frame_of(ticks: Sequence[Tick]) -> pd.DataFrame:
    frame = pd.DataFrame(ticks, columns=Tick._fields).drop(columns="symbol")
    return frame.assign(time=timestamps(frame["time"].to_numpy(np.int64)))


def archived_ticks(rows: pd.DataFrame) -> pd.DataFrame:
    """`rows` has the archive's columns, by number."""
    return pd.DataFrame(
        {
            "time": timestamps(times_from(rows[5].to_numpy(float))),
            "id": rows[0].to_numpy(np.int64),
            "price": rows[1].to_numpy(float),
            "size": rows[2].to_numpy(float),
            "side": np.where(rows[6].to_numpy(bool), -1, 1),
            "trades": (rows[4] - rows[3] + 1).to_numpy(np.int64),
        }
    )


def kline_table(klines: Any) -> Floats:
    """A row for each kline, with its twelve columns."""
    return np.asarray(klines, dtype=float).reshape(len(klines), 12)


def candles_from(rows: Floats) -> pd.DataFrame:
    volume, quote_volume, bought = rows[:, 5], rows[:, 7], rows[:, 9]
    prices = dict(zip(("open", "high", "low", "close"), rows[:, 1:5].T, strict=True))
    return as_frame(
        {
            "time": times_from(rows[:, 0]),
            **prices,
            "volume": volume,
            "vwap": ratio(quote_volume, volume),
            "trades": rows[:, 8],
            "signed_volume": 2 * bought - volume,
            "from_ticks": np.zeros(len(rows), bool),
        }
    )


def payments_from(stamps: Floats, rates: Floats) -> pd.DataFrame:
    return pd.DataFrame({"time": timestamps(times_from(stamps)), "value": rates})


def is_usdt_perpetual(market: Any) -> bool:
    """Whether an item of the futures' exchangeInfo is one. The others are dated, or in USDC."""
    return bool(market["contractType"].endswith("PERPETUAL") and market["quoteAsset"] == "USDT")


def listing_from(market: Any) -> Listing:
    """Read an item of exchangeInfo."""
    filters = {each["filterType"]: each for each in market.get("filters", ())}

    def figure(kind: str, name: str) -> float:
        """Zero turns a rule off."""
        return float(filters.get(kind, {}).get(name) or 0)

    by_side = "PERCENT_PRICE_BY_SIDE"
    permissions = chain(market.get("permissions") or (), *market.get("permissionSets") or ())
    kind, lowest_bid = LEVERAGED if "LEVERAGED" in permissions else "", 0.0
    if "contractType" not in market:  # On futures, `multiplierDown` limits only the sells.
        lowest_bid = figure("PERCENT_PRICE", "multiplierDown")
    elif (underlying := market.get("underlyingType", "COIN")) not in ("COIN", "PREMARKET"):
        kind = underlying.lower()
    elif market["contractType"] != "PERPETUAL":
        kind = SHARE
    delivery = int(market.get("deliveryDate", 0))
    return Listing(
        base=market["baseAsset"],
        kind=kind,
        amount_step=figure("LOT_SIZE", "stepSize"),
        min_amount=figure("LOT_SIZE", "minQty"),
        min_cost=figure("NOTIONAL", "minNotional")
        or figure("MIN_NOTIONAL", "minNotional")
        or figure("MIN_NOTIONAL", "notional"),
        delisting=delivery * MILLISECOND if delivery < _NEVER_MILLISECONDS else 0,
        quote=market["quoteAsset"],
        trading=market["status"] == "TRADING" and market.get("isSpotTradingAllowed", True),
        tick_size=figure("PRICE_FILTER", "tickSize"),
        prices=(figure("PRICE_FILTER", "minPrice"), figure("PRICE_FILTER", "maxPrice") or math.inf),
        bid_band=(
            max(lowest_bid, figure(by_side, "bidMultiplierDown")),
            min(
                figure("PERCENT_PRICE", "multiplierUp") or math.inf,
                figure(by_side, "bidMultiplierUp") or math.inf,
            ),
        ),
    )


def times_from(stamps: Floats) -> Ints:
    """Files from 2025 count microseconds. They are cut to the milliseconds that live ticks have."""
    if not np.isfinite(stamps).all():
        raise ValueError("a row has no time")
    whole = stamps.astype(np.int64)
    return np.where(whole > 10**13, whole // 1000, whole) * MILLISECOND
