"""Months of hourly candles, for the strategies that hold for hours and weeks."""

from pathlib import Path

import numpy as np
import pandas as pd

from pennant.service.backtests.choice import Choice
from pennant.service.backtests.run import Workbench
from pennant.service.config.keys import checked, merged
from pennant.service.config.schema import Config
from pennant.service.migrations.config_file import upgraded
from pennant.strategy.times import DAY, HOUR, parse_time
from tests.strategy.markets import in_memory, stamps

FIRST = parse_time("2023-01-01")

# The shipped strategies, with windows short enough for a few months of data.
SMALL = {
    "compute": {"workers": 1, "cache_megabytes": 0},
    "universe": {"window": "10d", "min_age": "10d"},
    "strategies.trend": {
        "universe.top": 3,
        "model": {"window": "60d", "min_history": "10d", "min_leaf": 5, "trees": 3},
        "rule.options": {"lookbacks": [3, 6], "risk_bars": 10},
    },
    "strategies.dip": {
        "universe.top": 3,
        "model": {"window": "20d", "min_history": "5d", "min_leaf": 20, "trees": 3},
    },
}


def day(number):
    return FIRST + round(number * DAY)


def hourly(closes, start=FIRST, volume=1e6):
    """Candles that go straight from each close to the next."""
    closes = np.asarray(closes, float)
    opens = np.append(closes[0], closes[:-1])
    return pd.DataFrame(
        {
            "time": stamps(start + np.arange(len(closes)) * HOUR),
            "open": opens,
            "high": np.maximum(opens, closes),
            "low": np.minimum(opens, closes),
            "close": closes,
            "volume": volume / closes,
        }
    )


def wicked(days, random, start=FIRST, volume=1e6):
    """A simulated walk, with a planted wick of 10 to 20% on heavy volume every ten days or so."""
    hours = round(days * 24)
    frame = hourly(100 * np.exp(np.cumsum(random.normal(0, 0.006, hours))), start, volume)
    wicks = random.random(hours) < 1 / 240
    frame["high"] *= 1 + random.exponential(0.002, hours)
    frame["low"] *= 1 - np.where(wicks, random.uniform(0.1, 0.2, hours), 0.002)
    frame["volume"] *= np.where(wicks, 30, 1) * random.lognormal(0, 0.2, hours)
    return frame


def run(frames, names, start, end, *changes, on_forecasts=None):
    values = SMALL
    for change in changes:
        values = merged(merged({}, values), change)
    config = checked(Config, upgraded(merged({}, values)).values)
    bench = Workbench(in_memory(frames), Path("unused"), config.compute)
    return Choice.of(config, names).run(bench, (), start, end, on_forecasts=on_forecasts)
