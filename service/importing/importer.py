"""A whole import: every file is read first, and then all are stored in one change, or none."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

import numpy as np

from pennant.service.importing.ahead import iterate_ahead
from pennant.service.importing.cleaning import OFF_THE_CLOCK, clean
from pennant.service.importing.options import Options
from pennant.service.importing.reading import Load, read_source
from pennant.service.importing.report import Report, SeriesReport, printable
from pennant.service.importing.sources import DAMAGE, find_files, sources_in
from pennant.service.importing.table import NoTableError
from pennant.service.progress import Progress, silent
from pennant.service.store import IMPORTED, Added, Change, Series, Store
from pennant.service.store.series import MIDPOINTS, PERPETUAL, SPOT
from pennant.strategy.data.anomalies import LOOKBACK, Anomaly, find_anomalies
from pennant.strategy.data.bars import Rows, joined, take, tick_bars
from pennant.strategy.data.funding import FUNDING
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE, floor, format_duration

_MARKET_NOTES = {market: f"a {market} market" for market in (SPOT, PERPETUAL)}
_MARKET_NOTES[MIDPOINTS] = "prices are midpoints of bids and asks"
_BARS_AT_A_TIME = 300_000


def import_paths(
    paths: Sequence[Path],
    store: Store,
    options: Options,
    dry_run: bool = False,
    progress: Progress = silent,
) -> list[Report]:
    files, others = find_files(paths, store.root)
    reports = [Report(str(path), notes=[f"passed over: {why}"]) for path, why in others.items()]
    store.series()  # A store that cannot be used should fail now, not after a long read.
    # Freeing one large block makes glibc reuse smaller ones, not fault in new pages for each.
    np.empty(31 << 20, np.uint8)
    # Beside the store, because the system's temporary folder is often memory.
    folder = next(path for path in (store.root, *store.root.resolve().parents) if path.is_dir())
    with tempfile.TemporaryFile(dir=folder if os.access(folder, os.W_OK) else None) as scratch:
        loads: list[Load] = []
        for number, path in enumerate(files):

            def tell(stage: str, done: float, number: int = number) -> None:
                progress(stage, (number + done) / len(files))

            for report, more in _read(path, options, scratch, tell):
                reports.append(report)
                loads += more
        _check_symbols(loads, options)
        with nullcontext() if dry_run else store.change(IMPORTED) as change:
            _store(loads, change, options, progress)
    if not dry_run and not options.series:
        with store.connected() as store:
            _name_suspects(store, (load.report for load in loads))
    return reports


def _read(
    path: Path, options: Options, scratch: IO[bytes], progress: Progress
) -> Iterator[tuple[Report, list[Load]]]:
    """Read each table in a file. A sheet with none is passed over, unless no sheet has one."""
    count, sheets = 0, []
    with _blamed_on(str(path), DAMAGE):
        for source in sources_in(path, options.encoding):
            count += 1
            with _blamed_on(source.label, DAMAGE):
                try:
                    yield read_source(source, options, scratch, progress)
                except NoTableError as error:
                    if source.sheet is None:
                        raise
                    sheets.append((len(source.sheet), source.label, str(error)))
                    yield Report(source.label, notes=[f"passed over: {error}"]), []
    if sheets and len(sheets) == count:
        raise _BlamedError(*max(sheets)[1:])


def _check_symbols(loads: list[Load], options: Options) -> None:
    own = sorted({load.own_symbol for load in loads if load.own_symbol})
    if len(own) > 1 and (options.symbol or options.all_coins):
        flag = "--symbol" if options.symbol else "--all-coins"
        raise PennantError(
            f"these files are of different markets ({', '.join(own[:10])}), and {flag} would "
            "pour them into one; leave it out, or import them one at a time"
        )
    if not loads:
        raise PennantError(f"these files hold none of --symbols {','.join(options.only)}")


def _store(loads: list[Load], change: Change | None, options: Options, progress: Progress) -> None:
    """With no `change`, only fill in the reports."""
    done, total = 0, sum(load.scratch.length for load in loads)
    with _as_side_series(loads, change, options) if options.series else nullcontext():
        for load in loads:
            report = load.report
            report.added = 0 if change else None
            if load.scratch.falls:
                order = "newest first" if load.scratch.is_newest_first else "out of order"
                report.note(f"its rows were {order}")
            with _blamed_on(load.label):
                pieces = clean(load, options)
                for rows in iterate_ahead(pieces) if load.scratch.is_long else pieces:
                    if change:
                        added = _add(change, load, rows, options)
                        report.added = (report.added or 0) + added.rows
                        report.differing += added.differing
                    elif not options.series:
                        bars = rows if report.step else tick_bars(rows, MINUTE)
                        report.suspects += find_anomalies(bars, report.step or MINUTE)
                    done += len(rows["time"])
                    progress("Storing" if change else "Checking", done / total)
                if report.rows and not options.series:
                    if load.market in _MARKET_NOTES:
                        report.note(_MARKET_NOTES[load.market])
                    if change:
                        change.join_market(report.name, load.market, bool(options.market))
    _check_kept(loads)


@contextmanager
def _as_side_series(loads: list[Load], change: Change | None, options: Options) -> Iterator[None]:
    """Declares a series before its rows are added, and checks its stamps once all are in."""
    assert options.series
    stamps = {load.symbol: options.stamp for load in loads}
    tables = {one: change.side_table(options.series, one) for one in stamps} if change else {}
    for table in tables.values():
        table.begin(options.stamp, options.replace)
    yield
    stamps |= {symbol: table.check_stamp(options.delay) for symbol, table in tables.items()}
    for load in loads if options.series != FUNDING else ():
        since = "its period ends" if stamps[load.symbol] == "start" else "its time"
        load.report.note(f"a value is used from {format_duration(options.delay)} after {since}")


def _add(change: Change, load: Load, rows: Rows, options: Options) -> Added:
    if options.series:
        return change.add_side_rows(options.series, load.symbol, rows, options.delay)
    report, last = load.report, int(rows["time"][-1])
    if not report.step:
        return change.add_ticks(report.name, rows, (report.first, last + 1))
    added = change.add_candles(report.name, rows, report.step)
    change.mark_covered(report.name, report.first, last, bar=report.step)
    return added


def _check_kept(loads: list[Load]) -> None:
    """Refuse a symbol whose candles are all off the clock, and an import that keeps no row."""
    kept = {load.symbol for load in loads if load.report.rows}
    for load in loads:
        if load.symbol not in kept and load.report.set_aside[OFF_THE_CLOCK]:
            raise _BlamedError(
                load.label,
                f"its {format_duration(load.report.step)} candles all open off the UTC clock, and "
                "are never moved; import trades or finer candles",
            )
    if not kept:
        raise _BlamedError(loads[0].label, "none of its candles has a price; export it again")


class _BlamedError(PennantError):
    """An error that names its file."""

    def __init__(self, label: str, problem: object) -> None:
        super().__init__(printable(f"{label}: {problem}"))


@contextmanager
def _blamed_on(label: str, damage: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    try:
        yield
    except _BlamedError:
        raise
    except PennantError as error:
        raise _BlamedError(label, error) from None
    except PermissionError as error:
        raise _BlamedError(error.filename, error.strerror) from None
    except UnicodeError:
        problem = "its text cannot be read; name its encoding, as in --encoding cp1252"
        raise _BlamedError(label, problem) from None
    except damage as error:
        problem = f"it is cut short or corrupt ({str(error)[:100]}); download it again"
        raise _BlamedError(label, problem) from None


def _name_suspects(store: Store, reports: Iterable[SeriesReport]) -> None:
    """Put each odd print or break, even beside older rows, in the first report that reaches it."""
    stored = {series.symbol: series for series in store.series()}
    groups: dict[tuple[str, int], list[SeriesReport]] = defaultdict(list)
    for report in sorted(reports, key=lambda report: report.last):
        if report.rows and report.name in stored:
            groups[report.name, report.step or MINUTE].append(report)
    for (symbol, bar), group in groups.items():
        start, end = floor(min(one.first for one in group), bar), floor(group[-1].last, bar) + bar
        for anomaly in _anomalies(store, stored[symbol], bar, start, end):
            owner = next((one for one in group if one.last >= anomaly.time), group[-1])
            owner.suspects.append(anomaly)


def _anomalies(store: Store, series: Series, bar: int, start: int, end: int) -> Iterator[Anomaly]:
    def read(first: int, last: int) -> Rows:
        try:
            return store.rows(series.symbol, bar, first, last)
        except PennantError:  # Only longer candles lie there.
            return store.rows(series.symbol, series.lengths[-1], first, last)

    def beside(time: int, reach: int) -> list[Rows]:
        """The bars before or after a time, however long the halt between."""
        while series.first < time < series.last:
            bars = read(*sorted((time, time + reach)))
            if len(bars["time"]) >= LOOKBACK or not series.first < time + reach < series.last:
                return [take(bars, slice(2) if reach > 0 else slice(-2 * LOOKBACK, None))]
            reach *= 4
        return []

    for at in range(start, end, bar * _BARS_AT_A_TIME):
        stop = min(at + bar * _BARS_AT_A_TIME, end)
        after = beside(stop, 2 * LOOKBACK * bar)
        bars = joined([*beside(at, -2 * LOOKBACK * bar), read(at, stop), *after])
        if stop == end and after and len(after[0]["time"]):  # A break shows on the bar after it.
            stop = int(after[0]["time"][0]) + 1
        yield from (one for one in find_anomalies(bars, bar) if at <= one.time < stop)
