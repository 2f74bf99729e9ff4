"""A Binance in memory, for the virtual clock, whose every trade can be late, lost or repeated."""

import asyncio
import json
import time
from dataclasses import dataclass
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pandas as pd
from websockets.exceptions import ConnectionClosed

from pennant.service.feeds.binance import stream
from pennant.strategy.times import MILLISECOND, SECOND
from tests.standin import StandIn
from tests.standin.http import Reply
from tests.standin.market import utc

FEED = (
    "feed.rest_url=http://127.0.0.1:9",
    "feed.archive_url=http://127.0.0.1:9",
    "feed.stream_url=ws://127.0.0.1:9",
)
FAILURES = ("500", "time-out", "hang", "garbage")


@dataclass(slots=True)
class Print:
    symbol: str
    id: int
    time: int
    price: float
    stamp: int
    delays: list[float]
    """How late the stream sends each copy of it. There may be none."""
    out_of_turn: float = 0
    size: float = 1


class _Clock:
    now = property(lambda _: time.time_ns())


class _Client(httpx.AsyncClient):
    """It builds no request for REST, as that costs more than the answer. The archive gets one."""

    def __init__(self, answer):
        async def handle(request):
            reply = await answer(request.url.path, dict(request.url.params))
            return httpx.Response(reply.status_code, headers=reply.headers, content=reply.content)

        super().__init__(transport=httpx.MockTransport(handle))
        self._answer = answer

    async def get(self, url, params=None):
        if not (path := urlsplit(url).path).startswith(("/api/", "/fapi/")):
            return await super().get(url, params=params)
        return await self._answer(path, {name: str(value) for name, value in params.items()})


class VirtualExchange:
    """`trades` has each symbol's prints. The stand-in gives REST's answers, with no socket."""

    def __init__(self, patch, trades, halts=None, **options):
        self.trades, self.banned_until, self.link = trades, 0, None
        self.halts = halts or {}
        """By symbol, the span in which it is listed as BREAK."""
        self.failing = {}
        """By endpoint and symbol, how REST fails: one of `FAILURES`."""
        self.muted = set()
        """The symbols that the stream leaves out."""
        self.handed = {}
        """When the running process was first given each trade."""
        self.truth = StandIn({symbol: _frame(own) for symbol, own in trades.items()}, 0, **options)
        self.truth.clock, self.truth.rest_lag = _Clock(), SECOND // 2
        for symbol, own in trades.items():
            self.truth.markets[symbol].stamp[:] = [trade.stamp // MILLISECOND for trade in own]
        self._rest = self.truth.rest_server()
        patch.setattr(httpx, "create_ssl_context", lambda: None)
        patch.setattr(httpx, "AsyncClient", lambda **_: _Client(self._answer))
        patch.setattr(stream, "connect", self._connect)

    def cut(self):
        if self.link:
            self.link.put_nowait(None)

    def is_halted(self, symbol, moment):
        start, end = self.halts.get(symbol, (0, 0))
        return start <= moment < end

    async def publish(self):
        loop, due, began = asyncio.get_running_loop(), {}, time.time_ns()
        coming = [trade for own in self.trades.values() for trade in own if trade.time >= began]
        for trade in sorted(coming, key=lambda trade: trade.time):
            await asyncio.sleep((trade.time - time.time_ns()) / SECOND)
            for delay in trade.delays if self.link and trade.symbol not in self.muted else ():
                due[trade.symbol] = moment = (
                    max(loop.time() + delay, due.get(trade.symbol, 0)) + 1e-6
                )
                loop.call_at(moment + trade.out_of_turn, self.link.put_nowait, trade)

    async def _connect(self, url, **_):
        await asyncio.sleep(0.05)
        self.link = link = asyncio.Queue()

        async def recv():
            if (item := await link.get()) is None:
                raise ConnectionClosed(None, None)
            if item == "echo":
                return '{"result": [], "id": 1}'
            self.handed.setdefault((item.symbol, item.id), time.time_ns())
            (row,) = self.truth.markets[item.symbol].fields([item.id - 1])
            return f'{{"data": {{"e": "aggTrade", "s": "{item.symbol}", {row}}}}}'

        async def send(_):
            link.put_nowait("echo")

        return SimpleNamespace(recv=recv, send=send, transport=SimpleNamespace(abort=lambda: None))

    async def _answer(self, path, query):
        await asyncio.sleep(0.03)
        now, endpoint = time.time_ns(), path.rpartition("/")[2]
        if now < self.banned_until:
            wait = str((self.banned_until - now) // SECOND + 1)
            return httpx.Response(418, headers={"Retry-After": wait})
        if failure := self.failing.get((endpoint, query.get("symbol"))):
            return await _fail(failure)
        status, body, _ = self._rest.answer(path, query)
        if status == 200 and endpoint == "exchangeInfo":
            info = json.loads(body)
            for row in info["symbols"]:
                row["status"] = "BREAK" if self.is_halted(row["symbol"], now) else row["status"]
            body = json.dumps(info)
        # A short page only asks whether there are more trades; it is not read for prices.
        if status == 200 and endpoint == "aggTrades" and query["limit"] == "1000":
            for row in json.loads(body):
                self.handed.setdefault((query["symbol"], row["a"]), now)
        return Reply(status, body)


async def _fail(how):
    if how == "unknown":
        return httpx.Response(400, json={"code": -1121, "msg": "Invalid symbol."})
    if how in ("time-out", "hang"):
        await asyncio.sleep(15 if how == "time-out" else 10**6)
        raise httpx.ReadTimeout("")
    return httpx.Response(500 if how == "500" else 200, text="<html>Internal error</html>")


def _frame(prints):
    times = utc([trade.time for trade in prints])
    columns = {name: [getattr(trade, name) for trade in prints] for name in ("price", "size", "id")}
    return pd.DataFrame({"time": times, **columns})
