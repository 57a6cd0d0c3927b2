"""A caller's pandas DataFrame, Arrow table or Ray Dataset, as an Arrow table."""

import hashlib
import sys
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from senti_ray.errors import InputError
from senti_ray.readers.snapshots import map_child_fields

HASH_BATCH_ROWS = 65_536
VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


class ArrowRows(Protocol):
    """A pandas DataFrame, an Arrow table, or whatever else exports one."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class RayDataset(Protocol):
    def map_batches(self, *arguments: Any, **options: Any) -> Any: ...


type Rows = ArrowRows | RayDataset


def is_frame(rows: object) -> bool:
    return _is_instance(rows, "pandas", "DataFrame")


def is_dataset(rows: object) -> bool:
    return _is_instance(rows, "ray.data", "Dataset")


def _is_instance(rows: object, module: str, name: str) -> bool:
    """A caller that has an instance has imported its module, so this imports nothing."""
    return isinstance(rows, getattr(sys.modules.get(module), name, ()))


def as_table(rows: Any) -> pa.Table:
    """Convert `rows` to an Arrow table. Raise InputError if they are not tabular."""
    if is_frame(rows):
        return _convert_frame(rows)
    if is_dataset(rows):
        return _convert_dataset(rows)
    try:
        if hasattr(rows, "__arrow_c_stream__"):
            return pa.table(rows)
    except pa.ArrowInvalid:  # it is one column
        pass
    raise InputError(
        f"A {type(rows).__name__} is no table. Pass a pandas DataFrame or an Arrow table."
    )


def _convert_frame(frame: Any) -> pa.Table:
    """A named index is a column, as it is in a Parquet file."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [*frame.items(), *((name, frame.index.get_level_values(name)) for name in levels)]
    return pa.table(
        [_convert_series(series) for _, series in columns], [str(name) for name, _ in columns]
    )


def _convert_series(series: Any) -> pa.Array:
    """Values that fit no one type become text, as they do in JSON."""
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException, UnicodeError, OverflowError, TypeError:
        cells = zip(series, series.isna(), strict=True)
        encoded_values = [
            None if missing else str(v).encode(errors="surrogatepass") for v, missing in cells
        ]
    try:
        return pa.array(encoded_values, pa.string())
    except pa.ArrowInvalid:  # as bytes, only the rows that are not Unicode are set aside
        return pa.array(encoded_values, pa.binary())


def _convert_dataset(dataset: Any) -> pa.Table:
    """Blocks are read in order, so that the same Dataset gives the same result."""
    execution = dataset.context.execution_options
    was_ordered = execution.preserve_order
    execution.preserve_order = True
    try:
        blocks = list(dataset.iter_batches(batch_size=None, batch_format="pyarrow"))
    finally:
        execution.preserve_order = was_ordered
    return pa.concat_tables(blocks or [pa.table({})], promote_options="permissive")


def without_views(table: pa.Table) -> pa.Table:
    """Arrow cannot yet take rows from string views, which Polars and DataFusion export."""

    def remove_views(column: pa.Field) -> pa.Field:
        if "_view" not in str(column.type):
            return column
        return column.with_type(
            VIEWS.get(column.type) or map_child_fields(column.type, remove_views)
        )

    return table.cast(pa.schema(map(remove_views, table.schema), table.schema.metadata))


def compact(rows: pa.Table) -> pa.Table:
    """Copy a slice, which would otherwise be pickled with its whole table's buffers."""
    return rows.take(np.arange(len(rows))).combine_chunks()


def hash_table(table: pa.Table) -> int:
    """Return a 56-bit hash of the schema and rows, which does not depend on their chunks."""
    digest = hashlib.sha256(table.schema.remove_metadata().serialize())
    for start in range(0, len(table), HASH_BATCH_ROWS):
        for batch in compact(table.slice(start, HASH_BATCH_ROWS)).to_batches():
            digest.update(batch.serialize())
    return int.from_bytes(digest.digest()[:7])
