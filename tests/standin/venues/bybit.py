"""Bybit spot, version 5.

REST has only the last 60 trades, while one message can carry 1,024. Nothing is promised of their
ids, so these rise by one only within an order. HTTP 403 is both its ban and its geo-block.
"""

import time

from tests.standin.venues.market import DAY, HOUR, MINUTE, MS
from tests.standin.venues.venue import Refusal, Venue


def _id(fill):
    return str(2_290_000_000_000_000_000 + fill.number + 7 * fill.order)


class Bybit(Venue):
    name, stream_path = "bybit", "/v5/public/spot"
    id_format = "{}USDT"
    limit = 600, 5
    GEO_BLOCK = (
        403,
        "{\n error:The Amazon CloudFront distribution is configured to block access from your "
        "country\n}",
    )
    BAN = 403, "access too frequent"
    shares = ()
    """The bases that it lists as tokenised shares."""

    def routes(self):
        return {
            "/v5/market/time": lambda _: self._result({"timeNano": str(self.now)}),
            "/v5/market/instruments-info": self._instruments,
            "/v5/market/kline": self._candles,
            "/v5/market/recent-trade": self._trades,
        }

    def too_many(self):
        return Refusal(200, self._result({}, 10006, "Too many visits!"))

    def unknown(self):
        return Refusal(200, self._result({}, 10001, "Not supported symbols"))

    def _result(self, result, code=0, text="OK"):
        return {"retCode": code, "retMsg": text, "result": result, "time": self.now // MS}

    def _list(self, rows):
        return self._result({"category": "spot", "list": rows})

    def _instruments(self, query):
        fields = {
            "quoteCoin": "USDT",
            "priceFilter": {"tickSize": "0.0001"},
            "lotSizeFilter": {"basePrecision": "0.001", "minOrderQty": "0.001", "minOrderAmt": "5"},
        }
        spot = self.listed if query["category"] == "spot" else {}
        return self._list(
            [
                {
                    "symbol": name,
                    "baseCoin": c,
                    "symbolType": "xstocks" if c in self.shares else "",
                    "status": "Closed" if c in self.stopped else "Trading",
                    **fields,
                }
                for name, c in spot.items()
            ]
        )

    def _candles(self, query):
        bar = {"1": MINUTE, "60": HOUR, "D": DAY}[query["interval"]]
        start = int(query["start"]) * MS // bar * bar
        rows = self.known_candles(query["symbol"], start, self.now, empty=True, bar=bar)
        rows = rows[: min(int(query.get("limit", 200)), 1000)][::-1]
        return self._list([[str(opened // MS), *map(str, rest), "0"] for opened, *rest in rows])

    def _trades(self, query):
        fills = self.known_fills(query["symbol"])[-min(int(query.get("limit", 60)), 60) :]
        return self._list(
            [
                {
                    "execId": _id(fill),
                    "symbol": query["symbol"],
                    "price": str(fill.price),
                    "size": str(fill.size),
                    "side": "Buy" if fill.buy else "Sell",
                    "time": str(fill.stamp // MS),
                    "isBlockTrade": False,
                }
                for fill in reversed(fills)
            ]
        )

    async def hear(self, link, request):
        reply = {"success": True, "conn_id": "c1", "req_id": request["req_id"], "op": request["op"]}
        if request["op"] == "ping":
            return await link.send(reply | {"ret_msg": "pong"})
        for topic in request["args"]:
            if self.subscribe(link, self.listed.get(topic.removeprefix("publicTrade."))) is None:
                refusal = {"success": False, "ret_msg": f"Invalid symbol :[{topic}]"}
                return await link.send(reply | refusal)
        await link.send(reply | {"ret_msg": "subscribe"})

    async def every_second(self, link):
        if time.monotonic() - max(link.heard_at, link.spoke_at) > 600:
            link.drop()

    def messages(self, link, coin, orders):
        name = self.id_of(coin)
        rows = [
            {
                "i": _id(fill),
                "T": fill.stamp // MS,
                "p": str(fill.price),
                "v": str(fill.size),
                "S": "Buy" if fill.buy else "Sell",
                "s": name,
                "BT": False,
            }
            for fills in orders
            for fill in fills
        ]
        head = {"topic": f"publicTrade.{name}", "type": "snapshot", "ts": self.now // MS}
        return [head | {"data": rows[i : i + 1024]} for i in range(0, len(rows), 1024)]
