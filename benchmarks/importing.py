"""How fast `pennant import` is beside pandas, and how it grows with the file.

    python benchmarks/importing.py [--layout paper] [--keep DIR]

Each figure is a whole process, start-up included. The default sizes need 13 GB of free disk.
"""

import argparse
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

TICKS_A_DAY = 5_000_000
START_MS = 1_735_689_600_000
MEMORY_CAP_MB = 2_000
REFUSAL_CAP_MB = 500
REFUSAL_SECONDS = 5

# Both read only the columns that they need, and check and store nothing. The first makes the
# bars that Pennant does, and is the one to beat. The second leaves out VWAP, count and sides.
_READ = """
import sys
import pandas as pd
path, layout = sys.argv[1:]
size, sell = ("qty", "is_buyer_maker") if layout == "binance" else ("size", "side")
spelling = {"unit": "ms"} if layout == "binance" else {"format": "ISO8601"}
def read(*columns):
    ticks = pd.read_csv(path, usecols=["time", "price", size, *columns])
    return ticks.set_index(pd.to_datetime(ticks["time"], **spelling))
"""
PANDAS = f"""{_READ}
ticks = read(sell)
ticks["cost"], ticks["signed"] = ticks["price"] * ticks[size], ticks[size] * (1 - 2 * ticks[sell])
minutes = ticks.resample("1min")
sums = minutes[[size, "cost", "signed"]].sum()
bars = minutes["price"].ohlc().assign(volume=sums[size], vwap=sums["cost"] / sums[size])
bars = bars.assign(trades=minutes.size(), signed_volume=sums["signed"])
"""
PANDAS_OHLCV = f"""{_READ}
minutes = read().resample("1min")
bars = minutes["price"].ohlc().assign(volume=minutes[size].sum())
"""
PENNANT = "import sys; from pennant.service.cli import main; sys.exit(main())"


class Run(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    status: int
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s  {self.cpu:6.2f} s CPU  {self.megabytes:5.0f} MB"


def run(code: str, *words: object, status: int = 0) -> Run:
    began = time.perf_counter()
    command = [sys.executable, "-c", code, *map(str, words)]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    output = child.stdout.read()
    _, ending, usage = os.wait4(child.pid, 0)
    seconds, child.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(ending)
    if child.returncode != status:
        sys.exit(f"{' '.join(map(str, words))} ended with {child.returncode}:\n{output}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Run(seconds, usage.ru_utime + usage.ru_stime, megabytes, child.returncode, output)


def write_ticks(path: Path, count: int, layout: str) -> float:
    """A seeded random walk that takers push about. Returns its volume."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    random, level, volume = np.random.default_rng(1), np.log(50_000), 0.0
    with path.open("wb") as file:
        for first in range(0, count, 1_000_000):
            rows = min(1_000_000, count - first)
            start, span = (n * 86_400_000 // TICKS_A_DAY for n in (first, rows))
            times = START_MS + start + np.sort(random.integers(0, span, rows))
            sell = random.random(rows) < 0.5
            walk = level + np.cumsum(np.where(sell, -1, 1) * random.exponential(2e-5, rows))
            price, size = np.exp(walk).round(2), (random.exponential(0.02, rows) + 1e-4).round(5)
            level, volume = walk[-1], volume + size.sum()
            columns = {"time": pa.array(times, pa.timestamp("ms")), "price": price}
            columns |= {"size": size, "side": sell}
            if layout == "binance":
                columns = {"id": 4_000_000_000 + first + np.arange(rows), "price": price}
                columns |= {"qty": size, "quote_qty": (price * size).round(7), "time": times}
                columns |= {"is_buyer_maker": sell}
            if not first:
                file.write(",".join(columns).encode() + b"\n")
            options = pyarrow.csv.WriteOptions(include_header=False)
            pyarrow.csv.write_csv(pa.table(columns), file, options)
        os.fsync(file.fileno())
    return volume


def import_ticks(path: Path, store: Path, volume: float) -> Run:
    shutil.rmtree(store, ignore_errors=True)
    imported = run(PENNANT, "import", path, "--data", store)
    lines = run(PENNANT, "bars", "BTCUSDT", "--data", store).output.splitlines()[1:]
    stored = sum(float(line.split(",")[5]) for line in lines)
    if abs(stored / volume - 1) > 1e-9:
        sys.exit(f"the stored bars have a volume of {stored}, and the ticks {volume}")
    return imported


def oversized_files(folder: Path) -> dict[str, Path]:
    rows = b"1735689600000,50000.0,0.01\n" * 400_000
    packed, zipped, line = (folder / f"BTCUSDT.{end}" for end in ("csv.gz", "zip", "txt"))
    packed.write_bytes(gzip.compress(rows) * 1_000)
    with (
        zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("BTCUSDT.csv", "w") as member,
        line.open("wb") as file,
    ):
        for _ in range(100):
            member.write(rows)
            file.write(rows.replace(b"\n", b","))
        os.fsync(file.fileno())
    return {"gzip of 10 GB": packed, "zip of 1 GB": zipped, "line of 1 GB": line}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ticks", type=int, default=10_000_000, help="the smaller file's size")
    parser.add_argument("--layout", choices=["binance", "paper"], default="binance")
    parser.add_argument("--repeats", type=int, default=3, help="the best of these counts")
    parser.add_argument("--small-only", action="store_true", help="skip the file ten times as big")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the big store here")
    args = parser.parse_args()
    if args.keep and args.keep.exists():
        sys.exit(f"{args.keep} already exists")
    met = []

    def judge(what: str, value: float, limit: float) -> None:
        met.append(value <= limit)
        print(f"  {what}: {value:.2f} (at most {limit}) {'ok' if met[-1] else 'MISSED'}")

    # A child starts with its parent's peak memory, so the files are made in another process.
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as maker:
        folder = Path(name)
        path, store = folder / "BTCUSDT-trades.csv", folder / "store"
        volume = maker.submit(write_ticks, path, args.ticks, args.layout).result()
        rounds = [
            (
                run(PANDAS, path, args.layout),
                run(PANDAS_OHLCV, path, args.layout),
                import_ticks(path, store, volume),
            )
            for _ in range(args.repeats)
        ]
        pandas, ohlcv, small = map(min, zip(*rounds, strict=True))
        print(f"{args.ticks:,} ticks, {path.stat().st_size / 1e6:,.0f} MB, {args.layout} layout")
        print(f"  pandas   {pandas}\n  pandas   {ohlcv}  (OHLCV only)\n  pennant  {small}")
        print(f"  time / pandas, OHLCV only: {small.seconds / ohlcv.seconds:.2f}")
        judge("time / pandas", small.seconds / pandas.seconds, 1)

        if not args.small_only:
            volume = maker.submit(write_ticks, path, 10 * args.ticks, args.layout).result()
            big = import_ticks(path, args.keep or store, volume)
            print(f"{10 * args.ticks:,} ticks\n  pennant  {big}")
            judge("time / pandas on the smaller file", big.seconds / pandas.seconds, 12)
            judge("time / pennant on the smaller file", big.seconds / small.seconds, 12)
            judge("memory, MB", big.megabytes, MEMORY_CAP_MB)
        path.unlink()

        for what, file in maker.submit(oversized_files, folder).result().items():
            refusal = run(PENNANT, "import", file, "--data", store, status=1)
            if "limit" not in refusal.output:
                sys.exit(f"the {what} was refused for another reason:\n{refusal.output}")
            print(f"Refusing a {what}\n  pennant  {refusal}")
            judge("seconds", refusal.seconds, REFUSAL_SECONDS)
            judge("memory, MB", refusal.megabytes, REFUSAL_CAP_MB)
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
