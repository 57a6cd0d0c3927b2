"""One version of a Delta or Iceberg table: its schema, data files and deleted rows."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec

import numpy as np
import pyarrow as pa

from senti_ray.errors import InputError
from senti_ray.storage.location import Location

# These keys of a field's metadata identify it in data files, even after the column is renamed.
FIELD_ID = b"PARQUET:field_id"
STORED_NAMES = b"stored_names"  # a JSON list
NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Snapshot:
    table: str  # its directory, or its iceberg:// name
    format_name: str  # Delta or Iceberg
    version: int | None  # None if the table has no snapshot yet
    location: Location
    schema: pa.Schema

    def get_column_identities(self) -> dict[str, str]:
        """Return a string for each column name that changes if it is replaced or changes type."""
        return {column.name: _get_identity(column) for column in self.schema}


@dataclass(frozen=True, eq=False)
class TableFile:
    """A Parquet file of a snapshot, as the table's log describes it."""

    snapshot: Snapshot
    location: Location  # snapshot.location, in the placeholder for a table with no files
    size: int
    constants: Mapping[str, pa.Scalar] = field(default_factory=dict)  # partition or default values
    deleted_rows: np.ndarray = field(default_factory=lambda: NO_ROWS)  # int64 indexes, ascending

    @property
    def revision(self) -> int:
        """A digest of `deleted_rows`, the only property of a data file that can change."""
        return int.from_bytes(hashlib.sha256(self.deleted_rows.tobytes()).digest()[:7])


def require_library(library: str, extra: str) -> None:
    """Raise an InputError that names the package extra `extra` if `library` is not installed."""
    if not find_spec(library):
        raise InputError(f"{extra.title()} tables need {library}: pip install 'senti-ray[{extra}]'")


def map_child_fields(
    data_type: pa.DataType, transform: Callable[[pa.Field], pa.Field]
) -> pa.DataType:
    """Return `data_type` with `transform` applied to each child. All list types become `list_`."""
    if pa.types.is_struct(data_type):
        return pa.struct(map(transform, data_type))
    if pa.types.is_map(data_type):
        key_field = transform(data_type.key_field).with_nullable(False)
        return pa.map_(key_field, transform(data_type.item_field))
    if hasattr(data_type, "value_field"):
        return pa.list_(transform(data_type.value_field))
    return data_type


def _get_identity(column: pa.Field) -> str:
    metadata, data_type = column.metadata or {}, column.type
    key = metadata.get(FIELD_ID) or metadata.get(STORED_NAMES, b"")
    children = (_get_identity(data_type.field(index)) for index in range(data_type.num_fields))
    return f"{key.decode()}:{data_type}({','.join(children)})"
