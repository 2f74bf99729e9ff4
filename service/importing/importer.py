"""A whole import: every file is read first, and then all are stored in one change, or none."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from service.importing.ahead import iterate_ahead
from service.importing.candles import OFF_THE_CLOCK, clean_candles
from service.importing.options import Options
from service.importing.reading import Reading, read_source
from service.importing.repeats import each_time_once
from service.importing.report import Report, SeriesReport, printable
from service.importing.scratch import Scratch
from service.importing.sources import DAMAGE, Source, find_files, sources_in
from service.importing.suspects import name_suspects
from service.importing.table import NoTableError
from service.importing.ticks import clean_ticks
from service.progress import Progress, silent
from service.store import IMPORTED, Added, Change, Store
from service.store.series import MIDPOINTS, UNMARKED
from strategy.anomalies import find_anomalies
from strategy.bars import as_bars, bars_from_ticks
from strategy.errors import PennantError
from strategy.times import MINUTE, format_duration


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
        readings, skipped = _read(files, options, scratch_file, progress)
        _check_symbols(readings, options)
        with nullcontext() if dry_run else store.change(IMPORTED) as change:
            _store(readings, change, options, progress)
    if not dry_run and not options.series:
        name_suspects(store, (one for reading in readings for one in reading.report.series))
    skipped += [Report(str(path), notes=["passed over: not a table"]) for path in passed_over]
    return skipped + [reading.report for reading in readings]


def _read(
    files: list[Path], options: Options, scratch_file: IO[bytes], progress: Progress
) -> tuple[list[Reading], list[Report]]:
    """Also what was passed over: a workbook's other sheets, and quotes that have trades beside."""
    readings: list[Reading] = []
    skipped = []
    given = {path.absolute() for path in files}
    for number, path in enumerate(files):

        def tell(stage: str, done: float, number: int = number) -> None:
            progress(stage, (number + done) / len(files))

        trades = path.absolute().with_name(re.sub("_quote(?=[._])", "_trade", path.name))
        if trades.name != path.name and trades in given:
            skipped.append(Report(str(path), notes=[f"passed over: {trades.name} has the trades"]))
            continue
        count, sheets = len(readings), []
        for source in _sources(path):
            with _blamed_on(source.label, DAMAGE):
                try:
                    readings.append(read_source(source, options, scratch_file, tell))
                except NoTableError as error:
                    if source.sheet is None:
                        raise
                    sheets.append((len(source.sheet), source.label, str(error)))
        if sheets and len(readings) == count:
            raise PennantError(printable(": ".join(max(sheets)[1:])))
        skipped += [Report(label, notes=[f"passed over: {why}"]) for _, label, why in sheets]
    return readings, skipped


def _sources(path: Path) -> Iterator[Source]:
    with _blamed_on(str(path), DAMAGE):
        yield from sources_in(path)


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
    symbols = {symbol for _, symbol, _ in work}
    if change and options.series:
        for symbol in symbols:
            if options.replace:
                change.clear_side_rows(options.series, symbol)
            change.declare_stamp(options.series, symbol, options.stamp)
    reports = []
    done, total = 0, sum(scratch.length for *_, scratch in work)
    for reading, symbol, scratch in work:
        report = SeriesReport(symbol or "all coins", added=0 if change else None)
        reading.report.series.append(report)
        reports.append((symbol, reading.report.label, report))
        if scratch.falls:
            order = "newest first" if scratch.is_newest_first else "out of order"
            report.notes.append(f"its rows were {order}")
        with _blamed_on(reading.report.label, ()):
            for rows in iterate_ahead(_cleaned(reading, scratch, options, report)):
                if change:
                    added = _add(change, symbol, rows, options, report)
                    report.added = (report.added or 0) + added.rows
                    report.differing += added.differing
                elif not options.series:
                    bars = as_bars(rows) if report.step else bars_from_ticks(rows, MINUTE)
                    report.suspects += find_anomalies(bars, report.step or MINUTE)
                done += len(rows)
                progress("Storing" if change else "Checking", done / total)
            if symbol and report.rows and not options.series:
                _join_market(change, symbol, reading.markets[symbol], options, report)
    # One file of many can be all off the clock, and one coin of many can have no prices.
    kept = {symbol for symbol, _, report in reports if report.rows}
    for symbol, label, report in reports:
        if symbol not in kept and report.set_aside[OFF_THE_CLOCK]:
            raise PennantError(
                printable(f"{label}: its {format_duration(report.step)} candles all open ")
                + "off the UTC clock, and are never moved; import trades or finer candles"
            )
        if not kept:
            raise PennantError(
                printable(f"{label}: none of its candles has a price; export it again")
            )
    if options.series:
        stamps = {
            symbol: change.check_stamp(options.series, symbol, options.delay)
            if change
            else options.stamp
            for symbol in sorted(symbols, key=str)
        }
        for symbol, _, report in reports:
            since = "its period ends" if stamps[symbol] == "start" else "its time"
            report.note(f"a value is used from {format_duration(options.delay)} after {since}")


def _join_market(
    change: Change | None, symbol: str, market: str, options: Options, report: SeriesReport
) -> None:
    if market != UNMARKED:
        is_quoted = market == MIDPOINTS
        report.note("prices are midpoints of bids and asks" if is_quoted else f"a {market} market")
    if change:
        change.join_market(symbol, market, bool(options.market))


def _cleaned(
    reading: Reading, scratch: Scratch, options: Options, report: SeriesReport
) -> Iterator[pd.DataFrame]:
    if reading.kind == "ticks":
        yield from clean_ticks(scratch, reading.ids_are_numbers, options, report)
    elif reading.kind == "candles":
        yield from clean_candles(reading, scratch, options, report)
    else:
        report.kind = "values"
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
