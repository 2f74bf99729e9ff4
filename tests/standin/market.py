"""One symbol's trades, and the klines that follow from them. It shares no code with the product."""

import struct
from functools import lru_cache

import numpy as np
import pandas as pd

MS = 1_000_000
MINUTE_MS = 60_000
INTERVALS = {"1m": MINUTE_MS, "1h": 60 * MINUTE_MS, "1d": 1440 * MINUTE_MS}
FIGURES = ["open", "high", "low", "close", "volume", "quote", "trades", "bought", "bought_quote"]


def utc(nanoseconds):
    """As `pd.to_datetime`, which reads integers one by one."""
    return pd.DatetimeIndex(np.asarray(nanoseconds, "datetime64[ns]"), tz="UTC")


def random_ticks(start, end, count, seed=0, price=100.0):
    """A seeded random walk in [start, end). About a fifth of the trades share a millisecond."""
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(start // MS, end // MS, count))
    times = np.maximum.accumulate(np.where(rng.random(count) < 0.2, times[:1], times))
    return pd.DataFrame(
        {
            "time": utc(times * MS),
            "price": (price * np.exp(rng.normal(0, 2e-4, count).cumsum())).round(4),
            "size": (rng.exponential(1, count) + 0.001).round(3),
            "side": rng.choice([-1, 1], count),
            "trades": rng.integers(1, 4, count),
        }
    )


def ticks_of(candles, bar):
    """Four trades that make each candle, so that years of hours cost little."""
    prices = candles[["open", "low", "high", "close"]].to_numpy()
    opens = pd.DatetimeIndex(candles["time"]).as_unit("ns").asi8
    return pd.DataFrame(
        {
            "time": utc((opens[:, None] + np.arange(4) * (bar // 4)).ravel()),
            "price": prices.ravel(),
            "size": np.repeat(candles["volume"].to_numpy() / 4, 4),
        }
    )


def funding_every(start, end, interval, seed=0):
    """Seeded payments at the multiples of `interval` in (start, end]."""
    times = np.arange((start // interval + 1) * interval, end + 1, interval)
    rates = np.random.default_rng(seed).normal(1e-4, 3e-4, len(times)).round(8)
    return pd.DataFrame({"time": utc(times), "value": rates})


@lru_cache(2**14)
def _as_text(packed):
    """A kline's figures, before its close time and after it. Many tests ask for the same ones."""
    values = struct.unpack("9d", packed)
    figures = '"%.8f","%.8f","%.8f","%.8f","%.8f" "%.8f",%d,"%.8f","%.8f","0"' % values  # noqa: UP031
    return figures.split()


class Market:
    """Times here are in milliseconds, as on the wire."""

    def __init__(self, ticks, halts):
        self.halts = [(start // MS, end // MS) for start, end in halts]
        times = pd.DatetimeIndex(ticks["time"]).as_unit("ns").asi8 // MS
        order = times.argsort(kind="stable")
        order = order[~self._halted(times[order])]
        ticks = {name: values.to_numpy()[order] for name, values in ticks.items() if name != "time"}
        ones = np.ones(len(order), dtype=np.int64)
        self.time = times[order]
        self.price = ticks["price"].astype(float).round(8)
        self.size = ticks["size"].astype(float).round(8)
        self.sold = np.asarray(ticks.get("side", ones)) < 0
        self.count = np.asarray(ticks.get("trades", ones), dtype=np.int64)
        self.last_raw = self.count.cumsum()
        given = np.asarray(ticks.get("id", -ones))
        self.id = given if (given >= 0).all() and (np.diff(given) == 1).all() else ones.cumsum()
        self.forgotten = set()
        self.stamp = self.time.copy()
        """What a trade's row says of its time, which need not be true."""
        self.stopped = False
        """Its status is BREAK once its last trade is past, and it has no klines after that."""
        self._candles = {}

    def rows(self, index):
        """The columns a, p, q, f, l, T, m of the trades at `index`."""
        void = self.price[index] == 0
        last = self.last_raw[index]
        columns = (
            self.id[index],
            self.price[index],
            np.where(void, 0, self.size[index]),
            np.where(void, -1, last - self.count[index] + 1),
            np.where(void, -1, last),
            self.stamp[index],
            self.sold[index],
        )
        return zip(*(column.tolist() for column in columns), strict=True)

    def fields(self, index):
        """The same trades as the inside of a JSON object each."""
        return [
            f'"a":{a},"p":"{p:.8f}","q":"{q:.8f}","f":{first},"l":{last},"T":{time},'
            f'"m":{"true" if sold else "false"},"M":true'
            for a, p, q, first, last, time, sold in self.rows(index)
        ]

    def between(self, start, end):
        """The trades in [start, end), as a slice."""
        return slice(*np.searchsorted(self.time, [start, end]).tolist())

    def trades(self, index=slice(None)):
        """The real trades at `index`, as a ticks frame."""
        frame = pd.DataFrame(
            {
                "time": utc(self.time[index] * MS),
                "price": self.price[index],
                "size": self.size[index],
                "side": np.where(self.sold[index], -1, 1),
                "id": self.id[index],
                "trades": self.count[index],
            }
        )
        return frame[(frame["price"] > 0) & (frame["size"] > 0)].reset_index(drop=True)

    def candles(self, index, length):
        """The opens of the bars that have a trade, and a row of `FIGURES` for each."""
        real = (self.price[index] > 0) & (self.size[index] > 0)
        time, price, size, sold, count = (
            column[index][real]
            for column in (self.time, self.price, self.size, self.sold, self.count)
        )
        opens, first = np.unique(time // length * length, return_index=True)
        summed = size, price * size, count, size * ~sold, price * size * ~sold
        prices = (
            price[first],
            np.maximum.reduceat(price, first),
            np.minimum.reduceat(price, first),
            price[np.append(first, len(price))[1:] - 1],
        )
        return opens, np.column_stack([*prices, *(np.add.reduceat(v, first) for v in summed)])

    def _all(self, length):
        if length not in self._candles:
            self._candles[length] = self.candles(slice(None), length)
        return self._candles[length]

    def opens(self, start, end, length=MINUTE_MS):
        """The times in [start, end] that open a kline: from the listing on, halts apart."""
        known, _ = self._all(length)
        if not len(known):
            return np.array([], dtype=np.int64)
        end = min(end, known[-1]) if self.stopped else end
        opens = np.arange(max(-(-start // length) * length, known[0]), end + 1, length)
        halted = self._halted(opens)
        if length > MINUTE_MS and halted.any():
            halted[halted] = ~np.isin(opens[halted], known)
        return opens[~halted]

    def klines(self, opens, now, length=MINUTE_MS, scale=1):
        """Each as the inside of a JSON array. The one that holds `now` is still forming.

        With a `scale` of 1000, its times are in microseconds.
        """
        times, table = self._all(length)
        latest = np.maximum(np.searchsorted(times, opens, "right") - 1, 0)
        values = np.where((times[latest] == opens)[:, None], table[latest], np.nan)
        if len(opens) and opens[-1] + length > now:
            _, forming = self.candles(self.between(opens[-1], now + 1), length)
            values[-1] = forming[0] if len(forming) else np.nan
        empty = np.isnan(values[:, 0])
        before = np.maximum(np.searchsorted(times, opens[empty]) - 1, 0)
        values[empty] = 0
        values[empty, :4] = table[before, 3, None]
        texts = map(_as_text, np.ascontiguousarray(values).view("V72").ravel().tolist())
        return [
            f"{time},{head},{time + length * scale - 1},{tail}"
            for time, (head, tail) in zip((opens * scale).tolist(), texts, strict=True)
        ]

    def _halted(self, times):
        halted = np.zeros(len(times), dtype=bool)
        for start, end in self.halts:
            halted |= (start <= times) & (times < end)
        return halted
