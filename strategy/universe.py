"""The coins that a strategy may hold, chosen each month by the volume that was known then."""

from collections.abc import Mapping

import numpy as np

from pennant.strategy.market import Market
from pennant.strategy.pegs import pegged
from pennant.strategy.settings import UniverseSettings
from pennant.strategy.symbols import Pair
from pennant.strategy.times import DAY

Members = Mapping[int, tuple[str, ...]]
"""By the first instant of each month: the coins, most traded first."""

NOTICE = DAY
"""A month's coins are settled this long before it, so that their history can be fetched in time."""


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
