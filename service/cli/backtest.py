"""`pennant backtest`."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from pennant.service.backtests.run import run_backtest
from pennant.service.config.schema import Config
from pennant.service.drafts import saving
from pennant.service.feeds.download import fetch_missing
from pennant.service.history import choose_symbols
from pennant.service.progress import progress_bar
from pennant.service.store import Claim, Store, claiming
from pennant.strategy.backtest import data_start
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.times import parse_range

_FORECAST_COLUMNS = pa.schema(
    {
        "time": pa.timestamp("ns", "UTC"),
        "symbol": pa.string(),
        "max_up": pa.float64(),
        "max_drop": pa.float64(),
    }
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--start", required=True, help="first decision, like 2025-05-20 (UTC)")
    parser.add_argument("--end", required=True, help="decisions stop before this")
    parser.add_argument("--json", action="store_true", help="print the whole result as JSON")
    parser.add_argument(
        "--forecasts", type=Path, metavar="FILE", help="save every forecast, as .parquet or .csv"
    )
    parser.add_argument("--report", type=Path, metavar="F.html", help="save a one-file report")


def run(args: argparse.Namespace, config: Config) -> None:
    start, end = parse_range(args.start, args.end)
    _check_output(args.forecasts, ".parquet", ".pq", ".csv")
    _check_output(args.report, ".html", ".htm")
    store = Store(args.data)
    symbols = choose_symbols(store, config.symbols)
    with (
        claiming(store.root, Claim("a backtest", symbols, end)),
        progress_bar() as progress,
        _forecast_file(args.forecasts) as save,
    ):
        fetch_missing(config.feed, store, symbols, data_start(config, start), end, progress)
        result = run_backtest(
            store, symbols, config.strategy, config.compute, start, end, progress, save
        )
    if args.report:  # Before printing, which ends the command if its reader has gone.
        from pennant.service.page.report import write_report

        write_report(result, args.report)
    if args.json:
        print(result.model_dump_json())
    else:
        from pennant.service.cli.summary import print_summary

        print_summary(result)


def _check_output(path: Path | None, *suffixes: str) -> None:
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise PennantError(f"cannot write {path}; name a file in a folder that exists")
    if path and path.suffix and path.suffix.lower() not in suffixes:
        raise PennantError(f"cannot write {path}; end its name with {' or '.join(suffixes)}")


@contextmanager
def _forecast_file(path: Path | None) -> Iterator[Callable[[Forecasts], None] | None]:
    if path is None:
        yield None
        return
    open_writer = pyarrow.csv.CSVWriter if path.suffix.lower() == ".csv" else pq.ParquetWriter
    with saving(path) as file, open_writer(file, _FORECAST_COLUMNS) as writer:
        yield lambda forecasts: writer.write_table(
            pa.Table.from_pandas(forecasts.to_frame(), _FORECAST_COLUMNS)
        )
