"""How fast backtests and tuning are, beside the paper's recipe written plainly (`baseline.py`).

    python benchmarks/speed.py DATA [PART ...]

DATA holds the folders `majors` and `year`. Every time is a whole process, start-up included, and
memory is the sum over its process tree. Run it on Linux, on a quiet machine: it holds itself to
two cores. It prints a Markdown table.
"""

import argparse
import json
import os
import platform
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil

from pennant.service.store import Store
from pennant.strategy.simulation import simulate
from pennant.strategy.times import DAY, MINUTE, parse_time

COINS = ("BTC", "ETH", "SOL", "XRP", "BNB")
FORTNIGHT = ("--start", "2025-05-20", "--end", "2025-06-03")
YEAR = ("--start", "2024-07-01", "--end", "2025-07-01")
HOURS = 14 * 24
SAMPLED_HOURS = 8
PAPER_HOURS = 8
TRIALS = 100
BARE = ("--set", "guard.enabled=false")
# In this calm fortnight the default threshold is hardly ever reached.
THRESHOLD, ANOTHER = (("--set", f"rule.up_multiple={multiple}") for multiple in (0.3, 0.32))
PENNANT = "import sys; from pennant.service.cli import main; sys.exit(main())"
STACK = {"numpy", "pandas", "pyarrow", "scipy", "xgboost", "cvxpy", "duckdb", "optuna", "dask"}


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    output: str

    @property
    def json(self):
        return json.loads(self.output)


class Row(NamedTuple):
    case: str
    time: str
    measured: str
    target: str = ""
    met: bool | None = None


def run(*words: object, cores: int = 2, meanwhile: Callable[[], None] = lambda: None) -> Run:
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    command = ["taskset", "-c", ",".join(map(str, allowed)), sys.executable, *map(str, words)]
    peak, ended = 0, Event()

    def watch() -> None:
        nonlocal peak
        while not ended.wait(0.25):
            meanwhile()
            with suppress(psutil.Error):
                tree = [child, *child.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in tree))

    began = time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        Thread(target=watch, daemon=True).start()
        output = child.communicate()[0]
    seconds = time.perf_counter() - began
    ended.set()
    if child.returncode:
        sys.exit(f"{' '.join(command)} ended with {child.returncode}")
    return Run(seconds, peak / 1e9, output)


def pennant(command: str, store: Path, *words: object, cold: bool = True, **how) -> Run:
    if cold:
        shutil.rmtree(store / "cache", ignore_errors=True)
        (store / "tuning.sqlite").unlink(missing_ok=True)
    return run("-c", PENNANT, command, "--data", store, "--json", *words, **how)


class Bench:
    """What the parts share, each made when it is first needed."""

    def __init__(self, data: Path) -> None:
        self.data = data

    @cached_property
    def majors(self) -> Path:
        files = [path for coin in COINS for path in (self.data / "majors").glob(f"{coin}_*")]
        run("-c", PENNANT, "import", *files, "--data", "majors")
        return Path("majors")

    @cached_property
    def year(self) -> Path:
        run("-c", PENNANT, "import", self.data / "year", "--data", "year")
        return Path("year")

    @cached_property
    def sample(self) -> tuple[float, list[float]]:
        """The baseline's start-up, and the seconds of hours spread evenly over the fortnight."""
        first = datetime.fromisoformat(FORTNIGHT[1])
        step = timedelta(hours=HOURS // SAMPLED_HOURS + 1)
        hours = [(first + number * step).isoformat() for number in range(SAMPLED_HOURS)]
        script = Path(__file__).with_name("baseline.py")
        done = run(script, self.data / "majors", ",".join(COINS), *hours)
        return done.seconds - sum(done.json), done.json

    def baseline(self, hours: float) -> float:
        start_up, seconds = self.sample
        return start_up + hours * statistics.mean(seconds)

    def against(self, case: str, seconds: float, hours: float, target: int = 0) -> Row:
        ratio = self.baseline(hours) / seconds
        measured = f"{ratio:,.0f}× the baseline" if ratio > 10 else f"{ratio:.2f}× the baseline"
        goal = (f"{target:,}×", ratio >= target) if target else ()
        return Row(case, f"{seconds:.2f} s", measured, *goal)


def fortnight(bench: Bench) -> Iterator[Row]:
    hours = bench.sample[1]
    yield Row(
        f"Baseline, 14 days, from {SAMPLED_HOURS} sampled hours",
        f"{bench.baseline(HOURS):,.0f} s",
        f"{statistics.mean(hours):.2f} s an hour ({min(hours):.2f} to {max(hours):.2f})",
    )
    results = []
    for name, guard, targets in (("Bare rule", BARE, (100, 400)), ("Guarded", (), (0, 0))):
        cold = pennant("backtest", bench.majors, *FORTNIGHT, *guard, *THRESHOLD)
        warm = pennant("backtest", bench.majors, *FORTNIGHT, *guard, *ANOTHER, cold=False)
        cases = ("cache cold", "another threshold")
        for case, done, target in zip(cases, (cold, warm), targets, strict=True):
            if (trades := done.json["bare"]["trades"]) < 20:
                sys.exit(f"the bare rule made only {trades} trades; lower the thresholds")
            case = f"{name}, 14 days, {case} ({done.json['summary']['trades']} trades)"
            yield bench.against(case, done.seconds, HOURS, target)
        results.append(cold.json)
    for label in ("max_up", "max_drop"):
        skill = results[0]["skill"][label]
        model, rule = skill["model"]["r2"], skill["volatility_rule"]["r2"]
        goal = f"the volatility rule's {rule:.3f}"
        yield Row(f"Skill of that cold run, `{label}`", "", f"R² {model:.3f}", goal, model >= rule)


def trial(bench: Bench) -> Iterator[Row]:
    """What one more trial adds to a whole `tune`, against the baseline over the same hours."""
    pennant("tune", bench.majors, *FORTNIGHT, "--trials", 1)
    runs = []
    for trials in (1, 1 + TRIALS):
        (bench.majors / "tuning.sqlite").unlink()
        runs.append(pennant("tune", bench.majors, *FORTNIGHT, "--trials", trials, cold=False))
    found = runs[1].json
    first, last = map(datetime.fromisoformat, (found["intervals"][0][0], found["held_out"][0]))
    hours = (last - first) / timedelta(hours=1)
    each = (runs[1].seconds - runs[0].seconds) / (found["trials"] - 1)
    case = f"`tune`, default ranges: mean of {TRIALS} trials over {hours / 24:g} days"
    yield bench.against(case, each, hours, 2000)


def paper(bench: Bench) -> Iterator[Row]:
    span = ("--start", "2025-05-27T00:00", "--end", f"2025-05-27T{PAPER_HOURS:02}:00")
    done = pennant("backtest", bench.majors, *span, "--preset", "paper")
    yield bench.against(f"`--preset paper`, {PAPER_HOURS} hours", done.seconds, PAPER_HOURS, 1)


def year(bench: Bench) -> Iterator[Row]:
    one, two = (pennant("backtest", bench.year, *YEAR, *BARE, cores=cores) for cores in (1, 2))
    same, gain = one.output == two.output, one.seconds / two.seconds
    yield Row("`year`, one core", f"{one.seconds:.1f} s", f"{one.json['bare']['trades']:,} trades")
    yield Row("`year`, two cores", f"{two.seconds:.1f} s", f"{gain:.2f}× one", "1.6×", gain >= 1.6)
    yield Row("`year`, two cores against one", "", _sameness(same), "identical", same)
    yield Row("`year`, memory", "", f"{two.gigabytes:.2f} GB", "2 GB", two.gigabytes <= 2)
    tenth = pennant("backtest", bench.year, *YEAR[:2], "--end", "2024-08-06T12:00", *BARE)
    yield _tenfold("Ten times the days: 36.5 and 365 of `year`", tenth, two)


def coins(bench: Bench) -> Iterator[Row]:
    few, many = (_synthetic_backtest(count, history=30, days=14) for count in (4, 40))
    yield _tenfold("Ten times the coins: 4 and 40, 14 days, synthetic", few, many)


def forty(bench: Bench) -> Iterator[Row]:
    done = _synthetic_backtest(40, history=120, days=365)
    case = f"A year of 40 coins, synthetic ({done.json['bare']['trades']:,} trades)"
    memory = done.gigabytes
    yield Row(case, f"{done.seconds:.0f} s", f"{memory:.2f} GB", "4 GB", memory <= 4)


def cluster(bench: Bench) -> Iterator[Row]:
    from distributed import Client, LocalCluster

    def backtest(*words: str, **how) -> tuple[float, tuple[str, bytes]]:
        rest = (*FORTNIGHT, *BARE, *THRESHOLD, "--forecasts", "forecasts.parquet", *words)
        done = pennant("backtest", bench.majors, *rest, **how)
        return done.seconds, (done.output, Path("forecasts.parquet").read_bytes())

    local = backtest()[1]
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
        ) as workers,
        Client(workers) as client,
    ):
        pids, killed = client.run(os.getpid), []

        def kill_one_midway() -> None:
            if not killed and any((bench.majors / "cache").glob("*")):
                killed.extend([pids[one] for one, jobs in client.processing().items() if jobs][:1])
                for pid in killed:
                    os.kill(pid, signal.SIGKILL)

        scheduler = ("--set", f"compute.scheduler={workers.scheduler_address}")
        for case, how in (("", {}), (", one killed midway", {"meanwhile": kill_one_midway})):
            seconds, result = backtest(*scheduler, **how)
            if how and not killed:
                sys.exit("the run ended before a worker could be killed")
            same, case = result == local, f"Two Dask workers{case}, against local"
            yield Row(case, f"{seconds:.1f} s", _sameness(same), "identical", same)


def luck(bench: Bench) -> Iterator[Row]:
    first = parse_time("2025-01-01")
    for case, edge in (("no edge", 0), ("a planted edge", 3)):
        store = Store(Path(f"edge-{edge}"))
        store.add_ticks(simulate(first, first + 20 * DAY, coins=3, edge=edge), "simulated")
        span = ("--start", "2025-01-05", "--end", "2025-01-21")
        done = pennant("tune", store.root, *span, "--trials", 20)
        found, deflated = done.json["edge"], done.json["deflated_sharpe"] or 0
        yield Row(
            f"`tune`, 20 trials, simulated market with {case}",
            f"{done.seconds:.1f} s",
            f"{'found' if found else 'none'}, deflated Sharpe {deflated:.2f}",
            "found" if edge else "none",
            found == bool(edge),
        )


def start_up(bench: Bench) -> Iterator[Row]:
    listing = "import atexit, sys; atexit.register(lambda: print('\\n', *sys.modules)); "
    done = run("-c", listing + PENNANT, "--help")
    loaded = sorted(STACK.intersection(done.output.splitlines()[-1].split()))
    measured = f"imports {', '.join(loaded) or 'no numerical library'}"
    yield Row("`pennant --help`", f"{done.seconds:.2f} s", measured, "none", not loaded)


def _synthetic_backtest(count: int, history: int, days: int) -> Run:
    """Candles that wander at random, with spells of calm and storm. They are only a load."""
    start, random = pd.Timestamp("2024-01-01", tz="UTC"), np.random.default_rng(0)
    first, end = start - pd.Timedelta(days=history), start + pd.Timedelta(days=days)
    times = pd.date_range(first, end, freq="min", inclusive="left")
    store = Store(Path(f"synthetic-{count}-{days}"))
    for coin in range(count):
        hourly = np.convolve(random.normal(size=len(times) // 60), np.full(12, 0.1), "same")
        volatility = 0.0012 * np.exp(np.repeat(hourly, 60))
        close = 100 * np.exp(np.cumsum(volatility * random.normal(size=len(times))))
        opens = np.append(100, close[:-1])
        above, below = 1 + volatility * random.exponential(0.4, (2, len(times)))
        candles = {
            "time": times.as_unit("ns"),
            "open": opens,
            "high": np.maximum(opens, close) * above,
            "low": np.minimum(opens, close) / below,
            "close": close,
            "volume": volatility * random.lognormal(7, 0.5, len(times)),
        }
        store.add_candles({f"SIM.C{coin}": pd.DataFrame(candles)}, MINUTE, "simulated")
    return pennant("backtest", store.root, "--start", start.date(), "--end", end.date(), *BARE)


def _tenfold(case: str, small: Run, large: Run) -> Row:
    cost, times = large.seconds / small.seconds, f"{small.seconds:.1f} and {large.seconds:.1f} s"
    return Row(case, times, f"{cost:.1f}× the time", "12× at most", cost <= 12)


def _sameness(same: bool) -> str:
    return "identical" if same else "different"


USUAL = (fortnight, trial, paper, year, coins, cluster, luck, start_up)
PARTS = {part.__name__: part for part in (*USUAL, forty)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds majors/ and year/")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)} (default: all but forty)")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(PARTS)}")
    if not all((args.data / name).is_dir() for name in ("majors", "year")):
        parser.error(f"{args.data} must hold the folders majors and year")

    # An installed package has its bytecode compiled.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    bench = Bench(args.data.resolve())
    processor = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    print(
        f"{processor.partition(':')[2].strip() or platform.machine()}, "
        f"{min(2, len(os.sched_getaffinity(0)))} cores, Python {platform.python_version()}, "
        f"load average {os.getloadavg()[0]:.1f} at the start.\n\n"
        "| Case | Time | Measured | Target | Met |\n|---|--:|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # Away from any config.yaml.
        for part in [PARTS[name] for name in args.parts] or USUAL:
            for *cells, met in part(bench):
                verdict = {None: "", True: "yes", False: "**no**"}[met]
                print(f"| {' | '.join(cells)} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
