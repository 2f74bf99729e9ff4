"""A small market, and settings, on which threshold, trend and dip all trade within a day."""

import numpy as np
import pandas as pd
import pytest

from pennant.service.backtests.choice import Choice
from pennant.service.backtests.run import Workbench
from pennant.service.config.loading import ConfigSource
from pennant.service.config.schema import LIVE_SYMBOLS
from pennant.strategy.data.bars import timestamps
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND, parse_time, to_datetime
from tests.service.live.harness import ALONE, EAGER, of_threshold

START = parse_time("2025-03-31")
END = START + 26 * HOUR + 30 * MINUTE
BUSIEST, NEWCOMER = "DOGEUSDT", "ADAUSDT"
"""The second is in the universe from April on. Neither is among threshold's coins."""
CRASHES = {
    BUSIEST: [START + 3 * HOUR + 20 * MINUTE, START + 23 * HOUR + 40 * MINUTE],
    NEWCOMER: [START + 25 * HOUR + 10 * MINUTE],
}
NAMES = ("threshold", "trend", "dip", "portfolio")

_SMALL = "universe: {top: 2, window: 3d, min_age: 5d}, model.trees: 3, model.min_leaf: 5"
TRIO = (
    *of_threshold(*(one for one in EAGER if one not in ALONE)),
    *of_threshold("model.window=1d", "model.refit=6h", "rule.apex=5h"),
    f"strategies.trend={{{_SMALL}, model.horizon: 1d, model.window: 20d, model.min_history: 5d,"
    " model.rebuild: 2d, rule.options: {lookbacks: [2, 3], risk_bars: 10}, sizing.band: 0.01}",
    f"strategies.dip={{{_SMALL}, model.window: 5d, model.min_history: 2d, model.rebuild: 2d}}",
)


def ticks(days=40):
    """A trade each hour, and each minute from a day before the start. Prices drift up."""
    dense = START - DAY - 6 * HOUR
    times = np.append(
        np.arange(START - days * DAY, dense, HOUR), np.arange(dense, END + HOUR, MINUTE)
    )
    times, found = times[times >= START - days * DAY] + 30 * SECOND, {}
    years = np.diff(times, prepend=times[0]) / (365 * DAY)
    for seed, symbol in enumerate((*LIVE_SYMBOLS, BUSIEST, NEWCOMER)):
        noise = np.random.default_rng(seed).standard_normal(len(times))
        price = 100 * np.exp(np.cumsum(6 * years + 0.2 * np.sqrt(years) * noise))
        for crash in CRASHES.get(symbol, ()):
            row = np.searchsorted(times, crash)
            price[row : row + 7] *= [0.96, 0.92, 0.87, 0.86, 0.87, 0.92, 0.96]
        size = np.full(len(times), {BUSIEST: 9e4, "BTCUSDT": 3e4}.get(symbol, 1e3))
        if symbol == NEWCOMER:
            size[times > START - 10 * DAY] = 6e4
        columns = {"time": timestamps(times), "price": price.round(4), "size": size, "side": 1}
        found[symbol] = pd.DataFrame(columns)
    return found


def backtests(store, settings, start, end, symbols=(), late=0):
    """By name. Threshold has `symbols`, and starts `late`: live, it never makes up a close."""
    config = ConfigSource(assignments=settings).load()
    bench = Workbench.of(store, config.compute)
    alone = Choice.of(config, NAMES[:1]).run(bench, symbols, start + late, end)
    return alone | Choice.of(config, NAMES[1:]).run(bench, (), start, end)


def assert_same_fills(served, track, before=2**62, rel=1e-12):
    def rows(fills):
        return sorted((f.time, f.strategy, f.symbol, f.side, f.price, f.units) for f in fills)

    expected = rows(f._replace(time=to_datetime(f.time)) for f in track.fills if f.time < before)
    found = rows(served)
    assert [row[:4] for row in found] == [row[:4] for row in expected]
    assert np.array([row[4:] for row in found]) == pytest.approx(
        np.array([row[4:] for row in expected]), rel=rel
    )
    assert {row[3] for row in found} == {"buy", "sell"}


def follow(events):
    """What a client that has had only the events holds, and which bids it rests."""
    held, bids = {}, {}
    for event in events:
        if event.action in ("buy", "resize", "fill"):
            held[event.position_id] = event.weights
        elif event.action == "sell":
            del held[event.position_id]
        else:
            bids[event.strategy] = event.orders if event.action == "bids" else []
    weights = {}
    for symbol, weight in (pair for one in held.values() for pair in one.items()):
        weights[symbol] = weights.get(symbol, 0) + weight
    return weights, [order for orders in bids.values() for order in orders]
