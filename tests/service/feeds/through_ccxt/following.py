"""The ccxt feed, or the whole service, against a stand-in, in virtual time at default settings."""

import asyncio
import functools
import time
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from pennant.service.feeds import open_feed
from pennant.strategy.times import HOUR, MILLISECOND, MINUTE, SECOND, floor, parse_time
from tests import virtual_time
from tests.standin.venues import FIVE, Market

NOW = parse_time("2025-03-03T11:50:10")
COINS = ("BTC", "ETH", "SOL", "XRP", "ADA")

each_venue = pytest.mark.parametrize("kind", FIVE, ids=lambda kind: kind.name)


def in_virtual_time(test):
    @functools.wraps(test)
    def run(*arguments, **named):
        return virtual_time.run(test(*arguments, **named), NOW)

    return run


def markets(*every, past=None, future=5 * MINUTE):
    """A coin for each mean wait between orders, in seconds. By default sixty orders are past."""
    return {
        coin: Market.random(NOW - (past or int(seconds * MINUTE)), NOW + future, seconds, seed)
        for seed, (coin, seconds) in enumerate(zip(COINS, every, strict=False))
    }


def five_thin_coins(duration=0):
    return markets(15, 30, 45, 90, 180, past=3 * HOUR, future=duration + HOUR)


def volumes(rows):
    """Of (time, price, size, side) rows: the volume for each millisecond, price and side."""
    found = Counter()
    for moment, price, size, side in rows:
        found[floor(moment, MILLISECOND), price, side] += round(size * 10**8)
    return found


def true_volumes(venue, symbol, start, end):
    fills = [fill for fill in venue.truth(symbol, start, end) if not fill.misdated_by]
    return volumes((f.time, f.price, f.size, 1 if f.buy else -1) for f in fills)


async def until(condition, seconds=120, every=0.05):
    """The seconds that it took."""
    began = time.monotonic()
    while not condition():
        assert time.monotonic() - began < seconds, "the condition never came true"
        await asyncio.sleep(every)
    return time.monotonic() - began


@asynccontextmanager
async def beside(work):
    """An error of the work ends the test at once."""
    try:
        async with asyncio.TaskGroup() as group:
            task = group.create_task(work)
            yield
            task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


@asynccontextmanager
async def opened(venue, **changes):
    feed = open_feed(venue.settings(**changes))
    try:
        await feed.open(venue.symbols)
        yield feed
    finally:
        await feed.close()


class Follower:
    def __init__(self, venue, since):
        self.venue, self.since, self.batches = venue, since, []

    async def read(self, feed):
        async for batch in feed.follow(self.venue.symbols, self.since):
            self.batches.append(batch)

    @property
    def last(self):
        return self.batches[-1]

    @property
    def ticks(self):
        return [tick for batch in self.batches for tick in batch.ticks]

    @property
    def lost(self):
        return [(symbol, *span) for batch in self.batches for symbol, span in batch.lost.items()]

    def has_shown(self, fill):
        """Whether exits have been checked against it."""
        shown = (t for b in self.batches[-50:] for t in (*b.ticks, *b.early, *b.glimpses))
        return any((t.time, t.price) == (floor(fill.time, MILLISECOND), fill.price) for t in shown)

    async def catch_up(self, seconds=120):
        goal = floor(self.venue.now, MILLISECOND)
        await until(lambda: self.batches and self.last.until >= goal, seconds)
        return goal

    def volumes(self, symbol, start, end):
        own = (t for t in self.ticks if t.symbol == symbol and start <= t.time < end)
        return volumes((tick.time, tick.price, tick.size, tick.side) for tick in own)

    async def assert_true(self, symbols=(), *, in_order=True):
        """Every fill so far has come once, and none is said to be lost."""
        end = await self.catch_up()
        for symbol in symbols or self.venue.symbols:
            assert self.volumes(symbol, 0, end) == true_volumes(self.venue, symbol, self.since, end)
        assert len({tick[1:3] for tick in self.ticks}) == len(self.ticks) > 0
        assert (self.lost, self.venue.violations) == ([], [])
        if in_order:
            for before, batch in zip(self.batches, self.batches[1:], strict=False):
                assert all(tick.time >= before.until for tick in batch.ticks)


@asynccontextmanager
async def following(venue, since=NOW - 10 * SECOND, **changes):
    """A follower that has caught up, and now depends on the stream."""
    follower = Follower(venue, since)
    async with opened(venue, **changes) as feed, beside(follower.read(feed)):
        await follower.catch_up(600)
        await asyncio.sleep(5)
        yield follower
