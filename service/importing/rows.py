"""From a table's cells to typed rows, each of which is kept, set aside or refused."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pennant.service.importing import instants, limits
from pennant.service.importing.column_names import plain
from pennant.service.importing.columns import MARKET_ROLES
from pennant.service.importing.instants import NO_TIME, Clock
from pennant.service.importing.layouts import Layout
from pennant.service.importing.numbers import (
    as_text,
    decimal_marks,
    flags,
    is_missing,
    read_numbers,
    sample_numbers,
)
from pennant.service.importing.options import Options
from pennant.service.importing.scratch import Columns
from pennant.service.importing.shapes import PRICES
from pennant.service.importing.sides import SIDE_ROLES, describe_sides, read_sides, side_spellings
from pennant.service.importing.table import Batch, Table
from pennant.strategy.arrays import Bools, Ints
from pennant.strategy.bars import is_positive
from pennant.strategy.errors import PennantError
from pennant.strategy.times import SECOND

NO_PRICE = "with a missing, zero or negative price"
UNREADABLE = "that cannot be read"
NOT_DATA = "with no time, such as a total or a heading"
TOO_MANY_SYMBOLS = (
    f"it is over the limit of {limits.SYMBOLS_IN_A_FILE:,} symbols in a file; split it, "
    "or name the right column with --column symbol=NAME"
)

_NOT_NUMBERS = {"time", "date", "close_time", "id", *MARKET_ROLES, *SIDE_ROLES}
_CODED = pa.dictionary(pa.int32(), pa.string())
_UTC = re.compile(r"(?i)(etc/)?(utc|gmt|z)?[-+0:.]*")
_LOCAL_TIME = re.compile(
    r"(?i:local.?time|time.{0,2}local|(utc|gmt) ?[-+] ?0?[1-9]|(america|europe|asia|australia)/\w+)"
    r"|(?<![A-Za-z])([ECMP][SD]?T|CES?T|[JKIB]ST|[HS][KG]T)(?![A-Za-z])"
)


@dataclass
class Rows:
    length: int
    by_symbol: dict[str | None, Columns] = field(default_factory=dict)
    """By the symbol as the file spells it, or None if it does not."""
    venues: set[tuple[str, str]] = field(default_factory=set)
    """Each exchange and each market type that the rows name, after its role."""
    set_aside: Counter[str] = field(default_factory=Counter)
    fault: tuple[int, str] | None = None
    """The first row that cannot be read: its index, and what is wrong with it."""


class RowReader:
    """Settles from a sample how each column is written, then reads batches on any thread."""

    def __init__(self, table: Table, layout: Layout, options: Options) -> None:
        self._table, self._kind, self._columns = table, layout.kind, dict(layout.columns)
        self._layout = layout
        side_title = table.title(layout.columns["side"]) if "side" in layout.columns else ""
        is_makers = side_title.lower().startswith("maker") or layout.known.gives_makers_side
        self._flip = options.sides == "maker" if options.sides else is_makers
        self.by_close = "time" not in self._columns
        close_time = self._columns.pop("close_time", 0)
        self._columns.setdefault("time", close_time)
        self._cells = {role: table.sample[column] for role, column in self._columns.items()}
        self._clock = layout.clock or self._find_clock(options)
        self.candle_length = None
        if "close_time" in layout.columns and "date" not in layout.columns and not self.by_close:
            lengths = table.times(close_time) // 2 - table.times(self._columns["time"]) // 2
            self.candle_length = round(float(np.median(lengths)) * 2 / SECOND) * SECOND
        self._decimals = self._find_decimals(options)
        self._side_role = next((role for role in SIDE_ROLES if role in self._columns), None)
        self._sides = side_spellings(
            self._side_role or "", self._cells.get(self._side_role or "", [])
        )
        sizes = sample_numbers(self._cells.get("size", []))
        # Some exchanges give a sell as a negative size. One or two of those are only bad rows.
        self._signed = bool((sizes < 0).sum() >= max(3, 0.1 * len(sizes)))

        ids = [cell for cell in self._cells.get("id", []) if not is_missing(cell)]
        if instants.were_rounded(ids):
            self._columns.pop("id", None)
        self.ids_are_numbers = all(re.fullmatch(r"\d{1,18}(\.0)?", cell) for cell in ids)

    @property
    def types(self) -> dict[int, pa.DataType]:
        """What each column most likely parses as."""
        types = {}
        for role, column in self._columns.items():
            if role in self._decimals:
                types[column] = pa.string() if self._decimals[role] == "," else pa.float64()
            elif role == "id" or (role == "time" and self._clock.is_count):
                is_whole = all(cell.isdecimal() and len(cell) < 20 for cell in self._cells[role])
                is_decimal = role == "time" and len(self._cells[role][0].partition(".")[0]) < 17
                kind = pa.float64() if is_decimal else pa.string()
                types[column] = pa.int64() if is_whole else kind
            else:
                types[column] = pa.string() if role in ("time", "date") else _CODED
        return types

    def describe(self) -> dict[str, str]:
        roles = (
            f"{role} = {self._table.title(column)}".replace("time =", "close time =", self.by_close)
            for role, column in self._columns.items()
        )
        lines = {"layout": self._layout.known.name} if self._layout.known.name else {}
        lines |= {
            "columns": ", ".join(roles),
            "times": instants.describe(self._time_cells().to_pylist(), self._clock),
        }
        if "," in self._decimals.values():
            lines["numbers"] = "with a decimal comma"
        sign = -1 if self._flip else 1
        if self._side_role:
            spellings = {word: side * sign for word, side in self._sides.items()}
            lines["sides"] = describe_sides(spellings, self._cells[self._side_role])
        elif self._signed:
            lines["sides"] = f"a negative size is a taker's {'buy' if self._flip else 'sell'}"
        elif self._kind == "ticks":
            lines["sides"] = "none given"
        return lines

    def read(self, batch: Batch) -> Rows:
        rows = Rows(batch.length)
        cells = {role: batch.columns[column] for role, column in self._columns.items()}
        time_cells = _joined(cells.get("date"), cells["time"])
        values: Columns = {"time": self._clock.read(time_cells)}
        keep = values["time"] != NO_TIME
        faults = {}
        for index, text in batch.ragged.items():
            if re.match(r"[^\d#]*[,;\t|]\W*\d|\W*\d", text) and not re.match(
                r"\W*total", text, re.I
            ):
                faults[index] = f"has the wrong number of cells ({text[:60]!r}), as if cut short"
            elif re.search(r"\w", text):
                rows.set_aside[NOT_DATA] += 1
        rows.set_aside[UNREADABLE] += len(faults)

        def refuse(unreadable: Bools, column: pa.Array, role: str, expected: str) -> None:
            if unreadable.any():
                first = int(np.argmax(unreadable))
                index = np.delete(np.arange(batch.length), list(batch.ragged))[first]
                faults[int(index)] = (
                    f"has {str(column[first])[:40]!r} as its {role}, not {expected}"
                )
                rows.set_aside[UNREADABLE] += int(unreadable.sum())
                keep[unreadable] = False

        if not keep.all():
            has_digits = flags(pc.match_substring_regex(as_text(time_cells), r"^[^#]*\d"))
            filled = [flags(pc.not_equal(as_text(column), "")) for column in cells.values()]
            rows.set_aside[NOT_DATA] += int((~keep & ~has_digits & np.any(filled, axis=0)).sum())
            refuse(~keep & has_digits, time_cells, "time", "a time from 2000 to 2099")
        for role, decimal in self._decimals.items():
            values[role], unreadable = read_numbers(cells[role], decimal)
            refuse(unreadable & keep, cells[role], role, "a number")
        if self._side_role:
            values["side"], unreadable = read_sides(cells[self._side_role], self._sides)
            refuse(unreadable & keep, cells[self._side_role], "side", "a buy or a sell")
        if "id" in cells:
            values["id"] = _ids(cells["id"], self.ids_are_numbers)

        if self._layout.convert:
            values = self._layout.convert(values)
        finish = {"ticks": self._ticks, "candles": _candles, "side series": _side_rows}
        values, objections = finish[self._kind](values)
        for reason, objected in objections.items():
            if objected.any():
                rows.set_aside[reason] += int((objected & keep).sum())
                keep &= ~objected
        if "base_asset" in cells and "quote_asset" in cells:
            cells["symbol"] = _joined(cells["base_asset"], cells["quote_asset"], "/")
        for role in cells.keys() & {"exchange", "market_type"}:
            rows.venues |= {(role, name) for name, _ in _groups(cells[role], keep) if name}
        whole = [(self._layout.symbol, keep)]
        for symbol, mask in _groups(cells["symbol"], keep) if "symbol" in cells else whole:
            if symbol == "":
                rows.set_aside["with no symbol"] += int(mask.sum())
            elif mask.any():
                kept = slice(None) if mask.all() else mask
                rows.by_symbol[symbol] = {name: column[kept] for name, column in values.items()}
        rows.fault = min(faults.items(), default=None)
        return rows

    def _ticks(self, values: Columns) -> tuple[Columns, dict[str, Bools]]:
        if self._signed:
            values.setdefault("side", np.where(values["size"] < 0, -1, 1).astype(np.int8))
            values["size"] = np.abs(values["size"])
        if self._flip and "side" in values:
            values["side"] = -values["side"]
        first, last = values.pop("first_id", None), values.pop("last_id", None)
        if first is not None and last is not None:
            count = last - first + 1
            values["trades"] = np.where((count >= 1) & (count < 1e9), count, 1).astype(np.int32)
        return values, {
            NO_PRICE: ~is_positive(values["price"]),
            "with a missing, zero or negative size": ~is_positive(values["size"]),
        }

    def _time_cells(self) -> pa.Array:
        date = pa.array(self._cells["date"]) if "date" in self._cells else None
        return _joined(date, pa.array(self._cells["time"]))

    def _find_clock(self, options: Options) -> Clock:
        cells = self._time_cells().to_pylist()
        if instants.times_were_rounded(cells):
            raise PennantError(
                f"a spreadsheet has rounded its times, as in {cells[0][:40]!r}; import the "
                "original, or format the column as a whole number and save it again"
            )
        if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", cells[0]):
            raise PennantError(
                f"its times, such as {cells[0][:40]!r}, look like a spreadsheet's day numbers; "
                "format the column as yyyy-mm-dd hh:mm:ss and save it again"
            )
        if re.fullmatch(r"\d\d:\d\d[.,]\d", cells[0]):
            raise PennantError(
                f"a spreadsheet has cut its times to minutes and seconds, as in {cells[0]!r}; "
                "import the original, or format the column as yyyy-mm-dd hh:mm:ss.000"
            )
        clock = instants.sample_times(cells)[0]
        known = self._layout.known
        if clock.is_count and not known.is_local:
            return clock
        local = self._local_zone()
        is_zoned = not clock.is_count and instants.has_zone(cells, clock)
        if (local or known.is_local) and options.timezone is None and not is_zoned:
            cause = f"it says {local[:40]!r}" if local else f"{known.name} uses its broker's clock"
            raise PennantError(
                f"{cause}, so its times may not be UTC; name their zone, as in "
                "--timezone Europe/Athens, --timezone +08:00 or --timezone UTC"
            )
        if clock.is_count or re.match(
            r"\d{4}", cells[0]
        ):  # A year that comes first leaves no doubt.
            return replace(clock, zone=options.timezone)
        order = options.date_order or instants.find_date_order(self._all_time_cells())
        return Clock(False, order, options.timezone)

    def _local_zone(self) -> str | None:
        """What a title, the text above the header or a column of zones says against UTC."""
        table = self._table
        titles = [table.title(c).upper() for r, c in self._columns.items() if r in ("time", "date")]
        if found := _LOCAL_TIME.search(" ".join([*titles, table.preamble])):
            return found[0]
        zones = (
            cell
            for column, cells in enumerate(table.sample)
            if plain(table.title(column)) in ("timezone", "tz", "utcoffset", "gmtoffset")
            for cell in cells
        )
        return next((zone for zone in zones if not _UTC.fullmatch(zone)), None)

    def _all_time_cells(self) -> Iterator[pa.Array]:
        yield self._time_cells()
        date, time = self._columns.get("date", -1), self._columns["time"]
        for load in self._table.batches(dict.fromkeys({date, time} - {-1}, pa.string())):
            columns = load().columns
            yield _joined(columns.get(date), columns[time]).cast(pa.string()).unique()

    def _find_decimals(self, options: Options) -> dict[str, str | None]:
        roles = [role for role in self._columns if role not in _NOT_NUMBERS]
        if options.decimal or self._table.delimiter is None:
            return dict.fromkeys(roles, options.decimal)
        if self._table.delimiter == "," and not any("," in "".join(self._cells[r]) for r in roles):
            return dict.fromkeys(roles)
        marks = {role: decimal_marks(set(self._cells[role])) for role in roles}
        anywhere = set().union(*marks.values())
        decimals: dict[str, str | None] = {}
        for role in roles:
            proven = marks[role] or anywhere
            decimals[role] = next(iter(proven)) if len(proven) == 1 else None
            # Only a semicolon hints at a country where 1.234 is over a thousand.
            doubtful = "[.,]" if self._table.delimiter == ";" or "," in proven else ","
            example = next((c for c in self._cells[role] if re.search(doubtful, c)), None)
            if decimals[role] is None and example:
                raise PennantError(
                    f"its {role} has numbers like {example[:40]!r}, whose decimal mark is not "
                    "clear; add --decimal point or --decimal comma"
                )
        return decimals


def _candles(values: Columns) -> tuple[Columns, dict[str, Bools]]:
    opens, high, low, close = (values[name] for name in PRICES)
    volume = values.setdefault("volume", np.full(len(low), np.nan))
    with np.errstate(all="ignore"):
        if (quote := values.pop("quote_volume", None)) is not None:
            values.setdefault("vwap", quote / volume)
        if (bought := values.pop("buy_volume", None)) is not None:
            is_part = (bought >= 0) & (bought <= volume * 1.001)
            values.setdefault("signed_volume", np.where(is_part, 2 * bought - volume, np.nan))
    if "vwap" in values:  # Where volume counts contracts, the ratio is not a price.
        is_price = (values["vwap"] >= low * 0.999) & (values["vwap"] <= high * 1.001)
        values["vwap"] = np.where(is_price & (volume != 0), values["vwap"], np.nan)
    prices = np.array([opens, high, low, close])
    return values, {
        # A row with no price at all stays for now: it shows how long the candles are.
        NO_PRICE: ~is_positive(prices).all(axis=0) & ~np.isnan(prices).all(axis=0),
        "with a negative or endless volume": (volume < 0) | np.isinf(volume),
    }


def _side_rows(values: Columns) -> tuple[Columns, dict[str, Bools]]:
    return values, {"with no value": ~np.isfinite(values["value"])}


def _joined(first: pa.Array | None, second: pa.Array, gap: str = " ") -> pa.Array:
    if first is None:
        return second
    return pc.binary_join_element_wise(as_text(first), as_text(second), gap)


def _ids(column: pa.Array, are_numbers: bool) -> Ints:
    """-1 where there is none. Ids that are text become hashes, which still show repeats."""
    if pa.types.is_integer(column.type):
        return np.asarray(column.cast(pa.int64(), safe=False).fill_null(-1).to_numpy())
    text = as_text(column)
    if are_numbers:
        text = pc.replace_substring_regex(text, r"\.0$", "")
        digits = pc.if_else(pc.match_substring_regex(text, r"^\d{1,18}$"), text, "-1")
        return np.asarray(digits.cast(pa.int64()).to_numpy())
    hashes = pd.util.hash_array(text.to_numpy(zero_copy_only=False), categorize=False) >> 1
    return np.where(flags(pc.equal(text, "")), -1, hashes.astype(np.int64))


def _groups(column: pa.Array, keep: Bools) -> Iterator[tuple[str | None, Bools]]:
    """Each distinct text among the kept rows, and which rows have it."""
    coded = column.dictionary_encode()
    names = [str(name).strip(' \t"').upper() for name in coded.dictionary.to_pylist()] + [""]
    distinct, merged = np.unique(names, return_inverse=True)
    codes = merged[coded.indices.cast(pa.int32()).fill_null(len(names) - 1).to_numpy()]
    present = np.flatnonzero(np.bincount(codes[keep]))
    if len(present) > limits.SYMBOLS_IN_A_FILE:
        raise PennantError(TOO_MANY_SYMBOLS)
    for code in present:
        yield str(distinct[code]), keep & (codes == code)
