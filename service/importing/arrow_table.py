"""Parquet and Feather."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from pennant.service.importing.sources import PARQUET, Source, check_expansion
from pennant.service.importing.table import BATCH_ROWS, SAMPLE_ROWS, Batch, Batches, Table, Types
from pennant.strategy.errors import PennantError

_LEAST_ROW_BYTES = 16


def arrow_table(source: Source) -> Table:
    first = next((batch for batch in _record_batches(source, SAMPLE_ROWS) if len(batch)), None)
    if first is None:
        raise PennantError("it holds no rows; export or download it again")

    def batches(types: Types) -> Batches:
        for batch in _record_batches(source, BATCH_ROWS):
            yield partial(Batch, {column: batch.column(column) for column in types}, len(batch))

    names = first.schema.names
    is_unnamed = all(name.isdigit() for name in names)
    sample = [as_cells(column) for column in first.columns]
    return Table([] if is_unnamed else [names], sample, batches)


def as_cells(column: pa.Array) -> tuple[str, ...]:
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
