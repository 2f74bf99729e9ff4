"""What the stand-ins share: the server, the publishing of fills, the limits and the faults."""

import asyncio
import json
import math
import re
import time
from collections import Counter, defaultdict
from contextlib import suppress
from email.utils import formatdate
from typing import ClassVar

from aiohttp import WSMsgType, web
from pydantic_core import to_json

from pennant.service.config.feed import FeedSettings
from tests.standin.venues.market import MINUTE, SECOND


def _json(value):
    return to_json(value, ensure_ascii=True).decode()


class Refusal(Exception):
    """Its arguments are the status, the body and, if there are any, the headers."""


class Link:
    """One client's socket."""

    def __init__(self, request, socket):
        self.request, self.socket = request, socket
        self.positions = {}
        """For each coin that it has subscribed to, how many fills are past."""
        self.muted = self.silent = self.heartbeats = False
        self.heard_at = self.spoke_at = time.monotonic()
        self.sent = 0
        self.stirred = asyncio.Event()
        """Set when a fill may be due sooner than was thought."""

    async def send(self, message):
        self.spoke_at, self.sent = time.monotonic(), self.sent + 1
        with suppress(ConnectionError):
            await self.socket.send_str(message if isinstance(message, str) else _json(message))

    def drop(self):
        self.silent = True
        if self.request.transport:
            self.request.transport.abort()


class Venue:
    """`markets` are by base coin, and all are quoted in USDT.

    A subclass gives `routes`, `too_many`, `unknown`, `hear` and `messages`.
    """

    name: str
    stream_path: str
    id_format = "{}-USDT"
    limit: tuple[int, float]
    """So many requests in so many seconds."""
    own_limits: ClassVar = {}
    """For the paths that are counted apart."""
    snapshot = 0
    """How many past trades a subscription begins with."""
    step = 0.05
    """Seconds between its pushes."""

    def __init__(self, markets):
        self.markets = dict(markets)
        self.links, self.dials = [], 0
        self.requests, self.violations, self.refused = [], [], 0
        """Paths that were asked for, limits that were broken, and how many got `too_many`."""

        # Faults.
        self.skew = 0
        self.rest_lag = SECOND // 2
        self.stream_down = self.rest_down = self.rate_limited = False
        self.answer_all = None
        """A status and a body for every request."""
        self.delisted = set()
        self.stopped = set()
        """Coins that are still in its list, marked as not trading."""
        self.failing = {}
        """By coin, how REST answers for its trades and candles: a status and a body."""
        self.hanging = set()
        """Coins about which REST never answers."""
        self.barred = set()
        """Listed coins to which a subscription is refused all the same."""
        self.skips, self.repeats = Counter(), Counter()
        """How many of a coin's next orders the stream leaves out, or sends twice."""
        self.delays = {}
        """How late the stream sends a coin's fills."""
        self._asked_at = defaultdict(list)

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get(self.stream_path, self._talk)
        app.router.add_route("*", "/{path:.*}", self._answer)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.host = f"127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        self.drop()
        await self._runner.cleanup()

    # Pointing a client at it. Every other setting keeps its default.

    def values(self):
        http, stream = f"http://{self.host}", f"ws://{self.host}"
        return {"exchange": self.name, "rest_url": http, "archive_url": http, "stream_url": stream}

    def settings(self, **changes):
        return FeedSettings(**self.values() | changes)

    def assignments(self):
        return [f"feed.{key}={value}" for key, value in self.values().items()]

    @property
    def symbols(self):
        return [f"{coin}USDT" for coin in self.markets]

    # The truth.

    @property
    def skew(self):
        """How far its clock is ahead of the system's."""
        return self._skew

    @skew.setter
    def skew(self, skew):
        self._skew = skew
        for link in self.links:
            link.stirred.set()

    @property
    def now(self):
        return time.time_ns() + self._skew

    def truth(self, symbol, start, end):
        return self.markets[symbol.removesuffix("USDT")].between(start, end)

    # Faults that strike once.

    def drop(self):
        for link in self.links:
            link.drop()

    def silence(self):
        """The open sockets say nothing more, not even a pong."""
        for link in self.links:
            link.silent = True

    def mute(self):
        """The open sockets answer pings, but carry no more trades."""
        for link in self.links:
            link.muted = True

    # For subclasses.

    @property
    def listed(self):
        """Coins by the exchange's id of their market."""
        return {self.id_of(coin): coin for coin in self.markets if coin not in self.delisted}

    def id_of(self, coin):
        return self.id_format.format(coin)

    def known_fills(self, market_id):
        """Those that REST has heard of, oldest first."""
        return self._market(market_id).between(0, self.now - self.rest_lag)

    def known_candles(self, market_id, start, end, *, empty, bar=MINUTE):
        return self._market(market_id).candles(
            start, end, self.now - self.rest_lag, empty=empty, bar=bar
        )

    def subscribe(self, link, coin):
        """The fills that are past, or None if it is refused."""
        if coin is None or coin in self.barred:
            return None
        past = self.markets[coin].between(0, self.now - self.delays.get(coin, 0))
        link.positions[coin] = len(past)
        self.markets[coin].watchers.add(link.stirred)
        link.stirred.set()
        return past

    async def welcome(self, link):
        pass

    async def every_second(self, link):
        pass

    # The server.

    def _market(self, market_id):
        if market_id not in self.listed:
            raise self.unknown()
        if failure := self.failing.get(self.listed[market_id]):
            raise Refusal(*failure)
        return self.markets[self.listed[market_id]]

    async def _answer(self, request):
        self.requests.append(request.path)
        try:
            self._admit(request.path)
            for pattern, route in self.routes().items():
                if found := re.fullmatch(pattern, request.path):
                    if any(self.id_of(coin) in str(request.url) for coin in self.hanging):
                        await asyncio.sleep(3600)
                    return self._reply(200, route(request.query, *found.groups()))
            raise Refusal(404, "Not found")
        except Refusal as refusal:
            return self._reply(*refusal.args)

    def _admit(self, path):
        if self.rest_down or self.answer_all:
            raise Refusal(*self.answer_all or (503, "Service unavailable"))
        most, seconds = self.own_limits.get(path, self.limit)
        asked_at = self._asked_at[path if path in self.own_limits else ""]
        asked_at[:] = [*asked_at[-most:], time.monotonic()]
        over = len(asked_at) > most and asked_at[-1] - asked_at[0] < seconds
        if over:
            self.violations.append(f"more than {most} requests in {seconds}s")
        if over or self.rate_limited:
            self.refused += 1
            raise self.too_many()

    def _reply(self, status, body, headers=()):
        headers = {"Date": formatdate(self.now // SECOND, usegmt=True), **dict(headers)}
        if isinstance(body, str):
            return web.Response(status=status, text=body, headers=headers, content_type="text/html")
        return web.json_response(body, status=status, headers=headers, dumps=_json)

    async def _talk(self, request):
        self.dials += 1
        if self.stream_down or self.answer_all:
            return self._reply(*self.answer_all or (503, "Service unavailable"))
        socket = web.WebSocketResponse(autoping=False, compress=False)
        await socket.prepare(request)
        link = Link(request, socket)
        self.links.append(link)
        await self.welcome(link)
        pump = asyncio.create_task(self._pump(link))
        try:
            async for message in socket:
                if link.silent:
                    continue
                link.heard_at = time.monotonic()
                if message.type == WSMsgType.PING:
                    await socket.pong(message.data)
                elif message.type == WSMsgType.TEXT:
                    is_json = message.data.startswith("{")
                    await self.hear(link, json.loads(message.data) if is_json else message.data)
        finally:
            pump.cancel()
            self.links.remove(link)
        return socket

    async def _pump(self, link):
        loop, began = asyncio.get_running_loop(), time.monotonic()
        due = began + 1
        while not link.silent:
            link.stirred.clear()
            for coin, position in list(link.positions.items()):
                market = self.markets[coin]
                end = link.positions[coin] = market.count(self.now - self.delays.get(coin, 0))
                if end > position and not link.muted and coin not in self.delisted:
                    for message in self.messages(link, coin, self._spoilt(coin, position, end)):
                        await link.send(message)
            if time.monotonic() >= due:
                due += 1
                await self.every_second(link)
            if (idle := min(due - time.monotonic(), self._to_next_fill(link))) > self.step:
                timer = loop.call_later(idle - self.step / 2, link.stirred.set)
                await link.stirred.wait()
                timer.cancel()
            await asyncio.sleep(self.step - (time.monotonic() - began) % self.step)

    def _to_next_fill(self, link):
        """In seconds. A delay may end at any moment, so with one there is no telling."""
        coming = (self.markets[coin].fills[at : at + 1] for coin, at in link.positions.items())
        soonest = min((fill.time for fills in coming for fill in fills), default=math.inf)
        return 0 if self.delays else (soonest - self.now) / SECOND

    def _spoilt(self, coin, start, end):
        """Each order's fills, after the skips and repeats."""
        orders = {}
        for fill in self.markets[coin].fills[start:end]:
            orders.setdefault(fill.order, []).append(fill)
        sent = []
        for fills in orders.values():
            if self.skips[coin]:
                self.skips[coin] -= 1
            elif self.repeats[coin]:
                self.repeats[coin] -= 1
                sent += [fills, fills]
            else:
                sent.append(fills)
        return sent
