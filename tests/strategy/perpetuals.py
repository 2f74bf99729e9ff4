"""Simulated daily perpetuals whose funding lasts for weeks, for the tests of `neutral`."""

import os

import numpy as np
import pandas as pd

import pennant

FIRST = pd.Timestamp("2030-01-01", tz="UTC")
SMALL = {
    "feed.market": "perpetual",
    "compute.workers": 1,
    "strategies.neutral.universe": {"top": 12, "min_age": "20d", "window": "10d"},
    "strategies.neutral.brake.max_drawdown": None,
}
FORMS = {
    "plain": {"rule.options.model": False},
    "model": {
        "rule.options.model": True,
        "model": {"trees": 3, "min_leaf": 20, "min_history": "20d", "rebuild": "30d"},
    },
}


def day(number):
    return FIRST + pd.Timedelta(days=number)


def market(days, seed, edge=True, coins=14):
    """Candles and payments by symbol. Without an edge, prices drift by just what funding costs."""
    random = np.random.default_rng(seed)
    rates = random.normal(0, 0.003, (days // 40 + 1, coins)).repeat(40, axis=0)[:days]
    sizes = np.linspace(0.01, 0.03, coins)
    moves = random.normal(0, 0.02, (days, 1)) + random.normal(0, 1, (days, coins)) * sizes
    closes = 100 * np.cumprod(1 + moves + 3 * rates * (not edge), axis=0)
    frames, funding = {}, {}
    for coin, close in enumerate(closes.T):
        symbol, opens = f"C{chr(65 + coin)}USDT", np.append(100, close[:-1])
        wicks = 1 + random.exponential(0.01, (2, days))
        frames[symbol] = pd.DataFrame(
            {
                "time": pd.date_range(FIRST, periods=days, freq="1D"),
                "open": opens,
                "high": np.maximum(opens, close) * wicks[0],
                "low": np.minimum(opens, close) / wicks[1],
                "close": close,
                "volume": 1e10 * random.lognormal(0, 0.5, days) / close,
            }
        )
        times = pd.date_range(FIRST, periods=3 * days + 1, freq="8h")[1:]
        funding[symbol] = pd.DataFrame({"time": times, "rate": rates[:, coin].repeat(3)})
    return frames, funding


def run(frames, funding, *arguments, **options):
    return run_on(pennant.from_frames(frames, funding=funding), *arguments, **options)


def run_on(data, form="plain", start=60, end=None, **settings):
    span = day(start), end and day(end)
    own = SMALL | FORMS[form] | settings
    return pennant.backtest(data, *span, strategy="neutral", config=os.devnull, settings=own)
