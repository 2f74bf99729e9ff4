"""Coinbase Advanced Trade.

Trades come newest first and name the maker's side. The stream begins with a snapshot, sends a batch
every 250 ms, and closes after a quiet minute unless heartbeats are subscribed to. A minute with no
trade has no candle. The docs give no page size for trades, so this one is small.

A USD product has a USDC alias, unless that pair has a book of its own. Whoever asks for the alias
gets the USD product's trades, under the USD product's id.
"""

import time

from tests.standin.venues.market import DAY, HOUR, MINUTE, SECOND, iso
from tests.standin.venues.venue import Refusal, Venue

_PRODUCTS = "/api/v3/brokerage/market/products"


class Coinbase(Venue):
    """A market's key may also be a whole product id, like BTC-USD."""

    name, stream_path = "coinbase", "/"
    limit = 10, 1
    snapshot = 100
    step = 0.25
    rest_names_the_alias = False
    """The docs do not say which id REST gives an alias's trades."""

    def id_of(self, coin):
        return coin if "-" in coin else super().id_of(coin)

    @property
    def listed(self):
        own = super().listed
        return {f"{name}C": coin for name, coin in own.items() if name.endswith("-USD")} | own

    def truth(self, symbol, start, end):
        coins = {name.replace("-", ""): coin for name, coin in self.listed.items()}
        return self.markets[coins.get(symbol) or symbol.removesuffix("USDT")].between(start, end)

    def routes(self):
        return {
            "/v2/time": lambda _: {"data": {"epoch": self.now // SECOND}},
            "/v2/currencies": lambda _: {"data": []},
            "/v2/currencies/crypto": lambda _: {"data": []},
            "/v2/exchange-rates": lambda _: {"data": {"currency": "USD", "rates": {}}},
            _PRODUCTS: self._products,
            f"{_PRODUCTS}/(.+)/candles": self._candles,
            f"{_PRODUCTS}/(.+)/ticker": self._trades,
        }

    def too_many(self):
        return Refusal(429, "Too Many Requests")

    def unknown(self):
        return Refusal(400, {"error": "INVALID_ARGUMENT", "message": "ProductID is invalid"})

    def _products(self, query):
        fields = {
            "product_type": "SPOT",
            "price_increment": "0.0001",
            "base_increment": "0.001",
            "base_min_size": "0.001",
            "quote_min_size": "5",
        }
        spot = self.listed if query.get("product_type", "SPOT") == "SPOT" else {}
        rows = [
            {
                "product_id": name,
                "base_currency_id": name.split("-")[0],
                "quote_currency_id": name.split("-")[1],
                "alias": "" if name == self.id_of(c) else self.id_of(c),
                "trading_disabled": c in self.stopped,
                **fields,
            }
            for name, c in spot.items()
        ]
        return {"products": rows, "num_products": len(rows)}

    def _candles(self, query, product):
        start, end = (int(query[name]) * SECOND for name in ("start", "end"))
        bar = {"ONE_MINUTE": MINUTE, "ONE_HOUR": HOUR, "ONE_DAY": DAY}[query["granularity"]]
        if end - start > 350 * bar:
            message = "number of candles requested should be less than 350"
            raise Refusal(400, {"error": "INVALID_ARGUMENT", "message": message})
        names = "start", "open", "high", "low", "close", "volume"
        rows = self.known_candles(product, start, end, empty=False, bar=bar)[::-1]
        texts = (map(str, (opened // SECOND, *rest)) for opened, *rest in rows)
        return {"candles": [dict(zip(names, row, strict=True)) for row in texts]}

    def _trades(self, query, product):
        start, end = int(query.get("start", 0)), int(query.get("end", 2**40))
        fills = [f for f in self.known_fills(product) if start * SECOND <= f.time < end * SECOND]
        name = product if self.rest_names_the_alias else self.id_of(self.listed[product])
        return {"trades": self._rows(name, fills[-min(int(query.get("limit", 100)), 100) :])}

    def _rows(self, product, fills):
        return [
            {
                "trade_id": str(fill.number),
                "product_id": product,
                "price": str(fill.price),
                "size": str(fill.size),
                "time": iso(fill.stamp),
                "side": "SELL" if fill.buy else "BUY",
            }
            for fill in reversed(fills)
        ]

    async def hear(self, link, request):
        if request["channel"] == "heartbeats":
            link.heartbeats = True
        for product in request.get("product_ids", ()):
            past = self.subscribe(link, coin := self.listed.get(product))
            if past is None:
                return await link.send({"type": "error", "message": "failure to subscribe"})
            rows = self._rows(self.id_of(coin), past[-self.snapshot :])
            snapshot = {"type": "snapshot", "trades": rows}
            await link.send(self._message(link, "market_trades", snapshot))
        channels = {"market_trades": [self.id_of(coin) for coin in link.positions]}
        await link.send(self._message(link, "subscriptions", {"subscriptions": channels}))

    async def every_second(self, link):
        if link.heartbeats:
            await link.send(self._message(link, "heartbeats", {"heartbeat_counter": link.sent}))
        elif time.monotonic() - link.spoke_at > 60:
            link.drop()

    def messages(self, link, coin, orders):
        rows = self._rows(self.id_of(coin), [fill for fills in orders for fill in fills])
        update = self._message(link, "market_trades", {"type": "update", "trades": rows})
        return [update] if rows else []

    def _message(self, link, channel, event):
        head = {"channel": channel, "timestamp": iso(self.now), "sequence_num": link.sent}
        return head | {"events": [event]}
