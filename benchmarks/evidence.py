"""Forecast skill and returns at the default settings, on real and on simulated markets.

python -m benchmarks.evidence DATA [--parts real,gates,simulated]
"""

import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import pennant
from benchmarks.real_data import RANGES, SPLIT, arguments, imported, run_parts, table
from pennant.service.backtests.choice import Choice
from pennant.service.backtests.run import Workbench
from pennant.service.config.loading import ConfigSource
from pennant.strategy.data.simulation import simulate
from pennant.strategy.times import DAY, iso, parse_range, parse_time

SEEDS = 20
EDGES = (0.0, 1.5, 3.0)
WARM_UP_DAYS, SIMULATED_DAYS = 16, 10


def run(store, span, *assignments, preset=None):
    config = ConfigSource(Path(os.devnull), preset, assignments, ("threshold",)).load()
    bench = Workbench.of(store, config.compute)
    (outcome,) = (
        Choice.of(config, ["threshold"]).run(bench, config.symbols, *parse_range(*span)).values()
    )
    return outcome.result


def real(args):
    start, end = RANGES["year"]
    year = imported(args, "year")
    funding = [str(args.data / "funding"), "--series", "funding", "--column", "open"]
    funding += ["--delay", "5min", "--stamp", "known"]
    results = {
        "`year`": run(year, (start, end)),
        "`year`, first 8 months (chosen on)": run(year, (start, SPLIT)),
        "`year`, last 4 months": run(year, (SPLIT, end)),
        "`majors`": run(imported(args, "majors"), RANGES["majors"]),
        "`majors` with funding": run(imported(args, "majors+funding", funding), RANGES["majors"]),
        "`alts`": run(imported(args, "alts"), RANGES["alts"]),
    }
    table(
        ["Data", "R² max_up", "R² max_drop", "Rank corr. max_up", "max_drop", "direction"],
        [[name, *skill(result)] for name, result in results.items()],
    )
    table(
        [
            *("Data", "Guarded: trades", "net", "drawdown", "Bare: trades", "net"),
            *("mean gross trade", "mean net trade (95%)", "Random: mean net trade", "Buy and hold"),
        ],
        [[name, *returns(result)] for name, result in results.items()],
    )
    share = results["`majors` with funding"].importance.get("side_funding", 0)
    print(f"Funding's share of the trees' gain: {share:.1%}")
    leading = list(results["`year`"].importance.items())[:6]
    print("Leading on `year`:", ", ".join(f"{name} {gain:.0%}" for name, gain in leading), "\n")


def skill(result):
    scores = result.skill
    for label in ("max_up", "max_drop"):
        yield f"{scores[label].model.r2:.3f} ({scores[label].volatility_rule.r2:.3f})"
    for one in scores.values():
        yield f"{one.model.rank_correlation:.3f} ({one.volatility_rule.rank_correlation:.3f})"


def returns(result):
    guarded, bare, others = result.summary, result.bare, result.benchmarks
    interval = " to ".join(f"{end * 1e4:+.0f}" for end in bare.mean_trade_interval or ())
    yield from (guarded.trades, f"{guarded.net_return:+.1%}", f"{guarded.max_drawdown:.1%}")
    yield from (bare.trades, f"{bare.net_return:+.1%}", f"{bare.mean_gross_trade * 1e4:+.1f} bp")
    yield f"{bare.mean_trade * 1e4:+.0f} bp ({interval})"
    yield f"{others.random_entries.mean_trade * 1e4:+.0f} bp"
    yield f"{others.buy_and_hold.net_return:+.1%}"


def gates(args):
    year, majors = imported(args, "year"), imported(args, "majors")
    alone = ("guard.check_record=false", "cooldown.enabled=false")
    rows = []
    for name, assignments in {
        "cooldown alone": ("guard.check_record=false",),
        "filter over the threshold rule": (*alone, "filter.enabled=true"),
        "filter over the crossover": (*alone, "filter.enabled=true", "rule.entry=crossover"),
    }.items():
        result = run(year, RANGES["year"], *assignments)
        rows.append(
            [name, *(cell for book in (result.bare, result.summary) for cell in brief(book))]
        )
    columns = ["trades", "win rate", "mean net trade"]
    table(["On `year`", f"Without: {columns[0]}", *columns[1:], "With: trades", *columns[1:]], rows)

    five = "symbols=BTCUSDT,ETHUSDT,SOLUSDT,XRPUSDT,BNBUSDT"
    for name, result in {
        "--preset spo, 3 days": run(majors, ("2025-05-20", "2025-05-23"), preset="spo"),
        "default recipe, 5 coins": run(
            majors, RANGES["majors"], five, "spo.enabled=true", "guard.enabled=false"
        ),
    }.items():
        print(
            f"SPO+ on `majors`, {name}: open for {result.gates.spo_open_rate:.1%} of forecasts; "
            f"{result.summary.trades} trades, {result.summary.net_return:+.1%}; R² and more:",
            *skill(result),
        )
    print(flush=True)


def brief(summary):
    if summary.mean_trade is None:
        return 0, "", ""
    return summary.trades, f"{summary.win_rate:.1%}", f"{summary.mean_trade * 1e4:+.0f} bp"


def simulated(args):
    rows = []
    with ProcessPoolExecutor() as pool:
        for edge in EDGES:
            runs = list(pool.map(one_seed, [edge] * SEEDS, range(SEEDS)))
            guarded, bare, trades, bare_trades = np.mean(runs, axis=0)
            figures = f"{bare:+.1%}", f"{trades:.1f}", f"{guarded:+.2%}", f"{guarded / bare:.1%}"
            rows.append([edge, f"{bare_trades:.0f}", *figures])
    headings = ["Simulated edge", "Bare: trades", "net", "Guarded: trades", "net", "Guarded / bare"]
    table(headings, rows)


def one_seed(edge, seed):
    first = parse_time("2030-01-01")
    start = first + WARM_UP_DAYS * DAY
    end = start + SIMULATED_DAYS * DAY
    ticks = simulate(first, end, edge=edge, seed=seed)
    setup = {"config": os.devnull, "settings": {"compute.workers": 1}}
    result = pennant.backtest(ticks, iso(start), iso(end), strategy="threshold", **setup).result
    guarded, bare = result.summary, result.bare
    return guarded.net_return, bare.net_return, guarded.trades, bare.trades


def main():
    parts = {"real": real, "gates": gates, "simulated": simulated}
    run_parts(arguments(__doc__), parts)


if __name__ == "__main__":
    main()
