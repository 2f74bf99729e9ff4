"""The live service by the wall clock: under a flood of ticks, and selling beside other work."""

import json
import queue
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil

from benchmarks.measure import settings
from pennant.strategy.data.bars import nanoseconds, timestamps
from pennant.strategy.data.simulation import simulate
from pennant.strategy.times import DAY, MINUTE, SECOND, iso, parse_time
from tests.service.live.harness import ALONE, Command, wait_for
from tests.standin import StandIn, random_ticks

NOON = parse_time("2025-06-11T12:00")
ALWAYS_BUYS = "guard.enabled=false", "rule.up_multiple=0", "rule.drop_multiple=100", *ALONE
PATIENCE = 1200


def flood() -> None:
    """50 coins at 5,000 ticks a second, through bar closes, writes to the store and a refit."""
    first, seconds = NOON - 20 * SECOND, 100
    ticks = sparse_market(50, NOON - 2 * DAY, first)
    for seed, (symbol, past) in enumerate(ticks.items()):
        price = past["price"].iat[-1]
        burst = random_ticks(first, first + seconds * SECOND, 100 * seconds, seed, price)
        ticks[symbol] = pd.concat([past.assign(trades=1), burst])
    with StandIn(ticks, now=first - SECOND) as exchange:
        words = live_words(exchange, *ALWAYS_BUYS, "model.window=2d")
        with Command(Path("log"), *words) as service:
            service.wait(lambda signals: signals["status"] == "ok", PATIENCE)
            time.sleep(2)
            process, lags, ages = psutil.Process(service.process.pid), [], []
            before = metric(service, "ticks_total")
            process.cpu_percent()
            exchange.clock.run(until=first + (seconds + 1) * SECOND)
            time.sleep(1.5)
            while exchange.clock.now < first + seconds * SECOND:
                signals, now = service.get("/signals").json(), exchange.clock.now
                lags.append(signals["feed_lag_seconds"])
                ages.append((now - parse_time(signals["as_of"])) / SECOND)
                time.sleep(0.1)
            cpu = process.cpu_percent()
            time.sleep(2)
            taken, sent = metric(service, "ticks_total") - before, 50 * 100 * seconds
            delay = metric(service, "decision_delay_seconds_sum") / metric(
                service, "decision_delay_seconds_count"
            )
            stragglers = metric(service, "stragglers_total")
    early, _, late = (np.median(third) * 1000 for third in np.array_split(lags, 3))
    print(f"  {taken:,.0f} of {sent:,} ticks in {seconds}s, on {cpu:.0f}% of a core")
    print(f"  {stragglers:.0f} stragglers; decisions came {delay:.2f}s after their close")
    print(f"  median lag: {early:.0f} ms in the first third, {late:.0f} ms in the last")
    print(f"  worst lag: {max(lags) * 1000:.0f} ms")
    # A reply is posted four times a second and at each event, so its age delays no signal.
    print(f"  reply age: median {np.median(ages) * 1000:.0f} ms, worst {max(ages) * 1000:.0f} ms")


def latency() -> None:
    """Each minute of market has a buy, a refit and a fall of 3%, beside endless backtests."""
    rounds, ticks = 30, sparse_market(5, NOON - 30 * DAY, NOON)
    for symbol, past in ticks.items():
        seconds = np.array([60 * n + s for n in range(rounds + 2) for s in (3, 20, 30, 59)])
        prices = past["price"].iat[-1] * np.where(np.isin(seconds % 60, (20, 30)), 0.97, 1)
        future = {"time": timestamps(NOON + seconds * SECOND), "price": prices, "size": 1.0}
        ticks[symbol] = pd.concat([past, pd.DataFrame(future).assign(side=1)])
    # A refit that only tops up is over before the requests are.
    every_minute = "model.refit=1min", "model.rebuild=1min", "model.delay=30s"
    every_minute += ("signals.max_lag=5min",)
    with StandIn(ticks, now=NOON + 50 * SECOND) as exchange:
        words = live_words(exchange, *ALWAYS_BUYS, *every_minute, "model.window=20d")
        with Command(Path("log"), *words) as service:
            service.wait(lambda signals: signals["status"] == "ok", PATIENCE)
            events, busy, exits, job = listen(service), [], [], None
            time.sleep(3)
            idle = [request_seconds(service) for _ in range(2000)]
            for minute in range(1, rounds + 1):
                job = running_backtest(service, job, seed=minute)
                fits = metric(service, "fit_seconds_count")
                exchange.clock.set(NOON + minute * MINUTE + 10 * SECOND)
                assert events.get(timeout=PATIENCE)[1]["action"] == "buy"
                timings = [request_seconds(service) for _ in range(8)]
                fell = time.monotonic()
                exchange.clock.set(NOON + minute * MINUTE + 20 * SECOND)
                heard, sell = events.get(timeout=PATIENCE)
                assert sell["reason"] == "stop_loss"
                timings += [request_seconds(service) for _ in range(8)]
                fitting = metric(service, "fit_seconds_count") == fits
                if fitting and service.get(job).json()["status"] == "running":
                    busy += timings
                    exits.append(heard - fell)
                wait_for(
                    lambda fits=fits: time.sleep(0.1) or metric(service, "fit_seconds_count") > fits
                )
    calm, loaded = (np.percentile(each, 99) * 1000 for each in (idle, busy))
    print(f"  {len(exits)} of {rounds} rounds had both a backtest and a refit running throughout")
    print(f"  /signals p99: {calm:.1f} ms idle, {loaded:.1f} ms under load ({len(busy)} requests)")
    median, slowest = np.median(exits) * 1000, max(exits) * 1000
    print(f"  tick to sell on the stream: median {median:.0f} ms, slowest {slowest:.0f} ms")


def sparse_market(coins: int, start: int, end: int, every: int = MINUTE) -> dict[str, pd.DataFrame]:
    """Simulated ticks under names that the stand-in can list, thinned to keep it quick."""
    market = {}
    for number, ticks in enumerate(simulate(start, end, coins).values()):
        slot = nanoseconds(ticks["time"]) // every
        kept = np.diff(slot, prepend=0) > 0
        market[f"FAKE{number:02}USDT"] = ticks.loc[kept, ["time", "price", "size", "side"]]
    return market


def live_words(exchange: StandIn, *assignments: str) -> tuple[object, ...]:
    options = settings("default_strategy=threshold", *exchange.assignments(), *assignments)
    return "serve", "--data", Path("data"), "--symbols", ",".join(exchange.markets), *options


def listen(service: Command) -> queue.Queue[tuple[float, dict[str, object]]]:
    """Each event of the stream, with the moment at which it came."""
    events: queue.Queue[tuple[float, dict[str, object]]] = queue.Queue()

    def read() -> None:
        url = f"{service.url}/signals/stream?after=0"
        with (
            suppress(httpx.HTTPError),
            httpx.stream("GET", url, timeout=None, trust_env=False) as reply,
        ):
            for line in reply.iter_lines():
                if line.startswith("data:"):
                    events.put((time.monotonic(), json.loads(line[5:])))

    threading.Thread(target=read, daemon=True).start()
    return events


def running_backtest(service: Command, job: str | None, seed: int) -> str:
    """The path of a job that is at work. A seed of its own keeps each out of the cache."""
    if job and service.get(job).json()["status"] == "running":
        return job
    overrides = {"model.seed": seed, "model.refit": "1h", "model.rebuild": "1h"}
    order = {"start": iso(NOON - 9 * DAY), "end": iso(NOON - DAY), "overrides": overrides}
    reply = service.client.post(f"{service.url}/backtest?wait=false", json=order)
    job = reply.raise_for_status().headers["Location"]
    wait_for(lambda: service.get(job).json()["status"] == "running")
    return job


def request_seconds(service: Command) -> float:
    time.sleep(0.002)
    began = time.perf_counter()
    service.get("/signals").raise_for_status()
    return time.perf_counter() - began


def metric(service: Command, name: str) -> float:
    return float(re.findall(rf"^pennant_{name} (\S+)", service.get("/metrics").text, re.M)[0])
