"""Three years of the hourly candles of 20 coins.

Pennant runs `portfolio` as it is shipped: `trend` and `dip` with their models, the monthly
universe, and the stresses and benchmarks of its report. Cold, it also fits those models.

The peers have no model, and a far plainer rule with a slot for each coin: buy at the next open
after a close above the highest of the two days before, and sell after one below the lowest of the
day before. vectorbt has its Rust engine, without which each run would compile for seconds.
"""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.measure import pennant
from benchmarks.peers import freqtrade
from benchmarks.peers.race import Race, Row

_COINS = "BTC ETH BNB XRP ADA DOGE SOL DOT MATIC LTC TRX LINK AVAX ATOM UNI ETC XLM BCH FIL NEAR"
START, DAYS = pd.Timestamp("2021-01-01", tz="UTC"), 1092


def rows(race: Race) -> Iterator[Row]:
    coins, days = _COINS.split(), max(1, round(DAYS * race.share))
    store, end = Path("store"), START + pd.Timedelta(days=days)
    files = [race.data / "hours" / f"{coin}USDT-1h.parquet" for coin in coins]
    pennant("import", store, *files)

    words = "--strategy", "portfolio", "--start", START.date(), "--end", end.date()
    cold, cached = (race.backtest(store, *words, cold=cold) for cold in (True, False))
    job = f"{len(coins)} coins, {days:,} days of hourly candles, forecasts cached"
    plain = None
    if not race.alone:
        for coin, file in zip(coins, files, strict=True):
            freqtrade.add_candles(coin, "1h", pd.read_parquet(file))
        plain = freqtrade.backtest(race, "freqtrade", coins, START, end, {"strategy": "Breakout"})
    yield job, cached, plain
    if not race.alone:
        python, file = race.python("vectorbt"), "vectorbt_breakout.py"
        words = START.date(), end.date(), *files
        yield "The same", cached, race.program("vectorbt", python, file, *words)
    yield "The same, cold: Pennant fits its models, and the peer has none", cold, plain
