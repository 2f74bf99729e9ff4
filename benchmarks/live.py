"""The running service, on simulated markets and the stand-in exchange. It contacts nothing else.

    python -m benchmarks.live [demo] [start] [memory] [flood] [latency] [kills]

With no part named it runs them all. The service is always a process of its own.
"""

import argparse
import json
import queue
import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil

from pennant.service.store import SIMULATED, Store
from pennant.strategy.bars import nanoseconds, timestamps
from pennant.strategy.simulation import simulate
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND, iso, parse_time
from tests.service.live.harness import ALONE, EAGER, Command, as_options, wait_for
from tests.service.live.kills import check_against, survive_kills
from tests.standin import StandIn, random_ticks

NOON = parse_time("2025-06-11T12:00")
ALWAYS_BUYS = "guard.enabled=false", "rule.up_multiple=0", "rule.drop_multiple=100", *ALONE
PATIENCE = 1200


def demo(folder: Path, args: argparse.Namespace) -> None:
    began = time.monotonic()
    with Command(folder / "log", "demo") as service:
        for name, met in [
            ("answers", lambda signals: True),
            ("shows a buy", lambda signals: signals["action"] == "buy"),
            ("shows a sell", lambda signals: signals["action"] == "sell"),
        ]:
            service.wait(met, PATIENCE)
            print(f"  {name} after {time.monotonic() - began:.1f}s")
        judge("a buy and a sell, in seconds", time.monotonic() - began, 60)
        service.process.terminate()
        service.process.wait()


def start(folder: Path, args: argparse.Namespace) -> None:
    """A first live start on the default settings, from an empty folder."""
    ticks = sparse_market(5, NOON - 135 * DAY, NOON + HOUR)
    with StandIn(ticks, now=NOON) as exchange:
        exchange.clock.run()
        for name, limit in [("first start", 120), ("restart", None)]:
            began = time.monotonic()
            with Command(folder / "log", *live_words(folder, exchange)) as service:
                signals = service.wait(lambda signals: signals["status"] == "ok", PATIENCE)
                judge(f"{name} to signals, in seconds", time.monotonic() - began, limit)
                wait_for(lambda: time.sleep(0.1) or is_trading(service), PATIENCE)
                judge(f"{name} to the portfolio's bids", time.monotonic() - began, limit and 180)
        days, trades = signals["model"]["history_days"], signals["paper_record"]["trades"]
        print(f"  5 coins; the model saw {days:g} days, and the guard {trades} paper trades")


def is_trading(service: Command) -> bool:
    reply = service.get("/portfolio").json()
    return bool(reply["orders"]) and all(one["status"] == "ok" for one in reply["strategies"])


def memory(folder: Path, args: argparse.Namespace) -> None:
    """30 days on the default settings, after enough history that the model's window is full."""
    first, end = NOON - 12 * HOUR, NOON - 12 * HOUR + 30 * DAY
    Store(folder).add_ticks(simulate(first - 130 * DAY, end, coins=3, edge=3), SIMULATED)
    words = "serve", "--data", folder, "--replay", f"{iso(first)}/{iso(end)}", "--speed", "max"
    words += tuple(as_options(ALONE))
    rows = []
    with Command(folder / "log", *words) as service:
        process = psutil.Process(service.process.pid)
        service.wait(lambda signals: signals["status"] == "ok", PATIENCE)
        began = time.monotonic()
        while (signals := service.get("/signals").json())["status"] != "finished":
            day = (parse_time(signals["as_of"]) - first) / DAY
            rows.append((day, resident([process]), resident(process.children(recursive=True))))
            time.sleep(0.05)
    seconds, days = time.monotonic() - began, np.array(rows)
    print(f"  {signals['last_event_id']} events in {seconds:.0f}s: {seconds * 7 / 30:.0f}s a week")
    early, late = (days[(days[:, 0] >= a) & (days[:, 0] < a + 6)].max(axis=0) for a in (3, 24))
    for column, name in [(1, "service"), (2, "workers")]:
        print(f"  {name}: {early[column]:.0f} MB in days 3-9, {late[column]:.0f} MB in days 24-30")
    judge("late over early, in all", late[1:].sum() / early[1:].sum(), 1.1)


def flood(folder: Path, args: argparse.Namespace) -> None:
    """50 coins at 5,000 ticks a second, through bar closes, writes to the store and a refit."""
    first, seconds = NOON - 20 * SECOND, 100
    ticks = sparse_market(50, NOON - 2 * DAY, first)
    for seed, (symbol, past) in enumerate(ticks.items()):
        price = past["price"].iat[-1]
        burst = random_ticks(first, first + seconds * SECOND, 100 * seconds, seed, price)
        ticks[symbol] = pd.concat([past.assign(trades=1), burst])
    with StandIn(ticks, now=first - SECOND) as exchange:
        words = live_words(folder, exchange, *ALWAYS_BUYS, "model.window=2d")
        with Command(folder / "log", *words) as service:
            service.wait(lambda signals: signals["status"] == "ok", PATIENCE)
            time.sleep(2)
            process, lags = psutil.Process(service.process.pid), []
            before = metric(service, "ticks_total")
            process.cpu_percent()
            exchange.clock.run(until=first + (seconds + 1) * SECOND)
            time.sleep(1.5)
            while exchange.clock.now < first + seconds * SECOND:
                signals, now = service.get("/signals").json(), exchange.clock.now
                lags.append(
                    (now - parse_time(signals["as_of"])) / SECOND + signals["feed_lag_seconds"]
                )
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
    judge("ticks missing", sent - taken, 0)
    judge("last over first", late / early, 1.5)


def latency(folder: Path, args: argparse.Namespace) -> None:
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
        words = live_words(folder, exchange, *ALWAYS_BUYS, *every_minute, "model.window=20d")
        with Command(folder / "log", *words) as service:
            service.wait(lambda signals: signals["status"] == "ok", PATIENCE)
            events, busy, exits, job = listen(service), [], [], None
            time.sleep(3)
            idle = [request_seconds(service) for _ in range(2000)]
            for minute in range(1, rounds + 1):
                job = running_backtest(service, job, seed=minute)
                fits = metric(service, "fit_seconds_count")
                exchange.clock.set(NOON + minute * MINUTE + 10 * SECOND)
                assert events.get(timeout=PATIENCE)[1]["action"] == "buy"
                timings = [request_seconds(service) for _ in range(50)]
                fell = time.monotonic()
                exchange.clock.set(NOON + minute * MINUTE + 20 * SECOND)
                heard, sell = events.get(timeout=PATIENCE)
                assert sell["reason"] == "stop_loss"
                timings += [request_seconds(service) for _ in range(50)]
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
    print(f"  tick to sell on the stream: median {np.median(exits) * 1000:.0f} ms")
    judge("loaded over idle", loaded / calm, 3)
    judge("slowest exit, in ms", max(exits) * 1000, 100)


def kills(folder: Path, args: argparse.Namespace) -> None:
    with ThreadPoolExecutor() as both:
        lanes = [both.submit(lane, folder, args.kills) for lane in (kill_replay, kill_live)]
        for lane in lanes:
            print(f"  {args.kills} kills {lane.result()}")


def kill_replay(folder: Path, count: int) -> str:
    end = NOON + count * HOUR
    Store(folder / "replay").add_ticks(simulate(NOON - DAY, end, coins=3, edge=3), SIMULATED)
    guarded = (
        "guard.enabled=true",
        "guard.window=1d",
        "guard.min_trades=10",
        "guard.min_t=-99",
        "guard.max_drawdown=1",
    )
    words = "serve", "--data", folder / "replay", "--replay", f"{iso(NOON)}/{iso(end)}"
    words, log = (*words, *as_options([*EAGER, *guarded])), folder / "replay.log"
    seen = survive_kills(log, (*words, "--speed", 10_000), count, seed=1)
    endings = []
    for again in ([], ["--fresh"]):
        with Command(log, *words, "--speed", "max", *again) as service:
            signals = service.wait(lambda signals: signals["status"] == "finished", PATIENCE)
            endings.append((check_against([] if again else seen, service), signals["paper_record"]))
    assert endings[0] == endings[1]
    return f"of a replay, over {len(seen)} of its {len(endings[0][0])} events: the same as unbroken"


def kill_live(folder: Path, count: int) -> str:
    ticks = sparse_market(3, NOON - DAY, NOON + count * HOUR, every=10 * SECOND)
    with StandIn(ticks, now=NOON) as exchange:
        lenient = (
            "signals.max_lag=10min",
            "signals.valid_for=10min",
            "rule.apex=4min",
            "model.window=1d",
        )
        words, log = live_words(folder / "live", exchange, *EAGER, *lenient), folder / "live.log"
        exchange.clock.run(speed=120)
        seen = survive_kills(log, words, count, seed=2)
        with Command(log, *words) as service:
            service.wait(lambda signals: signals["status"] == "ok", PATIENCE)
            events = check_against(seen, service)
    late = sum(event["late"] for event in events)
    return f"of a live service: none of {len(events)} events lost or repeated; {late} sells late"


def sparse_market(coins: int, start: int, end: int, every: int = MINUTE) -> dict[str, pd.DataFrame]:
    """Simulated ticks under names that the stand-in can list, thinned to keep it quick."""
    market = {}
    for number, ticks in enumerate(simulate(start, end, coins).values()):
        slot = nanoseconds(ticks["time"]) // every
        kept = np.diff(slot, prepend=0) > 0
        market[f"FAKE{number:02}USDT"] = ticks.loc[kept, ["time", "price", "size", "side"]]
    return market


def live_words(folder: Path, exchange: StandIn, *settings: str) -> tuple[object, ...]:
    options = as_options([*exchange.assignments(), *settings])
    return "serve", "--data", folder / "data", "--symbols", ",".join(exchange.markets), *options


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


def resident(processes: list[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


def judge(name: str, value: float, limit: float | None) -> None:
    verdict = (
        "" if limit is None else f" (limit {limit:g}: {'met' if value <= limit else 'MISSED'})"
    )
    print(f"  {name}: {value:.2f}{verdict}")


def main() -> None:
    parts = {part.__name__: part for part in (demo, start, memory, flood, latency, kills)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--kills", type=int, default=100, help="of a replay, and of a live service")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    for name in set(args.parts) - set(parts):
        parser.error(f"{name} is not one of {', '.join(parts)}")
    for name in args.parts or parts:
        print(
            f"{name} (load average {psutil.getloadavg()[0]:.1f} on {psutil.cpu_count()} cores)",
            flush=True,
        )
        with tempfile.TemporaryDirectory(prefix="pennant-benchmark-") as folder, chdir(folder):
            # The checkout's own config.yaml may name real webhooks.
            Path("config.yaml").write_text(
                "".join(f"{s.replace('=', ': ', 1)}\n" for s in args.set)
            )
            parts[name](Path(folder), args)


if __name__ == "__main__":
    main()
