"""The paper's recipe as a plain script: the yardstick for `speed.py`. It uses none of Pennant.

    python benchmarks/baseline.py FOLDER_OF_MAJORS COIN,COIN 2025-05-20T00:00 ...

For each hour named, it fits two XGBoost models per coin on the day before (all cores), forecasts
the hour's bars, and solves a fresh cvxpy problem at each. It prints each hour's seconds as JSON.
It works out features only once, and follows no position, both of which favour it.
"""

import json
import sys
import time
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import xgboost as xgb

PRICES = ["open", "high", "low", "close"]
LAGGED = [*PRICES, "volume", "sar", "macd", "macd_signal", "close_return", "fell"]
HORIZON, WINDOW, LAGS = 30, 1440, 6


def parabolic_sar(highs, lows, step=0.02, limit=0.2):
    rising, stop, extreme, speed = True, lows[0], highs[0], step
    stops = []
    for high, low in zip(highs, lows, strict=True):
        stop += speed * (extreme - stop)
        if low < stop if rising else high > stop:
            rising, stop, extreme, speed = not rising, extreme, low if rising else high, step
        elif high > extreme if rising else low < extreme:
            extreme, speed = high if rising else low, min(speed + step, limit)
        stops.append(stop)
    return stops


def features(bars):
    table = bars[[*PRICES, "volume"]].copy()
    table["sar"] = parabolic_sar(bars["high"].tolist(), bars["low"].tolist())
    table["macd"] = bars["close"].ewm(span=12).mean() - bars["close"].ewm(span=26).mean()
    table["macd_signal"] = table["macd"].ewm(span=9).mean()
    table["macd_histogram"] = table["macd"] - table["macd_signal"]
    table["fell"] = (bars["close"] < bars["open"]).astype(float)
    for name in PRICES:
        table[f"{name}_return"] = bars[name].pct_change()
    lags = [table[LAGGED].shift(lag).add_suffix(f"_lag{lag}") for lag in range(1, LAGS + 1)]
    return pd.concat([table, *lags], axis=1)


def labels(bars):
    highest = bars["high"].rolling(HORIZON).max().shift(-HORIZON)
    lowest = bars["low"].rolling(HORIZON).min().shift(-HORIZON)
    rise, fall = highest / bars["close"] - 1, 1 - lowest / bars["close"]
    return pd.DataFrame({"max_up": rise, "max_drop": fall}).clip(lower=0)


def buys_in_hour(hour, tables, outcomes):
    forecasts, returns = {"max_up": [], "max_drop": []}, []
    for table, outcome in zip(tables, outcomes, strict=True):
        now = table.index.get_loc(hour)
        known = slice(now - WINDOW, now - HORIZON)
        returns.append(table["close_return"].iloc[now - WINDOW : now])
        for label, made in forecasts.items():
            rows = xgb.DMatrix(table.iloc[known], outcome[label].iloc[known])
            model = xgb.train({"max_depth": 10, "seed": 1}, rows, 30)
            made.append(model.predict(xgb.DMatrix(table.iloc[now : now + 60])))
    shortfall = np.minimum(np.array(returns).T, 0)
    risk = shortfall.T @ shortfall / WINDOW * HORIZON
    buys = 0
    for up, drop in zip(*(np.array(made).T for made in forecasts.values()), strict=True):
        w = cp.Variable(len(up))
        cost = -0.05 * up @ w + 0.04 * drop @ w + cp.quad_form(w, cp.psd_wrap(risk))
        cp.Problem(cp.Minimize(cost), [w >= 0, cp.sum(w) == 1]).solve()
        buys += bool(up @ w.value > 0.0125 and drop @ w.value < 0.01)
    return buys


def main(folder, coins, *hours):
    paths = [next(Path(folder).glob(f"{coin}_*.feather")) for coin in coins.split(",")]
    candles = [pd.read_feather(path).set_index("date") for path in paths]
    tables, outcomes = [features(bars) for bars in candles], [labels(bars) for bars in candles]
    seconds = []
    for hour in hours:
        began = time.perf_counter()
        buys_in_hour(pd.Timestamp(hour, tz="UTC"), tables, outcomes)
        seconds.append(time.perf_counter() - began)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
