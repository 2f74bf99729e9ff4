"""One coin's fills, and the candles that follow from them. Times are in nanoseconds."""

import random
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import groupby, starmap
from operator import attrgetter

MS, SECOND, MINUTE = 10**6, 10**9, 60 * 10**9
HOUR, DAY = 60 * MINUTE, 1440 * MINUTE
_TIME = attrgetter("time")


@lru_cache(2**13)
def iso(time):
    """With microseconds, as Kraken and Coinbase write it."""
    whole = datetime.fromtimestamp(time // SECOND, UTC)
    return f"{whole:%Y-%m-%dT%H:%M:%S}.{time % SECOND // 1000:06d}Z"


@dataclass(slots=True)
class Fill:
    time: int
    price: float
    size: float
    buy: bool
    """Whether the taker bought."""
    number: int = 0
    """Counts the market's fills, from just short of a power of ten."""
    order: int = 0
    """Counts its taker orders. An order's fills share an instant."""
    misdated_by: int = 0

    @property
    def stamp(self):
        return self.time + self.misdated_by


@lru_cache(32)
def _random_fills(start, end, every, seed):
    rng, fills, time, price = random.Random(seed), [], start, 100.0
    while (time := time + 1000 * round(rng.expovariate(1 / every) * 1e6 + 1)) < end:
        price, buy = price + rng.gauss(0, 0.002), rng.random() < 0.5
        size = round(rng.uniform(0.01, 3), 3)
        for _ in range(rng.choice((1, 1, 2, 3, 5))):
            # Some fills are twins, which only an id could tell apart.
            price += rng.choice((0, 0, 0.0001 if buy else -0.0001))
            size = rng.choice((size, round(rng.uniform(0.01, 3), 3)))
            fills.append((time, round(price, 4), size, buy))
    return fills


class Market:
    def __init__(self, fills=()):
        self.fills = []
        self.watchers = set()
        """Events that are set when it gets more fills."""
        self.add(fills)

    @classmethod
    def random(cls, start, end, every, seed=0):
        """An order about `every` so many seconds, of up to five fills, at an all but flat price."""
        return cls(starmap(Fill, _random_fills(start, end, every, seed)))

    def add(self, fills):
        """None of them may be earlier than a fill that has been served."""
        self.fills = sorted([*self.fills, *fills], key=_TIME)
        for order, (_, own) in enumerate(groupby(self.fills, _TIME)):
            for fill in own:
                fill.order = order
        for number, fill in enumerate(self.fills, 95):
            fill.number = number
        for watcher in self.watchers:
            watcher.set()

    def fall(self, time, share):
        """A sale at `time` that is lower by this share. Later prices stay down."""
        cut = self.count(time)
        for fill in self.fills[cut:]:
            fill.price = round(fill.price * (1 - share), 4)
        self.add([Fill(time, round(self.fills[cut - 1].price * (1 - share), 4), 1.0, False)])

    def count(self, before):
        return bisect_left(self.fills, before, key=_TIME)

    def between(self, start, end):
        return self.fills[self.count(start) : self.count(end)]

    def candles(self, start, end, now, *, empty, bar=MINUTE):
        """(open time, open, high, low, close, volume) of the bars that open in [start, end].

        The one that holds `now` is still forming. With `empty`, bars with no trade count too.
        """
        rows = []
        listed = self.fills[0].time // bar * bar if self.fills else now + 1
        for time in range(max(-(-start // bar) * bar, listed), min(end, now) + 1, bar):
            if fills := self.between(time, min(time + bar, now + 1)):
                prices, volume = [f.price for f in fills], round(sum(f.size for f in fills), 8)
                rows.append((time, prices[0], max(prices), min(prices), prices[-1], volume))
            elif empty and (earlier := self.count(time)):
                rows.append((time, *[self.fills[earlier - 1].price] * 4, 0))
        return rows
