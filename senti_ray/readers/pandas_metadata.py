"""The metadata that pandas stores in a schema: range indexes, and which dtypes are nullable."""

import json
import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

# Without this mark, pandas reads integers with nulls as floats, and rounds those over 2**53.
NULLABLE = {b"pandas": b"nullable"}
NULLABLE_DTYPE = re.compile(r"(U?Int|Float)[0-9]+|boolean|(u?int[0-9]+|bool)\[pyarrow\]")


def _get_entries(schema: pa.Schema, key: str) -> list[dict[str, Any]]:
    try:
        return [entry for entry in schema.pandas_metadata[key] if isinstance(entry, dict)]
    except ValueError, TypeError, KeyError:
        return []


def get_range_indexes(stored_schema: pa.Schema, row_count: int) -> dict[str, range]:
    """Return the named range indexes, except those of a file that was since filtered."""
    indexes = {}
    for entry in _get_entries(stored_schema, "index_columns"):
        values = range(entry["start"], entry["stop"], entry["step"])
        name = str(entry.get("name"))
        has_named_cluster = entry.get("name") is not None
        if has_named_cluster and len(values) == row_count and name not in stored_schema.names:
            indexes[name] = values
    return indexes


def mark_nullable_fields(schema: pa.Schema, stored_schema: pa.Schema) -> pa.Schema:
    """Return `schema` with NULLABLE on each field that has a nullable dtype in `stored_schema`."""
    names = {
        column.get("field_name")
        for column in _get_entries(stored_schema, "columns")
        if NULLABLE_DTYPE.fullmatch(str(column.get("numpy_type")))
    }
    return pa.schema(
        field.with_metadata(NULLABLE) if field.name in names else field for field in schema
    )


def is_marked_nullable(field: pa.Field) -> bool:
    return field.metadata == NULLABLE


def create_pandas_metadata(
    schema: pa.Schema, partition_fields: Iterable[pa.Field] = ()
) -> dict[str, str] | None:
    """Return the schema metadata that makes pandas read the marked fields with nullable dtypes.

    `partition_fields` are stored in the file's path. Without a dtype, pandas reads them as
    categories, and fails on a null.
    """
    dtypes = {
        field.name: (_get_numpy_dtype(field.type), _get_nullable_dtype(field.type))
        for field in schema
        if is_marked_nullable(field) and pa.types.is_primitive(field.type)
    }
    for field in partition_fields:
        type_name = "int64" if pa.types.is_signed_integer(field.type) else "large_string"
        dtypes[field.name] = "object", f"{type_name}[pyarrow]"
    columns = [
        dict(name=name, field_name=name, pandas_type=pandas_type, numpy_type=dtype, metadata=None)  # noqa: C408
        for name, (pandas_type, dtype) in dtypes.items()
    ]
    record = {"index_columns": [], "column_indexes": [], "columns": columns}
    return {"pandas": json.dumps(record)} if columns else None


def _get_numpy_dtype(data_type: pa.DataType) -> str:
    return f"float{data_type.bit_width}" if pa.types.is_floating(data_type) else str(data_type)


def _get_nullable_dtype(data_type: pa.DataType) -> str:
    if pa.types.is_boolean(data_type):
        return "boolean"
    return _get_numpy_dtype(data_type).capitalize().replace("Ui", "UI")
