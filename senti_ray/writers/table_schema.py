"""Converts Arrow types to the types that Delta, Iceberg and Spark all support."""

from collections.abc import Sequence

import pyarrow as pa

from senti_ray.errors import InputError, Message
from senti_ray.readers.snapshots import map_child_fields

PARTITION_TYPES = pa.string(), pa.int32(), pa.int64(), pa.bool_(), pa.date32()
TABLE_TYPES = {
    **{same: same for same in (*PARTITION_TYPES, pa.float32(), pa.float64(), pa.binary())},
    **dict.fromkeys([pa.int8(), pa.int16(), pa.uint8(), pa.uint16()], pa.int32()),
    **dict.fromkeys([pa.null(), pa.large_string(), pa.string_view()], pa.string()),
    **dict.fromkeys([pa.large_binary(), pa.binary_view()], pa.binary()),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}
MAX_DECIMAL_PRECISION = 38


def convert_schema(
    schema: pa.Schema, partition_columns: Sequence[str], format_name: str
) -> pa.Schema:
    """Return `schema` with table types, nullable fields and no metadata.

    Raises:
        InputError: The table format `format_name` cannot store a column or partition by it.
    """
    if len({name.lower() for name in schema.names}) < len(schema):
        raise InputError(f"{format_name} does not allow column names that differ only in case.")
    schema = pa.schema(_convert_field(field, format_name) for field in schema)
    for name in partition_columns:
        if (data_type := schema.field(name).type) not in PARTITION_TYPES:
            raise InputError(
                Message(
                    "{partition_by} {} holds {}. A table is partitioned by strings, integers, "
                    "booleans or dates.",
                    name,
                    data_type,
                )
            )
    return schema


def is_same_schema(table_schema: pa.Schema, converted_schema: pa.Schema) -> bool:
    """Return whether a table has the columns of `converted_schema`, in order and all nullable."""
    return pa.schema(map(_normalize_field, table_schema)) == converted_schema


def _normalize_field(field: pa.Field) -> pa.Field:
    """The table libraries report strings and lists as their large Arrow variants."""
    data_type = map_child_fields(field.type, _normalize_field)
    if data_type in (pa.large_string(), pa.large_binary()):
        data_type = TABLE_TYPES[data_type]
    return pa.field(field.name, data_type, field.nullable)


def _convert_field(field: pa.Field, format_name: str) -> pa.Field:
    data_type = field.type
    if isinstance(data_type, pa.BaseExtensionType):
        data_type = data_type.storage_type
    if pa.types.is_dictionary(data_type):
        return _convert_field(field.with_type(data_type.value_type), format_name)
    if pa.types.is_timestamp(data_type):
        data_type = pa.timestamp("us", data_type.tz and "UTC")
    elif pa.types.is_decimal(data_type) and data_type.precision <= MAX_DECIMAL_PRECISION:
        data_type = pa.decimal128(data_type.precision, data_type.scale)
    elif pa.types.is_time(data_type):
        data_type = pa.string()
    elif pa.types.is_fixed_size_binary(data_type):
        data_type = pa.binary()
    elif data_type.num_fields and not pa.types.is_union(data_type):
        data_type = map_child_fields(data_type, lambda child: _convert_field(child, format_name))
    elif not (data_type := TABLE_TYPES.get(data_type)):
        raise InputError(
            Message(
                "{!r} holds {}, which {} has no type for. Omit its column with {keep}.",
                field.name,
                field.type,
                format_name,
            )
        )
    return pa.field(field.name, data_type)
