"""What neutral and the portfolio of thirds earned on perpetuals, and what neutral finds in noise.

python -m benchmarks.neutral DATA [--parts wide,thirds,crash,shuffled,noise]
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import pennant
from benchmarks.real_data import RANGES, arguments, imported, run_parts, table
from benchmarks.strategies import PLAIN, doubts, print_record
from pennant.service.config.loading import ConfigSource
from pennant.strategy.data.simulated_hours import simulate_hours
from pennant.strategy.times import parse_range

NAMES = ["portfolio", "trend", "dip", "neutral"]
FORMS = {"XGBoost": {}, "plain": PLAIN}
CHOSEN_UNTIL, RECENT = "2024-01-01", "2022-01-01"
HEADINGS = ["A year", "Volatility", "Sharpe", "Drawdown", "From lows"]
SEEDS, SHUFFLES = 10, 5


def store(args, data):
    rates = [str(args.data / "rates"), "--funding"]
    return pennant.open_store(imported(args, data, rates).root)


def compare(data, span, names, settings):
    own = {"feed.market": "perpetual"} | settings
    return pennant.compare(data, *span, strategies=names, config=os.devnull, settings=own)


def figures(run):
    one = run.result.summary
    yield from (f"{one.yearly_return:+.1%}", f"{one.volatility:.1%}", f"{one.daily_sharpe:.2f}")
    yield from (f"{one.max_drawdown:.0%}", f"{one.max_drawdown_from_lows:.0%}")


def part(run, after="2000-01-01", until="2100-01-01"):
    """The Sharpe ratio, the return a year and the volatility of some of a run's days."""
    equity = run.equity["equity"]
    daily = equity[equity.index == equity.index.normalize()].pct_change().dropna()
    daily = daily[(daily.index > after) & (daily.index <= until)]
    yearly, volatility = (1 + daily).prod() ** (365 / len(daily)) - 1, daily.std() * 365**0.5
    return f"{daily.mean() * 365 / volatility:.2f}", f"{yearly:+.1%}", f"{volatility:.1%}"


def show_halves(data, runs):
    rows = [
        [form, *figures(run), part(run, until=CHOSEN_UNTIL)[0], part(run, CHOSEN_UNTIL)[0]]
        for form, run in runs.items()
    ]
    table([f"`neutral` on `{data}`", *HEADINGS, "Sharpe to 2023", "From 2024"], rows)


def wide(args):
    data, span = store(args, "perpetuals"), RANGES["perpetuals"]
    runs = {form: compare(data, span, ["neutral"], own)["neutral"] for form, own in FORMS.items()}
    show_halves("perpetuals", runs)
    table(
        ["On `perpetuals`", *runs], [*zip(*doubts([r.result for r in runs.values()]), strict=True)]
    )


def thirds(args):
    data, span = store(args, "perpetual-hours"), RANGES["perpetual-hours"]
    runs = {form: compare(data, span, NAMES, own) for form, own in FORMS.items()}
    show_halves("perpetual-hours", {form: found["neutral"] for form, found in runs.items()})
    shipped = runs["XGBoost"]
    runs["60/40, as spot"] = compare(data, span, NAMES[:1], {"feed.market": "spot"})
    rows = [
        [f"`{name}`", form, *figures(run), *part(run, RECENT)]
        for form, found in runs.items()
        for name, run in found.items()
    ]
    table(["Strategy", "Form", *HEADINGS, "From 2022: Sharpe", "A year", "Volatility"], rows)
    results = [run.result for run in shipped.values()]
    table(["Shipped", *NAMES], [*zip(*doubts(results), strict=True)])
    print(shipped["portfolio"].correlations.round(2), "\n\nFor service/records.py:")
    config = ConfigSource(Path(os.devnull), assignments=("feed.market=perpetual",)).load()
    for name, run in shipped.items():
        print_record(name, run, [], config)


def candles(args, data):
    files = sorted((args.data / data).glob("*.parquet"))
    return {file.name.partition("-")[0]: pd.read_parquet(file) for file in files}


def daily(frames):
    """All that neutral reads, and far quicker to go through many times."""
    each = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    return {
        s: one.resample("1D", on="time").agg(each).dropna().reset_index()
        for s, one in frames.items()
    }


def usual_funding(frames):
    """0.01% every eight hours, so that carry tells no coin from another."""
    spans = {
        s: (one["time"].min().ceil("8h"), one["time"].max() + pd.Timedelta("1D"))
        for s, one in frames.items()
    }
    return {
        symbol: pd.DataFrame({"time": pd.date_range(*span, freq="8h"), "rate": 1e-4})
        for symbol, span in spans.items()
    }


def crash(args):
    """The set has no funding, so it is assumed, and neutral ranks by prices alone."""
    frames, rows = candles(args, "crash"), []
    data = pennant.from_frames(frames, folder=args.stores / "crash", funding=usual_funding(frames))
    for form, own in FORMS.items():
        runs = compare(data, RANGES["crash"], NAMES, own | {"universe.min_age": "30d"})
        for name, run in runs.items():
            one = run.result.summary
            rows.append([f"`{name}`", form, f"{one.net_return:+.1%}", *[*figures(run)][-2:]])
    table(["On `crash`", "Form", "Net", "Drawdown", "From lows"], rows)


def shuffled(args):
    """At each payment's time, the rates are dealt out anew among the coins that had one."""
    frames, paid = candles(args, "perpetuals"), candles(args, "rates")
    rates = pd.concat({symbol: paid[symbol] for symbol in frames if symbol in paid})
    frames, sharpes = daily(frames), []
    for seed in range(SHUFFLES):
        times = rates["time"].dt.round("min").astype("int64")
        dealt, random = rates["rate"].to_numpy().copy(), np.random.default_rng(seed)
        dealt[np.argsort(times, kind="stable")] = dealt[
            np.lexsort([random.random(len(dealt)), times])
        ]
        funding = dict(iter(rates.assign(rate=dealt).groupby(level=0)))
        funding = {symbol: one.reset_index(drop=True) for symbol, one in funding.items()}
        data = pennant.from_frames(frames, folder=args.stores / "shuffled", funding=funding)
        run = compare(data, RANGES["perpetuals"], ["neutral"], PLAIN)["neutral"]
        sharpes.append(run.result.summary.daily_sharpe)
    found = (f"{pick(sharpes):.2f}" for pick in (np.mean, np.min, np.max))
    table(["Funding shuffled", "Mean Sharpe", "Lowest", "Highest"], [["plain", *found]])


def noise(args):
    found = {form: [] for form in FORMS}
    for seed in range(SEEDS):
        frames = daily(simulate_hours(*parse_range("2030-01-01", "2031-08-01"), seed=seed))
        data = pennant.from_frames(
            frames, folder=args.stores / "noise", funding=usual_funding(frames)
        )
        for form, own in FORMS.items():
            found[form].append(compare(data, ["2030-08-01"], ["neutral"], own)["neutral"].result)
    rows = []
    for form, results in found.items():
        net = np.array([result.summary.net_return for result in results])
        edges = sum("Luck is an unlikely cause" in result.verdict for result in results)
        rows.append([form, f"{net.mean():+.1%} ± {net.std(ddof=1) / SEEDS**0.5:.1%}", edges])
    table(["Simulated years", "Mean net ± its standard error", "Verdict finds an edge"], rows)


def main():
    parts = {one.__name__: one for one in (wide, thirds, crash, shuffled, noise)}
    run_parts(arguments(__doc__), parts)


if __name__ == "__main__":
    main()
