"""The coins that a strategy may hold, chosen each month by the volume that was known then."""

import re
from collections.abc import Mapping

import numpy as np

from pennant.strategy.market import Market
from pennant.strategy.settings import UniverseSettings
from pennant.strategy.symbols import is_stablecoin, split_symbol
from pennant.strategy.times import DAY

Members = Mapping[int, tuple[str, ...]]
"""By the first instant of each month: the coins, most traded first."""

NOTICE = DAY
"""A month's coins are settled this long before it, so that their history can be fetched in time."""

_STAND_INS = {
    *("PAXG", "XAUT", "KAU"),
    *("WBTC", "WETH", "WBNB", "BTCB", "CBBTC", "TBTC", "BETH", "WBETH", "STETH", "WSTETH"),
    *("CBETH", "RETH", "WEETH", "METH", "BNSOL", "MSOL", "JITOSOL", "OKSOL", "BBSOL"),
}
_LEVERAGED = re.compile(r".{3,}(UP|DOWN|BULL|BEAR|[2-5][LS])|BULL|BEAR")


def is_coin(symbol: str) -> bool:
    """Not a currency, gold, a wrapped or staked coin, or a leveraged token."""
    base = split_symbol(symbol)[0]
    leveraged = _LEVERAGED.fullmatch(base) and base != "SYRUP"
    return not (is_stablecoin(symbol) or base in _STAND_INS or leveraged)


def ranking_start(universe: UniverseSettings, month: int) -> int:
    """The close of the oldest daily bar that a month's ranking reads."""
    return month - NOTICE - max(universe.min_age, universe.window) - universe.window + DAY


def rank(days: Market, universe: UniverseSettings, month: int) -> tuple[str, ...]:
    """By median daily quote volume, among the coins that are old enough and still trade."""
    bars = days.between(ranking_start(universe, month), month - NOTICE + 1)
    traded = bars.traded.copy()
    for begins, coin in bars.breaks:
        traded[bars.times < begins, coin] = False
    old_enough = traded[bars.times - DAY <= month - NOTICE - universe.min_age].any(axis=0)
    turnover = np.nan_to_num(bars["volume"] * bars["close"])[-bars.count(universe.window) :]
    volumes = np.median(turnover, axis=0)
    coins = np.flatnonzero(old_enough & traded[-1] & (volumes > 0)).tolist()
    ranked = sorted(coins, key=lambda coin: (-volumes[coin], bars.symbols[coin]))
    return tuple(bars.symbols[coin] for coin in ranked[: universe.top])
