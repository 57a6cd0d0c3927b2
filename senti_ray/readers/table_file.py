"""Reads a data file of a Delta or Iceberg table, with the table's schema and deletes applied."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.readers import parquet
from senti_ray.readers.batches import normalize_schema
from senti_ray.readers.protocol import FileMetadata, InputFile, RowRange
from senti_ray.readers.snapshots import FIELD_ID, STORED_NAMES, TableFile, map_child_fields
from senti_ray.schema.fields import LIST_TYPES


def read_metadata(file: TableFile, range_bytes: int) -> FileMetadata:
    """Return the reader of `file`, and its row ranges of about `range_bytes` each.

    A range's `start` and `stop` are positions in the file. Its `rows` excludes deleted rows.
    """
    snapshot = file.snapshot
    schema = normalize_schema(pa.schema(map(_remove_metadata, snapshot.schema)))
    file_schema, row_ranges = pa.schema([]), list[RowRange]()
    if file.location != snapshot.location:
        file_schema, _, row_ranges = parquet.split_file(file.location, range_bytes)
    stored_names = {field.name: _find_stored_name(file_schema, field) for field in snapshot.schema}
    if snapshot.format_name == "Delta":
        # Delta's partition values override a file's columns. Iceberg's only fill missing columns.
        stored_names |= dict.fromkeys(file.constants)
    read = partial(_read_ranges, file, stored_names)
    source = InputFile(file.location, f"{snapshot.format_name} table", schema, read, typed=True)
    live_ranges = (
        replace(row_range, rows=row_range.rows - len(_get_deleted_rows(file, row_range)))
        for row_range in row_ranges
    )
    return source, [row_range for row_range in live_ranges if row_range.rows]


def _read_ranges(
    file: TableFile,
    stored_names: dict[str, str | None],
    row_ranges: Sequence[RowRange],
    columns: list[str],
) -> Iterator[pa.Table]:
    stored_columns = [stored_name for name in columns if (stored_name := stored_names[name])]
    full_ranges = [replace(live, rows=live.stop - live.start) for live in row_ranges]
    stored_tables = parquet.read_ranges(file.location, full_ranges, stored_columns)
    for row_range, stored_table in zip(full_ranges, stored_tables, strict=True):
        arrays = {}
        for name in columns:
            if stored_name := stored_names[name]:
                chunks = stored_table[stored_name].chunks
            else:
                chunks = [pa.repeat(file.constants.get(name), row_range.rows)]
            data_type = file.snapshot.schema.field(name).type
            arrays[name] = pa.chunked_array([_project_array(chunk, data_type) for chunk in chunks])
        table = pa.table(arrays)
        if len(deleted_rows := _get_deleted_rows(file, row_range)):
            is_live = np.ones(row_range.rows, bool)
            is_live[deleted_rows - row_range.start] = False
            table = table.filter(is_live)
        yield table


def _get_deleted_rows(file: TableFile, row_range: RowRange) -> np.ndarray:
    start, stop = file.deleted_rows.searchsorted([row_range.start, row_range.stop])
    return file.deleted_rows[start:stop]


def _find_stored_name(stored_fields: Iterable[pa.Field], field: pa.Field) -> str | None:
    """Match `field` by field id if both sides have ids, and otherwise by case-insensitive name."""
    metadata = field.metadata or {}
    names_by_id = {(stored.metadata or {}).get(FIELD_ID): stored.name for stored in stored_fields}
    if FIELD_ID in metadata and any(names_by_id):
        return names_by_id.get(metadata[FIELD_ID])
    candidates = json.loads(metadata[STORED_NAMES]) if STORED_NAMES in metadata else [field.name]
    names_by_lowercase = {stored.name.lower(): stored.name for stored in stored_fields}
    matches = (names_by_lowercase.get(name.lower()) for name in candidates)
    return next(filter(None, matches), None)


def _project_array(values: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Convert `values` to `data_type`, whose nested fields may be added, dropped or renamed."""
    result_type = map_child_fields(data_type, _remove_metadata)
    if pa.types.is_null(values.type):
        return pa.nulls(len(values), result_type)
    if pa.types.is_struct(data_type):
        children = []
        for field in data_type:
            stored_name = _find_stored_name(values.type, field)
            child = values.field(stored_name) if stored_name else pa.nulls(len(values))
            children.append(_project_array(child, field.type))
        return pa.StructArray.from_arrays(children, fields=list(result_type), mask=values.is_null())
    if isinstance(data_type, (*LIST_TYPES, pa.MapType)):
        offsets, is_null = pa.array(values.offsets.to_numpy()), values.is_null()
        if pa.types.is_map(data_type):
            keys = _project_array(values.values.field(0), data_type.key_type)
            items = _project_array(values.values.field(1), data_type.item_type)
            return pa.MapArray.from_arrays(offsets, keys, items, result_type, mask=is_null)
        items = _project_array(values.values, data_type.value_type)
        return pa.ListArray.from_arrays(offsets, items, result_type, mask=is_null)
    # Spark's INT96 and nanoseconds are truncated to microseconds, as the table's own readers do.
    return pc.cast(values, options=pc.CastOptions(data_type, allow_time_truncate=True))


def _remove_metadata(field: pa.Field) -> pa.Field:
    return pa.field(field.name, map_child_fields(field.type, _remove_metadata))
