"""`pennant train`."""

import argparse
import shlex
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from pennant.challengers.agent.design import NAME, Trainee
from pennant.challengers.agent.findings import Findings, Row
from pennant.challengers.agent.options import Options
from pennant.data import open_store
from pennant.service.config.keys import checked
from pennant.service.config.schema import Config
from pennant.service.progress import chatter_to_stderr, progress_bar
from pennant.strategy.descriptions import descriptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--start", required=True, help="first decision, like 2025-05-20 (UTC)")
    parser.add_argument("--end", required=True, help="the held-out period stops before this")
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("agent"),
        metavar="DIR",
        help="folder for the agents, checkpoints and TensorBoard logs (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    for name, field in reversed(Options.model_fields.items()):
        flag, story = f"--{name.replace('_', '-')}", descriptions(Options)[name]
        if field.default is False:
            parser.add_argument(flag, action="store_true", help=story)
        elif field.default == ():
            parser.add_argument(
                flag, type=lambda names: names.split(","), metavar="A,B", help=story
            )
        else:
            default = "" if field.default is None else f" (default: {field.default})"
            parser.add_argument(flag, metavar="X", help=f"{story}{default}")
    parser.set_defaults(own_rule=Trainee())
    parser.epilog = "It downloads nothing. Run the same command again to resume."


def run(args: argparse.Namespace, config: Config) -> None:
    given = {name: getattr(args, name) for name in Options.model_fields}
    options = checked(Options, {name: one for name, one in given.items() if one is not None})
    data = open_store(args.data)
    config = data.fitted(config)
    from pennant.challengers.agent.training import judge, train  # torch takes seconds to load.

    with chatter_to_stderr(), progress_bar() as progress:
        trained = train(data, config, (args.start, args.end), options, args.output, progress)
        findings = judge(data, config, trained, progress)
    if args.json:
        print(findings.model_dump_json())
    else:
        _print_findings(findings, args)


def _print_findings(findings: Findings, args: argparse.Namespace) -> None:
    console, (start, end) = Console(markup=False, highlight=False), findings.held_out
    terms = ", ".join(f"{name} {value:.3g}" for name, value in findings.hyperparameters)
    console.print(
        f"Trained on {', '.join(findings.symbols)} from {findings.training[0][0]} to {start}, "
        f"in {findings.seconds:,.0f} s of CPU time\nWith {terms}\nHeld out {start} to {end}\n",
        style="dim",
    )
    console.print(
        f"Seed {findings.chosen} validated best. Held out: {findings.verdict}", style="bold"
    )
    headings = "Validation", "Held out", "Sharpe", "Drawdown", "Costs", "Trades"
    table = Table("", *(Column(one, justify="right") for one in headings), box=box.SIMPLE_HEAD)
    for number, seed in enumerate(findings.seeds):
        table.add_row(f"seed {number}", f"{seed.validation:+.1%}", *_cells(seed.held_out))
    others = findings.cash, findings.buy_and_hold, findings.portfolio
    for name, row in zip(("doing nothing", "holding", "portfolio"), others, strict=True):
        if row:
            table.add_row(name, "", *_cells(row))
    console.print(table)
    for note in findings.notes:
        console.print(note)
    words = "--config", args.output / "config.yaml", "--data", args.data, "--strategy", NAME
    print(f"To run it: pennant backtest {shlex.join(map(str, words))} --start {start} --end {end}")


def _cells(row: Row) -> list[str]:
    figures = row.net_return, row.daily_sharpe, row.max_drawdown, row.costs_paid, row.trades
    forms = "+.1%", ".2f", ".1%", ".1%", ","
    return ["-" if one is None else format(one, f) for one, f in zip(figures, forms, strict=True)]
