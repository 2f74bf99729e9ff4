"""Bitstamp, which has no endpoint for its clock, and of which the feed knows nothing particular."""

from tests.standin.venues.market import MINUTE, SECOND
from tests.standin.venues.venue import Refusal, Venue


class Bitstamp(Venue):
    name, stream_path = "bitstamp", "/"
    limit = 400, 1

    def id_of(self, coin):
        return f"{coin.lower()}usdt"

    def routes(self):
        return {
            "/api/v2/markets/": self._markets,
            "/api/v2/currencies/": lambda _: [],
            "/api/v2/transactions/(.+)/": self._trades,
        }

    def too_many(self):
        return Refusal(429, "Too Many Requests")

    def unknown(self):
        return Refusal(404, "Not found")

    def _markets(self, _):
        fields = {"counter_currency": "USDT", "market_type": "SPOT", "trading": "Enabled"}
        fields |= {"base_decimals": 8, "counter_decimals": 4, "minimum_order_value": "10"}
        fields |= {"description": "Coin / Tether"}
        return [{"market_symbol": n, "base_currency": c, **fields} for n, c in self.listed.items()]

    def _trades(self, _, name):
        """The last hour's, stamped to the second, while the stream stamps to the microsecond."""
        return [
            {
                "date": str(fill.stamp // SECOND),
                "tid": str(self._id(fill)),
                "price": str(fill.price),
                "amount": str(fill.size),
                "type": "0" if fill.buy else "1",
            }
            for fill in reversed(self.known_fills(name))
            if fill.time > self.now - 60 * MINUTE
        ]

    def _id(self, fill):
        return fill.number + 3 * fill.order

    async def hear(self, link, request):
        channel = request["data"]["channel"]
        self.subscribe(link, self.listed.get(channel.removeprefix("live_trades_")))
        await link.send({"event": "bts:subscription_succeeded", "channel": channel, "data": {}})

    def messages(self, link, coin, orders):
        head = {"event": "trade", "channel": f"live_trades_{self.id_of(coin)}"}
        return [
            head
            | {
                "data": {
                    "id": self._id(fill),
                    "timestamp": str(fill.stamp // SECOND),
                    "microtimestamp": str(fill.stamp // 1000),
                    "amount": fill.size,
                    "price": fill.price,
                    "type": 0 if fill.buy else 1,
                }
            }
            for fills in orders
            for fill in fills
        ]
