"""Getting prices into the store, and out again."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks import markets
from benchmarks.measure import pennant, run, settings
from benchmarks.wide.callers import Rows, expect, python
from pennant.service.store import SIMULATED, Store
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, iso, parse_time

START = parse_time("2023-01-01")
_PANDAS = """
import sys, pandas as pd
ticks = pd.read_csv(sys.argv[1], usecols=["time", "price", "qty", "is_buyer_maker"])
ticks = ticks.set_index(pd.to_datetime(ticks["time"], unit="ms"))
ticks["cost"] = ticks["price"] * ticks["qty"]
ticks["signed"] = ticks["qty"] * (1 - 2 * ticks["is_buyer_maker"])
minutes = ticks.resample("1min")
minutes["price"].ohlc().join(minutes[["qty", "cost", "signed"]].sum()).assign(n=minutes.size())
"""
_RECORD = """
import pickle, sys
from pathlib import Path
from pennant.service.store import SIMULATED, Store
for ticks, covers in pickle.loads(Path(sys.argv[2]).read_bytes()):
    Store(Path(sys.argv[1])).record_ticks(ticks, SIMULATED, covers)
"""


def importing(size: float) -> Rows:
    count, file = round(1_000_000 * size), Path("BTCUSDT-trades.csv")
    ticks = markets.ticks(START, START + round(DAY * size), count)
    columns = {
        "id": 4_000_000_000 + np.arange(count),
        "price": ticks["price"],
        "qty": ticks["size"],
        "quote_qty": (ticks["price"] * ticks["size"]).round(7),
        "time": nanoseconds(ticks["time"]) // MILLISECOND,
        "is_buyer_maker": ticks["side"] < 0,
    }
    pyarrow.csv.write_csv(pa.table(columns), file)
    yield "`import` a million ticks from CSV", pennant("import", Path("ticks"), file)
    expect(Store(Path("ticks")).series()[0].ticks == count, "every tick in the store")
    yield "The same file again, which adds nothing", pennant("import", Path("ticks"), file)
    cost = run(sys.executable, "-c", _PANDAS, file)
    yield "The same file to bars in pandas, which checks and stores nothing", cost

    days, folder = round(30 * size), Path("days")
    folder.mkdir()
    candles = markets.candles(START, START + days * DAY, MINUTE, 0)
    for day, rows in candles.groupby(candles["time"].dt.floor("D")):
        table = pa.Table.from_pandas(rows, preserve_index=False)
        pyarrow.csv.write_csv(table, folder / f"ETHUSDT-1m-{day.date()}.csv")
    yield "`import` 30 files, each a day of candles", pennant("import", Path("candles"), folder)
    expect(Store(Path("candles")).series()[0].candles == len(candles), "every candle in the store")


def bars(size: float) -> Rows:
    count = round(100_000 * size)
    store = markets.candle_store("store", 1, START, START + count * MINUTE, MINUTE)
    yield "`bars`, 100,000 rows", (cost := pennant("bars", store, "SIM.A"))
    expect(cost.output.count("\n") == count + 1, "a line for each bar")
    cost = python("print(len(pennant.open_store('store').bars('SIM.A')))")
    yield "The same from Python", cost
    expect(cost.json == count, "a row for each bar")


def recorded(size: float) -> Rows:
    """The service writes every 30 s. All but the last hour is written hourly, to save time."""
    store, end = Store(Path("store")), START + round(72 * size) * HOUR
    count = 200_000 * (end - START) // DAY
    market = {
        name: markets.ticks(START, end, count, n) for n, name in enumerate(["SIM.A", "SIM.B"])
    }
    market = {name: ticks.assign(id=np.arange(count) + 1) for name, ticks in market.items()}
    times = {name: nanoseconds(ticks["time"]) for name, ticks in market.items()}

    def writes(first: int, last: int, step: int):
        for at in range(first, last, step):
            cuts = {
                name: slice(*each.searchsorted([at, at + step])) for name, each in times.items()
            }
            yield {name: market[name].iloc[cut] for name, cut in cuts.items()}, (at, at + step)

    for ticks, covers in writes(START, end - HOUR, HOUR):
        store.record_ticks(ticks, SIMULATED, covers)
    pd.to_pickle(list(writes(end - HOUR, end, 30 * SECOND)), "hour.pickle")
    cost = run(sys.executable, "-c", _RECORD, store.root, "hour.pickle")
    yield "After 3 days of recording 400,000 ticks a day: the next hour's writes", cost
    expect(all(one.ticks == count for one in store.series()), "every tick in the store")
    yield "`data` on that store", pennant("data", store.root)
    yield "`bars` of 10 s from it", pennant("bars", store.root, "SIM.A", *settings("data.bar=10s"))
    quick = settings("model.recipe=volatility", "model.min_history=1h", "rule.up_multiple=0.2")
    span = "--start", iso(START + 2 * HOUR), "--end", iso(end)
    yield (
        "`backtest` over all of it",
        (cost := pennant("backtest", store.root, *span, *quick, "--json")),
    )
    expect(cost.json["bare"]["trades"], "trades")
