"""OKX, version 5.

The stream sends one message for each taker order and price, with the last fill's id and a count,
while REST lists every fill. Past trades are paged backwards. A socket that carries nothing for 30
seconds is closed, and an error on it does not say which request it answers.
"""

import time
from itertools import groupby
from typing import ClassVar

from tests.standin.venues.market import DAY, HOUR, MINUTE, MS
from tests.standin.venues.venue import Refusal, Venue


def _data(rows):
    return {"code": "0", "msg": "", "data": rows}


class Okx(Venue):
    name, stream_path = "okx", "/ws/v5/public"
    limit = 20, 2
    own_limits: ClassVar = {"/api/v5/market/trades": (100, 2), "/api/v5/market/candles": (40, 2)}

    def routes(self):
        return {
            "/api/v5/public/time": lambda _: _data([{"ts": str(self.now // MS)}]),
            "/api/v5/public/instruments": self._instruments,
            "/api/v5/market/(history-)?candles": self._candles,
            "/api/v5/market/(history-)?trades": self._trades,
        }

    def too_many(self):
        return Refusal(429, {"code": "50011", "msg": "Too Many Requests"})

    def unknown(self):
        return Refusal(200, {"code": "51001", "msg": "Instrument ID does not exist", "data": []})

    def _instruments(self, query):
        fields = {
            "instType": "SPOT",
            "quoteCcy": "USDT",
            "tickSz": "0.0001",
            "lotSz": "0.001",
            "minSz": "0.001",
        }
        spot = self.listed if query["instType"] == "SPOT" else {}
        return _data(
            [
                {
                    "instId": name,
                    "baseCcy": coin,
                    "state": "suspend" if coin in self.stopped else "live",
                    **fields,
                }
                for name, coin in spot.items()
            ]
        )

    def _candles(self, query, history):
        # A plain 1D would be Hong Kong's day.
        bar = {"1m": MINUTE, "1H": HOUR, "1Dutc": DAY}[query["bar"]]
        start = max(int(query["before"]) * MS + 1, 0 if history else self.now - 1440 * bar)
        rows = self.known_candles(
            query["instId"], start, int(query["after"]) * MS - 1, empty=True, bar=bar
        )
        return _data(
            [
                [str(opened // MS), *map(str, rest), "0", "0", str(int(opened + bar < self.now))]
                for opened, *rest in rows[::-1][: min(int(query.get("limit", 100)), 300)]
            ]
        )

    def _trades(self, query, history):
        fills = self.known_fills(query["instId"])
        if history and "after" in query:
            fills = [fill for fill in fills if fill.number < int(query["after"])]
        limit = min(int(query.get("limit", 100)), 100 if history else 500)
        return _data([self._row(query["instId"], [fill]) for fill in fills[-limit:][::-1]])

    def _row(self, name, fills):
        return {
            "instId": name,
            "tradeId": str(fills[-1].number),
            "px": str(fills[-1].price),
            "sz": str(round(sum(fill.size for fill in fills), 8)),
            "side": "buy" if fills[-1].buy else "sell",
            "ts": str(fills[-1].stamp // MS),
        }

    async def hear(self, link, request):
        if request == "ping":
            return await link.send("pong")
        for topic in request["args"]:
            if self.subscribe(link, self.listed.get(topic["instId"])) is None:
                text = f"Wrong URL or channel:trades,instId:{topic['instId']} doesn't exist."
                await link.send({"event": "error", "code": "60018", "msg": text, "connId": "a4"})
            else:
                await link.send({"event": "subscribe", "arg": topic, "connId": "a4"})

    async def every_second(self, link):
        if time.monotonic() - link.spoke_at > 30:
            link.drop()

    def messages(self, link, coin, orders):
        name = self.id_of(coin)
        runs = [list(run) for fills in orders for _, run in groupby(fills, lambda f: f.price)]
        return [
            {
                "arg": {"channel": "trades", "instId": name},
                "data": [self._row(name, run) | {"count": str(len(run))}],
            }
            for run in runs
        ]
