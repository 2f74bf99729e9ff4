"""Delimited text: finding the table among titles and blank rows, and streaming it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.csv

from pennant.service.importing import limits
from pennant.service.importing.column_names import is_known
from pennant.service.importing.sources import Source
from pennant.service.importing.table import SAMPLE_ROWS, Batch, Batches, NoTableError, Table, Types
from pennant.strategy.errors import PennantError

_BLOCK_BYTES = 4 << 20
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)
_FIGURE = re.compile(
    r"(?!\d+[A-Z]{2,}[-_/ ]?[A-Z]{3})"  # 1INCH-USD is a name.
    r"\s*(?:[-+$€£]?\s?[.,]?\d[\d.,:/ '\xa0\u202fTZ+-]*[\w%+: -]*|\w{3,9}\.? \d\d?, \d{4}.*"
    r"|NaN|nan)"
)


def text_table(source: Source) -> Table:
    head = re.sub(r"\r\n?", "\n", _decoded(next(_blocks(source, limits.LINE_BYTES // 4), b"")))
    if head[:100].count("\0") > 10 and head[:100].strip("\0"):
        raise PennantError('it is not UTF-8 text; for Windows\' "Unicode", add --encoding utf-16')
    lines = head.split("\n")[:SAMPLE_ROWS]
    delimiter = _delimiter(lines[:200])
    rows = [_cells(line, delimiter) for line in lines]
    data = [index for index, row in enumerate(rows) if _is_data(row)]
    if not data:
        raise NoTableError("it holds no rows of figures; export or download it again")
    width = Counter(len(rows[index]) for index in data).most_common(1)[0][0]
    if width > limits.COLUMNS:
        raise PennantError(f"it is over the limit of {limits.COLUMNS:,} columns; remove some")
    body = [index for index in data if len(rows[index]) == width]

    above = [
        index
        for index in range(body[0])
        if index not in data and sum(map(bool, rows[index])) >= max(2, width // 2)
    ]
    headings, skip, start = [], data[0], data[0]
    if above:
        start = max(above, key=lambda index: (sum(map(is_known, rows[index])), index))
        # yfinance adds a row of tickers beside the titles, and then one that names the times.
        near = [index for index in range(max(start - 1, 0), body[0]) if index not in data]
        near = [index for index in near if index == start or len(rows[index]) == width][:3]
        headings, skip = [(rows[index] + [""] * width)[:width] for index in near], start + 1
    elif rows[body[0]] == [str(number) for number in range(width)] and len(body) > 1:
        skip = body.pop(0) + 1  # How pandas writes unnamed columns.
    sample = list(zip(*(rows[index] for index in body), strict=True))
    notes: list[str] = []

    def batches(types: Types) -> Batches:
        ending = b""
        for index, block in enumerate(_blocks(source, _BLOCK_BYTES)):
            rest = re.split(rb"\r\n?|\n", block, maxsplit=skip)[-1] if skip and not index else block
            if rest:
                ending = (ending + rest[-8192:])[-8192:]
                yield partial(_parse, rest, delimiter, width, types)
        if not ending.endswith((b"\n", b"\r")):
            _check_last_line(_decoded(ending).splitlines()[1:], delimiter, width - 1 in types)
            notes[:] = ["the last line has no line end: check that the file is complete"]

    return Table(headings, sample, batches, skip + 1, delimiter, notes, " ".join(lines[:start]))


def _delimiter(lines: list[str]) -> str:
    """Choose the mark that leaves most figures. Titles and decimal commas mislead csv.Sniffer."""

    def figures(mark: str) -> Iterator[int]:
        return (count for line in lines if (count := _figures(_cells(line, mark))) >= 2)

    text, best = "".join(lines), ","
    if others := [mark for mark in ";\t|" if mark in text]:
        best = max([best, *others], key=lambda mark: (sum(figures(mark)), text.count(mark)))
    return " " if not any(figures(best)) and any(figures(" ")) else best


def _blocks(source: Source, size: int) -> Iterator[bytes]:
    """Runs of whole rows. Arrow's own stream would stop for good at the first odd cell."""
    block = b""
    for chunk in source.chunks(size):
        if end := _end_of_rows(block):
            yield block[:end]
        block = block[end:] + chunk
        if len(block) - max(block.rfind(b"\n"), block.rfind(b"\r")) > limits.LINE_BYTES:
            raise PennantError(
                f"a line is over the limit of {limits.LINE_BYTES >> 20} MB; "
                "it must hold one trade or candle a line"
            )
    yield block


def _end_of_rows(block: bytes) -> int:
    """The last line end that is not inside a quoted cell."""
    end = cut = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
    is_quoted = b'"' in block and block.count(b'"', 0, end) % 2
    while is_quoted and end - cut < csv.field_size_limit():
        cut, line_end = block.rfind(b"\n", 0, cut - 1) + 1, cut
        is_quoted ^= block.count(b'"', cut, line_end) % 2
    return end if is_quoted else cut


def _decoded(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace")


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return list(map(str.strip, next(csv.reader([line], delimiter=delimiter), ())))
    except csv.Error:  # A cell too long to be a figure.
        return []


def _figures(row: list[str]) -> int:
    return _figures_in("\n".join(row[: limits.COLUMNS]).translate(_DIGITS_AS_ZERO))


@lru_cache(maxsize=512)
def _figures_in(shape: str) -> int:
    """Count a row's figures. Rows that differ only in their digits are judged once."""
    return sum(len(cell) < 50 and bool(_FIGURE.fullmatch(cell)) for cell in shape.split("\n"))


def _is_data(row: list[str]) -> bool:
    figures = _figures(row)
    # A header can have figures among its names.
    return figures >= 2 and (len(row) < figures + 3 or sum(map(is_known, row[:50])) < 3)


def _parse(block: bytes, delimiter: str, width: int, types: Types) -> Batch:
    content = pa.py_buffer(block if block.isascii() else _decoded(block).encode())
    if b"\0" in block and bytes(64) in block:
        raise PennantError("it is corrupt, with a run of zero bytes in it; download it again")
    has_quotes, names = b'"' in block, list(map(str, range(width)))
    ragged: dict[int, str] = {}

    def note(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    def read(types: Types, step: int) -> pa.Table:
        return pyarrow.csv.read_csv(
            content,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=step),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if has_quotes else False,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={str(column): kind for column, kind in types.items()},
                include_columns=list(map(str, types)),
                check_utf8=False,
            ),
        )

    try:
        table = read(types, 256 << 10)  # Small enough to stay in the processor's cache.
    except pa.ArrowInvalid:  # Some cell is not plain: the slower, more patient readers take over.
        table = read(dict.fromkeys(types, pa.string()), len(content) + 1)
    length = len(table) + len(ragged)
    if has_quotes and block.count(b"\n") > length:
        _check_quotes(block)
    columns = {column: table[str(column)].combine_chunks() for column in types}
    return Batch(columns, length, ragged)


def _check_quotes(block: bytes) -> None:
    """Refuse a stray quote, which would swallow the rows after it, up to the next one."""
    cells = block.split(b'"')[1::2]
    if block.count(b'"') % 2 or any(re.search(rb"\n[^\n]*\d[,;\t|]\d", cell) for cell in cells):
        raise PennantError("a quote in it is never closed, so it is cut short or corrupt; fix it")


def _check_last_line(lines: list[str], delimiter: str, uses_last_cell: bool) -> None:
    """Refuse a last line that is cut inside a cell. It shows if the others have one shape."""
    if len(lines) > 10:
        *others, last = (line.rpartition(delimiter)[2] for line in lines)
        places = {len(cell.partition(".")[2]) for cell in others}
        is_short = len(places) == 1 and len(last.partition(".")[2]) < min(places) > 1
        is_cut = (is_short or (all(others) and not last)) and re.search(r"\d", lines[-1])
        is_begun = delimiter not in lines[-1] and lines[-2].startswith(lines[-1])
        if is_begun or (is_cut and uses_last_cell):
            raise PennantError(
                f"it stops partway through its last line, {lines[-1][:60]!r}; download it again"
            )
