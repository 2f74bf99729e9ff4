"""`pennant tune`."""

import argparse
import logging
import textwrap
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from pennant.service.backtests.extent import with_stored_bar
from pennant.service.cli.tune_report import print_findings
from pennant.service.config.schema import Config
from pennant.service.config.template import render_config
from pennant.service.feeds.download import fetch_missing
from pennant.service.history import StoredHistory, choose_symbols
from pennant.service.progress import chatter_to_stderr, progress_bar
from pennant.service.store import Claim, Store, claiming
from pennant.service.tuning.findings import TuneResult
from pennant.service.tuning.run import run_tuning
from pennant.service.tuning.space import Space
from pennant.service.tuning.tuned_config import tuned_config, with_a_universe
from pennant.strategy.errors import PennantError
from pennant.strategy.times import parse_range
from pennant.strategy.wording import period, some_of

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--start", required=True, help="first decision, like 2025-05-20 (UTC)")
    parser.add_argument("--end", required=True, help="the held-out period stops before this")
    parser.add_argument(
        "--strategy",
        action="append",
        default=[],
        metavar="NAME",
        help="a strategy of the config, or portfolio (default: default_strategy)",
    )
    parser.add_argument("--trials", metavar="N", help="short for --set tune.trials=N")
    parser.add_argument(
        "--output",
        type=Path,
        metavar="F.yaml",
        help="write the winner's config to this new file, edge or not (default: tuned.yaml or the "
        "next free number, and only with an edge)",
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.epilog = (
        "It searches tune.ranges of the config, or else the rule's own ranges. Run the same "
        "command again to resume."
    )


def run(args: argparse.Namespace, config: Config) -> None:
    start, end = parse_range(args.start, args.end)
    if args.trials is not None:
        config = args.source.load({"tune.trials": args.trials})
    name, *others = args.source.strategies or [config.default_strategy]
    if others:
        raise PennantError("tune searches one strategy at a time; name one, or portfolio")
    store = Store(args.data)
    config = with_stored_bar(config, StoredHistory(store), downloads=True)
    space = Space.of(config, name)
    if args.output and args.output.exists():
        raise PennantError(f"{args.output} already exists; name a new file with --output")
    if args.output and not args.output.parent.is_dir():
        raise PennantError(f"cannot write {args.output}; name a file in a folder that exists")
    strategies = space.choice.strategies
    symbols = choose_symbols(StoredHistory(store), config.symbols, strategies, (start, end))
    if not args.source.strategies:
        members = f" ({some_of(space.choice.capital)})" * bool(space.choice.capital)
        log.warning(
            "Searching %s%s, the default_strategy; --strategy names another.", name, members
        )
    for note in space.notes:  # Now too, while the search can still be stopped.
        log.warning("%s.", note)
    with (
        claiming(store.root, Claim("a tuning run", symbols, end)),
        chatter_to_stderr(),
        progress_bar() as progress,
    ):
        readers = space.readers(start, len(symbols))
        fetch_missing(config.feed, store, readers, symbols, start, end, progress)
        findings = run_tuning(store, config, space, start, end, progress)
    if findings.winner and (findings.edge or args.output):
        text = render_config(tuned_config(config, space, findings.winner.values, findings))
        ranked = with_a_universe(config, space)
        if ranked and not config.symbols and space.choice.settings.keys() - ranked:
            findings.notes.append(
                "The new config leaves symbols empty, since a list would shrink the universe of "
                f"{' and '.join(ranked)}. To keep to the coins of this search, add --symbols."
            )
        private = bool(config.signals.webhooks or config.alerts.urls)  # A URL can hold a secret.
        path = _new_file(args.output or Path("tuned.yaml"), private)
        path.write_text(_heading(findings) + text, encoding="utf-8")
        findings.config = str(path)
    if args.json:
        print(findings.model_dump_json())
    else:
        print_findings(findings)


def _heading(findings: TuneResult) -> str:
    """Word the verdict as a comment, so that it travels with the file."""
    dates = period(findings.intervals[0][0], findings.held_out[1])
    story = f"Written by `pennant tune` for {findings.strategy}, {dates}. {findings.verdict}"
    lines = textwrap.wrap(story, 96)
    return "".join(f"# {line}\n" for line in lines) + "\n"


def _new_file(wanted: Path, private: bool) -> Path:
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in count(2))
    for path in chain([wanted], numbered):
        with suppress(FileExistsError):
            path.touch(0o600 if private else 0o666, exist_ok=False)
            break
    return path
