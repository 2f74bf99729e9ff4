"""Hourly refits on the one-minute candles of five coins, for 14 days.

Both sides forecast each coin's largest rise and fall over 30 minutes. Each hour they learn from the
14 days before, with XGBoost on one thread: 50 trees of depth 3, and 32 bins. Both buy when the rise
is above a threshold and the fall below 1%, and sell within an hour. The second row changes that
threshold, and each side reuses the forecasts that it saved.

The recipes differ, which is most of the gap. FreqAI grows each coin's trees anew every hour, from
every bar. Pennant has one model for all coins that learns from one bar in ten, is rebuilt every
three days and is topped up each hour. FreqAI holds each coin by itself, and Pennant one portfolio
at a time, so it makes fewer trades. Pennant's guard is off, as FreqAI has none.
"""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.measure import pennant, settings
from benchmarks.peers import freqtrade
from benchmarks.peers.race import Race, Row

COINS = ["BTC", "ETH", "SOL", "XRP", "BNB"]
START, HOURS = pd.Timestamp("2025-05-20", tz="UTC"), 14 * 24
STOP_PROFIT = 0.02
FREQAI = {
    "enabled": True,
    "identifier": "refits",
    "train_period_days": 14,
    "backtest_period_days": 1 / 24,
    "save_backtest_models": False,
    "activate_tensorboard": False,
    "feature_parameters": {
        "include_timeframes": ["1m"],
        "include_corr_pairlist": [],
        "label_period_candles": 30,
        "indicator_periods_candles": [5, 30, 240],
    },
    "data_split_parameters": {"test_size": 0},
    "model_training_parameters": {
        "n_estimators": 50,
        "max_depth": 3,
        "learning_rate": 0.08,
        "max_bin": 32,
        "n_jobs": 1,
    },
}


def rows(race: Race) -> Iterator[Row]:
    hours = max(1, round(HOURS * race.share))
    store, end = Path("store"), START + pd.Timedelta(hours=hours)
    files = [race.data / "majors" / f"{coin}_USDT_USDT-1m-futures.feather" for coin in COINS]
    pennant("import", store, *files)
    for coin, file in zip(COINS, files, strict=True):
        freqtrade.add_candles(coin, "1m", pd.read_feather(file))

    # In this calm fortnight the default threshold of 1% is hardly ever reached.
    for job, threshold, cold in (
        (f"Hourly refits, {len(COINS)} coins, {hours / 24:.3g} days, cold", 0.006, True),
        ("The same, another threshold", 0.0064, False),
    ):
        options = settings(
            "guard.enabled=false",
            "model.window=14d",
            f"rule.stop_profit={STOP_PROFIT}",
            f"rule.up_multiple={threshold / STOP_PROFIT}",
        )
        span = "--start", START.isoformat(), "--end", end.isoformat()
        ours, theirs = race.backtest(store, *span, *options, cold=cold), None
        if not race.alone:
            more = {"strategy": "Forecast", "freqaimodel": "XGBoostRegressor", "freqai": FREQAI}
            more |= {"timeframe": "1m", "threshold": threshold}
            theirs = freqtrade.backtest(race, "FreqAI", COINS, START, end, more, cold)
        yield job, ours, theirs
