"""The direct feed's speed against the stand-in, which runs in a process of its own.

Run `python -m tests.service.feeds.measure` from the top of the checkout.
"""

import asyncio
import multiprocessing
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
import psutil

from service.feeds import open_feed
from service.feeds.history import fill_candles
from service.feeds.settings import FeedSettings
from service.progress import silent
from service.store import Store
from strategy.times import DAY, HOUR, MILLISECOND, SECOND, parse_time
from tests.standin import StandIn, random_ticks

START = parse_time("2025-03-03")


def names(coins):
    return [f"C{number:02}USDT" for number in range(coins)]


def serve(pipe, coins, length, count, now, latency, archive):
    ticks = {
        name: random_ticks(START, START + length, count, seed)
        for seed, name in enumerate(names(coins))
    }
    with StandIn(ticks, now) as exchange:
        for name in ticks:  # The stand-in's own preparation is no part of the figure.
            exchange.markets[name].opens(0, 0)
        exchange.latency = latency
        exchange.archive.absent |= set() if archive else {"zip"}
        pipe.send({key: url for key, url in exchange.values().items() if key.endswith("_url")})
        while pipe.recv():
            exchange.clock.run()
            pipe.send(exchange.clock.now - time.monotonic_ns())
        pipe.send(exchange.violations)


@asynccontextmanager
async def feed_of(coins, length, count, now, latency=0, archive=True):
    """A feed with the default waits, and the pipe that starts the exchange's clock."""
    pipe, far_end = multiprocessing.Pipe()
    arguments = (far_end, coins, length, count, now, latency, archive)
    multiprocessing.get_context("spawn").Process(target=serve, args=arguments, daemon=True).start()
    feed = open_feed(FeedSettings(**pipe.recv()))
    try:
        await feed.open(names(coins))
        yield feed, pipe
    finally:
        await feed.close()
        pipe.send(False)
    assert pipe.recv() == []


async def load(coins=50, rate=5000, seconds=30):
    """The first five seconds, in which the feed connects and catches up, are not counted."""
    length, since, counted = (seconds + 7) * SECOND, START + SECOND, START + 6 * SECOND
    async with feed_of(coins, length, rate * (seconds + 7) // coins, since) as (feed, pipe):
        pipe.send(True)
        offset, delays, cpu = pipe.recv(), [], time.process_time()
        async for batch in feed.follow(names(coins), since, {}):
            now = time.monotonic_ns() + offset
            delays += [(now - t.time) / MILLISECOND for t in batch.ticks if t.time >= counted]
            if batch.until >= counted + seconds * SECOND:
                break
    median, p99, worst = np.percentile(delays, [50, 99, 100])
    print(
        f"{len(delays):,} ticks of {coins} coins in {seconds}s: delay {median:.0f} ms median, "
        f"{p99:.0f} p99, {worst:.0f} worst, {np.median(delays[-rate:]):.0f} in the last second; "
        f"{(time.process_time() - cpu) / (seconds + 5):.0%} of a core"
    )


async def refill(coins=5, count=200_000):
    async with feed_of(coins, 6 * HOUR, count, START + 7 * HOUR) as (feed, _):
        began, seen, memory = time.monotonic(), 0, [psutil.Process().memory_info().rss]
        async for batch in feed.follow(names(coins), START, {}):
            seen += len(batch.ticks)
            memory.append(psutil.Process().memory_info().rss)
            if seen == coins * count:
                break
        took = time.monotonic() - began
    print(
        f"Refill of {seen:,} ticks: {took:.0f}s, memory +{(max(memory) - memory[0]) / 1e6:.0f} MB"
    )


async def warm_up(archive, coins=5, days=100, latency=0.25):
    end = START + days * DAY
    async with feed_of(coins, days * DAY, 300_000, end + HOUR, latency, archive) as (feed, _):
        with tempfile.TemporaryDirectory() as folder:
            store, began = Store(Path(folder)), time.monotonic()
            await fill_candles(feed, store, names(coins), START, end, silent)
            took, candles = time.monotonic() - began, sum(each.candles for each in store.series())
    source = "the archive" if archive else "REST alone"
    print(f"Warm-up of {candles:,} candles from {source}, {latency}s a reply: {took:.0f}s")


async def main():
    await refill()
    await load()
    await warm_up(archive=True)
    await warm_up(archive=False)


if __name__ == "__main__":
    asyncio.run(main())
