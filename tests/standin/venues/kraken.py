"""Kraken spot: REST, and version 2 of the stream.

All of its trades can be had, forwards, but only the last 720 candles. Its clock is in whole
seconds, its errors come with HTTP 200, and it has its own names for the oldest coins.
"""

import time

from tests.standin.venues.market import DAY, MINUTE, SECOND, iso
from tests.standin.venues.venue import Refusal, Venue

_OLD_NAMES = {"BTC": "XBT", "DOGE": "XDG"}


def _result(value):
    return {"error": [], "result": value}


def _asset(coin):
    return f"X{_OLD_NAMES[coin]}" if coin in _OLD_NAMES else coin


class Kraken(Venue):
    name, stream_path = "kraken", "/v2"
    limit = 15, 10
    snapshot = 50

    def id_of(self, coin):
        return f"{_OLD_NAMES.get(coin, coin)}USDT"

    def routes(self):
        return {
            "/0/public/Time": lambda _: _result({"unixtime": self.now // SECOND}),
            "/0/public/Assets": self._assets,
            "/0/public/AssetPairs": self._pairs,
            "/0/public/OHLC": self._candles,
            "/0/public/Ticker": self._tickers,
            "/0/public/Trades": self._trades,
        }

    def too_many(self):
        return Refusal(200, {"error": ["EGeneral:Too many requests"]})

    def unknown(self):
        return Refusal(200, {"error": ["EQuery:Unknown asset pair"]})

    def _assets(self, _):
        fields = {"aclass": "currency", "decimals": 8, "status": "enabled"}
        coins = [*self.markets, "USDT"]
        return _result({_asset(c): {"altname": _OLD_NAMES.get(c, c), **fields} for c in coins})

    def _pairs(self, _):
        fields = {
            "quote": "USDT",
            "pair_decimals": 4,
            "lot_decimals": 8,
            "ordermin": "0.001",
            "costmin": "5",
        }
        return _result(
            {
                pair: {
                    "altname": pair,
                    "wsname": f"{pair[:-4]}/USDT",
                    "base": _asset(c),
                    "status": "cancel_only" if c in self.stopped else "online",
                    **fields,
                }
                for pair, c in self.listed.items()
            }
        )

    def _candles(self, query):
        bar = int(query.get("interval", 1)) * MINUTE
        start = max(int(query.get("since", 0)) * SECOND + 1, self.now - 720 * bar)
        rows = [
            [opened // SECOND, *map(str, prices), str(prices[-1]), str(volume), int(volume > 0)]
            for opened, *prices, volume in self.known_candles(
                query["pair"], start, self.now, empty=True, bar=bar
            )
        ]
        return _result({query["pair"]: rows, "last": rows[-1][0] if rows else 0})

    def _tickers(self, _):
        found = {}
        for pair, coin in self.listed.items():
            if fills := self.markets[coin].between(self.now - DAY, self.now):
                price, volume = str(fills[-1].price), str(sum(fill.size for fill in fills))
                found[pair] = {name: [price, price, price] for name in "abcplh"}
                found[pair] |= {"v": [volume, volume], "o": price}
        return _result(found)

    def _trades(self, query):
        fills, count = self.known_fills(query["pair"]), min(int(query.get("count", 1000)), 1000)
        if "since" in query:  # In seconds or in nanoseconds.
            since = int(query["since"]) * (SECOND if len(query["since"]) < 12 else 1)
            fills = [fill for fill in fills if fill.time > since][:count]
        rows = [
            [str(f.price), str(f.size), f.stamp / SECOND, "b" if f.buy else "s", "m", "", f.number]
            for f in fills[-count:]
        ]
        return _result({query["pair"]: rows, "last": str(fills[-1].time if fills else self.now)})

    async def welcome(self, link):
        await link.send({"channel": "status", "type": "update", "data": [{"system": "online"}]})

    async def hear(self, link, request):
        reply = {"method": request["method"], "req_id": request.get("req_id")}
        if request["method"] == "ping":
            return await link.send({"method": "pong", "time_in": iso(self.now)})
        for symbol in request["params"]["symbol"]:
            coin = symbol.removesuffix("/USDT")
            past = self.subscribe(link, coin if coin in self.listed.values() else None)
            if past is None:
                error = f"Currency pair not supported {symbol}"
                await link.send(reply | {"success": False, "error": error, "symbol": symbol})
                continue
            result = {"channel": "trade", "symbol": symbol}
            await link.send(reply | {"success": True, "result": result})
            if request["params"].get("snapshot"):
                await link.send(self._message(coin, past[-self.snapshot :], "snapshot"))

    async def every_second(self, link):
        if link.positions and time.monotonic() - link.spoke_at > 0.9:
            await link.send({"channel": "heartbeat"})

    def messages(self, link, coin, orders):
        return [self._message(coin, fills, "update") for fills in orders]

    def _message(self, coin, fills, kind):
        data = [
            {
                "symbol": f"{coin}/USDT",
                "side": "buy" if fill.buy else "sell",
                "price": fill.price,
                "qty": fill.size,
                "ord_type": "market",
                "trade_id": fill.number,
                "timestamp": iso(fill.stamp),
            }
            for fill in fills
        ]
        return {"channel": "trade", "type": kind, "data": data}
