"""`pennant backtest`."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from pennant.service.backtests.choice import Choice, reply
from pennant.service.backtests.extent import with_stored_bar
from pennant.service.backtests.run import Workbench
from pennant.service.config.schema import Config
from pennant.service.drafts import saving
from pennant.service.feeds.download import fetch_missing
from pennant.service.history import StoredHistory, choose_symbols
from pennant.service.progress import chatter_to_stderr, progress_bar
from pennant.service.store import Claim, Store, claiming
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError
from pennant.strategy.results.track import Track
from pennant.strategy.times import format_duration, parse_range

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--start", required=True, help="first decision, like 2025-05-20 (UTC)")
    parser.add_argument("--end", required=True, help="decisions stop before this")
    parser.add_argument(
        "--strategy",
        action="append",
        default=[],
        metavar="NAME",
        help="one of the config's, or portfolio; repeat to compare (default: default_strategy)",
    )
    parser.add_argument("--json", action="store_true", help="print the whole result as JSON")
    parser.add_argument(
        "--forecasts", type=Path, metavar="FILE", help="save every forecast, as .parquet or .csv"
    )
    parser.add_argument("--equity", type=Path, metavar="FILE", help="save the equity at every bar")
    parser.add_argument("--fills", type=Path, metavar="FILE", help="save every fill")
    parser.add_argument(
        "--cash-flows", type=Path, metavar="FILE", help="save every payment of funding or interest"
    )
    parser.add_argument("--report", type=Path, metavar="F.html", help="save a one-file report")


def run(args: argparse.Namespace, config: Config) -> None:
    start, end = parse_range(args.start, args.end)
    for table in (args.forecasts, args.equity, args.fills, args.cash_flows):
        _check_output(table, ".parquet", ".pq", ".csv")
    _check_output(args.report, ".html", ".htm")
    store = Store(args.data)
    given, config = config, with_stored_bar(config, StoredHistory(store), downloads=True)
    choice = Choice.of(config, args.source.strategies)
    for bar in {one.data.bar for n, one in choice.settings.items() if one != given.settings_of(n)}:
        log.warning(
            "No data.bar is given, so this takes the finest that is stored, %s. "
            "A live service needs it set.",
            format_duration(bar),
        )
    symbols = choose_symbols(StoredHistory(store), config.symbols, choice.strategies, (start, end))
    with (
        claiming(store.root, Claim("a backtest", symbols, end)),
        chatter_to_stderr(),
        progress_bar() as progress,
        _table_file(args.forecasts, named=len(choice.strategies) > 1) as save,
    ):
        fetch_missing(config.feed, store, choice.strategies, symbols, start, end, progress)
        outcomes = choice.run(
            Workbench.of(store, config.compute),
            symbols,
            start,
            end,
            progress,
            (lambda name, found: save(name, found.to_frame())) if args.forecasts else None,
        )
    for path, table_of in (
        (args.equity, Track.equity_frame),
        (args.fills, Track.fills_frame),
        (args.cash_flows, Track.cash_flows_frame),
    ):
        with _table_file(path, named=len(outcomes) > 1) as save:
            for name, outcome in outcomes.items() if path else ():
                save(name, table_of(outcome.track))
    results = [outcome.result for outcome in outcomes.values()]
    if args.report:  # Before printing, which ends the command if its reader has gone.
        from pennant.service.page.report import write_report

        write_report(results, args.report)
    if args.json:
        print(reply(results).model_dump_json())
    else:
        from pennant.service.cli.summary import print_results

        print_results(results)
    if failed := [result for result in results if result.failure]:
        raise PennantError(f"{failed[0].strategy} has no verdict: {failed[0].failure}")


def _check_output(path: Path | None, *suffixes: str) -> None:
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise PennantError(f"cannot write {path}; name a file in a folder that exists")
    if path and path.suffix and path.suffix.lower() not in suffixes:
        raise PennantError(f"cannot write {path}; end its name with {' or '.join(suffixes)}")


@contextmanager
def _table_file(path: Path | None, named: bool) -> Iterator[Callable[[str, pd.DataFrame], None]]:
    """Appends frames. With `named`, a first column says which result each row belongs to."""
    with ExitStack() as stack:
        writers: list[Any] = []

        def save(name: str, frame: pd.DataFrame) -> None:
            assert path
            if named:
                frame.insert(0, "result" if "strategy" in frame else "strategy", name)
            table = pa.Table.from_pandas(frame, preserve_index=False)
            if not writers:
                kind = pyarrow.csv.CSVWriter if path.suffix.lower() == ".csv" else pq.ParquetWriter
                writers.append(
                    stack.enter_context(kind(stack.enter_context(saving(path)), table.schema))
                )
            writers[0].write_table(table)

        yield save
