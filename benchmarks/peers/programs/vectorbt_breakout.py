"""vectorbt's side of `hours.py`: START END FILE..."""

import sys

import pandas as pd
import vectorbt as vbt

start, end, *files = sys.argv[1:]
start, end = pd.Timestamp(start, tz="UTC"), pd.Timestamp(end, tz="UTC")
candles = [pd.read_parquet(file, columns=["time", "open", "close"]) for file in files]
table = pd.concat([one.set_index("time") for one in candles], axis=1, keys=files, sort=True)
table = table[start - pd.Timedelta(hours=50) : end]
opens, close = (table.xs(name, axis=1, level=1) for name in ("open", "close"))

entries = (close > close.rolling(48).max().shift()).shift(fill_value=False)
exits = (close < close.rolling(24).min().shift()).shift(fill_value=False)
portfolio = vbt.Portfolio.from_signals(
    close[start:],
    entries[start:],
    exits[start:],
    price=opens[start:],
    init_cash=10_000 / len(files),
    fees=0.001,
    group_by=True,
    freq="1h",
)
print(portfolio.total_return(), portfolio.sharpe_ratio(), portfolio.max_drawdown())
print(portfolio.trades.count())
