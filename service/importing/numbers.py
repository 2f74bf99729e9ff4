"""Numbers as they are written in different countries."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pennant.strategy.arrays import Bools, Floats

MISSING = ["", "-", "--", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "<na>", "nat", "\\n"]
_PADDING = "[\\s\xa0\u202f\u2009'’$€£]"
_FIGURES = re.compile(r"[-+]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?[%kmb]?")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that the cells prove to be decimal. `1,234` proves nothing."""
    marks = set()
    for cell in cells:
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


def sample_numbers(cells: list[str]) -> Floats:
    """Good enough to tell columns apart."""
    with suppress(pa.ArrowInvalid):
        return np.asarray(pa.array(cells, pa.string()).cast(pa.float64()).to_numpy())
    decimal = "," if decimal_marks(cells[:200]) == {","} else "."
    return read_numbers(pa.array(cells, pa.string()), decimal)[0]
