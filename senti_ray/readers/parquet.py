"""Parquet files."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from senti_ray.readers.batches import create_typed_file, measure_rows, slice_batches, split_rows
from senti_ray.readers.protocol import FileMetadata, RowRange, split_evenly
from senti_ray.schema.options import InputOptions
from senti_ray.storage.location import Location

MAGIC = b"PAR1"
MAX_BATCH_ROWS = 2048
MAX_BATCH_BYTES = 16 << 20
SAMPLE_ROWS = 128
MAX_INDEX_BYTES = 4  # for each value of a data page that holds only dictionary indices
MAX_PROSE_COMPRESSION = 8  # A higher compression ratio indicates repeated content.


def read_metadata(location: Location, options: InputOptions, range_bytes: int) -> FileMetadata:
    schema, row_count, ranges = split_file(location, range_bytes)
    # A reader decodes the rows of a row group that precede its ranges too, whatever their size.
    reader = partial(read_ranges, location, max_batch_rows=_get_batch_rows(ranges))
    return create_typed_file(location, "Parquet", schema, row_count, reader), ranges


def read_ranges(
    location: Location,
    ranges: Sequence[RowRange],
    columns: list[str],
    max_batch_rows: int = MAX_BATCH_ROWS,
) -> Iterator[pa.Table]:
    """Yield a table of `columns` for each of the ascending `ranges`."""
    with location.open() as file:
        reader = _open_parquet(file)
        groups = range(reader.num_row_groups)
        starts = np.cumsum([0, *(reader.metadata.row_group(index).num_rows for index in groups)])
        first, last = starts.searchsorted([ranges[0].start, ranges[-1].stop - 1], "right") - 1
        batch_rows = min(max_batch_rows, _get_batch_rows(ranges))
        batches = reader.iter_batches(
            batch_rows, groups[first : last + 1], columns, use_threads=False
        )
        yield from slice_batches(batches, int(starts[first]), ranges)


def split_file(location: Location, range_bytes: int) -> tuple[pa.Schema, int, list[RowRange]]:
    """Return the stored schema, the row count, and row ranges of about `range_bytes` decoded.

    The footer has only encoded sizes, in which a repeated value counts once. So the first row
    group is measured, and so is any other that is highly compressed.
    """
    with location.open() as file:
        reader = _open_parquet(file)
        ranges: list[RowRange] = []
        first_row = 0
        mean_row_bytes = 0.0
        for index in range(reader.num_row_groups):
            group = reader.metadata.row_group(index)
            max_decoded_bytes = group.num_rows * group.total_byte_size
            if max_decoded_bytes > range_bytes and (not mean_row_bytes or _is_repetitive(group)):
                row_bytes = _measure_group(file, reader.metadata, index)
                mean_row_bytes = row_bytes.mean()
                ranges += split_rows(first_row, row_bytes, range_bytes)
            else:
                size = max(group.total_byte_size, int(group.num_rows * mean_row_bytes))
                ranges += split_evenly(first_row, group.num_rows, size, range_bytes)
            first_row += group.num_rows
        return reader.schema_arrow, first_row, ranges


def _open_parquet(file: pa.NativeFile, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        file,
        buffer_size=1 << 20,  # Read page by page: pandas writes a million rows as one row group.
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # In nanoseconds, Spark's 9999-12-31 would overflow.
        **options,
    )


def _get_batch_rows(ranges: Sequence[RowRange]) -> int:
    row_counts = (MAX_BATCH_BYTES * r.rows // r.size for r in ranges if r.size)
    return max(1, min([MAX_BATCH_ROWS, *row_counts]))


def _is_repetitive(group: pq.RowGroupMetaData) -> bool:
    return any(
        chunk.total_uncompressed_size > MAX_PROSE_COMPRESSION * chunk.total_compressed_size
        for chunk in map(group.column, range(group.num_columns))
        if _is_dictionary_only(chunk)
    )


def _is_dictionary_only(chunk: pq.ColumnChunkMetaData) -> bool:
    """Return whether `chunk` holds strings, and (by its size) all are in its dictionary page."""
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return False
    dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset
    page_header_bytes = 1 << 14  # A page header can hold the minimum and maximum values.
    max_index_bytes = MAX_INDEX_BYTES * chunk.num_values + page_header_bytes
    return chunk.total_compressed_size - dictionary_bytes <= max_index_bytes


def _measure_group(file: pa.NativeFile, metadata: pq.FileMetaData, index: int) -> np.ndarray:
    """Return float64 [rows]: each row's decoded bytes, sampled for columns that are not indices."""
    group = metadata.row_group(index)
    chunks = list(map(group.column, range(group.num_columns)))
    dictionary_paths = [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
    ]
    reader = _open_parquet(file, metadata=metadata, read_dictionary=dictionary_paths)
    read_batches = partial(reader.iter_batches, row_groups=[index], use_threads=False)
    row_bytes = np.zeros(group.num_rows)
    if paths := [chunk.path_in_schema for chunk in chunks if _is_dictionary_only(chunk)]:
        batches = read_batches(group.num_rows, columns=paths)
        row_bytes += np.concatenate([measure_rows(batch.to_struct_array()) for batch in batches])
    if other_chunks := [chunk for chunk in chunks if not _is_dictionary_only(chunk)]:
        paths = [chunk.path_in_schema for chunk in other_chunks]
        sample = next(read_batches(SAMPLE_ROWS, columns=paths)).to_struct_array()
        encoded_bytes = sum(chunk.total_uncompressed_size for chunk in other_chunks)
        row_bytes += max(measure_rows(sample).mean(), encoded_bytes / group.num_rows)
    return row_bytes
