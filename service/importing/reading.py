"""Reading one file to its end, and settling whose rows it holds."""

from dataclasses import dataclass
from typing import IO

from pennant.service.importing import limits
from pennant.service.importing.ahead import map_ahead
from pennant.service.importing.arrow_table import arrow_table
from pennant.service.importing.columns import Kind, recognise
from pennant.service.importing.file_names import symbol_in
from pennant.service.importing.json_table import json_table
from pennant.service.importing.options import Options
from pennant.service.importing.report import Report
from pennant.service.importing.rows import (
    MISSHAPEN,
    NO_PRICE,
    NOT_DATA,
    TOO_MANY_SYMBOLS,
    RowReader,
)
from pennant.service.importing.scratch import Scratch
from pennant.service.importing.sources import FEATHER, JSON, PARQUET, Source
from pennant.service.importing.table import Table
from pennant.service.importing.text_table import text_table
from pennant.service.progress import Progress
from pennant.strategy.errors import PennantError
from pennant.strategy.symbols import SIMULATED_PREFIX, normalise_symbol


@dataclass(frozen=True)
class Reading:
    source: Source
    kind: Kind
    by_symbol: dict[str | None, Scratch]
    """None stands for all coins, which only a side series can describe."""
    own_symbol: str | None
    """The one market that the file says it holds, whatever --symbol says."""
    by_close: bool
    ids_are_numbers: bool
    report: Report


def read_source(source: Source, options: Options, file: IO[bytes], progress: Progress) -> Reading:
    """Its rows wait in `file`. `progress` is told the share of this source that is read."""
    table = _table(source, options.encoding)
    layout = recognise(table, options)
    reader = RowReader(table, layout, options)
    report = Report(source.label, reader.describe())
    found: dict[str | None, Scratch] = {}
    spellings: dict[str | None, str] = {}
    exchanges: set[str] = set()
    row = table.first_row
    for rows in map_ahead(lambda load: reader.read(load()), table.batches(reader.types)):
        if rows.fault and not options.skip_bad_rows:
            if "\ufffd" in rows.fault[1] and options.encoding == "utf-8":
                raise PennantError(
                    "it is not UTF-8 text; name its encoding, as in --encoding cp1252"
                )
            raise PennantError(
                f"{table.row_word} {row + rows.fault[0]:,} {rows.fault[1]}. Fix the file or fetch "
                "it again, or leave such rows out with --skip-bad-rows"
            )
        row += rows.length
        report.set_aside += rows.set_aside
        exchanges |= rows.exchanges
        for spelling, columns in rows.by_symbol.items():
            symbol = _symbol(spelling, spellings)
            found.setdefault(symbol, Scratch(file)).add(columns)
        if len(found) > limits.SYMBOLS_IN_A_FILE:
            raise PennantError(TOO_MANY_SYMBOLS)
        progress("Reading", source.done)

    if len(exchanges) > 1:
        raise PennantError(
            f"it mixes exchanges ({', '.join(sorted(exchanges)[:5])[:100]}), which are never "
            "spliced; split it by exchange"
        )
    _check_kept(report, sum(scratch.length for scratch in found.values()))
    report.notes += table.notes
    own = next(iter(found)) or symbol_in(source.names) if len(found) == 1 else None
    by_symbol = _chosen(found, own, options, report)
    return Reading(
        source, layout.kind, by_symbol, own, reader.by_close, reader.ids_are_numbers, report
    )


def _table(source: Source, encoding: str) -> Table:
    if source.suffix in PARQUET | FEATHER:
        return arrow_table(source)
    return (json_table if source.suffix in JSON else text_table)(source, encoding)


def _symbol(spelling: str | None, spellings: dict[str | None, str]) -> str | None:
    if spelling is None:
        return None
    try:
        symbol = normalise_symbol(spelling)
    except PennantError as error:
        raise PennantError(f"{error}; or add --column symbol=none --symbol SYMBOL") from None
    other = spellings.setdefault(symbol, spelling)
    if other.partition(":")[2] != spelling.partition(":")[2]:
        raise PennantError(
            f"it holds both {other[:40]} and {spelling[:40]}, two markets that would share the "
            f"name {symbol}; split it, and give each its own --data folder"
        )
    return symbol


def _check_kept(report: Report, kept: int) -> None:
    """A few bad rows are the exchange's. Many mean that the file is not what it seems."""
    aside = report.set_aside
    if aside[NO_PRICE] > kept:
        raise PennantError(
            f"{aside[NO_PRICE]:,} of its rows have a zero, negative or missing price, so it does "
            "not hold prices. For funding rates or the like, add --series NAME --delay DURATION, "
            "as in --series funding --delay 5min"
        )
    if aside[MISSHAPEN] > max(2, 0.1 * kept) or aside[MISSHAPEN] > kept:
        raise PennantError(
            f"it has {aside[MISSHAPEN]:,} rows {MISSHAPEN}, so the columns are not what they seem; "
            "name them, as in --column low=2 --column high=3 --column open=4 --column close=5"
        )
    if not kept or aside[NOT_DATA] > max(5, kept):
        reasons = "".join(f"; {count:,} {reason}" for reason, count in aside.items())
        raise PennantError(
            f"it has {kept:,} usable rows{reasons}. It was read as {report.reading['columns']}; "
            "if that is wrong, add --column ROLE=NAME"
        )


def _chosen(
    found: dict[str | None, Scratch], own: str | None, options: Options, report: Report
) -> dict[str | None, Scratch]:
    wanted = set(options.only)
    if len(found) == 1:
        symbol = None if options.all_coins else options.symbol or own
        if symbol is None and not options.all_coins:
            other = ", or --all-coins" if options.series else ""
            raise PennantError(
                f"neither its name nor a column gives its symbol; add --symbol, like BTCUSDT{other}"
            )
        if own and symbol != own:
            report.notes.append(f"it says {own}, and is stored for {symbol or 'all coins'}")
        found = {symbol: next(iter(found.values()))}
    elif options.all_coins or (options.symbol and options.symbol not in found):
        raise PennantError(
            f"it holds several symbols ({', '.join(map(str, list(found)[:10]))}); "
            "give one of them as --symbol, or none to import each"
        )
    elif options.symbol:
        wanted = {options.symbol}

    chosen = {name: rows for name, rows in found.items() if not wanted or name in {None, *wanted}}
    report.set_aside["of other symbols"] += sum(found[n].length for n in found if n not in chosen)
    for name in chosen:
        if name and name.startswith(SIMULATED_PREFIX):
            raise PennantError(
                f"names that start with {SIMULATED_PREFIX} are kept for the simulated market; "
                f"give {name} another --symbol"
            )
    return chosen
