"""`pennant tune`."""

import argparse
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain, count
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from pennant.service.cli.chatter import chatter_to_stderr
from pennant.service.config.keys import checked, merged
from pennant.service.config.schema import Config
from pennant.service.config.template import render_config
from pennant.service.feeds.download import fetch_missing
from pennant.service.history import StoredHistory, choose_symbols
from pennant.service.progress import progress_bar
from pennant.service.store import Store
from pennant.service.tuning.findings import Candidate, TuneResult
from pennant.service.tuning.run import run_tuning
from pennant.strategy.errors import PennantError
from pennant.strategy.parts import Strategy
from pennant.strategy.settings import PORTFOLIO, THRESHOLD
from pennant.strategy.times import from_datetime, iso, parse_range
from pennant.strategy.tuning.verdict import CONFIDENCE, format_confidence


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--start", required=True, help="first decision, like 2025-05-20 (UTC)")
    parser.add_argument("--end", required=True, help="the held-out period stops before this")
    parser.add_argument(
        "--strategy", action="append", default=[], metavar="NAME", help="default: threshold"
    )
    parser.add_argument("--trials", metavar="N", help="short for --set tune.trials=N")
    parser.add_argument(
        "--output",
        type=Path,
        metavar="F.yaml",
        help="a new file for the winner's config (default: tuned.yaml, or the next free number)",
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.epilog = "It searches tune.ranges of the config. Run the same command again to resume."


def run(args: argparse.Namespace, config: Config) -> None:
    start, end = parse_range(args.start, args.end)
    if args.trials is not None:
        config = args.source.load({"tune.trials": args.trials})
    name, *others = args.source.strategies or [THRESHOLD]
    if others or name == PORTFOLIO:
        raise PennantError("tune searches one strategy at a time; name one that is not portfolio")
    settings = config.settings_of(name)
    if args.output and args.output.exists():
        raise PennantError(f"{args.output} already exists; name a new file with --output")
    if args.output and not args.output.parent.is_dir():
        raise PennantError(f"cannot write {args.output}; name a file in a folder that exists")
    store = Store(args.data)
    strategies = [Strategy.of(settings, name)]
    symbols = choose_symbols(StoredHistory(store), config.symbols, strategies)
    with chatter_to_stderr(), progress_bar() as progress:
        fetch_missing(config.feed, store, strategies, symbols, start, end, progress)
        findings = run_tuning(
            store, symbols, settings, config.compute, config.tune, start, end, progress, name
        )
    if findings.winner:
        # A series that is imported later must not change what was tuned.
        series = [use.name for use in findings.side_series]
        changes: dict[str, Any] = {**findings.winner.values, "model.side_series": series}
        own = name != THRESHOLD or config.strategies[name].model_extra
        changes = {"symbols": symbols, **({f"strategies.{name}": changes} if own else changes)}
        text = render_config(checked(Config, merged(config.model_dump(), changes)))
        # A webhook's URL can hold a secret.
        path = _new_file(args.output or Path("tuned.yaml"), private=bool(config.signals.webhooks))
        path.write_text(_heading(findings) + text, encoding="utf-8")
        findings.config = str(path)
    if args.json:
        print(findings.model_dump_json())
    else:
        _print(findings)


def _heading(findings: TuneResult) -> str:
    """The verdict travels with the file."""
    span = _span(findings.intervals[0][0], findings.held_out[1])
    lines = textwrap.wrap(f"Written by `pennant tune` for {span}. {findings.verdict}", 96)
    return "".join(f"# {line}\n" for line in lines) + "\n"


def _new_file(wanted: Path, private: bool) -> Path:
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in count(2))
    for path in chain([wanted], numbered):
        with suppress(FileExistsError):
            path.touch(0o600 if private else 0o666, exist_ok=False)
            break
    return path


def _print(findings: TuneResult) -> None:
    console = Console(markup=False, highlight=False)
    searched = _span(findings.intervals[0][0], findings.intervals[-1][1])
    console.print(
        f"Searched {searched}  {', '.join(findings.symbols)}\n"
        f"Held out {_span(*findings.held_out)}\n",
        style="dim",
    )
    console.print(findings.verdict + "\n", style="bold")
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, caption=" ")
    for heading in ("Current", "Winner") if findings.winner else ("Current",):
        table.add_column(heading, justify="right")
    for name, *cells in _rows(findings):
        table.add_row(name, *cells, style="" if cells else "bold")
    console.print(table)
    for line in _details(findings):
        console.print(line)


def _rows(findings: TuneResult) -> Iterator[tuple[str, ...]]:
    both = [one for one in (findings.current, findings.winner) if one]

    def row(name: str, show: Callable[[Candidate], object]) -> tuple[str, ...]:
        return f"  {name}", *(str(show(one)) for one in both)

    yield ("Settings",)
    for key in findings.current.values:
        yield f"  {key}", *(str(one.values[key]) for one in both)
    yield (f"Search, {'guarded' if findings.scored == 'guarded' else 'bare rule'}",)
    yield row("Net return", lambda one: f"{one.search.net_return:+.2%}")
    yield row("Trades by interval", lambda one: " ".join(map(str, one.search.trades)))
    yield row("Score", lambda one: f"{one.search.score:.2f}")
    yield ("Held out, bare rule",)
    yield row("Net return", lambda one: f"{one.held_out_bare.net_return:+.2%}")
    yield row("Trades", lambda one: f"{one.held_out_bare.trades:,}")
    yield row("Max drawdown", lambda one: f"{one.held_out_bare.max_drawdown:.2%}")
    if any(one.guarded for one in both):
        yield ("Held out, guarded",)
        yield row("Net return", lambda one: f"{one.held_out.net_return:+.2%}")
        yield row("Trades", lambda one: f"{one.held_out.trades:,}")
        yield row("Max drawdown", lambda one: f"{one.held_out.max_drawdown:.2%}")


def _details(findings: TuneResult) -> Iterator[str]:
    yield f"Trials: {findings.trials:,}, of which {findings.eligible:,} traded enough to count."
    if findings.deflated_sharpe is not None and findings.held_out_confidence is not None:
        yield (
            f"Deflated Sharpe ratio: {format_confidence(findings.deflated_sharpe)}. Held-out "
            f"confidence: {format_confidence(findings.held_out_confidence)}. "
            f"An edge needs {CONFIDENCE} of each."
        )
    yield f"Over the held-out period, buy and hold gave {findings.buy_and_hold:+.2%}, and cash 0%."
    yield from findings.notes
    if findings.config:
        advice = f"use it with --config {findings.config}"
        yield f"Wrote {findings.config}; {advice if findings.edge else 'it is no reason to trade'}."


def _span(start: datetime, end: datetime) -> str:
    return f"{iso(from_datetime(start))} to {iso(from_datetime(end))}"
