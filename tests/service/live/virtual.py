"""A Binance in memory, on a clock that jumps over every wait, so that a minute costs little."""

import asyncio
import json
import selectors
import time
from concurrent.futures import Future
from types import SimpleNamespace

import httpx
from websockets.exceptions import ConnectionClosed

from pennant.service.feeds.binance import stream
from pennant.strategy.times import MILLISECOND, SECOND


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, patch, start):
        self.passed, loop = 0, self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                loop.passed += int(timeout * SECOND) + 1000
                return []

        patch.setattr(time, "monotonic_ns", lambda: SECOND + self.passed)
        patch.setattr(time, "monotonic", lambda: 1 + self.passed / SECOND)
        patch.setattr(time, "time_ns", lambda: start + self.passed)
        patch.setattr(time, "time", lambda: (start + self.passed) / SECOND)
        super().__init__(Selector())

    def run_in_executor(self, executor, function, *arguments):
        (done := Future()).set_result(function(*arguments))
        return asyncio.wrap_future(done, loop=self)


class VirtualExchange:
    """`trades` has each symbol's rows: id, time, price, stamp, and delays on the stream, if any."""

    def __init__(self, patch, trades):
        self.trades, self.banned_until, self.link = trades, 0, None
        self.handed = {}
        """When the running process was first given each trade."""
        client, transport = httpx.AsyncClient, httpx.MockTransport(self._answer)
        patch.setattr(httpx, "create_ssl_context", lambda: None)
        patch.setattr(httpx, "AsyncClient", lambda **_: client(transport=transport))
        patch.setattr(stream, "connect", self._connect)

    def cut(self):
        if self.link:
            self.link.put_nowait(None)

    async def publish(self):
        loop, due = asyncio.get_running_loop(), {}
        everything = [trade for own in self.trades.values() for trade in own]
        for trade in sorted(everything, key=lambda trade: trade.time):
            await asyncio.sleep((trade.time - time.time_ns()) / SECOND)
            for delay in trade.delays if self.link else ():
                due[trade.symbol] = moment = (
                    max(loop.time() + delay, due.get(trade.symbol, 0)) + 1e-6
                )
                loop.call_at(moment + trade.out_of_turn, self.link.put_nowait, trade)

    def _row(self, trade):
        self.handed.setdefault((trade.symbol, trade.id), time.time_ns())
        stamp = trade.stamp // MILLISECOND
        return {"a": trade.id, "p": trade.price, "q": 1, "f": 1, "l": 1, "T": stamp, "m": False}

    async def _connect(self, url, **_):
        await asyncio.sleep(0.05)
        self.link = link = asyncio.Queue()

        async def recv():
            if (item := await link.get()) is None:
                raise ConnectionClosed(None, None)
            if item == "echo":
                return '{"result": [], "id": 1}'
            return json.dumps({"data": {"e": "aggTrade", "s": item.symbol, **self._row(item)}})

        async def send(_):
            link.put_nowait("echo")

        return SimpleNamespace(recv=recv, send=send, transport=SimpleNamespace(abort=lambda: None))

    async def _answer(self, request):
        await asyncio.sleep(0.03)
        now, query = time.time_ns(), request.url.params
        if now < self.banned_until:
            wait = str((self.banned_until - now) // SECOND + 1)
            return httpx.Response(418, headers={"Retry-After": wait})
        if request.url.path.endswith("time"):
            return httpx.Response(200, json={"serverTime": now // MILLISECOND})
        if request.url.path.endswith("exchangeInfo"):
            return httpx.Response(200, json={"rateLimits": [], "symbols": []})
        assert request.url.path.endswith("aggTrades")
        known = [t for t in self.trades[query["symbol"]] if t.time < now - SECOND // 2]
        if "fromId" in query:
            page = [t for t in known if t.id >= int(query["fromId"])][: int(query["limit"])]
        else:
            page = [t for t in known if t.time // MILLISECOND <= int(query["endTime"])][-1:]
        # A short page only asks whether there are more trades; it is not read for prices.
        before = dict(self.handed)
        rows = [self._row(trade) for trade in page]
        if int(query["limit"]) < 1000:
            self.handed = before
        return httpx.Response(200, json=rows)
