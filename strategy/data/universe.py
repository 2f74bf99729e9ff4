"""The coins that a strategy may hold, chosen each month by the volume that was known then.

A stablecoin, a currency or a wrapped coin is told by how little its price moves.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from pennant.strategy.arrays import Bools, Floats, Ints
from pennant.strategy.data.market import Market
from pennant.strategy.settings import UniverseSettings
from pennant.strategy.symbols import COIN_QUOTES, SIMULATED_PREFIX, STABLECOIN, Pair
from pennant.strategy.times import DAY

Members = Mapping[int, tuple[str, ...]]
"""By the first instant of each month: the coins, most traded first."""

NOTICE = DAY
"""A month's coins are settled this long before it, so that their history can be fetched in time."""
_DAYS, _FEWEST_DAYS = 90, 5
_CALM = 0.005
"""A mean daily move over `_DAYS`. The euro's is about 0.002, and a calm coin's 0.01."""


def ranking_start(universe: UniverseSettings, month: int) -> int:
    """The close of the oldest daily bar that a month's ranking reads."""
    return month - NOTICE - max(universe.min_age, universe.window) - universe.window + DAY


def rank(
    days: Market, pairs: Mapping[str, Pair], universe: UniverseSettings, month: int
) -> tuple[str, ...]:
    """By median daily quote volume, among the coins that are old enough and still trade.

    What is not a coin, by its kind in `pairs` or by its price until then, is left out, as
    is what `universe.exclude` names.
    """
    bars = days.between(ranking_start(universe, month), month - NOTICE + 1)
    traded = bars.traded.copy()
    for begins, coin in bars.breaks:
        traded[bars.times < begins, coin] = False
    old_enough = traded[bars.times - DAY <= month - NOTICE - universe.min_age].any(axis=0)
    turnover = np.nan_to_num(bars["volume"] * bars["close"])[-bars.count(universe.window) :]
    volumes = np.median(turnover, axis=0)
    barred = [bool(pairs[s].kind) or universe.excludes(s, pairs[s]) for s in bars.symbols]
    allowed = ~(np.array(barred, bool) | pegged(bars, pairs))
    coins = np.flatnonzero(allowed & old_enough & traded[-1] & (volumes > 0)).tolist()
    ranked = sorted(coins, key=lambda coin: (-volumes[coin], bars.symbols[coin]))
    return tuple(bars.symbols[coin] for coin in ranked[: universe.top])


def pegged(days: Market, pairs: Mapping[str, Pair]) -> Bools:
    """Which of the symbols hardly moved against a currency, or against a coin in their own name.

    The currency is the quote, or a stablecoin among the symbols, which shows a dollar peg that is
    priced in lira. A coin proves nothing by moving with another, as ETH does with BTC for months,
    unless it is also named after it, as WBTC is.
    """
    closes = days["close"][-_DAYS - 1 :]
    moves = np.diff(np.log(closes), axis=0)
    each = tuple(pairs[symbol] for symbol in days.symbols)
    # In a quote that is a coin, only that coin's own copy is pegged.
    judged = [pair.quote not in COIN_QUOTES or str(pair.quote) in pair.base for pair in each]
    # A traded price stands quite still only at par. Any other is a placeholder, and shows nothing.
    is_traded = (np.abs(moves) > 1e-12).any(axis=0) | (np.abs(closes - 1) < 0.01).any(axis=0)
    found: Bools = _is_calm(moves) & np.array(judged, bool) & is_traded
    assets, anchors = _anchors(each)
    found[assets[_is_calm(moves[:, assets] - moves[:, anchors])]] = True
    real = [not symbol.startswith(SIMULATED_PREFIX) for symbol in days.symbols]
    found &= np.array(real, bool)
    return found


@lru_cache(maxsize=4)
def _anchors(pairs: tuple[Pair, ...]) -> Ints:
    """Two rows of columns: each asset, and another that it might be pegged to."""
    found = [
        (asset, column)
        for column, anchor in enumerate(pairs)
        for asset, pair in enumerate(pairs)
        if pair.base != anchor.base
        if anchor.kind == STABLECOIN or (len(anchor.base) > 2 and anchor.base in pair.base)
    ]
    return np.array(found, np.int64).reshape(-1, 2).T


def _is_calm(moves: Floats) -> Bools:
    """The limit shrinks with the days that are known, as a coin can be still for a few."""
    known = np.isfinite(moves).sum(axis=0)
    mean = np.nansum(np.abs(moves), axis=0) / np.maximum(known, 1)
    return np.asarray((known >= _FEWEST_DAYS) & (mean < _CALM * known / _DAYS))
