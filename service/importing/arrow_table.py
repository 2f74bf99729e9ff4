"""Tables whose columns have types: Parquet and Feather files, and a program's frames."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pennant.service.importing.column_names import rank
from pennant.service.importing.sources import PARQUET, Source, check_expansion
from pennant.service.importing.table import BATCH_ROWS, SAMPLE_ROWS, Batch, Batches, Table, Types
from pennant.strategy.errors import PennantError

_LEAST_ROW_BYTES = 16
_TYPED_SAMPLE_ROWS = 100
"""Enough where no cell is text, since there are no spellings to settle."""


def arrow_table(source: Source) -> Table:
    first = next((batch for batch in _record_batches(source, SAMPLE_ROWS) if len(batch)), None)
    if first is None:
        raise PennantError("it holds no rows; export or download it again")

    def batches(types: Types) -> Batches:
        for batch in _record_batches(source, BATCH_ROWS):
            yield partial(Batch, {column: batch.column(column) for column in types}, len(batch))

    names = first.schema.names
    is_unnamed = all(name.isdigit() for name in names)
    sample = [_as_cells(column) for column in first.columns]
    return Table([] if is_unnamed else [names], sample, batches)


def _as_cells(column: pa.Array) -> tuple[str, ...]:
    try:
        return tuple(column.cast(pa.string()).fill_null("").to_pylist())
    except pa.ArrowException:  # Nested or binary, so of no use here.
        return ("",) * len(column)


def _record_batches(source: Source, rows: int) -> Iterator[pa.RecordBatch]:
    size, unpacked = source.path.stat().st_size, 0
    with source.open() as (stream, _):
        if source.suffix in PARQUET:
            file = pq.ParquetFile(
                stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
            check_expansion(file.metadata.num_rows * _LEAST_ROW_BYTES, size)
            for index, batch in enumerate(file.iter_batches(rows)):
                source.done = index * rows / file.metadata.num_rows
                yield batch
        else:
            file = pa.ipc.open_file(stream)
            for index in range(file.num_record_batches):
                source.done = index / file.num_record_batches
                batch = file.get_batch(index)
                check_expansion(unpacked := unpacked + batch.nbytes, size)
                batch.validate(full=True)
                yield from (batch.slice(at, rows) for at in range(0, len(batch), rows))


def as_pandas(table: Any) -> pd.DataFrame:
    """A pandas frame as it is, and any other table by way of Arrow."""
    if isinstance(table, pd.DataFrame):
        return table
    if not hasattr(table, "__arrow_c_stream__") or isinstance(table, pd.Series):
        raise PennantError(
            f"it is a {type(table).__name__}; give a pandas or polars DataFrame, or a pyarrow Table"
        )
    try:
        return pa.table(table).to_pandas(date_as_object=False)
    except (pa.ArrowException, ValueError) as error:
        raise PennantError(f"it cannot be read as a table: {str(error)[:200]}") from None


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """One level of titles, with the index as columns unless it only numbers the rows."""
    index = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
    frame = frame.set_axis(index).set_axis([_title(name) for name in frame.columns], axis=1)
    if index.nlevels == 1:
        is_close = rank(str(index.name), "close_time") is not None
        if isinstance(index, pd.DatetimeIndex) and "time" not in frame and not is_close:
            frame = frame.rename_axis("time")
        elif index.name is None and pd.api.types.is_integer_dtype(index):
            # Seconds since 1970 are the smallest count that can be a time.
            if not len(index) or index.min() < 10**8:
                return frame
            frame = frame.rename_axis("epoch")
    names = ["" if name is None else str(name) for name in frame.index.names]
    return frame.rename_axis(names).reset_index(allow_duplicates=True)


def frame_table(frame: pd.DataFrame) -> Table:
    """Present a frame as a table. It must have one level of titles, and nothing in its index."""
    columns = [_as_arrow(values) for _, values in frame.items()]

    def batches(types: Types) -> Batches:
        for at in range(0, len(frame), BATCH_ROWS):
            cells = {column: columns[column].slice(at, BATCH_ROWS) for column in types}
            yield partial(Batch, cells, min(BATCH_ROWS, len(frame) - at))

    names, has_text = list(frame.columns), any(column.type == pa.string() for column in columns)
    rows = SAMPLE_ROWS if has_text else _TYPED_SAMPLE_ROWS
    sample = [_as_cells(column[:rows]) for column in columns]
    headings = [] if all(name.isdigit() for name in names) else [names]
    # As in a file of commas, the figures must show which mark is the decimal one.
    return Table(headings, sample, batches, first_row=0, delimiter="," if has_text else None)


def _title(name: object) -> str:
    """Two levels are spelled as Parquet keeps them, which `wide` reads."""
    parts = tuple(filter(None, map(str, name if isinstance(name, tuple) else [name])))
    return str(parts) if len(parts) > 1 else "".join(parts)


def _as_arrow(values: pd.Series) -> pa.Array:
    """Numbers and times keep their types. Any other column becomes text."""
    try:
        if values.dtype.kind == "f":
            values = values.astype(float)
        elif values.dtype.kind not in "iuM":
            values = values.astype("str")
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, ValueError):
        raise PennantError(
            f"its column {str(values.name)[:40]!r} cannot be read; convert it, or drop it"
        ) from None
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return column.cast(pa.string()) if pa.types.is_large_string(column.type) else column
