"""Delimited text: finding the table among titles and blank rows, and streaming it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from functools import partial

import pyarrow as pa
import pyarrow.csv

from service.importing import limits
from service.importing.column_names import is_known
from service.importing.sources import Source
from service.importing.table import SAMPLE_ROWS, Batch, Batches, Table
from strategy.errors import PennantError

_BLOCK_CHARACTERS = 4 << 20
_FIGURE = re.compile(
    r"\s*(?:[-+$€£]?\s?[.,]?\d[\d.,:/ '\xa0\u202fTZ+-]*[\w%+: -]*|\w{3,9}\.? \d\d?, \d{4}.*)"
)


def text_blocks(source: Source, encoding: str, size: int = _BLOCK_CHARACTERS) -> Iterator[str]:
    with source.open() as stream, io.TextIOWrapper(stream, encoding, errors="replace") as text:
        yield from iter(lambda: text.read(size), "")


def text_table(source: Source, encoding: str) -> Table:
    with closing(_line_blocks(source, encoding, limits.LINE_CHARACTERS // 4)) as blocks:
        head = next(blocks, "")
    if head.count("\0") > len(head) // 10:
        raise PennantError('it is not UTF-8 text; for Windows\' "Unicode", add --encoding utf-16')
    lines = head.split("\n")[:SAMPLE_ROWS]

    # The right delimiter is the one that leaves figures, whatever commas lie inside them.
    delimiter = max(",;\t|", key=lambda mark: _figure_count(lines[:200], mark))
    if not _figure_count(lines[:200], delimiter):
        delimiter = " "
    rows = [_cells(line, delimiter) for line in lines]
    data = [index for index, row in enumerate(rows) if _is_data(row)]
    if not data:
        raise PennantError("it holds no rows of figures; export or download it again")
    width = Counter(len(rows[index]) for index in data).most_common(1)[0][0]
    if width > limits.COLUMNS:
        raise PennantError(f"it is over the limit of {limits.COLUMNS:,} columns; remove some")
    body = [index for index in data if len(rows[index]) == width]

    above = [
        index
        for index in range(body[0])
        if index not in data and sum(map(bool, rows[index])) >= max(2, width // 2)
    ]
    header, skip = None, data[0]
    if above:
        best = max(above, key=lambda index: (sum(map(is_known, rows[index])), index))
        header, skip = (rows[best] + [""] * width)[:width], best + 1
    elif rows[body[0]] == [str(number) for number in range(width)] and len(body) > 1:
        skip = body.pop(0) + 1  # How pandas writes unnamed columns.
    sample = [list(column) for column in zip(*(rows[index] for index in body), strict=True)]
    notes: list[str] = []

    def batches(types: Mapping[int, pa.DataType]) -> Batches:
        ending = ""
        for index, block in enumerate(_line_blocks(source, encoding, _BLOCK_CHARACTERS)):
            text = block if index else "".join(block.split("\n", skip)[skip:])
            ending = (ending + text[-8192:])[-8192:]
            if text:
                yield partial(_parse, text, delimiter, width, types)
        if not ending.endswith("\n") and width - 1 in types:
            _check_last_cell(ending, delimiter)
            notes[:] = ["the last line has no line end: check that the file is complete"]

    return Table(header, sample, batches, "line", skip + 1, delimiter, notes)


def _line_blocks(source: Source, encoding: str, size: int) -> Generator[str, None, None]:
    """Runs of whole rows."""
    rest = ""
    for block in text_blocks(source, encoding, size):
        text, end = rest + block, 0
        while found := text.rfind("\n", end, end + limits.LINE_CHARACTERS + 1) + 1:
            end = found
        if len(text) - end > limits.LINE_CHARACTERS:
            raise PennantError(
                f"a line is over the limit of {limits.LINE_CHARACTERS:,} characters; "
                "it must hold one trade or candle a line"
            )
        if len(block) < size:
            end = len(text)
        elif '"' in text and text.count('"', 0, end) % 2:  # A quoted cell spans the line end.
            row_start = text.rfind("\n", 0, text.rfind('"', 0, end)) + 1
            end = row_start if 0 < end - row_start < 8192 else end
        rest = text[end:]
        if end:
            yield text[:end]
    if rest:
        yield rest


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
    except csv.Error:  # A cell too long to be a figure.
        return []


def _figures(row: list[str]) -> int:
    return sum(len(cell) < 50 and bool(_FIGURE.fullmatch(cell)) for cell in row[: limits.COLUMNS])


def _is_data(row: list[str]) -> bool:
    return _figures(row) >= 2 and sum(map(is_known, row[:50])) < 3


def _figure_count(lines: list[str], delimiter: str) -> int:
    return sum(count for line in lines if (count := _figures(_cells(line, delimiter))) >= 2)


def _parse(text: str, delimiter: str, width: int, types: Mapping[int, pa.DataType]) -> Batch:
    content = pa.py_buffer(text.encode())
    ragged: dict[int, str] = {}

    def note(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    def read(types: Mapping[int, pa.DataType]) -> pa.Table:
        return pyarrow.csv.read_csv(
            content,
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(width))),
                use_threads=False,
                block_size=len(content) + 1,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, ignore_empty_lines=False, invalid_row_handler=note
            ),
            pyarrow.csv.ConvertOptions(
                column_types={str(column): kind for column, kind in types.items()},
                include_columns=list(map(str, types)),
                check_utf8=False,
            ),
        )

    try:
        table = read(types)
    except pa.ArrowInvalid:  # Some cell is not plain: the slower, more patient readers take over.
        table = read(dict.fromkeys(types, pa.string()))
    length = len(table) + len(ragged)
    if '"' in text:
        _check_quotes(text, length)
    columns = {column: table[str(column)].combine_chunks() for column in types}
    return Batch(columns, length, ragged)


def _check_quotes(text: str, rows: int) -> None:
    """A quote that is never closed would swallow the rows after it."""
    if text.count("\n") > rows and text.count('"') % 2:
        raise PennantError("a quote in it is never closed, so it is cut short or corrupt; fix it")


def _check_last_cell(ending: str, delimiter: str) -> None:
    """A download cut inside its last cell shows only where all the others have one shape."""
    cells = [line.rpartition(delimiter)[2] for line in ending.split("\n")[1:]]
    if len(cells) > 10 and re.search(r"\d", ending.rpartition("\n")[2]):
        *others, last = (len(cell.partition(".")[2]) for cell in cells)
        if (all(cells[:-1]) and not cells[-1]) or (len(set(others)) == 1 and last < others[0] > 1):
            raise PennantError(
                f"it stops partway through its last line, at {cells[-1][:40]!r}; download it again"
            )
