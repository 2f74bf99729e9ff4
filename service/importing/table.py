"""What every kind of file is read as."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from pennant.service.importing.column_names import is_known
from pennant.service.importing.instants import sample_times
from pennant.service.importing.numbers import Cells, sample_numbers
from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.errors import PennantError

SAMPLE_ROWS = 2_000
BATCH_ROWS = 131_072

Roles = Mapping[str, int]
"""Each role's column. A `date` goes with a `time` that is only the time of day."""
Types = Mapping[int, pa.DataType]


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
    sample: list[Cells]
    """The first rows, column by column."""
    batches: Callable[[Types], Batches]
    """Reads the given columns from the start."""
    first_row: int = 1
    delimiter: str | None = None
    notes: list[str] = field(default_factory=list)
    preamble: str = ""
    """The text above the header."""
    envelope: Mapping[str, str] = field(default_factory=dict)
    """The symbol and the market type that an exchange's reply gives for all its rows."""

    @cached_property
    def header(self) -> list[str] | None:
        """The heading with the most names that are known, and of those the last."""
        return max(
            self.headings[::-1],
            key=lambda row: (2 * sum(map(bool, row)) >= len(row) - 1, sum(map(is_known, row))),
            default=None,
        )

    def numbers(self, column: int) -> Floats:
        return sample_numbers(self.sample[column])

    def times(self, column: int) -> Ints:
        return sample_times(self.sample[column])[1]

    def stamps(self, roles: Roles) -> Cells:
        """The cells that time the rows, with a date and a time of day joined."""
        parts = (self.sample[roles[role]] for role in ("date", "time") if role in roles)
        return tuple(map(" ".join, zip(*parts, strict=True)))

    def title(self, column: int) -> str:
        name = self.header[column].partition("/\ufffd")[0].strip() if self.header else ""
        return name[:40] or f"column {column + 1}"

    def listing(self) -> str:
        if self.header:
            return "its columns are " + ", ".join(map(self.title, range(len(self.header))[:20]))
        first = ", ".join(cells[0][:24] for cells in self.sample[:20])
        return f"it has no header, and its {len(self.sample)} columns begin {first}"
