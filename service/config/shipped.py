"""The strategies that Pennant comes with, as changes to the top level's settings."""

from typing import Any

from pennant.strategy.settings import THRESHOLD

# All that a preset, or the tuning of `threshold`, might otherwise pass on to them.
_SWING = {
    "recipe": "swing",
    "refit": "1d",
    "delay": "2min",
    "rebuild": "30d",
    "trees": 50,
    "depth": 3,
    "learning_rate": 0.08,
    "bins": 32,
    "max_rows": 20_000,
    "side_series": [],
    "features": [],
}
_SLOW = {"guard": {"enabled": False}, "spo": {"enabled": False}}

SHIPPED: dict[str, Any] = {
    THRESHOLD: {"capital": 0.0},
    "trend": {
        "capital": 0.6,
        "data": {"bar": "1d", "stale_after": "2d"},
        "universe": {"top": 10},
        "model": _SWING
        | {
            "horizon": "7d",
            "window": "730d",
            "min_history": "60d",
            "min_leaf": 100,
            "sample_every": 1,
        },
        "rule": {"entry": "trend"},
        "exit": {"kind": "default"},
        "sizing": {"band": 0.2},
        "brake": {"max_drawdown": 0.35},
        **_SLOW,
    },
    "dip": {
        "capital": 0.4,
        "data": {"bar": "1h", "stale_after": "2h"},
        "universe": {"top": 20},
        "model": _SWING
        | {
            "horizon": "1h",
            "window": "365d",
            "min_history": "30d",
            "min_leaf": 200,
            "label_clip": 12.0,
        },
        "rule": {"entry": "dip"},
        "exit": {"kind": "default"},
        "brake": {"max_drawdown": 0.25},
        **_SLOW,
    },
}
