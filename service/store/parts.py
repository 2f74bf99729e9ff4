"""Tables in time order, each kept as a run of immutable Parquet parts that do not overlap.

A symbol has several such tables, called layers. In all of them `time` is integer nanoseconds.
"""

from __future__ import annotations

import fcntl
import os
import sqlite3
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pennant.strategy.data.bars import Rows, take
from pennant.strategy.deferred import pd
from pennant.strategy.errors import PennantError

TICKS = "ticks"
TICK_BARS = "tick-bars"
"""One-minute bars of the ticks, kept so that reading bars reads no ticks."""
CANDLES = "candles:"
"""Followed by the candles' length."""
SIDE = "side:"
"""Followed by the series' name."""

EARLIEST, LATEST = 0, 2**62

_PART_ROWS = 1_000_000
_GROUP_TICKS, _GROUP_BARS = 65_536, 16_384
_THREADS = 2
_LEFT_RAW = ("time", "id", "size")
"""These shrink too little to repay compressing."""
# A smaller part lives in the catalogue, so a minute of 100 coins costs one flush, not 200.
_INLINE_BYTES = 256 * 1024
_COMPACTED_ROWS = 250_000
_COMPACT_AT_PARTS = 8
# Coins that fill up in step would otherwise all compact in the same minute.
_COMPACTION_BUDGET_ROWS = 2_000_000


class Part(NamedTuple):
    id: int
    first: int
    last: int
    size: int
    file: str | None


def within(rows: Rows, start: int, end: int) -> Rows:
    """The rows in [start, end)."""
    return take(rows, slice(*rows["time"].searchsorted([start, end])))


def time_span(rows: Rows | pd.DataFrame) -> tuple[int, int]:
    """The shortest half-open span that holds the rows."""
    times = np.asarray(rows["time"])
    return int(times[0]), int(times[-1]) + 1


class Parts:
    def __init__(self, root: Path, db: sqlite3.Connection) -> None:
        self.folder = root / "market"
        self.db = db

    def layers(self, symbol: str) -> list[str]:
        query = "SELECT DISTINCT layer FROM parts WHERE symbol = ?"
        return [layer for (layer,) in self.db.execute(query, (symbol,))]

    def find(self, symbol: str, layer: str, start: int, end: int) -> list[Part]:
        found = self.db.execute(
            "SELECT id, first, last, size, file FROM parts "
            "WHERE symbol = ? AND layer = ? AND last >= ? AND first < ? ORDER BY last",
            (symbol, layer, _clamped(start), _clamped(end)),
        )
        return [Part(*row) for row in found]

    def last_id(self, part: Part) -> int:
        """The id of the last of a part's ticks."""
        return int(self.load(part, part.last)["id"][-1].as_py())

    def neighbours(self, symbol: str, layer: str, time: int, count: int) -> list[Part]:
        """Up to `count` parts that end before `time`, then up to `count` of the others."""
        query = (
            "SELECT id, first, last, size, file FROM parts "
            "WHERE symbol = ? AND layer = ? AND last {} ? ORDER BY last {} LIMIT ?"
        )
        values = (symbol, layer, time, count)
        before = self.db.execute(query.format("<", "DESC"), values).fetchall()
        after = self.db.execute(query.format(">=", "ASC"), values).fetchall()
        return [Part(*row) for row in before[::-1] + after]

    def read(self, symbol: str, layer: str, start: int, end: int) -> pd.DataFrame | None:
        """The rows in [start, end), or None if there are none."""
        found = self.columns(symbol, layer, start, end)
        return pd.DataFrame(found) if found else None

    def columns(
        self, symbol: str, layer: str, start: int, end: int, names: list[str] | None = None
    ) -> Rows:
        """The same by name. They are not copied, and may be read-only."""
        tables = [self.load(p, start, end, names) for p in self.find(symbol, layer, start, end)]
        if not sum(map(len, tables)):
            return {}
        table = _joined(tables)
        return dict(zip(table.column_names, map(_array, table.columns), strict=True))

    def load(
        self, part: Part, start: int = EARLIEST, end: int = LATEST, names: list[str] | None = None
    ) -> pa.Table:
        source, start, end = self._source(part), _clamped(start), _clamped(end)
        try:
            # Buffering ahead is for remote files: it hands each read to another thread.
            with pq.ParquetFile(source, pre_buffer=False, page_checksum_verification=True) as file:
                groups = map(file.metadata.row_group, range(file.num_row_groups))
                times = [group.column(0).statistics for group in groups]
                wanted = [n for n, time in enumerate(times) if time.max >= start and time.min < end]
                table = file.read_row_groups(wanted, names, use_threads=False)
        except (OSError, pa.ArrowInvalid) as error:
            raise PennantError(
                f"{self.folder / (part.file or '')} is missing or damaged ({error}); "
                "restore it, or import the data again into another --data folder"
            ) from error
        first, last = _array(table["time"]).searchsorted([start, end]).tolist()
        return table.slice(first, max(0, last - first))

    def _source(self, part: Part) -> Path | pa.BufferReader:
        if part.file:
            return self.folder / part.file
        query = "SELECT content FROM parts WHERE id = ?"
        return pa.BufferReader(self.db.execute(query, (part.id,)).fetchone()[0])


class WritableParts(Parts):
    """New files count only once the catalogue commits, and old ones go only after it has."""

    def __init__(self, root: Path, db: sqlite3.Connection) -> None:
        super().__init__(root, db)
        self._written: list[Path] = []
        self._replaced: list[Path] = []
        self._threads = ThreadPoolExecutor(_THREADS)
        self._saving: list[Future[None]] = []
        self._budget = _COMPACTION_BUDGET_ROWS
        self._marker = root / f".writing-{uuid4().hex}"
        self._sweep(list(root.glob(".writing-*")))

    def replace(self, symbol: str, layer: str, rows: Rows | pd.DataFrame) -> None:
        """Make `rows` all that the layer holds from their first time to their last."""
        start, end = time_span(rows)
        old = self.find(symbol, layer, start, end)
        before, after = self._outside(old, start, end)
        table = pa.table({name: _column(np.asarray(rows[name])) for name in rows})
        self._swap(symbol, layer, old, _joined([*before, table, *after]))
        self._compact(symbol, layer, start)

    def cut(self, symbol: str, layer: str, start: int, end: int) -> int:
        """Delete the rows in [start, end), and return how many they were."""
        old = self.find(symbol, layer, start, end)
        before, after = self._outside(old, start, end)
        self.drop(old)
        for table in before + after:
            self._swap(symbol, layer, [], table)
        return sum(part.size for part in old) - sum(map(len, before + after))

    def load(
        self, part: Part, start: int = EARLIEST, end: int = LATEST, names: list[str] | None = None
    ) -> pa.Table:
        if part.file:
            self._wait()
        return super().load(part, start, end, names)

    def drop(self, parts: list[Part]) -> None:
        self.db.executemany("DELETE FROM parts WHERE id = ?", [(part.id,) for part in parts])
        if files := [self.folder / part.file for part in parts if part.file]:
            self._marker.touch()
            self._replaced += files

    def commit(self) -> None:
        self._wait()
        if self._written:
            folder = os.open(self.folder, os.O_RDONLY)
            try:
                _sync(folder)
            finally:
                os.close(folder)
        # From here an interruption cannot tell whether the commit landed: the sweep decides.
        self._written = []
        self.db.execute("COMMIT")
        _delete([*self._replaced, self._marker])

    def close(self) -> None:
        """Delete the new files, unless they were committed."""
        self._threads.shutdown()
        if self._written:
            _delete([*self._written, self._marker])

    def _outside(
        self, parts: list[Part], start: int, end: int
    ) -> tuple[list[pa.Table], list[pa.Table]]:
        """What these parts, which all reach into [start, end), hold before it and after it."""
        before = [self.load(part, EARLIEST, start) for part in parts[:1] if part.first < start]
        after = [self.load(part, end, LATEST) for part in parts[-1:] if part.last >= end]
        return before, after

    def _compact(self, symbol: str, layer: str, time: int) -> None:
        """Join the part at `time` with neighbours of a like size, once there are enough of them.

        A row is rewritten only as its part grows by half, so a few times in its life.
        """
        parts = self.neighbours(symbol, layer, time, 8 * _COMPACT_AT_PARTS)
        low = sum(part.last < time for part in parts)
        high, size = low + 1, parts[low].size
        while size < _COMPACTED_ROWS:
            beside = [(parts[n].size, n) for n in (low - 1, high) if 0 <= n < len(parts)]
            rows, index = min(beside, default=(_COMPACTED_ROWS, 0))
            if rows > 2 * size or rows >= _COMPACTED_ROWS:
                break
            low, high, size = min(low, index), max(high, index + 1), size + rows
        group = parts[low:high]
        is_due = len(group) >= _COMPACT_AT_PARTS or (len(group) > 1 and size >= _COMPACTED_ROWS)
        if is_due and self._budget > 0:
            self._budget -= size
            self._swap(symbol, layer, group, _joined(list(map(self.load, group))))

    def _swap(self, symbol: str, layer: str, old: list[Part], table: pa.Table) -> None:
        self.drop(old)
        inline_rows = 8 * _INLINE_BYTES // sum(kind.bit_width for kind in table.schema.types)
        for piece, first, last in _pieces(table):
            file = self._write(symbol, layer, piece) if len(piece) > inline_rows else None
            content = None if file else _encoded(piece)
            self.db.execute(
                "INSERT INTO parts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                (symbol, layer, first, last, len(piece), file, content),
            )

    def _write(self, symbol: str, layer: str, table: pa.Table) -> str:
        self._marker.touch()
        self.folder.mkdir(exist_ok=True)
        path = self.folder / f"{symbol or 'all'}-{layer.split(':')[0]}-{uuid4().hex}.parquet"
        self._written.append(path)
        self._wait(allowed=_THREADS - 1)
        self._saving.append(self._threads.submit(_save, table, path))
        return path.name

    def _wait(self, allowed: int = 0) -> None:
        """Until no more than `allowed` files are still being saved."""
        while len(self._saving) > allowed:
            self._saving.pop(0).result()

    def _sweep(self, markers: list[Path]) -> None:
        """Delete what a killed writer left behind."""
        if markers:
            listed = {file for (file,) in self.db.execute("SELECT file FROM parts")}
            ours = self.folder.glob(f"*-{'[0-9a-f]' * 32}.parquet")
            _delete([*(path for path in ours if path.name not in listed), *markers])


def _clamped(time: int) -> int:
    return min(max(int(time), EARLIEST), LATEST)


def _joined(tables: list[pa.Table]) -> pa.Table:
    if len(tables) == 1:
        return tables[0]
    return pa.concat_tables(tables, promote_options="default")  # Some allow nulls, and some not.


def _array(column: pa.ChunkedArray) -> NDArray[Any]:
    """As `to_numpy`, which imports pandas. No stored column has nulls."""
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not pa.types.is_boolean(values.type):
        return np.from_dlpack(values)
    bits = np.unpackbits(np.frombuffer(values.buffers()[1], np.uint8), bitorder="little")
    return bits[values.offset :][: len(values)].view(bool)


def _column(values: NDArray[Any]) -> pa.Array:
    """As `pa.array`, which imports pandas."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _pieces(table: pa.Table) -> Iterator[tuple[pa.Table, int, int]]:
    """Pieces of about equal size that split no instant, each with its first and last time."""
    times = _array(table["time"])
    count = max(1, round(len(times) / _PART_ROWS))
    starts = {int(times.searchsorted(times[n * len(times) // count])) for n in range(count)}
    for start, end in pairwise([*sorted(starts), len(times)]):
        yield table.slice(start, end - start), times.item(start), times.item(end - 1)


def _encoded(table: pa.Table) -> memoryview:
    sink, names = pa.BufferOutputStream(), table.column_names
    rising = [name for name in ("time", "id") if name in names]
    schema = pa.schema([field.with_nullable(False) for field in table.schema])
    pq.write_table(
        pa.Table.from_arrays(table.columns, schema=schema),
        sink,
        row_group_size=_GROUP_TICKS if "id" in rising else _GROUP_BARS,
        compression={name: "none" if name in _LEFT_RAW else "lz4" for name in names},
        use_dictionary=["side", "trades"],
        column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
        write_statistics=["time"],
        write_page_checksum=True,
        store_schema=False,
    )
    return memoryview(sink.getvalue())


def _save(table: pa.Table, path: Path) -> None:
    with path.open("xb") as file:
        file.write(_encoded(table))
        file.flush()
        _sync(file.fileno())


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # There, that only reaches the drive's cache.
        with suppress(OSError):  # Network drives do not offer it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _delete(paths: list[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
