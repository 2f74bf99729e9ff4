"""The aggregate-trade stream, raw (`/ws`) and combined (`/stream`)."""

import asyncio
import json
import time
from collections import Counter, deque
from contextlib import asynccontextmanager, suppress
from urllib.parse import parse_qs, urlsplit

import numpy as np
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode

from tests.standin.market import MS
from tests.standin.rest import BLOCKED
from tests.virtual_time import VirtualLoop

POLL_SECONDS = 0.002
CHUNK = 2000


class StreamServer:
    def __init__(self, exchange):
        self.exchange = exchange
        self.links = set()
        self.dials = 0
        self.skips, self.repeats, self.delays = Counter(), Counter(), {}
        self.symbols = sorted(exchange.markets)
        # One tape of every symbol's trades, in the order in which they are published.
        times = [exchange.markets[symbol].time for symbol in self.symbols]
        order = np.argsort(np.concatenate(times), kind="stable")
        self.time = np.concatenate(times)[order]
        self.symbol = np.repeat(np.arange(len(times)), [len(each) for each in times])[order]
        self.row = np.concatenate([np.arange(len(each)) for each in times])[order]

    def published(self):
        return int(np.searchsorted(self.time, self.exchange.clock.now // MS, side="right"))

    def on_each_link(self, action):
        def act():
            for link in list(self.links):
                action(link)

        async def act_on_its_thread():
            act()

        if isinstance(self._loop, VirtualLoop):
            act()
        else:
            asyncio.run_coroutine_threadsafe(act_on_its_thread(), self._loop).result()

    @asynccontextmanager
    async def listening(self):
        """Gives the port."""
        self._loop = asyncio.get_running_loop()
        async with serve(
            self._talk,
            "127.0.0.1",
            0,
            process_request=self._admit,
            compression=None,
            ping_interval=self.exchange.ping_interval,
            ping_timeout=3 * self.exchange.ping_interval,
            close_timeout=0.1,
        ) as server:
            try:
                yield server.sockets[0].getsockname()[1]
            finally:
                for link in list(self.links):
                    link.drop()

    def _admit(self, socket, request):
        self.dials += 1
        socket.position = self.published()
        if self.exchange.blocked:
            return socket.respond(451, BLOCKED)
        return socket.respond(503, "Unavailable") if self.exchange.offline else None

    async def _talk(self, socket):
        link = Link(self, socket)
        self.links.add(link)
        pump = asyncio.create_task(link.pump())
        with suppress(ConnectionClosed):
            async for message in socket:
                link.hear(message)
        pump.cancel()
        self.links.discard(link)


class Link:
    def __init__(self, server, socket):
        self.server, self.socket = server, socket
        url = urlsplit(socket.request.path)
        self.combined = url.path.endswith("/stream")
        names = parse_qs(url.query).get("streams", [url.path.removeprefix("/ws")])[0]
        self.names = {name for name in names.split("/") if "@" in name}
        if server.exchange.perpetual != url.path.startswith("/market/"):
            self.names = set()  # The futures' other routes accept a trade stream, and stay silent.
        self.position = socket.position
        self.muted = self.silent = False
        self._replies = deque()
        self._heard = deque(maxlen=11)

    def drop(self):
        self.server.links.discard(self)
        self.socket.transport.abort()

    def mute(self):
        self.muted = True

    def silence(self):
        self.muted = self.silent = True
        self.socket.transport.pause_reading()
        self.socket.keepalive_task.cancel()

    def shutdown(self):
        event = json.dumps({"e": "serverShutdown", "E": self.server.exchange.clock.now // MS})
        self._write([self._wrap("!serverShutdown", event)])
        self.silence()

    def hear(self, message):
        # Five a second, measured over two so that a busy machine's bunching is not blamed.
        self._heard.append(time.monotonic())
        if len(self._heard) == 11 and self._heard[-1] - self._heard[0] < 1:
            self.server.exchange.violations.append("more than five messages a second")
            return self.drop()
        request = json.loads(message)
        reply = {"result": None, "id": request.get("id")}
        if request.get("method") == "SUBSCRIBE":
            if not self.names:
                self.position = self.server.published()
            self.names |= set(request["params"])
        elif request.get("method") == "LIST_SUBSCRIPTIONS":
            reply["result"] = sorted(self.names)
        else:
            reply = {"code": 2, "msg": "Invalid request"}
        # A reply queues behind the trades that were published before the request came.
        self._replies.append((self.server.published(), json.dumps(reply)))

    async def pump(self):
        with suppress(ConnectionError, ConnectionClosed):
            while not self.silent:
                end = min(self.server.published(), self.position + CHUNK)
                busy = end > self.position
                if busy and not self.muted:
                    self._publish(slice(self.position, end))
                self.position = max(self.position, end)
                while self._replies and self._replies[0][0] <= self.position:
                    self._write([self._replies.popleft()[1]])
                await self.socket.drain()
                await asyncio.sleep(0 if end < self.server.published() else POLL_SECONDS)

    def _publish(self, span):
        server = self.server
        numbers, rows, times = server.symbol[span], server.row[span], server.time[span].tolist()
        messages = [[] for _ in rows]
        for number in np.unique(numbers):
            symbol = server.symbols[number]
            name = f"{symbol.lower()}@aggTrade"
            if name not in self.names or symbol in server.exchange.delisted:
                continue
            places = np.flatnonzero(numbers == number)
            fields = server.exchange.markets[symbol].fields(rows[places])
            late = []
            for place, text in zip(places.tolist(), fields, strict=True):
                event = f'{{"e":"aggTrade","E":{times[place]},"s":"{symbol}",{text}}}'
                copies = [self._wrap(name, event)] * self._copies(symbol)
                (late if symbol in server.delays else messages[place]).extend(copies)
            if late:
                asyncio.get_running_loop().call_later(server.delays[symbol], self._write, late)
        self._write([message for copies in messages for message in copies])

    def _copies(self, symbol):
        for counts, copies in ((self.server.skips, 0), (self.server.repeats, 2)):
            if counts.get(symbol):
                counts[symbol] -= 1
                return copies
        return 1

    def _wrap(self, name, event):
        return f'{{"stream":"{name}","data":{event}}}' if self.combined else event

    def _write(self, messages):
        # One write for many frames: the stand-in must not be the slow side of a benchmark.
        frames = (Frame(Opcode.TEXT, text.encode()).serialize(mask=False) for text in messages)
        if not self.socket.transport.is_closing():
            self.socket.transport.write(b"".join(frames))
