"""JSON rows, as lists or objects: in one array, one to a line, or inside an exchange's reply."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any

import ijson
import pyarrow as pa

from service.importing import limits
from service.importing.column_names import NAMES, plain
from service.importing.sources import Source
from service.importing.table import BATCH_ROWS, SAMPLE_ROWS, Batch, Batches, NoTableError, Table
from strategy.errors import PennantError

_BLOCK = 16_384
_DEEPEST = 1_000
_ARRAY_OF_ROWS = re.compile(r"\s*\[\s*[\[{\]]")
_ROWS_WITH_COMMAS = re.compile(r"[\[{][^\[{\n]*[\]}],\s*[\[{]")
_SPARE_COMMA = re.compile(r",\s*(?=[\]}])")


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

    def is_other(row: Any) -> bool:
        if isinstance(row, dict):
            return not header or (row.keys() != keys and str(_kind(row)) not in kinds)
        return bool(header)

    def batch(rows: list[Any], types: Mapping[int, pa.DataType]) -> Batch:
        ragged = {
            index: "" if is_other(row) else ", ".join(map(str, _listed(row)))
            for index, row in enumerate(rows)
            if is_other(row) or (not header and len(_listed(row)) != width)
        }
        if "" in ragged.values():
            notes[:] = ["messages of other kinds are passed over"]
        whole = [row for index, row in enumerate(rows) if index not in ragged] if ragged else rows
        columns = {}
        for n in types:
            cells = [row.get(header[n]) for row in whole] if header else [row[n] for row in whole]
            text = ["" if c is None or type(c) in (list, dict) else str(c) for c in cells]
            columns[n] = pa.array(text, pa.string())
        return Batch(columns, len(rows), ragged)

    def batches(types: Mapping[int, pa.DataType]) -> Batches:
        rows = _rows(source, encoding)
        while some := list(islice(rows, BATCH_ROWS // 4)):
            yield partial(batch, some, types)

    sample = batch(first, dict.fromkeys(range(width), pa.string())).columns.values()
    return Table(
        [header] if header else [], [column.to_pylist() for column in sample], batches, notes=notes
    )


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


def _listed(row: Any) -> list[Any]:
    return row if isinstance(row, list) else [row]


def _rows(source: Source, encoding: str) -> Iterator[Any]:
    """Streams, since a pair's trades can be one array of gigabytes."""
    with source.open(encoding) as stream, io.TextIOWrapper(stream, "utf-8-sig", "replace") as text:
        start = text.read(_BLOCK)
        blocks: Iterator[str] = chain([start], iter(partial(text.read, _BLOCK), ""))
        is_array = bool(_ARRAY_OF_ROWS.match(start))
        if _ROWS_WITH_COMMAS.match(start):
            blocks, is_array = chain("[", blocks, "]"), True
        values = ijson.sendable_list()
        parser = ijson.items_coro(values, "item" if is_array else "", multiple_values=True)
        size = depth = 0
        try:
            for block in _strict(blocks) if start.strip() else ():
                size += len(block)
                depth += sum(map(block.count, "[{")) - sum(map(block.count, "]}"))
                if size > limits.LINE_BYTES + _BLOCK or depth > _DEEPEST:
                    raise PennantError(
                        f"a JSON row is corrupt, or over the limit of {limits.LINE_BYTES >> 20} "
                        "MB; the file must be a list of trades or candles"
                    )
                if block:
                    parser.send(block.encode())
                if values:
                    size = depth = 0
                    for value in values:
                        yield from (not is_array and _wrapped_rows(value)) or [value]
                    values.clear()
            if start.strip():
                parser.close()
        except ijson.JSONError as error:
            where = " ".join(str(error).split()).partition("(right here)")[0][:120]
            raise PennantError(
                f"its JSON is cut short or corrupt ({where.strip()}); fix it or download it again"
            ) from None


def _strict(blocks: Iterator[str]) -> Iterator[str]:
    """Without the NaN that Python writes, or the last comma that people do."""
    rest = ""
    for block in blocks:
        text = rest + block
        whole = text[:-100] + text[-100:].rstrip("-NaInfity, \t\r\n")
        rest = text[len(whole) :]
        whole = whole.replace("NaN", "null").replace("-Infinity", "null")
        yield _SPARE_COMMA.sub("", whole.replace("Infinity", "null"))
    yield rest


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
