"""Longs and shorts on 28 perpetuals, with their hourly candles and real funding payments.

Pennant runs `neutral` as it is shipped: the monthly universe, a ranking by three signals and by
XGBoost, a quadratic programme each day, funding, margin checked each hour, and the stresses and
benchmarks of its report. Cold, it also fits the models.

freqtrade cannot rank coins against each other or resize them together, so it runs a far plainer
rule in futures mode, with a slot for each contract and no model: long after a close above the 20
closes before it, and short after one below them. It decides once a day, as `neutral` does, and
charges the same payments. It is timed on daily candles alone, and with the hours as its
`--timeframe-detail`, which is the nearer to Pennant's work. The candles stand in for mark prices.
"""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.measure import pennant, settings
from benchmarks.peers import freqtrade
from benchmarks.peers.race import Race, Row

END, DAYS = pd.Timestamp("2025-07-01", tz="UTC"), 547
_DAILY = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}


def rows(race: Race) -> Iterator[Row]:
    days = max(1, round(DAYS * race.share))
    store, start = Path("store"), END - pd.Timedelta(days=days)
    files = sorted((race.data / "perpetual-hours").glob("*USDT-1h.parquet"))
    coins = [file.name.removesuffix("USDT-1h.parquet") for file in files]
    rates = [race.data / "rates" / f"{coin}USDT-funding.parquet" for coin in coins]
    pennant("import", store, *files)
    pennant("import", store, *rates, "--funding")

    span = "--start", start.date(), "--end", END.date(), *settings("feed.market=perpetual")
    words = "--strategy", "neutral", *span
    cold, cached = (race.backtest(store, *words, cold=cold) for cold in (True, False))
    hourly = daily = None
    if not race.alone:
        for coin, file, paid in zip(coins, files, rates, strict=True):
            hours = pd.read_parquet(file)
            whole_days = hours.resample("1D", on="time").agg(_DAILY).dropna().reset_index()
            freqtrade.add_contract(coin, hours, whole_days, pd.read_parquet(paid))
        own = {"strategy": "LongShort"} | freqtrade.futures(coins)
        hourly, daily = (
            freqtrade.backtest(race, "freqtrade", coins, start, END, own | detail)
            for detail in ({"timeframe_detail": "1h"}, {})
        )
    yield f"`neutral`, {len(coins)} perpetuals, {days:,} days, forecasts cached", cached, hourly
    if daily:
        yield "The same, where the peer reads only daily candles", cached, daily
    yield "The same, cold: Pennant fits its models, and the peer has none", cold, hourly
    words = "--strategy", "portfolio", *span
    race.once(*race.pennant, "backtest", "--data", store, *words)
    whole = race.backtest(store, *words, cold=False)
    yield "The portfolio of three strategies on them, forecasts cached", whole, None
