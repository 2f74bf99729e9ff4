"""A simulated exchange on which the most traded coins change, and one of them dies."""

import numpy as np
import pandas as pd

from pennant.strategy.times import DAY, HOUR, parse_time
from tests.standin import StandIn, ticks_of

FIRST, NOW = parse_time("2023-06-01"), parse_time("2024-07-10T14:30:05")
DEATH = parse_time("2024-02-12")
# Two coins each, and models that learn from little.
SMALL = [
    f"strategies.{name}.{assignment}"
    for name in ("trend", "dip")
    for assignment in (
        "universe.top=2",
        "model.window=40d",
        "model.min_history=20d",
        "model.trees=5",
    )
]


def hours(seed, turnover, first=FIRST, end=NOW + DAY, bar=HOUR):
    random, times = np.random.default_rng(seed), np.arange(first, end, bar)
    close = 100 * np.exp(random.normal(2e-4, 0.006, len(times)).cumsum())
    opens = np.append(100, close[:-1])
    wick = np.where(random.random(len(times)) < 0.003, 0.85, 0.998)
    return pd.DataFrame(
        {
            "time": pd.to_datetime(times, utc=True),
            "open": opens,
            "high": np.maximum(opens, close) * 1.002,
            "low": np.minimum(opens, close) * wick,
            "close": close,
            "volume": turnover / close * np.where(wick < 0.9, 30, 1),
        }
    )


def ranked_exchange():
    """DEAD leads until it dies, and NEXT takes its place. THIN is never chosen."""
    candles = {
        "BTCUSDT": hours(0, 5e7),
        "DEADUSDT": hours(1, 9e7, end=DEATH),
        "NEXTUSDT": hours(2, 2e7),
        "THINUSDT": hours(3, 1e5),
        "USDCUSDT": hours(4, 1e9, NOW - NOW % DAY - DAY),
        "ETHBTC": hours(5, 1e9, NOW - NOW % DAY - DAY),
    }
    exchange = StandIn({symbol: ticks_of(rows, HOUR) for symbol, rows in candles.items()}, NOW)
    exchange.stop("DEADUSDT")
    return exchange


def klines_asked(exchange):
    return [query for path, query in exchange.requests if path.endswith("/klines")]
