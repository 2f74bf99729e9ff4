"""Requests and time that a first start's history takes, from a stand-in of Binance's size.

python -m benchmarks.first_start
"""

import asyncio
import tempfile
import time
from collections import Counter
from pathlib import Path

from pennant.service.backtests.choice import Choice
from pennant.service.config.schema import Config
from pennant.service.feeds import open_feed
from pennant.service.feeds.universe import fill_universe
from pennant.service.store import Store
from pennant.strategy.times import DAY, HOUR
from tests.service.feeds.ranked import NOW, hours
from tests.standin import StandIn, ticks_of
from tests.standin.rest import WEIGHTS

TRADING, DELISTED, BUSY = 450, 200, 30
LATENCY = 0.25


def simulated_exchange() -> StandIn:
    first, ticks = NOW // DAY * DAY - 1200 * DAY, {}
    for coin in range(TRADING + DELISTED):
        end = NOW if coin < TRADING else NOW - (coin - TRADING + 1) * 5 * DAY
        bar = HOUR if coin < BUSY else DAY
        candles = hours(coin, 1e7 if coin < BUSY else 1e4, first, end, bar)
        ticks[f"C{coin:03}USDT" if coin else "BTCUSDT"] = ticks_of(candles, bar)
    exchange = StandIn(ticks, NOW)
    for symbol in list(ticks)[TRADING:]:
        exchange.stop(symbol)
    for market in exchange.markets.values():  # So that its own work is not timed.
        market.opens(0, 0, DAY // 10**6)
    exchange.latency = LATENCY
    return exchange


async def start(exchange: StandIn, store: Store) -> None:
    strategies = Choice.of(Config(), ["portfolio"]).strategies
    feed, began, stages = open_feed(exchange.settings()), time.monotonic(), {}
    exchange.requests.clear()

    def progress(stage: str, done: float) -> None:
        stages.setdefault(stage, time.monotonic() - began)

    try:
        now = await feed.open([])
        await fill_universe(feed, store, strategies, [], now, now + 1, progress)
    finally:
        await feed.close()
    asked = Counter(path.rpartition("/")[2] for path, _ in exchange.requests)
    weight = sum(WEIGHTS[name] * count for name, count in asked.items())
    for stage, seconds in stages.items():
        print(f"  {seconds:5.1f}s  {stage}")
    print(f"  {time.monotonic() - began:5.1f}s  done: {dict(asked)}, weight {weight:,}")


def main() -> None:
    with simulated_exchange() as exchange, tempfile.TemporaryDirectory() as folder:
        for label in ("A first start", "A second"):
            print(f"{label}, with {LATENCY}s a reply:")
            cpu = time.process_time()
            asyncio.run(start(exchange, Store(Path(folder))))
            print(f"  {time.process_time() - cpu:5.1f}s  of CPU, the stand-in's included")
        print("Limits broken:", exchange.violations or "none")


if __name__ == "__main__":
    main()
