"""What Parquet and Arrow files share: a stored schema, and rows in record batches."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.errors import InputError
from senti_ray.readers.pandas_metadata import get_range_indexes, mark_nullable_fields
from senti_ray.readers.protocol import MAX_COLUMNS, MAX_RANGE_ROWS, InputFile, Reader, RowRange
from senti_ray.schema.fields import LIST_TYPES
from senti_ray.storage.location import Location

OFFSET_BYTES = 4
BINARY_TYPES = pa.string(), pa.large_string(), pa.binary(), pa.large_binary()


def create_typed_file(
    location: Location, description: str, stored_schema: pa.Schema, row_count: int, read: Reader
) -> InputFile:
    """Return a file with normalized types, and with pandas' named range index as a column."""
    if len(stored_schema) > MAX_COLUMNS:
        raise InputError(f"{location} has over {MAX_COLUMNS:,} columns.")
    if len(set(stored_schema.names)) < len(stored_schema):
        raise InputError(f"{location} has two columns with the same name. Rename one.")
    schema = mark_nullable_fields(normalize_schema(stored_schema), stored_schema)
    if indexes := get_range_indexes(stored_schema, row_count):
        schema = pa.schema([*schema, *(pa.field(name, pa.int64()) for name in indexes)])
        read = partial(_read_with_indexes, read, indexes)
    return InputFile(location, description, schema, read, typed=True)


def normalize_schema(stored_schema: pa.Schema) -> pa.Schema:
    """Return the schema with dictionaries decoded, and every kind of string as `string`."""
    return pa.schema((field.name, _normalize_type(field.type)) for field in stored_schema)


def _normalize_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(data_type):
        return _normalize_type(data_type.value_type)
    return pa.string() if data_type in (pa.large_string(), pa.string_view()) else data_type


def _read_with_indexes(
    read: Reader, indexes: dict[str, range], ranges: Sequence[RowRange], columns: list[str]
) -> Iterator[pa.Table]:
    stored_columns = [name for name in columns if name not in indexes]
    for row_range, table in zip(ranges, read(ranges, stored_columns), strict=True):
        for name, index in indexes.items():
            values = index.start + index.step * np.arange(row_range.start, row_range.stop)
            table = table.append_column(name, pa.array(values))
        yield table


def slice_batches(
    batches: Iterator[pa.RecordBatch], first_row: int, ranges: Sequence[RowRange]
) -> Iterator[pa.Table]:
    """Yield a table for each of `ranges`, from `batches` that start at the row `first_row`."""
    batch = _read_next_batch(batches)
    for row_range in ranges:
        slices = []
        while True:
            if first_row + len(batch) > row_range.start:
                start = max(row_range.start - first_row, 0)
                slices.append(batch[start : row_range.stop - first_row])
            if first_row + len(batch) >= row_range.stop:
                break
            first_row += len(batch)
            batch = _read_next_batch(batches)
        yield pa.Table.from_batches(slices)


def _read_next_batch(batches: Iterator[pa.RecordBatch]) -> pa.RecordBatch:
    if (batch := next(batches, None)) is None:  # as when the file was replaced during the job
        raise pa.ArrowInvalid("it has fewer rows than its metadata had")
    return batch


def measure_rows(array: pa.Array) -> np.ndarray:
    """Return float64 [rows]: the bytes of each row once decoded, without decoding dictionaries."""
    if pa.types.is_dictionary(array.type):
        sizes = pa.array(measure_rows(array.dictionary))
        return sizes.take(array.indices).fill_null(0).to_numpy()
    if pa.types.is_struct(array.type):
        return sum(map(measure_rows, array.flatten()), np.zeros(len(array)))
    if isinstance(array.type, LIST_TYPES):
        row_indices = np.arange(len(array)).repeat(pc.list_value_length(array).fill_null(0))
        return np.bincount(row_indices, measure_rows(array.flatten()), len(array)) + 0.0
    if array.type in BINARY_TYPES:
        return pc.binary_length(array).fill_null(0).to_numpy() + float(OFFSET_BYTES)
    return np.full(len(array), array.nbytes / max(len(array), 1))


def split_rows(first_row: int, row_bytes: np.ndarray, range_bytes: int) -> list[RowRange]:
    """Split rows of the sizes `row_bytes` into ranges of about `range_bytes`, in decoding order."""
    if not len(row_bytes):
        return []
    # A row counts as at least 1 / MAX_RANGE_ROWS of a range, which limits the rows of a range.
    totals = np.cumsum(np.maximum(row_bytes / range_bytes, 1 / MAX_RANGE_ROWS))
    range_count = max(round(totals[-1]), math.ceil(len(row_bytes) / MAX_RANGE_ROWS))
    range_indices = (totals * range_count / totals[-1] - 1e-9).astype(np.int64)
    bounds = [0, *(np.flatnonzero(np.diff(range_indices)) + 1).tolist(), len(row_bytes)]
    ranges = []
    for start, stop in pairwise(bounds):
        size = int(row_bytes[start:stop].sum())
        ranges.append(RowRange(first_row + start, first_row + stop, stop - start, size, start == 0))
    return ranges
