"""What every kind of file is read as."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from pennant.service.importing.column_names import is_known
from pennant.service.importing.instants import sample_times
from pennant.service.importing.numbers import sample_numbers
from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.errors import PennantError

SAMPLE_ROWS = 2_000
BATCH_ROWS = 131_072


class NoTableError(PennantError):
    """A file or sheet holds no trades or candles at all."""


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
    headings: list[list[str]]
    """The rows of titles, if any."""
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
    _numbers: dict[int, Floats] = field(default_factory=dict, init=False)
    _times: dict[int, Ints] = field(default_factory=dict, init=False)

    @cached_property
    def header(self) -> list[str] | None:
        """The heading with the most names that are known, and of those the last."""
        return max(
            self.headings[::-1],
            key=lambda row: (2 * sum(map(bool, row)) >= len(row) - 1, sum(map(is_known, row))),
            default=None,
        )

    def numbers(self, column: int) -> Floats:
        if column not in self._numbers:
            self._numbers[column] = sample_numbers(self.sample[column])
        return self._numbers[column]

    def times(self, column: int) -> Ints:
        if column not in self._times:
            self._times[column] = sample_times(self.sample[column])[1]
        return self._times[column]

    def title(self, column: int) -> str:
        name = self.header[column].partition("/\ufffd")[0].strip() if self.header else ""
        return name[:40] or f"column {column + 1}"

    def listing(self) -> str:
        if self.header:
            return "its columns are " + ", ".join(map(self.title, range(len(self.header))[:20]))
        first = ", ".join(cells[0][:24] for cells in self.sample[:20])
        return f"it has no header, and its {len(self.sample)} columns begin {first}"
