"""Arrow IPC files (Feather) and streams."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from senti_ray.readers.batches import create_typed_file, measure_rows, slice_batches, split_rows
from senti_ray.readers.protocol import FileMetadata, RowRange
from senti_ray.schema.options import InputOptions
from senti_ray.storage.location import Location

FILE_MAGIC = b"ARROW1"
STREAM_MAGIC = b"\xff\xff\xff\xff"
MEASURED_ROWS = 1 << 22


def read_metadata(location: Location, options: InputOptions, range_bytes: int) -> FileMetadata:
    ranges: list[RowRange] = []
    row_count = 0
    with _open_batches(location) as (schema, batches):
        for row_bytes in _measure_batches(batches):
            ranges += split_rows(row_count, row_bytes, range_bytes)
            row_count += len(row_bytes)
    file = create_typed_file(location, "Arrow", schema, row_count, partial(_read_ranges, location))
    return file, [replace(row_range, seekable=row_range.start == 0) for row_range in ranges]


def _measure_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[np.ndarray]:
    """Validate the batches, and yield their rows' decoded sizes, about MEASURED_ROWS at a time."""
    sizes = []
    row_count = 0
    for batch in batches:
        batch.validate(full=True)  # The IPC reader does not check offsets.
        sizes.append(measure_rows(batch.to_struct_array()))
        row_count += len(batch)
        if row_count >= MEASURED_ROWS:
            yield np.concatenate(sizes)
            sizes = []
            row_count = 0
    if sizes:
        yield np.concatenate(sizes)


def _read_ranges(
    location: Location, ranges: Sequence[RowRange], columns: list[str]
) -> Iterator[pa.Table]:
    with _open_batches(location) as (_, batches):
        yield from slice_batches((batch.select(columns) for batch in batches), 0, ranges)


@contextmanager
def _open_batches(location: Location) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    with location.open() as file:
        if file.read_at(len(FILE_MAGIC), 0) == FILE_MAGIC:
            reader = pa.ipc.open_file(file)
            yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        else:
            file.seek(0)
            reader = pa.ipc.open_stream(file)
            yield reader.schema, iter(reader)
