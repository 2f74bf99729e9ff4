"""Rows that wait to come back in time order: on disk for a file of any size, or in memory."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from pennant.service.importing import limits
from pennant.strategy.arrays import Ints
from pennant.strategy.data.bars import joined, take
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE

Columns = dict[str, np.ndarray]

_PIECE_ROWS = 400_000
_STRIDE = 512


@dataclass(frozen=True)
class _Run:
    """Rows in time order, one column after another."""

    places: dict[str, tuple[int, np.dtype]]
    length: int
    marks: Ints
    """The time of every `_STRIDE`th row."""
    last: int


class WaitingRows:
    """One symbol's rows from one table, kept in memory. They come back in one piece."""

    def __init__(self) -> None:
        self._parts: list[Columns] = []
        self._previous: int | None = None
        self.length = self.rises = self.falls = 0

    @property
    def is_newest_first(self) -> bool:
        return self.falls > 3 * self.rises

    @property
    def is_long(self) -> bool:
        return self.length > _PIECE_ROWS

    def add(self, columns: Columns) -> None:
        times = columns["time"]
        falls = int(np.count_nonzero(times[1:] < times[:-1]))
        self.rises += int(np.count_nonzero(times[1:] > times[:-1]))
        self.falls += falls
        if self._previous is not None:
            self.rises += int(times[0] > self._previous)
            self.falls += int(times[0] < self._previous)
        self._previous = int(times[-1])
        self.length += len(times)
        self._keep(_in_order(columns) if falls else columns)

    def pieces(self) -> Iterator[Columns]:
        """In time order, ties in the table's order. No minute is split between two pieces."""
        piece, self._parts = joined(self._parts), []
        yield _in_order(piece) if self.falls else piece

    def _keep(self, columns: Columns) -> None:
        self._parts.append(columns)


class Scratch(WaitingRows):
    """Keeps the rows on disk instead. Many share the same nameless temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        self._file = file
        self._runs: list[_Run] = []

    def _keep(self, columns: Columns) -> None:
        times, places = columns["time"], {}
        try:
            for name, column in columns.items():
                places[name] = self._file.tell(), column.dtype
                self._file.write(np.ascontiguousarray(column).data)
            self._file.flush()
        except OSError as error:
            raise PennantError(
                f"cannot set its rows down beside the store: {error.strerror}; "
                "free some space, or use another --data folder"
            ) from None
        self._runs.append(_Run(places, len(times), times[::_STRIDE].copy(), int(times[-1])))

    def pieces(self) -> Iterator[Columns]:
        marks = np.sort(np.concatenate([run.marks for run in self._runs]))
        if np.unique(marks // MINUTE, return_counts=True)[1].max() > (
            limits.ROWS_IN_A_MINUTE // _STRIDE + len(self._runs)
        ):
            raise PennantError(
                f"it is over the limit of {limits.ROWS_IN_A_MINUTE:,} rows in one minute; "
                "name the right column with --column time=NAME"
            )
        cuts = np.unique(marks[:: _PIECE_ROWS // _STRIDE] // MINUTE * MINUTE).tolist()
        for start, end in zip(cuts, [*cuts[1:], 2**62], strict=True):
            runs = [run for run in self._runs if run.marks[0] < end and run.last >= start]
            piece = joined([self._read(run, start, end) for run in runs])
            yield _in_order(piece) if self.falls else piece

    def _read(self, run: _Run, start: int, end: int) -> Columns:
        low, high = np.searchsorted(run.marks, [start, end]).tolist()
        first, last = max(low - 1, 0) * _STRIDE, min(high * _STRIDE, run.length)
        columns = {}
        for name, (place, kind) in run.places.items():
            size = kind.itemsize
            content = os.pread(self._file.fileno(), (last - first) * size, place + first * size)
            columns[name] = np.frombuffer(content, kind)
        return take(columns, slice(*np.searchsorted(columns["time"], [start, end])))


def _in_order(columns: Columns) -> Columns:
    return take(columns, np.argsort(columns["time"], kind="stable"))
