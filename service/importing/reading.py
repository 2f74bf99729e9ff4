"""Reading one file to its end, and settling whose rows it holds."""

import re
from dataclasses import dataclass
from typing import IO

from pennant.service.importing import limits
from pennant.service.importing.ahead import map_ahead
from pennant.service.importing.arrow_table import arrow_table
from pennant.service.importing.file_names import (
    Spelling,
    candle_length_in,
    market_in,
    read_symbol,
    symbol_in,
)
from pennant.service.importing.json_table import json_table
from pennant.service.importing.layouts import Kind, Layout
from pennant.service.importing.lean import lean_layout
from pennant.service.importing.options import Options
from pennant.service.importing.report import Report
from pennant.service.importing.rows import NO_PRICE, NOT_DATA, TOO_MANY_SYMBOLS, RowReader, Rows
from pennant.service.importing.scratch import Scratch
from pennant.service.importing.sources import FEATHER, JSON, PARQUET, Source
from pennant.service.importing.table import Batch, Table
from pennant.service.importing.text_table import text_table
from pennant.service.importing.wide import layouts_of
from pennant.service.progress import Progress
from pennant.service.store.series import MIDPOINTS, SPOT, UNMARKED
from pennant.strategy.errors import PennantError
from pennant.strategy.symbols import SIMULATED_PREFIX
from pennant.strategy.times import DAY

_INDEX = re.compile(r"(?i)(?<![a-z])(mark(?!et)|index|premium|funding)")


@dataclass(frozen=True)
class Reading:
    kind: Kind
    by_symbol: dict[str | None, Scratch]
    """None stands for all coins, which only a side series can describe."""
    own_symbol: str | None
    """The one market that the file says it holds, whatever --symbol says."""
    markets: dict[str | None, str]
    """Spot, perpetuals or the like, by symbol."""
    by_close: bool
    candle_length: int | None
    """What its name or its close times say."""
    is_named_index: bool
    ids_are_numbers: bool
    report: Report


def read_source(source: Source, options: Options, file: IO[bytes], progress: Progress) -> Reading:
    """Its rows wait in `file`. `progress` is told the share of this source that is read."""
    table = _table(source, options.encoding)
    lean = lean_layout(source, table, options)
    layouts = [lean] if lean else layouts_of(table, options)
    reader, *others = (RowReader(table, layout, options) for layout in layouts)
    types = {column: kind for one in (*others, reader) for column, kind in one.types.items()}
    report = Report(source.label, reader.describe())
    found: dict[str | None, Scratch] = {}
    spellings: dict[str | None, Spelling] = {}
    venues: set[tuple[str, str]] = set()
    row = table.first_row
    for rows in map_ahead(lambda load: _read(load(), reader, others), table.batches(types)):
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
        venues |= rows.venues
        for spelling, columns in rows.by_symbol.items():
            symbol = _symbol(spelling, spellings)
            found.setdefault(symbol, Scratch(file)).add(columns)
        if len(found) > limits.SYMBOLS_IN_A_FILE:
            raise PennantError(TOO_MANY_SYMBOLS)
        progress("Reading", source.done)

    for role, words in {"exchange": "exchanges", "market_type": "kinds of market"}.items():
        if len(names := sorted(name for one, name in venues if one == role)) > 1:
            raise PennantError(
                f"it mixes {words} ({', '.join(names[:5])[:100]}), which are never spliced; "
                "split it into a file for each"
            )
    _check_kept(report, sum(scratch.length for scratch in found.values()))
    report.notes += table.notes
    own = next(iter(found)) if len(found) == 1 else None
    if len(found) == 1 and (own is None or own.isdecimal()):  # An id is no symbol.
        own = symbol_in(source.names)
    by_symbol = _chosen(found, own, options, report)
    markets = {}
    for symbol, scratch in by_symbol.items():
        said = next(name for name in found if found[name] is scratch)
        marked = (said and spellings[said].market) or market_in(
            name for _, name in sorted(venues)[::-1]
        )
        markets[symbol] = _market(source, layouts[0], options, marked, said or own or "")
    length = reader.candle_length or 0
    return Reading(
        layouts[0].kind,
        by_symbol,
        own,
        markets,
        reader.by_close,
        length if length > 0 and DAY % length == 0 else candle_length_in(source.names),
        any(_INDEX.search(name) for name in (*source.names, *source.folders[:3])),
        reader.ids_are_numbers,
        report,
    )


def _read(batch: Batch, reader: RowReader, others: list[RowReader]) -> Rows:
    """`others` read a wide table's further coins."""
    rows = reader.read(batch)
    for more in (other.read(batch) for other in others):
        del more.set_aside[NOT_DATA]
        rows.by_symbol |= more.by_symbol
        rows.set_aside += more.set_aside
        rows.fault = rows.fault or more.fault
    return rows


def _market(source: Source, layout: Layout, options: Options, marked: str | None, own: str) -> str:
    """The surest word counts. A file with a column less than spot's may only have lost it."""
    known = layout.known.market
    # A long name is more likely a project's than a market's.
    folders = [name for name in source.folders if len(re.findall("[A-Za-z]+", name)) <= 3]
    words = (
        known == MIDPOINTS and known,
        options.market,
        marked,
        market_in(source.names[:2], own),
        known == SPOT and known,
        market_in(folders, own),
        known,
    )
    return next((word for word in words if word), UNMARKED)


def _table(source: Source, encoding: str) -> Table:
    if source.suffix in PARQUET | FEATHER:
        return arrow_table(source)
    return (json_table if source.suffix in JSON else text_table)(source, encoding)


def _symbol(text: str | None, spellings: dict[str | None, Spelling]) -> str | None:
    if text is None:
        return None
    try:
        spelling = read_symbol(text)
    except PennantError as error:
        raise PennantError(f"{error}; or add --column symbol=none --symbol SYMBOL") from None
    if (other := spellings.setdefault(spelling.symbol, spelling)) != spelling:
        raise PennantError(
            f"it holds both {text[:40]} and {' '.join(other[:2]).strip()[:40]}, two markets that "
            f"would share the name {other.symbol}; split it, and give each its own --data folder"
        )
    return spelling.symbol


def _check_kept(report: Report, kept: int) -> None:
    """A few bad rows are the exchange's. Many mean that the file is not what it seems."""
    aside = report.set_aside
    if aside[NO_PRICE] > kept:
        raise PennantError(
            f"{aside[NO_PRICE]:,} of its rows have a zero, negative or missing price, so it does "
            "not hold prices. For funding rates or the like, add --series NAME --delay DURATION, "
            "as in --series funding --delay 5min --stamp known"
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
