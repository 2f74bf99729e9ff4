"""JSON rows, as lists or objects: in one array, one to a line, or inside an exchange's reply."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from pennant.service.importing import limits
from pennant.service.importing.sources import Source
from pennant.service.importing.table import BATCH_ROWS, SAMPLE_ROWS, Batch, Batches, Table
from pennant.strategy.errors import PennantError

# Numbers stay text, to be read as those of any other file are.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_BETWEEN_ROWS = re.compile(r"[\s,]*")
_ARRAY_OF_ROWS = re.compile(r"\s*\[(?=\s*[\[{\]])")


def json_table(source: Source, encoding: str) -> Table:
    first = list(islice(_rows(source, encoding), SAMPLE_ROWS))
    if not first or not isinstance(first[0], list | dict) or not first[0]:
        raise PennantError("it holds no rows; JSON must be a list of trades or candles")
    header = list(first[0]) if isinstance(first[0], dict) else None
    width = len(first[0])
    is_by_column = header and all(isinstance(first[0][key], list | dict) for key in header)
    if is_by_column or width > limits.COLUMNS:
        raise PennantError("JSON must hold a list of rows; from pandas, use orient='records'")

    def batch(rows: list[Any], types: Mapping[int, pa.DataType]) -> Batch:
        if header:
            rows = [list(map(row.get, header)) if isinstance(row, dict) else None for row in rows]
        fits = [isinstance(row, list) and len(row) == width for row in rows]
        ragged = {index: str(rows[index]) for index, fit in enumerate(fits) if not fit}
        whole = [row for row, fit in zip(rows, fits, strict=True) if fit]
        columns = {n: pa.array([_text(row[n]) for row in whole], pa.string()) for n in types}
        return Batch(columns, len(rows), ragged)

    def batches(types: Mapping[int, pa.DataType]) -> Batches:
        rows = _rows(source, encoding)
        while some := list(islice(rows, BATCH_ROWS // 4)):
            yield partial(batch, some, types)

    sample = batch(first, dict.fromkeys(range(width), pa.string())).columns.values()
    return Table(header, [column.to_pylist() for column in sample], batches)


def _text(value: Any) -> str:
    return "" if value is None or isinstance(value, list | dict) else str(value)


def _text_blocks(source: Source, encoding: str) -> Iterator[str]:
    with source.open(encoding) as stream, io.TextIOWrapper(stream, "utf-8-sig", "replace") as text:
        yield from iter(lambda: text.read(limits.LINE_BYTES), "")


def _rows(source: Source, encoding: str) -> Iterator[Any]:
    """Streams, since a pair's trades can be one array of gigabytes."""
    blocks = _text_blocks(source, encoding)
    text = next(blocks, "")
    opening = _ARRAY_OF_ROWS.match(text)
    at, is_open = (opening.end(), True) if opening else (0, False)
    while True:
        gap = _BETWEEN_ROWS.match(text, at)
        at = gap.end() if gap else at
        if is_open and text.startswith("]", at):
            at, is_open = at + 1, False
            continue
        try:
            value, at = _DECODER.raw_decode(text, at)
        except (json.JSONDecodeError, RecursionError):
            if len(text) - at > limits.LINE_BYTES:
                raise PennantError(
                    f"a JSON row is corrupt, or over the limit of {limits.LINE_BYTES >> 20} MB; "
                    "the file must be a list of trades or candles"
                ) from None
            if more := next(blocks, ""):
                text, at = text[at:] + more, 0
                continue
            if is_open or at < len(text):
                raise PennantError(
                    f"its JSON is cut short or corrupt at {text[at : at + 30]!r}; "
                    "fix it or download it again"
                ) from None
            return
        yield from (not is_open and _wrapped_rows(value)) or [value]


def _wrapped_rows(value: Any, depth: int = 3) -> list[Any]:
    """The rows in a reply such as {"result": {"list": [...]}}."""
    if isinstance(value, list):
        return value if value and isinstance(value[0], list | dict) else []
    if not isinstance(value, dict) or not depth:
        return []
    found = [rows for inner in value.values() if (rows := _wrapped_rows(inner, depth - 1))]
    if len(found) > 1:
        raise PennantError("its JSON holds several lists of rows; save each in its own file")
    return found[0] if found else []
