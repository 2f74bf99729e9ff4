"""A whole import: every file is read first, and then all are stored in one change, or none."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pandas as pd

from pennant.service.importing.ahead import iterate_ahead
from pennant.service.importing.candles import clean_candles
from pennant.service.importing.file_names import candle_length_in
from pennant.service.importing.options import Options
from pennant.service.importing.reading import Reading, read_source
from pennant.service.importing.repeats import each_time_once
from pennant.service.importing.report import Report, SeriesReport, printable
from pennant.service.importing.scratch import Scratch
from pennant.service.importing.sources import DAMAGE, Source, find_files, sources_in
from pennant.service.importing.ticks import clean_ticks
from pennant.service.progress import Progress, silent
from pennant.service.store import IMPORTED, Added, Change, Store
from pennant.strategy.errors import PennantError
from pennant.strategy.times import format_duration


def import_paths(
    paths: Sequence[Path],
    store: Store,
    options: Options,
    dry_run: bool = False,
    progress: Progress = silent,
) -> list[Report]:
    files, passed_over = find_files(paths, store.root)
    store.series()  # A store that cannot be used should fail now, not after a long read.
    # Freeing one large block makes glibc reuse smaller ones, not fault in new pages for each.
    np.empty(31 << 20, np.uint8)
    # Beside the store, because the system's temporary folder is often memory.
    folder = next(path for path in (store.root, *store.root.resolve().parents) if path.is_dir())
    with tempfile.TemporaryFile(dir=folder if os.access(folder, os.W_OK) else None) as scratch_file:
        readings = []
        for number, source in _sources(files):

            def tell(stage: str, done: float, number: int = number) -> None:
                progress(stage, (number + done) / len(files))

            with _blamed_on(source.label, DAMAGE):
                readings.append(read_source(source, options, scratch_file, tell))
        _check_symbols(readings, options)
        with nullcontext() if dry_run else store.change(IMPORTED) as change:
            _store(readings, change, options, progress)
    skipped = [Report(str(path), notes=["passed over: not a table"]) for path in passed_over]
    return skipped + [reading.report for reading in readings]


def _sources(files: list[Path]) -> Iterator[tuple[int, Source]]:
    for number, path in enumerate(files):
        with _blamed_on(str(path), DAMAGE):
            yield from ((number, source) for source in sources_in(path))


def _check_symbols(readings: list[Reading], options: Options) -> None:
    own = sorted({reading.own_symbol for reading in readings if reading.own_symbol})
    if len(own) > 1 and (options.symbol or options.all_coins):
        flag = "--symbol" if options.symbol else "--all-coins"
        raise PennantError(
            f"these files are of different markets ({', '.join(own[:10])}), and {flag} would "
            "pour them into one; leave it out, or import them one at a time"
        )
    if not any(reading.by_symbol for reading in readings):
        raise PennantError(f"these files hold none of --symbols {','.join(options.only)}")


def _store(
    readings: list[Reading], change: Change | None, options: Options, progress: Progress
) -> None:
    """With no `change`, only fill in the reports."""
    work = [(reading, *item) for reading in readings for item in reading.by_symbol.items()]
    if change and options.series and options.replace:
        for symbol in {symbol for _, symbol, _ in work}:
            change.clear_side_rows(options.series, symbol)
    done, total = 0, sum(scratch.length for *_, scratch in work)
    for reading, symbol, scratch in work:
        report = SeriesReport(symbol or "all coins", added=0 if change else None)
        reading.report.series.append(report)
        if scratch.falls:
            order = "newest first" if scratch.is_newest_first else "out of order"
            report.notes.append(f"its rows were {order}")
        with _blamed_on(reading.source.label, ()):
            for rows in iterate_ahead(_cleaned(reading, scratch, options, report)):
                if change:
                    added = _add(change, symbol, rows, options, report)
                    report.added = (report.added or 0) + added.rows
                    report.differing += added.differing
                done += len(rows)
                progress("Storing" if change else "Checking", done / total)


def _cleaned(
    reading: Reading, scratch: Scratch, options: Options, report: SeriesReport
) -> Iterator[pd.DataFrame]:
    if reading.kind == "ticks":
        yield from clean_ticks(scratch, reading.ids_are_numbers, options, report)
    elif reading.kind == "candles":
        named_length = candle_length_in(reading.source.names)
        yield from clean_candles(scratch, reading.by_close, named_length, options, report)
    else:
        report.kind = "values"
        report.notes.append(f"{options.series} is used {format_duration(options.delay)} late")
        for piece in scratch.pieces():
            piece = each_time_once(piece, report)
            report.count(piece["time"])
            yield pd.DataFrame(piece)


def _add(
    change: Change, symbol: str | None, rows: pd.DataFrame, options: Options, report: SeriesReport
) -> Added:
    if options.series:
        return change.add_side_rows(options.series, symbol, rows, options.delay)
    assert symbol is not None
    if report.step:
        added = change.add_candles(symbol, rows, report.step)
        change.mark_covered(symbol, report.first, int(rows["time"].iat[-1]))
        return added
    return change.add_ticks(symbol, rows, (report.first, int(rows["time"].iat[-1]) + 1))


@contextmanager
def _blamed_on(label: str, damage: tuple[type[Exception], ...]) -> Iterator[None]:
    try:
        yield
    except PennantError as error:
        raise PennantError(printable(f"{label}: {error}")) from None
    except PermissionError as error:
        raise PennantError(printable(f"{error.filename}: {error.strerror}")) from None
    except UnicodeError:
        raise PennantError(
            printable(f"{label}: its text cannot be read; check --encoding")
        ) from None
    except damage as error:
        problem = f"{label}: it is cut short or corrupt ({str(error)[:100]}); download it again"
        raise PennantError(printable(problem)) from None
