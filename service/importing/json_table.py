"""JSON rows, as lists or objects: in one array, one to a line, or inside an exchange's reply."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterator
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
    Types,
)
from pennant.strategy.errors import PennantError

# Numbers stay text, to be read as those of any other file are.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_BETWEEN_ROWS = re.compile(r"[\s,]*")
_ARRAY_OF_ROWS = re.compile(r"\s*\[(?=\s*[\[{\]])")
_ENVELOPE = {"symbol": "symbol", "pair": "symbol", "category": "market_type"}


def json_table(source: Source) -> Table:
    envelope: dict[str, str] = {}
    first = list(islice(_rows(source, envelope), SAMPLE_ROWS))
    if not (shapes := Counter(filter(None, map(_shape, first)))):
        raise NoTableError("it holds no rows; JSON must be a list of trades or candles")
    # A recorded stream also holds greetings, heartbeats and orders.
    shape = max(shapes, key=lambda shape: (_likeness_to_trades(shape), shapes[shape]))
    usual = [row for row in first if _shape(row) == shape]
    header, width = ([], shape) if isinstance(shape, int) else (list(shape), len(shape))
    is_by_column = header and all(isinstance(cell, list | dict) for cell in usual[0].values())
    if is_by_column or width > limits.COLUMNS:
        raise PennantError("JSON must hold a list of rows; from pandas, use orient='records'")
    keys, kinds = set(header), {_kind(row) for row in usual if header}
    notes: list[str] = []

    def fits(row: Any) -> bool:
        if header:
            return type(row) is dict and (row.keys() == keys or _kind(row) in kinds)
        return type(row) is list and len(row) == width

    def batch(rows: list[Any], types: Types) -> Batch:
        ragged = {at: "" if header else str(row) for at, row in enumerate(rows) if not fits(row)}
        if ragged and header:
            notes[:] = ["messages of other kinds are passed over"]
        whole = list(filter(fits, rows)) if ragged else rows
        columns = {
            n: _column([row.get(header[n]) for row in whole] if header else [r[n] for r in whole])
            for n in types
        }
        return Batch(columns, len(rows), ragged)

    def batches(types: Types) -> Batches:
        rows = _rows(source, envelope)
        while some := list(islice(rows, BATCH_ROWS // 4)):
            yield partial(batch, some, types)

    columns = batch(first, dict.fromkeys(range(width), pa.string())).columns.values()
    sample = [tuple(column.to_pylist()) for column in columns]
    return Table([header] if header else [], sample, batches, notes=notes, envelope=envelope)


def _column(cells: list[Any]) -> pa.Array:
    if set(map(type, cells)) != {str}:
        cells = ["" if one is None or isinstance(one, list | dict) else str(one) for one in cells]
    return pa.array(cells, pa.string())


def _shape(row: Any) -> int | tuple[str, ...]:
    """An object's keys, or a list's length."""
    return tuple(row) if isinstance(row, dict) else len(row) if isinstance(row, list) else 0


@lru_cache(maxsize=256)
def _likeness_to_trades(shape: int | tuple[str, ...]) -> int:
    if isinstance(shape, int):
        return 2 * (shape >= 3)
    names = set(map(plain, shape))
    roles = ("time", "price", "size", "open", "value")
    return sum(not names.isdisjoint(NAMES[role]) for role in roles) + ("tradeid" in names)


def _kind(message: dict[str, Any]) -> str:
    return str(message.get("type", message.get("e")))


def _rows(source: Source, envelope: dict[str, str]) -> Iterator[Any]:
    """Stream the rows, since trades can be one array of gigabytes, which Arrow cannot read."""
    blocks = codecs.iterdecode(source.chunks(limits.LINE_BYTES), "utf-8-sig", "replace")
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
            if len(text) - at > limits.LINE_BYTES or not (more := next(blocks, "")):
                break
            text, at = text[at:] + more, 0
        else:
            yield from (not is_open and _wrapped_rows(value, envelope)) or [value]
    if is_open or at < len(text):
        raise PennantError(
            f"its JSON is cut short or corrupt at {text[at : at + 30]!r}, or has a row over the "
            f"limit of {limits.LINE_BYTES >> 20} MB; it must be a list of trades or candles"
        )


def _wrapped_rows(value: Any, envelope: dict[str, str], depth: int = 3) -> list[Any]:
    """The rows in a reply such as {"result": {"symbol": "BTCUSDT", "list": [...]}}."""
    if isinstance(value, list):
        return value if value and isinstance(value[0], list | dict) else []
    if not isinstance(value, dict) or not depth or _likeness_to_trades(tuple(value)) >= 3:
        return []
    found = [rows for one in value.values() if (rows := _wrapped_rows(one, envelope, depth - 1))]
    if len(found) > 1:
        raise PennantError("its JSON holds several lists of rows; save each in its own file")
    for key, role in _ENVELOPE.items() if found else ():
        if isinstance(word := value.get(key), str) and envelope.setdefault(role, word) != word:
            raise PennantError(f"its replies differ in their {key}; save each in its own file")
    return found[0] if found else []
