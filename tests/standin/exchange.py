"""The stand-in as a test sees it."""

import asyncio
from collections import deque
from contextlib import ExitStack

import pandas as pd

from pennant.service.config.feed import FeedSettings
from pennant.service.feeds.sources import source_name
from tests.standin.archive import Archive
from tests.standin.clock import Clock
from tests.standin.futures import FuturesServer
from tests.standin.http import http_server
from tests.standin.market import FIGURES, MS, Market
from tests.standin.rest import RestServer
from tests.standin.stream import Link, StreamServer
from tests.virtual_time import alongside, is_virtual, wait_for


class StandIn:
    def __init__(self, ticks, now, *, halts=(), weight_limit=None, ping_interval=20, funding=None):
        self.perpetual, self.funding = funding is not None, funding
        self.funding_lag, self.settles, self.listed_at, self.contracts = 0, {}, {}, {}
        weight_limit = weight_limit or (30_000 if self.perpetual else 6000)
        self.markets = {symbol: Market(frame, halts) for symbol, frame in ticks.items()}
        self.clock = Clock(now)
        self.archive = Archive(self)
        self.weight_limit, self.ping_interval = weight_limit, ping_interval
        self.blocked = False
        self.american = False
        """As Binance.US, which knows fewer parameters."""
        self.delisted = set()
        self.filters = {}
        """By symbol: exchangeInfo filters, which replace the usual ones of their type."""
        self.broken = set()
        """Pairs of an endpoint and a symbol, for which REST answers 500."""
        self.rest_lag = 0
        self.latency = 0
        """Seconds that each HTTP reply takes."""
        self.kline_depth = None
        """If set, only this many of the newest klines are given, whatever is asked."""
        self.requests = deque(maxlen=100_000)
        self.violations = []
        self._offline = False

    def __enter__(self):
        self._rest, self._stream = self.rest_server(), StreamServer(self)
        self._ports, self._open = (), ExitStack()
        self._is_virtual = is_virtual()
        self._open.enter_context(alongside(self._serve()))
        wait_for(lambda: self._ports)
        return self

    def __exit__(self, *error):
        self._offline = True
        self._open.close()

    async def _serve(self):
        async with http_server(self._rest.respond) as rest, self._stream.listening() as stream:
            self._ports = rest, stream
            await asyncio.Future()

    def rest_server(self):
        return (FuturesServer if self.perpetual else RestServer)(self)

    # Pointing a client at it.

    def values(self):
        """The `feed` section: the three URLs, and waits that suit a link with no distance."""
        assert self._is_virtual == is_virtual(), "a stand-in that outlasts a test needs real_clock"
        http = f"http://127.0.0.1:{self._ports[0]}"
        urls = {"rest_url": http, "archive_url": http}
        waits = {"heartbeat": "250ms", "margin": "200ms", "max_backoff": "250ms"}
        urls |= {"market": "perpetual"} if self.perpetual else {}
        return urls | {"stream_url": f"ws://127.0.0.1:{self._ports[1]}"} | waits

    def settings(self, **changes):
        return FeedSettings(**self.values() | changes)

    def assignments(self):
        """`feed.key=value` texts."""
        return [f"feed.{key}={value}" for key, value in self.values().items()]

    def arguments(self):
        """`--set feed.key=value ...` for a command line."""
        return [word for assignment in self.assignments() for word in ("--set", assignment)]

    @property
    def source(self):
        """What the direct feed calls this market in the store."""
        return source_name(self.settings())

    # The truth.

    def ticks(self, symbol, start=0, end=2**62):
        """The trades in [start, end) as they are served, without the voided ones."""
        market = self.markets[symbol]
        return market.trades(market.between(-(-start // MS), -(-end // MS)))

    def bars(self, symbol, start=0, end=2**62, bar=60 * 10**9):
        """The bars that have a trade in [start, end)."""
        market = self.markets[symbol]
        opens, table = market.candles(market.between(start // MS, end // MS), bar // MS)
        bars = pd.DataFrame(table, opens, FIGURES)
        bars = bars.assign(
            time=pd.to_datetime(bars.index * MS, utc=True),
            vwap=bars["quote"] / bars["volume"],
            signed_volume=2 * bars["bought"] - bars["volume"],
        )
        names = ["open", "high", "low", "close", "volume", "vwap", "trades", "signed_volume"]
        return bars[["time", *names]].reset_index(drop=True)

    def payments(self, symbol):
        """Each payment's stamp in milliseconds, and its rate. A settled contract's never end."""
        if (rows := self.funding.get(symbol)) is None:
            rows = pd.DataFrame({"time": [], "value": []})
        end, step = self.settles.get(symbol, 2**62) // MS, 8 * 3_600_000
        times = (pd.DatetimeIndex(rows["time"]).as_unit("ns").asi8 // MS).tolist()
        real = [(t, rate) for t, rate in zip(times, rows["value"], strict=True) if t <= end]
        dead = range((end // step + 1) * step, self.clock.now // MS + 1, step)
        return [(t + t // 3_600_000 % 19, rate) for t, rate in real + [(t, 1e-4) for t in dead]]

    # Watching the client.

    @property
    def streams(self):
        """How many connections are subscribed and carrying trades."""
        return sum(bool(link.names) and not link.muted for link in list(self._stream.links))

    @property
    def dials(self):
        """How many times a stream has been dialled."""
        return self._stream.dials

    wait_for = staticmethod(wait_for)

    # Faults.

    @property
    def offline(self):
        return self._offline

    @offline.setter
    def offline(self, offline):
        self._offline = offline
        if offline:
            self.drop()

    def drop(self):
        self._stream.on_each_link(Link.drop)

    def shutdown(self):
        self._stream.on_each_link(Link.shutdown)

    def silence(self):
        self._stream.on_each_link(Link.silence)

    def mute(self):
        self._stream.on_each_link(Link.mute)

    def skip(self, symbol, count):
        self._stream.skips[symbol] += count

    def repeat(self, symbol, count):
        self._stream.repeats[symbol] += count

    def delay(self, symbol, seconds):
        self._stream.delays[symbol] = seconds

    def misdate(self, symbol, time, by):
        """Date the first trade at or after `time` wrongly. Returns its id."""
        market = self.markets[symbol]
        row = market.between(time // MS, 2**62).start
        market.stamp[row] += by // MS
        return int(market.id[row])

    def delist(self, symbol):
        self.delisted.add(symbol)

    def stop(self, symbol):
        self.markets[symbol].stopped = True

    def settle(self, symbol, time):
        """Its ticks must end by then."""
        self.settles[symbol] = time

    def forget(self, symbol, ids):
        self.markets[symbol].forgotten.update(ids)

    def refuse(self, status, times=1, retry_after=1, endpoint=None):
        """After a 403, 418 or 429, asking again within `retry_after` seconds is a violation."""
        self._rest.refusals.extend([(status, retry_after, endpoint)] * times)
