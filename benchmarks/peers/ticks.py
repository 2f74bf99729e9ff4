"""Ten million simulated ticks of one coin, a million a day, nearly always in a position.

Each side buys at the first minute's end at which it is flat. It sells when a tick leaves a triangle
whose sides start at +2% and -1% and meet at 0 after an hour. All read Parquet files.

Pennant runs `threshold` with thresholds that always pass, on the `volatility` recipe, which has no
trees. It also delays each order by 2 s, estimates the spread, and works out its usual benchmarks.
nautilus_trader streams the ticks through its `BacktestEngine`, with market orders on a cash account
and no logging. The bare scan is a floor and no peer: it has no orders, account or report.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import markets
from benchmarks.measure import settings
from benchmarks.peers.race import Race, Row
from pennant.service.store import SIMULATED, Store
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.times import DAY, HOUR, iso, parse_time

TICKS, TICKS_A_DAY = 10_000_000, 1_000_000
START = parse_time("2025-01-01")
ALWAYS_BUYS = settings(
    "guard.enabled=false",
    "model.recipe=volatility",
    "model.min_history=1h",
    "rule.up_multiple=0",
    "rule.drop_multiple=100",
)


def rows(race: Race) -> Iterator[Row]:
    count = round(TICKS * race.share)
    store, end = Store(Path("store")), START + count * DAY // TICKS_A_DAY
    ticks = markets.ticks(START, end, count)
    # Pennant buys nothing until it has seen some history.
    past = markets.ticks(START - 3 * HOUR, START, 10_000, seed=1)
    past["price"] *= ticks["price"].iat[0] / past["price"].iat[-1]
    for rows in (past, ticks):
        store.add_ticks({"SIM.A": rows}, SIMULATED)
    ticks.assign(time=nanoseconds(ticks["time"])).to_parquet("ticks.parquet")

    job = f"{count:,} simulated ticks, nearly always in a position"
    ours = race.backtest(
        store.root, "--start", iso(START), "--end", iso(end), *ALWAYS_BUYS, cold=True
    )
    if race.alone:
        yield job, ours, None
        return
    python = race.python("nautilus")
    yield (
        job,
        ours,
        race.program("nautilus_trader", python, "nautilus_triangle.py", "ticks.parquet"),
    )
    scan = race.program("A bare NumPy scan", sys.executable, "numpy_triangle.py", "ticks.parquet")
    yield "The same", ours, scan
