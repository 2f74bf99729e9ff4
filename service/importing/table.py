"""What every kind of file is read as."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

SAMPLE_ROWS = 2_000
BATCH_ROWS = 131_072


@dataclass(frozen=True)
class Batch:
    columns: Mapping[int, pa.Array]
    """By position. Each has the type asked for if that was easy, and otherwise any."""
    length: int
    """Counts the rows in `ragged`, which are not in `columns`."""
    ragged: Mapping[int, str] = field(default_factory=dict)
    """The text of each row with the wrong number of cells, by its index."""


Batches = Iterator[Callable[[], Batch]]
"""Each call does the parsing, so that it can run on another thread."""


@dataclass(frozen=True)
class Table:
    header: list[str] | None
    sample: list[list[str]]
    """The first rows' cells as text, column by column."""
    batches: Callable[[Mapping[int, pa.DataType]], Batches]
    """Reads the given columns from the start."""
    row_word: str = "row"
    first_row: int = 1
    delimiter: str | None = None
    notes: list[str] = field(default_factory=list)
    preamble: str = ""
    """The text above the header."""

    def title(self, column: int) -> str:
        name = self.header[column].partition("/\ufffd")[0].strip() if self.header else ""
        return name[:40] or f"column {column + 1}"
