"""Simulated markets and settings whose trades and forecasts are on file in `expected.json`.

That file was written by release 0.1.0, and is never written again: the threshold strategy must go
on giving what it gave.
"""

from pennant.strategy.data.bars import bars_from_ticks
from pennant.strategy.data.simulation import simulate
from pennant.strategy.times import MINUTE, parse_range

_SMALL = {"window": "2d", "rebuild": "1d", "refit": "6h", "trees": 5}
_PLAIN = {"recipe": "volatility"}
_BARE = {"enabled": False}
START, END = "2025-01-04T18:00", "2025-01-05T12:00"

# Which coins come as candles, and the settings.
CASES = {
    "pooled on ticks, behind every gate": (
        "",
        {
            "model": _SMALL,
            "rule": {"up_multiple": 0.25},
            "guard": {"window": "2d", "min_trades": 12, "min_t": -3.3, "max_drawdown": 0.13},
            "cooldown": {"losses": 2},
            "filter": {"enabled": True, "window": "2d", "min_trades": 10, "margin": -0.004},
        },
    ),
    "capped weights on candles": (
        "ABC",
        {
            "model": _PLAIN,
            "rule": {"up_multiple": 0.25, "apex_return": 0.002},
            "portfolio": {"max_weight": 0.6},
            "guard": _BARE,
        },
    ),
    "crossover on ticks and candles together": (
        "B",
        {"model": _PLAIN, "rule": {"entry": "crossover", "apex": "3h"}, "guard": _BARE},
    ),
    "the paper's model with SPO+ on five-minute bars": (
        "",
        {
            "data": {"bar": "5min"},
            "model": _SMALL | {"recipe": "paper", "window": "1d", "min_leaf": 10},
            "spo": {"enabled": True, "drop_penalty": 1},
            "rule": {"up_multiple": 0.2},
            "guard": _BARE,
        },
    ),
}


def frames(as_candles):
    ticks = simulate(*parse_range("2025-01-01", "2025-01-06"), coins=3, edge=3, seed=7)
    columns = ["time", "open", "high", "low", "close", "volume"]
    return {
        symbol: bars_from_ticks(rows, MINUTE)[columns] if symbol[-1] in as_candles else rows
        for symbol, rows in ticks.items()
    }
