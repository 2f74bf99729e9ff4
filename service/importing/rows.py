"""From a table's cells to typed rows, each of which is kept, set aside or refused."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pennant.service.importing import limits, numbers, sides
from pennant.service.importing.clocks import find_clock
from pennant.service.importing.instants import NO_TIME
from pennant.service.importing.layouts import MARKET_ROLES, PRICES, UNMIXED, Layout
from pennant.service.importing.numbers import as_text, flags, joined
from pennant.service.importing.options import Options
from pennant.service.importing.scratch import Columns
from pennant.service.importing.table import Batch, Table
from pennant.strategy.arrays import Bools, Ints
from pennant.strategy.data.bars import is_positive, take
from pennant.strategy.errors import PennantError

NO_PRICE = "with a missing, zero or negative price"
NOT_DATA = "with no time, such as a total or a heading"
TOO_MANY_SYMBOLS = (
    f"it is over the limit of {limits.SYMBOLS_IN_A_FILE:,} symbols in a file; split it, "
    "or name the right column with --column symbol=NAME"
)

_UNREADABLE = "that cannot be read"
_EXPECTED = {
    "time": "a time from 2000 to 2099",
    **dict.fromkeys(sides.SIDE_ROLES, "a buy or a sell"),
}
_WORDS = {*MARKET_ROLES, *UNMIXED, *sides.SIDE_ROLES}
_CUT_ROW = re.compile(r"(?!\W*total)([^\d#]*[,;\t|])?\W*\d", re.IGNORECASE)


@dataclass
class Rows:
    """What one batch holds."""

    length: int
    by_symbol: dict[str | None, Columns] = field(default_factory=dict)
    """By the symbol as the file spells it, or None if it does not."""
    venues: set[tuple[str, str]] = field(default_factory=set)
    """Each value that the rows have in a role that must not be mixed, after that role."""
    set_aside: Counter[str] = field(default_factory=Counter)
    faults: dict[int, str] = field(default_factory=dict)
    """What is wrong with the first rows that cannot be read, by their index."""


def read_rows(batch: Batch, readers: list["RowReader"]) -> Rows:
    """Read one batch with every reader. A wide table has one for each coin."""
    rows = Rows(batch.length)
    for reader in readers:
        rows.set_aside |= reader.read(batch, rows)
    for index, text in batch.ragged.items():
        if _CUT_ROW.match(text):
            rows.faults[index] = f"has the wrong number of cells ({text[:60]!r}), as if cut short"
            rows.set_aside[_UNREADABLE] += 1
        elif re.search(r"\w", text):
            rows.set_aside[NOT_DATA] += 1
    return rows


class RowReader:
    """Settles from a sample how each column is written, then reads batches on any thread."""

    def __init__(self, table: Table, layout: Layout, options: Options) -> None:
        self._table, self._layout, self._columns = table, layout, dict(layout.columns)
        self._columns.setdefault("time", self._columns.pop("close_time", 0))
        self._cells = cells = {role: table.sample[at] for role, at in self._columns.items()}
        self._clock = layout.clock or find_clock(table, self._columns, layout.known.local, options)
        figures = {r: cells[r] for r in cells if r not in {"time", "date", "id", *_WORDS}}
        self._decimals = numbers.find_decimals(figures, table.delimiter, options.decimal)

        title = table.title(self._columns["side"]).lower() if "side" in cells else ""
        is_makers = title.startswith("maker") or layout.known.gives_makers_side
        self._sign = -1 if options.sides == "maker" or (is_makers and not options.sides) else 1
        self._side = next((role for role in sides.SIDE_ROLES if role in cells), "")
        spellings = sides.side_spellings(self._side, cells.get(self._side, ()))
        self._spellings = {word: side * self._sign for word, side in spellings.items()}
        sizes = numbers.sample_numbers(cells.get("size", ()))
        # Some exchanges give a sell as a negative size. One or two of those are only bad rows.
        self._signed = bool((sizes < 0).sum() >= max(3, 0.1 * len(sizes)))

        ids = tuple(cell for cell in cells.get("id", ()) if not numbers.is_missing(cell))
        if numbers.were_rounded(ids):
            self._columns.pop("id", None)
        self._ids_are_numbers = all(re.fullmatch(r"\d{1,18}(\.0)?", cell) for cell in ids)

    def types(self) -> dict[int, pa.DataType]:
        """What each column most likely parses as."""
        return {column: self._type(role) for role, column in self._columns.items()}

    def _type(self, role: str) -> pa.DataType:
        cells, is_count = self._cells[role], role == "time" and self._clock.is_count
        if role in _WORDS:
            return pa.dictionary(pa.int32(), pa.string())
        if (is_count or role == "id") and all(one.isdecimal() and len(one) < 20 for one in cells):
            return pa.int64()
        is_short_count = is_count and len(cells[0].partition(".")[0]) < 17
        has_point = role in self._decimals and self._decimals[role] != ","
        return pa.float64() if is_short_count or has_point else pa.string()

    def describe(self) -> dict[str, str]:
        """The report's lines on how the file was read. Some may be empty."""
        names = {"time": "close time"} if self._layout.by_close else {}
        roles = (f"{names.get(r, r)} = {self._table.title(at)}" for r, at in self._columns.items())
        taker = sides.describe_sides(self._spellings, self._cells.get(self._side, ()))
        if self._signed and not self._side:
            taker = f"a negative size is a taker's {'sell' if self._sign > 0 else 'buy'}"
        return {
            "layout": self._layout.known.name,
            "columns": ", ".join(roles),
            "times": self._clock.describe(self._table.stamps(self._columns)),
            "numbers": "with a decimal comma" if "," in self._decimals.values() else "",
            "sides": taker if self._layout.kind == "ticks" else "",
        }

    def read(self, batch: Batch, rows: Rows) -> Counter[str]:
        """Add the batch's good rows and its faults to `rows`, and count those that are left out."""
        cells = {role: batch.columns[column] for role, column in self._columns.items()}
        cells["time"] = joined([cells[role] for role in ("date", "time") if role in cells])
        if "base_asset" in cells and "quote_asset" in cells:
            cells["symbol"] = joined([cells["base_asset"], cells["quote_asset"]], "/")
        values, unreadable = self._parse(cells)
        keep, set_aside = np.ones(len(values["time"]), bool), Counter[str]()
        if unreadable["time"].any():
            keep = flags(pc.match_substring_regex(as_text(cells["time"]), r"^[^#]*\d"))
            filled = [flags(pc.not_equal(as_text(column), "")) for column in cells.values()]
            set_aside[NOT_DATA] = int((~keep & np.any(filled, axis=0)).sum())
        for role, cannot in unreadable.items():
            if len(bad := np.flatnonzero(cannot & keep)):
                index = np.delete(np.arange(batch.length), list(batch.ragged))[bad[0]]
                cell, expected = str(cells[role][bad[0]]), _EXPECTED.get(role, "a number")
                rows.faults[int(index)] = f"has {cell[:40]!r} as its {role}, not {expected}"
                set_aside[_UNREADABLE] += len(bad)
                keep[bad] = False
        finish = {"ticks": self._ticks, "candles": _candles, "side series": _side_rows}
        for reason, objected in finish[self._layout.kind](values).items():
            set_aside[reason] += int(np.count_nonzero(objected & keep))
            keep &= ~objected

        for role in cells.keys() & UNMIXED.keys():
            rows.venues |= {(role, name) for name, _ in _groups(cells[role], keep) if name}
        whole = [(self._layout.symbol, keep)]
        for symbol, mask in _groups(cells["symbol"], keep) if "symbol" in cells else whole:
            if symbol == "":
                set_aside["with no symbol"] += int(mask.sum())
            elif mask.any():
                rows.by_symbol[symbol] = values if mask.all() else take(values, mask)
        return set_aside

    def _parse(self, cells: Mapping[str, pa.Array]) -> tuple[Columns, dict[str, Bools]]:
        """Each role's values, and which of its cells cannot be read."""
        values: Columns = {"time": self._clock.read(cells["time"], cells.get("symbol"))}
        unreadable = {"time": values["time"] == NO_TIME}
        for role, decimal in self._decimals.items():
            values[role], unreadable[role] = numbers.read_numbers(cells[role], decimal)
        if side := self._side:
            values["side"], unreadable[side] = sides.read_sides(cells[side], self._spellings)
        if "id" in cells and self._ids_are_numbers:
            values["id"] = _ids(cells["id"])
        elif "id" in cells:
            values["id_hash"] = _hashes(cells["id"])
        return self._layout.convert(values), unreadable

    def _ticks(self, values: Columns) -> dict[str, Bools]:
        """Put `values` as the store takes them. Returns the rows to set aside, by reason."""
        if self._signed:
            signs = np.where(values["size"] < 0, -self._sign, self._sign)
            values.setdefault("side", signs.astype(np.int8))
            values["size"] = np.abs(values["size"])
        first, last = values.pop("first_id", None), values.pop("last_id", None)
        if first is not None and last is not None:
            count = last - first + 1
            values["trades"] = np.where((count >= 1) & (count < 1e9), count, 1).astype(np.int32)
        return {
            NO_PRICE: ~is_positive(values["price"]),
            "with a missing, zero or negative size": ~is_positive(values["size"]),
        }


def _candles(values: Columns) -> dict[str, Bools]:
    low, high = values["low"], values["high"]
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
    is_priced = np.all([is_positive(values[name]) for name in PRICES], axis=0)
    # A row with no price at all stays for now: it shows how long the candles are.
    is_empty = np.all([np.isnan(values[name]) for name in PRICES], axis=0)
    return {
        NO_PRICE: ~is_priced & ~is_empty,
        "with a negative or endless volume": (volume < 0) | np.isinf(volume),
    }


def _side_rows(values: Columns) -> dict[str, Bools]:
    return {"with no value": ~np.isfinite(values["value"])}


def _ids(column: pa.Array) -> Ints:
    """Read ids that are numbers, with -1 where there is none."""
    if not pa.types.is_integer(column.type):
        column = pc.extract_regex(as_text(column), r"^(?P<id>\d{1,18})(?:\.0)?$").flatten()[0]
    return np.asarray(column.cast(pa.int64(), safe=False).fill_null(-1).to_numpy())


def _hashes(column: pa.Array) -> Ints:
    """Hash ids that are text, so that they still show repeats. -1 where there is none."""
    text = as_text(column)
    hashes = pd.util.hash_array(text.to_numpy(zero_copy_only=False), categorize=False) >> 1
    return np.where(flags(pc.equal(text, "")), -1, hashes.astype(np.int64))


def _groups(column: pa.Array, keep: Bools) -> Iterator[tuple[str | None, Bools]]:
    """Each distinct text among the kept rows, and which rows have it."""
    cells, codes = numbers.distinct(column)
    names, merged = np.unique([cell.strip(' \t"').upper() for cell in cells], return_inverse=True)
    codes = merged[codes]
    if len(present := np.flatnonzero(np.bincount(codes[keep]))) > limits.SYMBOLS_IN_A_FILE:
        raise PennantError(TOO_MANY_SYMBOLS)
    for code in present:
        yield str(names[code]), keep & (codes == code)
