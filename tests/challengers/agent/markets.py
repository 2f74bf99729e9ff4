"""Simulated hourly candles, with or without a pattern, and the options of a tiny training."""

import numpy as np

import pennant
from pennant.service.store import Store
from pennant.strategy.data.simulated_hours import simulate_hours
from pennant.strategy.times import DAY, HOUR, iso, parse_time

START = parse_time("2024-01-01")
HOURLY = {"data.bar": "1h", "data.stale_after": "2h", "compute.workers": 1}
BARE = HOURLY | {"guard.enabled": False}
CHEAP_MODEL = {"recipe": "volatility", "horizon": "4h", "refit": "1d", "min_history": "2d"}
PRICES = ["open", "high", "low", "close"]


def day(number):
    return iso(START + number * DAY)


def candles(days, coins=1, seed=0, drift=0.0):
    """With `drift`, each hour gains or loses that much more, and the sign lasts about a day."""
    frames = simulate_hours(START, START + days * DAY, coins, seed)
    random = np.random.default_rng(seed)
    for symbol, frame in frames.items():
        signs = np.cumprod(np.where(random.random(len(frame)) < 1 / 24, -1, 1))
        after = np.exp(np.cumsum(drift * signs))
        opens, close = frame["open"] * np.append(1, after[:-1]), frame["close"] * after
        high = np.maximum(frame["high"] * after, opens)
        low = np.minimum(frame["low"] * after, opens)
        frames[symbol] = frame[["time", "volume"]].assign(
            open=opens, high=high, low=low, close=close
        )
    return frames


def stored(folder, frames):
    Store(folder).add_candles(frames, HOUR, "simulated")
    return folder


def mood(days):
    known = START + np.arange(days * 8) * 3 * HOUR
    return pennant.SideSeries("mood", None, known, np.random.default_rng(0).normal(size=len(known)))


class Spread(pennant.Feature):
    lookback: int = 30

    def compute(self, bars):
        return (bars.high / bars.low).ewm(span=3).mean()
