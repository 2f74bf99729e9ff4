"""What the stand-ins for Binance's and Kraken's accounts share: a clock, candles, and faults."""

import time
from functools import lru_cache
from types import MappingProxyType
from urllib.parse import parse_qsl

from tests.following.loopback import Loopback
from tests.following.spot import Spot


@lru_cache(1)
def query_in(text):
    """Several steps of an answer read it."""
    return MappingProxyType(dict(parse_qsl(text)))


class Venue(Loopback):
    account, market = Spot, "spot"

    def __init__(self, spot):
        super().__init__()
        self.spot, self.api, self.signed = spot, self.url, []
        self.may_withdraw, self.may_trade = False, True
        self.skew = 0
        """Seconds by which its clock is ahead of the follower's."""
        self.failing = set()
        """Pairs whose orders, cancellations and look-ups time out, and are not carried out."""
        self.unanswered = 0
        """So many of the next orders or cancellations are carried out, but get an error."""
        self.limited = 0
        """So many of the next requests are refused as too many."""
        self.excesses = 0
        """Requests that went over its documented rate limits."""

    def now(self):
        return time.time() + self.skew

    def low(self, symbol, since, until=float("inf")):
        lows = (price for at, s, price in self.spot.lows if s == symbol and since <= at < until)
        return min([self.spot.prices[symbol], *lows])

    def minutes(self, symbol, since):
        """Each minute's start and low. The last is still forming."""
        starts = range(-int(-since // 60) * 60, int(time.time()) + 1, 60)
        return [(start, self.low(symbol, start, start + 60)) for start in starts]
