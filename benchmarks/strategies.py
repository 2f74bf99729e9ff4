"""What trend, dip and their portfolio earned on real data, and what they find in noise.

python -m benchmarks.strategies DATA [--parts real,no-bids,crash,...] [--picture F.png]
"""

import json
import os
import textwrap
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

import pennant
from benchmarks.real_data import RANGES, arguments, imported, run_parts, table
from pennant.service.config.loading import ConfigSource
from pennant.service.records import STRETCH_DAYS, STRETCH_LEVELS, digest
from pennant.strategy.data.simulated_hours import simulate_hours
from pennant.strategy.times import parse_range

NAMES = ["portfolio", "trend", "dip"]
CHOSEN_UNTIL = "2022-01-01"
PLAIN = {"rule.options.model": False}
WIDE_TRIANGLE = {
    "exit.kind": "triangle",
    "rule": {"stop_profit": 0.05, "stop_loss": 0.4, "apex": "2h"},
}
NO_BIDS = {"strategies.dip.capital": 0}
SEEDS = 20


def compare(args, data, names, settings=None):
    store = pennant.open_store(imported(args, data).root)
    return pennant.compare(
        store, *RANGES[data], strategies=names, config=os.devnull, settings=settings
    )


def real(args):
    runs = {
        (data, form): compare(args, data, NAMES, settings)
        for data in ("hours", "hours-recent", "five-minutes")
        for form, settings in {"XGBoost": None, "plain": PLAIN}.items()
    }
    rows = []
    for (data, form), found in runs.items():
        rows += [[f"`{data}`", f"`{name}`", form, *figures(run)] for name, run in found.items()]
        if form == "plain" and (btc := found["portfolio"].result.benchmarks.btc):
            held = f"{btc.net_return:+.0%}", f"{btc.daily_sharpe:.2f}", f"{btc.max_drawdown:.0%}"
            rows.append([f"`{data}`", "holding BTC", "", *held, "", ""])
    table(["Data", "Strategy", "Form", "Net", "Sharpe", "Drawdown", "From lows", "Trades"], rows)
    table(
        ["Sharpe on `hours`", "Form", "Chosen on: to 2021", "Confirmed on: 2022 and 2023"],
        [
            [f"`{name}`", form, *halves(runs["hours", form][name])]
            for name in NAMES
            for form in ("XGBoost", "plain")
        ],
    )
    long = runs["hours", "XGBoost"]
    results = [run.result for run in long.values()]
    table(
        ["Year", *(f"`{name}`" for name in NAMES), "BTC"],
        [
            [years[0].year, *(f"{one.net_return:+.0%}" for one in years), f"{years[0].btc:+.0%}"]
            for years in zip(*(result.years for result in results), strict=True)
        ],
    )
    table(["On `hours`", *(f"`{name}`" for name in NAMES)], [*zip(*doubts(results), strict=True)])
    for result in results:
        print(result.strategy, *(f"{k}={v:.4g}" for k, v in result.summary if isinstance(v, float)))
    show_coverage({"hours": long["portfolio"]})
    for run in long.values():
        print(run.verdict, "\n")
    if args.picture:
        draw(long["portfolio"].result, args.picture)


def records(args):
    """Print the entries of service/records.py."""
    config = ConfigSource(Path(os.devnull)).load()
    long, *later = (compare(args, data, NAMES) for data in ("hours", "hours-recent"))
    for name, run in long.items():
        print_record(name, run, [runs[name] for runs in later], config)


def print_record(name, run, later, config):
    result, summary = run.result, run.result.summary

    def past(start, end, *returns):
        return f"{start:%F}", f"{end:%F}", *(one and round(one, 4) for one in returns)

    def year(one):
        first, after = (datetime(one.year + n, 1, 1, tzinfo=UTC) for n in (0, 1))
        return past(max(first, result.start), min(after, result.end), one.net_return, one.btc)

    def whole(one):
        return past(one.start, one.end, one.summary.net_return, one.benchmarks.btc.net_return)

    equity = run.equity["equity"]
    returns = (equity / equity.shift(freq=f"{days}D") - 1 for days in STRETCH_DAYS)
    record = {
        "net_return": summary.net_return,
        "sharpe": summary.daily_sharpe,
        "max_drawdown_from_lows": summary.max_drawdown_from_lows,
        "btc_return": result.benchmarks.btc.net_return,
        "yearly_return": summary.yearly_return,
        "volatility": summary.volatility,
        "longest_underwater_days": summary.longest_underwater_days,
        "recent_yearly_return": result.recent and result.recent.yearly_return,
    }
    record = {key: value and round(value, 4) for key, value in record.items()} | {
        "start": f"{result.start:%FT%TZ}",
        "end": f"{result.end:%FT%TZ}",
        "market": config.feed.market,
        "settings_digest": digest(config, name),
        "years": [year(one) for one in result.years],
        "later": [whole(one.result) for one in later],
        "stretches": np.transpose([r.quantile(STRETCH_LEVELS) for r in returns]).round(4).tolist(),
    }
    # A line may break after a comma, and not after a colon.
    text = f'"{name}": {json.dumps(record)},'.replace(": ", ":\0").replace("null", "None")
    indents = {"initial_indent": " " * 4, "subsequent_indent": " " * 8}
    print(textwrap.fill(text, 100, break_on_hyphens=False, **indents).replace("\0", " "))


def figures(run):
    summary = run.result.summary
    yield from (f"{summary.net_return:+.0%}", f"{summary.daily_sharpe:.2f}")
    yield from (f"{summary.max_drawdown:.0%}", f"{summary.max_drawdown_from_lows:.0%}")
    yield f"{summary.trades:,}"


def halves(run):
    equity = run.equity["equity"]
    daily = equity[equity.index == equity.index.normalize()].pct_change().dropna()
    for part in (daily[daily.index <= CHOSEN_UNTIL], daily[daily.index > CHOSEN_UNTIL]):
        yield f"{part.mean() / part.std() * 365**0.5:.2f}"


def doubts(results):
    """Columns of the table, its headings first."""
    stresses = [f"With {one.name}: net, Sharpe" for one in results[0].robustness.stresses]
    yield ["Sharpe, 95% interval", "Alpha a year", "Net without the best ten days", *stresses]
    for tests in (result.robustness for result in results):
        yield [
            f"{tests.sharpe.low:.2f} to {tests.sharpe.high:.2f}",
            f"{tests.alpha.low:+.0%} to {tests.alpha.high:+.0%}",
            f"{tests.without_best_days:+.0%}",
            *(f"{one.net_return:+.0%}, {one.daily_sharpe:.2f}" for one in tests.stresses),
        ]


def capacity(args):
    """Each estimate, and the share of a tiny account's profit that a run of that size keeps."""

    def summaries(data, names, size):
        runs = compare(args, data, names, {"account.size": size})
        return {name: run.result.summary for name, run in runs.items()}

    rows = []
    for data in ("hours", "hours-recent", "five-minutes"):
        for name, tiny in summaries(data, NAMES, 0.001).items():
            if tiny.capacity:
                kept = summaries(data, [name], tiny.capacity)[name].net_return / tiny.net_return
                rows.append([f"`{data}`", f"`{name}`", f"{tiny.capacity:,.0f}", f"{kept:.0%}"])
    table(["Data", "Strategy", "Capacity", "Profit kept at that size"], rows)


def no_bids(args):
    """What a client of /signals earns if it rests no bids, and so leaves dip's share in cash."""
    rows = []
    for data in ("hours", "hours-recent"):
        for client, settings in {"Rests them": None, "Rests none": NO_BIDS}.items():
            run = compare(args, data, ["portfolio"], settings)["portfolio"]
            rows.append([f"`{data}`", client, *figures(run)])
    table(["Data", "Bids", "Net", "Sharpe", "Drawdown", "From lows", "Trades"], rows)


def crash(args):
    """The data begins only five weeks before the range, so no coin has the usual age."""
    rows = []
    for form, settings in {"XGBoost": {}, "plain": PLAIN}.items():
        runs = compare(args, "crash", NAMES, settings | {"universe.min_age": "30d"})
        for name, run in runs.items():
            one, hour = run.result.summary, run.equity["low"].idxmin()
            falls = f"{one.max_drawdown:.0%}", f"{one.max_drawdown_from_lows:.0%}"
            rows.append([f"`{name}`", form, f"{one.net_return:+.1%}", *falls, one.trades, hour])
    table(
        ["On `crash`", "Form", "Net", "Drawdown", "From lows", "Trades", "Lowest bar's end"], rows
    )


def exits(args):
    """The triangle's lines grow with the bid's depth: +0.5 and -4 times it."""
    rows = []
    for data in ("hours", "five-minutes"):
        for name, settings in {"the clock": None, "a wide triangle": WIDE_TRIANGLE}.items():
            run = compare(args, data, ["dip"], settings)["dip"]
            rows.append([f"`{data}`", name, *figures(run)])
            if data == "hours":
                print(f"Sharpe with {name}, chosen on and confirmed on:", *halves(run))
    table(["Data", "`dip`, sold by", "Net", "Sharpe", "Drawdown", "From lows", "Trades"], rows)


def coverage(args):
    show_coverage({"year": compare(args, "year", ["threshold"])["threshold"]})


def show_coverage(runs):
    def shares(found):
        return " / ".join(f"{share * 100:.1f}" for share in found)

    rows = [
        [f"`{data}`", one.horizon, one.label, *map(shares, thirds)]
        for data, run in runs.items()
        for one in run.result.coverage
        for thirds in [(one.overall, one.calm_months, one.wild_months)]
    ]
    table(["Data", "Horizon", "Label", "All months", "Calm third", "Wild third"], rows)


def noise(args):
    found = {name: [] for name in NAMES[1:]}
    for seed in range(SEEDS):
        frames = simulate_hours(*parse_range("2030-01-01", "2031-05-01"), seed=seed)
        data = pennant.from_frames(frames, folder=args.stores / "noise")
        runs = pennant.compare(data, "2030-05-01", strategies=list(found), config=os.devnull)
        for name, run in runs.items():
            found[name].append(run.result)
            print(seed, name, run.verdict, flush=True)
    rows = []
    for name, results in found.items():
        net = np.array([result.summary.net_return for result in results])
        sharpes = [result.robustness.sharpe for result in results]
        rows.append(
            [
                f"`{name}`",
                f"{np.mean([result.summary.trades for result in results]):.0f}",
                f"{net.mean():+.1%} ± {net.std(ddof=1) / SEEDS**0.5:.1%}",
                sum(one is not None and one.low > 0 for one in sharpes),
                sum("Luck is an unlikely cause" in result.verdict for result in results),
            ]
        )
    counts = "Sharpe interval above zero", "Verdict finds an edge"
    table(["Simulated", "Mean trades", "Mean net ± its standard error", *counts], rows)


def draw(result, path):
    from matplotlib import pyplot, ticker

    figure, (top, bottom) = pyplot.subplots(
        2, sharex=True, height_ratios=(2, 1), figsize=(9, 4.4), layout="constrained"
    )
    curves = result.equity
    for name, curve, colour in (
        ("Holding BTC", curves.btc, "#d98a1f"),
        ("Pennant's portfolio", curves.strategy, "#1f62c4"),
    ):
        top.semilogy(curves.times, curve.worth, colour, label=name, linewidth=1.3)
        bottom.fill_between(curves.times, -np.abs(curve.drawdown), color=colour, alpha=0.6, lw=0)
    top.set(ylabel="Equity (log scale)", title="Backtest after costs, on Binance's hourly candles")
    top.set_yticks([0.25, 0.5, 1, 2, 4], ["0.25", "0.5", "1", "2", "4"])
    top.minorticks_off()
    top.legend(frameon=False)
    bottom.set(ylabel="Drawdown")
    bottom.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    for axes in (top, bottom):
        axes.margins(x=0)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def main():
    parts = {"real": real, "no-bids": no_bids, "crash": crash, "exits": exits}
    parts |= {"records": records, "capacity": capacity, "coverage": coverage, "noise": noise}
    parser = arguments(__doc__)
    parser.add_argument("--picture", type=Path, help="draw the portfolio here; needs matplotlib")
    run_parts(parser, parts)


if __name__ == "__main__":
    main()
