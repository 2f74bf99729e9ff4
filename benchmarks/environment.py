"""Steps a second of the Gymnasium environment, beside gym-trading-env's on the same candles.

    python -m venv peer && peer/bin/pip install gym-trading-env
    python -m benchmarks.environment STORE peer/bin/python [--profile]

Both come from `gymnasium.make`, show 24 bars of four columns and the account, pay a fee of 0.1%,
and go all in or all out at the same bars. The figure is the best of three episodes, in CPU time.
The peer's Python runs this file too, so each side imports its own libraries where it needs them.
"""

import argparse
import cProfile
import json
import pstats
import subprocess
import sys
import tempfile
import time

import gymnasium
import numpy as np
import pandas as pd

SYMBOL, SPAN, WINDOW, FEE = "BTCUSDT", ("2022-01-01", "2023-01-01"), 24, 0.001
STEPS, REPEATS = 8000, 3
# The chance of a trade at each bar.
PACES = {"Holds throughout": 0, "Trades once a day": 1 / 24, "Trades every other bar": 0.5}


def invested(pace):
    return (1 + np.cumsum(np.random.default_rng(0).random(STEPS) < pace)) % 2


def episode(env, actions):
    """Steps a second."""
    env.reset(seed=0)
    began = time.process_time()
    for action in actions:
        env.step(action)
    return len(actions) / (time.process_time() - began)


def time_the_peer(file):
    import gym_trading_env  # noqa: F401

    candles = pd.read_csv(file, index_col=0, parse_dates=True)
    features = {
        "feature_return": candles.close.pct_change(),
        "feature_high": candles.high / candles.close,
        "feature_low": candles.low / candles.close,
        "feature_volume": candles.volume / candles.volume.rolling(WINDOW).median(),
    }
    frame = candles.assign(**features).dropna()
    terms = {"windows": WINDOW, "trading_fees": FEE, "initial_position": 0, "verbose": 0}
    env = gymnasium.make("TradingEnv", df=frame, positions=[0, 1], **terms)
    print(json.dumps([episode(env, invested(pace).tolist()) for pace in PACES.values()]))


def trades(pace):
    """Buy with all the cash, sell all, or hold."""
    return np.array([0, 10, 20])[np.diff(invested(pace), prepend=0)].tolist()


def main():
    import pennant
    from benchmarks.real_data import table

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", help=f"holds hourly candles of {SYMBOL} in 2022")
    parser.add_argument("peer", help="a Python that has gym-trading-env")
    parser.add_argument("--profile", action="store_true", help="show where a step's time goes")
    args = parser.parse_args()
    data, settings = pennant.open_store(args.store), {"data.bar": "1h", "costs.fee": FEE}
    terms = {"symbols": [SYMBOL], "window": WINDOW, "settings": settings}
    env = gymnasium.make("pennant:Trading-v0", data=data, start=SPAN[0], end=SPAN[1], **terms)
    ours, theirs = [], []
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        candles = data.bars(SYMBOL, *SPAN, bar="1h")
        candles[["open", "high", "low", "close", "volume"]].tz_localize(None).to_csv(file.name)
        for _ in range(REPEATS):
            ours.append([episode(env, trades(pace)) for pace in PACES.values()])
            words = args.peer, "-P", __file__, "--as-peer", file.name
            theirs.append(json.loads(subprocess.check_output(words)))
    best = zip(PACES, np.max(ours, axis=0), np.max(theirs, axis=0), strict=True)
    rows = [[name, f"{a:,.0f}", f"{b:,.0f}", f"{a / b:.2f}"] for name, a, b in best]
    table(["The agent", "Pennant", "gym-trading-env", "Ratio"], rows)
    for name, pace in PACES.items() if args.profile else ():
        print(name)
        with cProfile.Profile(time.process_time) as profile:
            episode(env, trades(pace))
        pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(20)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as-peer"]:
        time_the_peer(sys.argv[2])
    else:
        main()
