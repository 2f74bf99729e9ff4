"""Eight simulated days of two coins, and settings under which they are quick to fit."""

import json
from functools import cache
from pathlib import Path

import yaml

import pennant
from pennant.service.cli import main
from pennant.strategy.data.bars import bars_from_ticks
from pennant.strategy.times import MINUTE

CHECKOUT = Path(__file__).resolve().parents[2]
SPAN = "2025-01-06", "2025-01-08"
RANGE = ["--start", SPAN[0], "--end", SPAN[1]]
QUICK = {
    "default_strategy": "threshold",
    "data.bar": "5min",
    "model": {"window": "2d", "refit": "12h", "rebuild": "1d", "trees": 3, "min_leaf": 10},
    "rule.up_multiple": 0.2,
    "rule.drop_multiple": 5,
    "guard.enabled": False,
    "compute.workers": 1,
}


@cache
def candles():
    columns = ["time", "open", "high", "low", "close", "volume"]
    ticks = pennant.simulate("2025-01-01", "2025-01-09", coins=2)
    return {symbol: bars_from_ticks(rows, 5 * MINUTE)[columns] for symbol, rows in ticks.items()}


def configure(source="", **settings):
    """Write own.py, and a config.yaml that may name it."""
    Path("own.py").write_text(f"import numpy as np\nimport pennant\n{source}")
    room = {"trend": {"capital": 0}, "dip": {"capital": 0}}
    settings["strategies"] = room | settings.get("strategies", {})
    Path("config.yaml").write_text(yaml.safe_dump(QUICK | settings, sort_keys=False))


def saved(settings):
    """A config file with these settings. Unlike `settings=`, it may hold keys that are not read."""
    Path("saved.yaml").write_text(json.dumps(settings))
    return "saved.yaml"


def printed(capsys, *words):
    status, output = main([*words, "--json"]), capsys.readouterr()
    assert status == 0, output.err
    return json.loads(output.out)
