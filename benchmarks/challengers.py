"""Each challenger beside the shipped models, on real data, out of sample and after costs.

python -m benchmarks.challengers DATA [--parts forecasters,filter,agent] [--start A --end B]
"""

import os
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pennant
from benchmarks.real_data import RANGES, arguments, imported, run_parts, table
from pennant.arguments import read_setup
from pennant.challengers.agent.design import Trainee
from pennant.challengers.agent.options import Options
from pennant.challengers.agent.rule import Agent
from pennant.challengers.agent.training import train
from pennant.challengers.neural import Recurrent, SignalFilter
from pennant.strategy.forecasting.swing import SwingForecaster
from pennant.strategy.forecasting.volatility import VolatilityForecaster
from pennant.strategy.times import format_duration

TESTED = "2022-01-01", RANGES["hours"][1]
"""No challenger's settings were chosen on these years."""
CONFIG = Path(__file__).parents[1] / "examples" / "neural.yaml"
# In this process and with nothing cached, so that all training is done, and can be timed.
AFRESH = {"compute": {"workers": 1, "cache_megabytes": 0}}
FIGURES = ["Net", "Sharpe (95% interval)", "Drawdown", "Trades", "Win rate"]
RECIPES = {
    "XGBoost": ("swing", SwingForecaster),
    "volatility rule": ("volatility", VolatilityForecaster),
    "LSTM": ("recurrent", Recurrent),
}
FILTER_SEEDS = 1, 2, 3
AGENTS = {
    "PPO, trades": ({"algorithm": "ppo", "actions": "trades"}, {"sizing.band": 0}),
    "A2C, weights": ({"algorithm": "a2c", "actions": "weights"}, {}),
}
AGENT_STEPS = 50_000


def compare(args, names, settings):
    data = pennant.open_store(imported(args, "hours").root)
    return pennant.compare(
        data, args.start, args.end, strategies=names, config=CONFIG, settings=AFRESH | settings
    )


@contextmanager
def training(forecaster):
    """The CPU seconds of its builds, with their features: by the model's horizon."""
    seconds, build = Counter(), forecaster.build

    def timed(self, history, at):
        began = time.thread_time()
        model = build(self, history, at)
        seconds[format_duration(history.settings.model.horizon)] += time.thread_time() - began
        return model

    with patch.object(forecaster, "build", timed):
        yield seconds


def figures(run):
    """The cells under `FIGURES`."""
    if "No verdict" in run.verdict:
        raise SystemExit(run.verdict)
    summary, tests = run.result.summary, run.result.robustness
    sharpe = "" if summary.daily_sharpe is None else f"{summary.daily_sharpe:.2f}"
    if tests and tests.sharpe:
        sharpe += f" ({tests.sharpe.low:.2f} to {tests.sharpe.high:.2f})"
    wins = "" if summary.win_rate is None else f"{summary.win_rate:.1%}"
    net, drawdown = f"{summary.net_return:+.1%}", f"{summary.max_drawdown:.1%}"
    return [net, sharpe, drawdown, f"{summary.trades:,}", wins]


def lead(run, other):
    """By how many standard errors its mean daily return is above the other's."""
    own, theirs = (one.equity["equity"].resample("1D").last().pct_change() for one in (run, other))
    gains = (own - theirs).dropna()
    return f"{gains.mean() / gains.sem():+.1f}" if gains.any() else ""


def forecasters(args):
    """The shipped strategies, with each model in turn behind them."""
    names, runs, seconds = ["trend", "dip", "portfolio"], {}, {}
    for model, (recipe, forecaster) in RECIPES.items():
        with training(forecaster) as seconds[model]:
            runs[model] = compare(args, names, {"model.recipe": recipe})
    rows = []
    for name in names:
        for model in RECIPES:
            run, spent, skill = runs[model][name], seconds[model].total(), ""
            if name != "portfolio":
                spent = seconds[model][run.result.settings["model"]["horizon"]]
                scores = (run.result.skill[label].model for label in ("max_up", "max_drop"))
                skill = " / ".join(f"{score.r2:.3f}" for score in scores)
            ahead = lead(run, runs["XGBoost"][name])
            rows.append([f"`{name}`", model, *figures(run), ahead, skill, f"{spent:.0f}"])
    if btc := run.result.benchmarks.btc:
        held = f"{btc.net_return:+.1%}", f"{btc.daily_sharpe:.2f}", f"{btc.max_drawdown:.1%}"
        rows.append(["holding BTC", "", *held, *[""] * 5])
    more = ["Lead over XGBoost, t", "R², rise / drop", "Training, CPU s"]
    table(["Strategy", "Model", *FIGURES, *more], rows)


def neural_filter(args):
    plain = compare(args, ["crossing"], {})["crossing"]
    rows = [["no filter", "", *figures(plain), "", ""]]
    forms = [("entries and exits", seed, {}) for seed in FILTER_SEEDS]
    forms += [("entries", 1, {"exits": False}), ("exits", 1, {"entries": False})]
    for form, seed, options in forms:
        with training(SignalFilter) as seconds:
            run = compare(args, ["filtered"], {"model.seed": seed, "rule.options": options})
        run = run["filtered"]
        rows.append([form, seed, *figures(run), lead(run, plain), f"{seconds.total():.0f}"])
    table(
        ["Crossover, filtering", "Seed", *FIGURES, "Lead over no filter, t", "Training, CPU s"],
        rows,
    )


def agent(args):
    """Trained once, on all that came before the range, with each seed then an ordinary backtest."""
    data, rows = pennant.open_store(imported(args, "hours").root), []
    setup = {"symbols": ["BTCUSDT"], "config": os.devnull}
    settings = {"data": {"bar": "4h", "stale_after": "8h"}, "guard.enabled": False}
    config = read_setup(setup | {"settings": settings}, ["threshold"], rule=Trainee())
    span = RANGES["hours"][0], args.end
    for name, (choices, sizing) in AGENTS.items():
        options = Options(steps=AGENT_STEPS, held_out=args.start, **choices)
        with TemporaryDirectory() as folder:
            trained = train(data, config, span, options, Path(folder))
            for seed, file in enumerate(trained.files):
                terms = {"rule": Agent(file=file), "settings": settings | sizing}
                run = pennant.backtest(data, args.start, args.end, **setup, **terms)
                label = f"{seed}{' (chosen)' * (seed == trained.chosen)}"
                more = f"{run.result.summary.costs_paid:.1%}", f"{trained.validations[seed]:+.1%}"
                rows.append(
                    [name, label, *figures(run), *more, f"{trained.seconds / options.seeds:.0f}"]
                )
    btc = run.result.benchmarks.buy_and_hold
    held = f"{btc.net_return:+.1%}", f"{btc.daily_sharpe:.2f}", f"{btc.max_drawdown:.1%}"
    rows.append(["holding BTC", "", *held, *[""] * 5])
    table(["Agent on BTC", "Seed", *FIGURES, "Costs", "Validation", "Training, CPU s"], rows)


PARTS = {"forecasters": forecasters, "filter": neural_filter, "agent": agent}
"""Each prints its own table."""


def main():
    parser = arguments(__doc__)
    parser.add_argument("--start", default=TESTED[0])
    parser.add_argument("--end", default=TESTED[1])
    run_parts(parser, PARTS)


if __name__ == "__main__":
    main()
