"""The strategies that Pennant comes with, as changes to the default settings."""

from collections.abc import Mapping
from typing import Any

from pennant.strategy.settings import THRESHOLD
from pennant.strategy.settings_model import flattened

_SWING = {"recipe": "swing", "refit": "1d", "rebuild": "30d", "max_rows": 20_000, "side_series": []}

_DAILY = {"bar": "1d", "stale_after": "2d"}
_WEEK_AHEAD = _SWING | {"horizon": "7d", "window": "730d", "min_history": "60d", "min_leaf": 100}

NEUTRAL = "neutral"
CAPITAL = {"trend": 0.6, "dip": 0.4}
THIRDS = dict.fromkeys([*CAPITAL, NEUTRAL], 1 / 3)
"""The shares on perpetuals."""
SHIPPED: dict[str, Any] = {
    THRESHOLD: {},
    "trend": {
        "rule": {"entry": "trend"},
        "brake": {"max_drawdown": 0.35},
        "sizing": {"band": 0.2},
        "universe": {"top": 10},
        "data": _DAILY,
        "model": _WEEK_AHEAD | {"sample_every": 1},
    },
    "dip": {
        "rule": {"entry": "dip"},
        "brake": {"max_drawdown": 0.25},
        "universe": {"top": 20},
        "data": {"bar": "1h", "stale_after": "2h"},
        "model": _SWING
        | {"horizon": "1h", "window": "365d", "min_history": "30d", "label_clip": 12.0},
    },
}
PERPETUALS_ONLY: dict[str, Any] = {
    NEUTRAL: {
        "rule": {"entry": "market_neutral"},
        "brake": {"max_drawdown": 0.25},
        "sizing": {"band": 0.03},
        "universe": {"top": 50, "min_age": "180d"},
        "data": _DAILY,
        "model": _WEEK_AHEAD | {"recipe": "cross_section", "rebuild": "90d"},
    }
}


def needs_perpetuals(name: str) -> str:
    return f"{name} sells short, which spot cannot; set feed.market: perpetual to run it"


def added_strategies(perpetual: bool, entries: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Those that this market adds to `SHIPPED`. One that is given another rule is the user's."""
    found = []
    for name, shipped in PERPETUALS_ONLY.items() if perpetual else ():
        entry, rule = entries.get(name, {}), shipped["rule"]["entry"]
        if not entry.get("like") and flattened(entry).get("rule.entry", rule) == rule:
            found.append(name)
    return found
