"""The running service: a replay, and a live start with the requests that follow it."""

from pathlib import Path

import pandas as pd

from benchmarks import markets
from benchmarks.measure import settings
from benchmarks.wide.callers import Rows, Service, browse, expect, serve
from pennant.service.store import SIMULATED, Store
from pennant.strategy.data.simulation import simulate
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND, iso, parse_time
from tests.standin import StandIn, ticks_of

NOON = parse_time("2025-06-11T12:00")


def replay(size: float) -> Rows:
    store, end = Store(Path("store")), NOON + round(72 * size) * HOUR
    store.add_ticks(simulate(NOON - 5 * DAY, end, coins=3, edge=3), SIMULATED)
    with serve(store.root, "--replay", f"{iso(NOON)}/{iso(end)}", "--speed", "max") as service:
        service.until(lambda: service.get("/signals")["status"] == "finished")
        yield "A replay of 3 days of 3 coins' ticks", service.so_far()
        expect(service.get("/signals")["paper_record"]["trades"], "paper trades")
        yield "100 requests for `/performance` after it", _asking(service, "/performance", 100)


def live(size: float) -> Rows:
    """All three strategies. The minutes are stored already, and the hours and days are fetched."""
    store, first = Store(Path("store")), NOON // DAY * DAY - 150 * DAY
    symbols = [f"C{coin:03}USDT" for coin in range(round(10 * size))]
    minutes = {name: markets.candles(first, NOON, MINUTE, n) for n, name in enumerate(symbols)}
    hours = {symbol: ticks_of(_hours_of(rows), HOUR) for symbol, rows in minutes.items()}
    with StandIn(hours, now=NOON + 5 * SECOND) as exchange:
        store.add_candles(minutes, MINUTE, exchange.source)
        # The stand-in's own heartbeat is quicker than the default.
        feed = settings(*exchange.assignments(), "feed.heartbeat=1s")
        with serve(store.root, "--symbols", ",".join(symbols), *feed) as service:
            service.until(lambda: _is_ready(service.get("/portfolio")))
            yield "A live start with 10 coins, until all is ready", service.so_far()
            for path in ("/portfolio", "/signals", "/forecasts", f"/chart?symbol={symbols[0]}"):
                job = f"300 requests for `{path.partition('?')[0]}`"
                yield job, _asking(service, path, 300)
            yield "Chromium shows each of three live views for 3 s", browse("watch", service.url)


def _is_ready(portfolio: dict) -> bool:
    return all(one["status"] == "ok" for one in portfolio["strategies"])


def _asking(service: Service, path: str, times: int):
    return service.during(
        lambda: [service.client.get(path).raise_for_status() for _ in range(times)]
    )


def _hours_of(minutes: pd.DataFrame) -> pd.DataFrame:
    how = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    return minutes.resample("1h", on="time").agg(how).reset_index()
