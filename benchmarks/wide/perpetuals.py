"""A whole market of perpetuals: `neutral` on it, and its download."""

import shutil
from pathlib import Path

from benchmarks import markets
from benchmarks.measure import pennant, settings
from benchmarks.wide.callers import Rows, expect
from benchmarks.wide.downloads import END, NOW
from pennant.service.store import Store
from pennant.strategy.settings_model import MAX_BACKTEST_COINS
from pennant.strategy.times import DAY, HOUR, iso
from tests.standin import StandIn, funding_every, ticks_of

START = END - 31 * DAY


def neutral(size: float) -> Rows:
    """The largest size is as many contracts as a backtest takes, which is four times the usual."""
    contracts = min(round(500 * size), MAX_BACKTEST_COINS)
    store = markets.candle_store("store", contracts, START - 300 * DAY, END, DAY, funded=True)
    words = "--strategy", "neutral", "--start", iso(START), "--end", iso(END), "--json"
    everything = [f"strategies.neutral.universe.top={contracts}"]
    for job, own in {
        "`backtest` of `neutral`, a month, on the 50 busiest of 500 contracts, cold": (),
        "The same on all 500, cold": everything,
        "The same on all 500, cached": everything,
    }.items():
        if job.endswith("cold"):
            shutil.rmtree(store / "cache", ignore_errors=True)
        cost = pennant("backtest", store, *words, *settings("feed.market=perpetual", *own))
        yield job, cost
        expect(cost.json["summary"]["trades"] >= (contracts if own else 50) / 2, "most to be held")


def market(size: float) -> Rows:
    symbols = [f"C{number:03}USDT" for number in range(round(40 * size))]
    ticks = {
        symbol: ticks_of(markets.candles(START, END + DAY, HOUR, number), HOUR)
        for number, symbol in enumerate(symbols)
    }
    funding = {symbol: funding_every(START, NOW, 8 * HOUR, n) for n, symbol in enumerate(symbols)}
    with StandIn(ticks, NOW, funding=funding) as exchange:
        words = "--all", "--start", iso(START), "--end", iso(END), *exchange.arguments()
        job = "`download --all`, a month of 40 perpetuals' hours and funding"
        yield job, pennant("download", Path("store"), *words)
        yield "The same again, with nothing to fetch", pennant("download", Path("store"), *words)
    expect(not exchange.violations, "the exchange's limits to be kept")
    store, hours = Store(Path("store")), len(symbols) * (END - START) // HOUR
    expect(sum(one.candles for one in store.series()) == hours, "every candle in the store")
    expect(sum(len(one.known) for one in store.side_series()) == hours // 8, "every payment")
