"""KuCoin spot.

A socket needs a token, which REST hands out together with the stream's address, and is closed if it
does not ping. REST has only the last 100 trades, and gives them no id. A minute with no trade has
no candle, and a candle's close comes before its high and low.
"""

import time

from tests.standin.venues.market import DAY, HOUR, MINUTE, MS, SECOND
from tests.standin.venues.venue import Refusal, Venue

_PING_SECONDS, _PATIENCE_SECONDS = 18, 10


def _data(value):
    return {"code": "200000", "data": value}


def _row(fill):
    return {
        "sequence": str(11_067_996_711_960_000 + fill.number + 4096 * fill.order),
        "price": str(fill.price),
        "size": str(fill.size),
        "side": "buy" if fill.buy else "sell",
        "time": fill.stamp,
    }


class Kucoin(Venue):
    name, stream_path = "kucoin", "/endpoint"
    limit = 660, 30

    def __init__(self, markets):
        super().__init__(markets)
        self.tokens = set()
        """Those that are still good."""
        self.endpoint = None
        """Another host and port, on loopback, to hand out as the stream's."""

    def routes(self):
        return {
            "/api/v1/timestamp": lambda _: _data(self.now // MS),
            "/api/v3/currencies": lambda _: _data([]),
            "/api/v2/symbols": self._symbols,
            "/api/v1/market/allTickers": lambda _: _data({"time": self.now // MS, "ticker": []}),
            "/api/v1/market/candles": self._candles,
            "/api/v1/market/histories": self._trades,
            "/api/v1/bullet-public": self._token,
        }

    def too_many(self):
        headers = {"gw-ratelimit-remaining": "0", "gw-ratelimit-reset": "30000"}
        return Refusal(429, {"code": "429000", "msg": "Too Many Requests"}, headers)

    def unknown(self):
        return Refusal(200, {"code": "400100", "msg": "Unsupported trading pair."})

    def _symbols(self, _):
        fields = {
            "priceIncrement": "0.0001",
            "baseIncrement": "0.001",
            "baseMinSize": "0.001",
            "quoteMinSize": "5",
        }
        return _data(
            [
                {"symbol": name, "enableTrading": coin not in self.stopped, **fields}
                for name, coin in self.listed.items()
            ]
        )

    def _candles(self, query):
        start, end = (int(query[name]) * SECOND for name in ("startAt", "endAt"))
        bar = {"1min": MINUTE, "1hour": HOUR, "1day": DAY}[query["type"]]
        rows = self.known_candles(query["symbol"], start, end - 1, empty=False, bar=bar)[::-1][
            :1500
        ]
        return _data(
            [
                [*map(str, (opened // SECOND, first, last, high, low, volume)), "0"]
                for opened, first, high, low, last, volume in rows
            ]
        )

    def _trades(self, query):
        return _data([_row(fill) for fill in self.known_fills(query["symbol"])[-100:]])

    def _token(self, _):
        self.tokens.add(token := f"token{len(self.requests)}")
        server = {
            "endpoint": f"ws://{self.endpoint or self.host}{self.stream_path}",
            "protocol": "websocket",
            "pingInterval": _PING_SECONDS * 1000,
            "pingTimeout": _PATIENCE_SECONDS * 1000,
        }
        return _data({"token": token, "instanceServers": [server]})

    async def welcome(self, link):
        if link.request.query.get("token") in self.tokens:
            return await link.send({"id": link.request.query["connectId"], "type": "welcome"})
        await link.send({"id": "x", "type": "error", "code": 401, "data": "token is invalid"})
        link.silent = True
        await link.socket.close()

    async def hear(self, link, request):
        if request["type"] == "ping":
            return await link.send({"id": request["id"], "type": "pong"})
        for name in request["topic"].removeprefix("/market/match:").split(","):
            if self.subscribe(link, self.listed.get(name)) is None:
                error = {"type": "error", "code": 404, "data": f"topic {name} is not found"}
                return await link.send({"id": request["id"], **error})
        await link.send({"id": request["id"], "type": "ack"})

    async def every_second(self, link):
        if time.monotonic() - link.heard_at > _PING_SECONDS + _PATIENCE_SECONDS:
            link.drop()

    def messages(self, link, coin, orders):
        name = self.id_of(coin)
        head = {"type": "message", "topic": f"/market/match:{name}", "subject": "trade.l3match"}
        rows = (_row(fill) for fills in orders for fill in fills)
        more = {"symbol": name, "type": "match"}
        return [
            head | {"data": row | more | {"time": str(row["time"]), "tradeId": row["sequence"]}}
            for row in rows
        ]
