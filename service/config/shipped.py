"""The strategies that Pennant comes with, as changes to the default settings."""

from typing import Any

from pennant.strategy.settings import THRESHOLD

_SWING = {"recipe": "swing", "refit": "1d", "rebuild": "30d", "max_rows": 20_000, "side_series": []}

CAPITAL = {"trend": 0.6, "dip": 0.4}
SHIPPED: dict[str, Any] = {
    THRESHOLD: {},
    "trend": {
        "rule": {"entry": "trend"},
        "brake": {"max_drawdown": 0.35},
        "sizing": {"band": 0.2},
        "universe": {"top": 10},
        "data": {"bar": "1d", "stale_after": "2d"},
        "model": _SWING
        | {
            "horizon": "7d",
            "window": "730d",
            "min_history": "60d",
            "min_leaf": 100,
            "sample_every": 1,
        },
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
