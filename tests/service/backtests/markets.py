"""A small simulated market, and settings under which it is quick to fit."""

from functools import cache

import numpy as np

from pennant.service.backtests.run import Workbench
from pennant.service.config.compute import ComputeSettings
from pennant.service.config.keys import with_overrides
from pennant.service.store import Store
from pennant.strategy.data.bars import bars_from_ticks
from pennant.strategy.data.simulation import simulate
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.parts import Strategy
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, MINUTE, parse_time

BAR = 5 * MINUTE
FIRST = parse_time("2025-01-01")
SYMBOLS = ("SIM.A", "SIM.B")
QUICK = with_overrides(
    Settings(),
    {
        "data.bar": "5min",
        "model": {"window": "2d", "refit": "6h", "rebuild": "1d", "trees": 3, "min_leaf": 10},
        "rule.up_multiple": 0.35,
        "guard.enabled": False,
    },
)


def day(number):
    return FIRST + int(number * DAY)


@cache
def _candles():
    columns = ["time", "open", "high", "low", "close", "volume"]
    ticks = simulate(FIRST, day(16), coins=2, seed=3)
    return {symbol: bars_from_ticks(rows, BAR)[columns] for symbol, rows in ticks.items()}


def candles():
    return {symbol: rows.copy() for symbol, rows in _candles().items()}


def store_of(root, frames):
    store = Store(root)
    store.add_candles(frames, BAR, "simulated")
    return store


def forecasts(store, start, end, settings=QUICK, symbols=SYMBOLS, progress=None, **compute):
    compute = ComputeSettings(**{"workers": 1} | compute)
    bench, strategies = Workbench.of(store, compute), [Strategy.of(settings, "threshold")]
    parts = bench.chunks(strategies, symbols, start, end, progress or (lambda *_: None))
    return Forecasts.join([chunks["threshold"].forecasts for chunks, _ in parts])


def assert_same(got, expected):
    assert not np.isnan(expected.values).all()
    assert (got.symbols, got.fits) == (expected.symbols, expected.fits)
    for name in Forecasts.ARRAYS:
        np.testing.assert_array_equal(getattr(got, name), getattr(expected, name), strict=True)


def run_backtest(store, symbols, settings, compute, start, end):
    strategy, bench = Strategy.of(settings, "threshold"), Workbench.of(store, compute)
    return bench.backtest([strategy], symbols, start, end)[strategy.name].result
