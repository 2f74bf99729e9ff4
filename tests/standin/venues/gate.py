"""Gate's candles, which it refuses outright when they are more than 10,000 points old."""

from tests.standin.venues.market import MINUTE, MS, SECOND
from tests.standin.venues.venue import Refusal, Venue


class Gate(Venue):
    name, stream_path = "gate", "/v4"
    id_format = "{}_USDT"
    limit = 200, 10
    points = 10_000

    def routes(self):
        return {
            "/api/v4/spot/time": lambda _: {"server_time": self.now // MS},
            "/api/v4/spot/currencies": lambda _: [],
            "/api/v4/margin/currency_pairs": lambda _: [],
            "/api/v4/spot/currency_pairs": self._pairs,
            "/api/v4/spot/candlesticks": self._candles,
        }

    def too_many(self):
        return Refusal(
            429, {"label": "TOO_MANY_REQUESTS", "message": "Request Rate limit Exceeded"}
        )

    def unknown(self):
        return Refusal(400, {"label": "INVALID_CURRENCY_PAIR", "message": "Invalid currency pair"})

    def _pairs(self, _):
        return [{"id": name, "trade_status": "tradable"} for name in self.listed]

    def _candles(self, query):
        start, end = (int(query[name]) * SECOND for name in ("from", "to"))
        if start < self.now - self.points * MINUTE:
            message = f"Candlestick too long ago. Maximum {self.points} points ago are allowed"
            raise Refusal(400, {"label": "INVALID_PARAM_VALUE", "message": message})
        rows = self.known_candles(query["currency_pair"], start, end, empty=True)
        return [
            [*map(str, (opened // SECOND, 0, last, high, low, first, volume)), "true"]
            for opened, first, high, low, last, volume in rows
        ]
