"""JSON rows, as lists or objects: in one array, one to a line, or inside an exchange's reply."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import pyarrow as pa

from pennant.service.importing import limits
from pennant.service.importing.column_names import NAMES, plain
from pennant.service.importing.sources import Source
from pennant.service.importing.table import (
    BATCH_ROWS,
    SAMPLE_ROWS,
    Batch,
    Batches,
    NoTableError,
    Table,
)
from pennant.strategy.errors import PennantError

# Numbers stay text, to be read as those of any other file are.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_BETWEEN_ROWS = re.compile(r"[\s,]*")
_ARRAY_OF_ROWS = re.compile(r"\s*\[(?=\s*[\[{\]])")


def json_table(source: Source, encoding: str) -> Table:
    first = list(islice(_rows(source, encoding), SAMPLE_ROWS))
    shapes = Counter(map(_shape, (row for row in first if row and isinstance(row, list | dict))))
    if not shapes:
        raise NoTableError("it holds no rows; JSON must be a list of trades or candles")
    # A recorded stream also holds greetings, heartbeats and orders.
    shape = max(shapes, key=lambda shape: (_likeness_to_trades(shape), shapes[shape]))
    header, width = (None, shape) if isinstance(shape, int) else (list(shape), len(shape))
    usual: list[Any] = [
        row for row in first if isinstance(row, list | dict) and _shape(row) == shape
    ]
    is_by_column = header and all(isinstance(cell, list | dict) for cell in usual[0].values())
    if is_by_column or width > limits.COLUMNS:
        raise PennantError("JSON must hold a list of rows; from pandas, use orient='records'")
    keys, kinds = set(header or ()), [*{str(_kind(row)) for row in usual if header}]

    notes: list[str] = []

    def batch(rows: list[Any], types: Mapping[int, pa.DataType]) -> Batch:
        if header:
            ragged = {
                index: ""
                for index, row in enumerate(rows)
                if type(row) is not dict or (row.keys() != keys and str(_kind(row)) not in kinds)
            }
            notes[:] = notes or ["messages of other kinds are passed over"] * bool(ragged)
        else:
            ragged = {
                index: str(row)
                for index, row in enumerate(rows)
                if type(row) is not list or len(row) != width
            }
        whole = [row for index, row in enumerate(rows) if index not in ragged] if ragged else rows
        columns = {
            n: [row.get(header[n]) for row in whole] if header else [row[n] for row in whole]
            for n in types
        }
        return Batch({n: _column(cells) for n, cells in columns.items()}, len(rows), ragged)

    def batches(types: Mapping[int, pa.DataType]) -> Batches:
        rows = _rows(source, encoding)
        while some := list(islice(rows, BATCH_ROWS // 4)):
            yield partial(batch, some, types)

    columns = batch(first, dict.fromkeys(range(width), pa.string())).columns.values()
    sample = [column.to_pylist() for column in columns]
    return Table([header] if header else [], sample, batches, notes=notes)


def _column(cells: list[Any]) -> pa.Array:
    if set(map(type, cells)) != {str}:
        cells = ["" if one is None or isinstance(one, list | dict) else str(one) for one in cells]
    return pa.array(cells, pa.string())


def _shape(row: list[Any] | dict[str, Any]) -> int | tuple[str, ...]:
    return tuple(row) if isinstance(row, dict) else len(row)


@lru_cache(maxsize=256)
def _likeness_to_trades(shape: int | tuple[str, ...]) -> int:
    if isinstance(shape, int):
        return 2 * (shape >= 3)
    names = set(map(plain, shape))
    roles = ("time", "price", "size", "open", "value")
    return sum(not names.isdisjoint(NAMES[role]) for role in roles) + ("tradeid" in names)


def _kind(message: dict[str, Any]) -> Any:
    return message.get("type", message.get("e"))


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
    if not isinstance(value, dict) or not depth or _likeness_to_trades(tuple(value)) >= 3:
        return []
    found = [rows for inner in value.values() if (rows := _wrapped_rows(inner, depth - 1))]
    if len(found) > 1:
        raise PennantError("its JSON holds several lists of rows; save each in its own file")
    return found[0] if found else []
