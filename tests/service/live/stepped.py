"""A replay of a market with one fall in it, which waits wherever the test says."""

import asyncio

import numpy as np
import pandas as pd

from pennant.service.replay.loop import ReplayLoop
from pennant.service.store import IMPORTED
from pennant.strategy.data.bars import bars_from_ticks, timestamps
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND, from_datetime, parse_time
from tests.service.live.harness import EAGER, Running

START = parse_time("2025-03-03T11:50")
END = START + 20 * MINUTE
COIN = "BTCUSDT"
GUARDED = ("guard.enabled=true", "guard.window=1d", "guard.min_trades=5")


def fill(store, falls_at, candles=False):
    """A trade every ten seconds, all but flat, and 3% lower from `falls_at` on."""
    times = np.arange(START - DAY - 12 * HOUR, END + HOUR, 10 * SECOND)
    price = 100 + 0.001 * (np.arange(len(times)) % 7) - 3 * (times >= falls_at)
    ticks = pd.DataFrame({"time": timestamps(times), "price": price, "size": 1.0, "side": 1})
    if candles:
        store.add_candles({COIN: bars_from_ticks(ticks, MINUTE)}, MINUTE, IMPORTED)
    else:
        store.add_ticks({COIN: ticks}, IMPORTED)


class Stepped(Running):
    def __init__(self, store, monkeypatch, *settings):
        self._wanted = START

        async def passing(loop, _):
            await asyncio.sleep(0.02)
            while loop._now >= self._wanted:
                await asyncio.sleep(0.02)
            return self._wanted - loop._now

        monkeypatch.setattr(ReplayLoop, "_passing", passing)
        super().__init__(store, (*EAGER, "server.port=0", *settings), (START, END, 1))

    def go_to(self, time):
        self._wanted = time
        return self.wait(lambda s: from_datetime(s.as_of) >= time and s.status != "warming_up")
