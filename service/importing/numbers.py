"""Cells as text, and numbers as they are written in different countries."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pennant.strategy.arrays import Bools, Floats, Ints
from pennant.strategy.errors import PennantError

Cells = tuple[str, ...]
"""The top of a column, as text."""

MISSING = ["", "-", "--", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "<na>", "nat", "\\n"]
_PADDING = "[\\s\xa0\u202f\u2009'’$€£]"
_FIGURES = re.compile(r"[-+]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?[%kmb]?")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def were_rounded(cells: Cells) -> bool:
    """Whether a spreadsheet has rounded the cells, as it does 1564070454183 to 1.56407E+12."""
    return all(re.fullmatch(r"\d([.,]\d{0,6})?e\+?\d+", cell.lower()) for cell in cells if cell)


def find_decimals(
    columns: Mapping[str, Cells], delimiter: str | None, given: str | None
) -> dict[str, str | None]:
    """Each role's decimal mark, or None where there is no sign of one and no need."""
    has_commas = any("," in "".join(cells) for cells in columns.values())
    if given or delimiter is None or (delimiter == "," and not has_commas):
        return dict.fromkeys(columns, given)
    marks = {role: _decimal_marks(cells) for role, cells in columns.items()}
    decimals: dict[str, str | None] = {}
    for role, cells in columns.items():
        proven = marks[role] or set().union(*marks.values())
        decimals[role] = next(iter(proven)) if len(proven) == 1 else None
        # Only a semicolon hints at a country where 1.234 is over a thousand.
        doubtful = "[.,]" if delimiter == ";" or "," in proven else ","
        if not decimals[role] and (examples := [c for c in cells if re.search(doubtful, c)]):
            raise PennantError(
                f"its {role} has numbers like {examples[0][:40]!r}, whose decimal mark is not "
                "clear; add --decimal point or --decimal comma"
            )
    return decimals


def _decimal_marks(cells: Cells) -> set[str]:
    """The marks that the cells prove to be decimal. `1,234` proves nothing."""
    marks = set()
    for cell in set(cells):
        text = re.sub(_PADDING, "", cell.lower())
        found = re.findall("[.,]", text) if _FIGURES.fullmatch(text) else []
        if len(found) > 1 and len(set(found)) == 1:
            if re.fullmatch(r"[-+]?\d{1,3}([.,]\d{3})+", text):
                marks.add("." if found[0] == "," else ",")
        elif found and not re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text):
            marks.add(found[-1])
    return marks


def as_text(column: pa.Array) -> pa.Array:
    """Lower-case, unpadded text, with no nulls."""
    text = pc.utf8_trim(column.cast(pa.string()).fill_null(""), ' \t\xa0"\0')
    return pc.utf8_lower(text)


def joined(columns: list[pa.Array], gap: str = " ") -> pa.Array:
    return pc.binary_join_element_wise(*map(as_text, columns), gap) if columns[1:] else columns[0]


def distinct(column: pa.Array) -> tuple[list[str], Ints]:
    """The different cells, and each row's place among them."""
    coded = column.dictionary_encode()
    cells = [*map(str, coded.dictionary.to_pylist()), ""]
    return cells, coded.indices.cast(pa.int32()).fill_null(len(cells) - 1).to_numpy()


def read_numbers(column: pa.Array, decimal: str | None) -> tuple[Floats, Bools]:
    """The values, NaN where missing, and which cells are neither numbers nor missing.

    With no `decimal` known, a point is taken for one and a comma is unreadable.
    """
    if pa.types.is_float64(column.type) or pa.types.is_integer(column.type):
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return values, np.zeros(len(values), bool)
    if decimal != "," and pa.types.is_string(column.type):
        with suppress(pa.ArrowInvalid):
            column[:1].cast(pa.float64())  # Failing on every row is slow.
            return read_numbers(column.cast(pa.float64()), decimal)
    # A float32 goes by way of its text too, so that 0.1 stays 0.1.
    text = as_text(column)
    missing = pc.is_in(text, pa.array([*MISSING, "inf", "-inf", "infinity", "-infinity"]))
    point, group = (",", r"\.") if decimal == "," else (r"\.", "," if decimal else "'")
    whole = rf"(\d+|[1-9]\d{{0,2}}(({group}|{_PADDING})\d{{3}})+)"
    number = rf"({whole}({point}\d*)?|{point}\d+)(e[-+]?\d+)?"
    scale = np.ones(len(text))
    if (is_short := pc.match_substring_regex(text, rf"{point}\d+[kmb]$")).true_count:  # 1.25K
        for letter, factor in {"k": 1e3, "m": 1e6, "b": 1e9}.items():
            scale[flags(pc.ends_with(text, letter))] = factor
        text = pc.if_else(is_short, pc.utf8_slice_codeunits(text, 0, -1), text)
    valid = pc.match_substring_regex(text, rf"^[-+]?{_PADDING}*{number}{_PADDING}*%?$")
    digits = pc.replace_substring_regex(text, rf"{group}|{_PADDING}|%|^\+", "")
    digits = pc.if_else(valid, pc.replace_substring(digits, ",", "."), "nan")
    values = digits.cast(pa.float64()).to_numpy()
    percent = flags(pc.ends_with(text, "%"))
    return np.where(percent, values / 100, values * scale), ~flags(pc.or_(valid, missing))


def flags(column: pa.Array) -> Bools:
    return np.asarray(column.to_numpy(zero_copy_only=False), bool)


def mostly(truths: np.ndarray) -> bool:
    return bool(truths.sum() > 0.6 * len(truths))


@lru_cache(maxsize=64)
def sample_numbers(cells: Cells) -> Floats:
    """Read the cells as numbers, well enough to tell columns apart."""
    column = pa.array(cells, pa.string())
    is_comma = "," in "".join(cells[:200]) and _decimal_marks(cells[:200]) == {","}
    return read_numbers(column, "," if is_comma else ".")[0]
