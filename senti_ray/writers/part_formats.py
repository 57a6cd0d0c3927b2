"""Serializing a table of scores as Parquet, CSV or JSON lines, and joining parts into one file."""

import io
import json
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pydantic_core import to_json

from senti_ray.readers.pandas_metadata import create_pandas_metadata

PartFormat = Literal["parquet", "csv", "jsonl"]
Format = Literal[PartFormat, "delta", "iceberg"]
FOOTER_KEY = b"senti_ray"
LABEL_COLUMN = "predicted_label"
JSON_BATCH_ROWS = 4096  # converted to Python objects at once
FORMULA = r"^[=+\-@\t\r]"
NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def get_part_format(output_format: Format) -> PartFormat:
    return output_format if output_format == "csv" or output_format == "jsonl" else "parquet"


def serialize_table(
    table: pa.Table,
    part_format: PartFormat,
    text_columns: Sequence[str],
    footer: str,
    exact_csv: bool = False,
    partition_fields: Sequence[pa.Field] = (),
) -> pa.Buffer:
    """Return the bytes of a file that holds `table`.

    Args:
        table: The rows.
        part_format: The file's format.
        text_columns: The columns that get no dictionary and no statistics in Parquet.
        footer: The value of the Parquet footer's `senti_ray` key.
        exact_csv: If false, CSV text that a spreadsheet would run gets a leading apostrophe.
        partition_fields: The columns that are in the file's path, and not in `table`.
    """
    sink = pa.BufferOutputStream()
    if part_format == "parquet":
        table = convert_for_parquet(table)
        table = table.replace_schema_metadata(
            create_pandas_metadata(table.schema, partition_fields)
        )
        with _open_parquet_writer(sink, table.schema, text_columns) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata({FOOTER_KEY: footer})
    elif part_format == "csv":
        names = pa.array(table.column_names)
        columns = list(map(_convert_for_csv, table.columns))
        if not exact_csv:
            names, columns = escape_formulas(names), list(map(escape_formulas, columns))
        pyarrow.csv.write_csv(pa.table(columns, names.to_pylist()), sink)
    else:
        for batch in table.to_batches(JSON_BATCH_ROWS):
            rows = zip(*map(_to_json_values, batch.columns), strict=True)
            objects = map(dict, map(zip, repeat(batch.column_names), rows))
            sink.write(b"\n".join([*map(to_json, objects), b""]))
    return sink.getvalue()


def count_formulas(table: pa.Table) -> dict[str, int]:
    """Return the number of cells of each column that get an apostrophe in CSV."""
    flat_names = (field.name for field in table.schema if not pa.types.is_nested(field.type))
    counts = {name: pc.sum(is_formula(_convert_for_csv(table[name]))) for name in flat_names}
    return {name: count.as_py() for name, count in counts.items() if count.as_py()}


def join_parts(
    parts: Iterable[bytes], part_format: PartFormat, text_columns: Sequence[str], sink: io.RawIOBase
) -> None:
    """Write the rows of `parts`, which have one schema, to `sink` as one file."""
    writer = None
    for index, part in enumerate(parts):
        if part_format == "parquet":
            table = pq.ParquetFile(pa.BufferReader(part)).read()
            metadata = {k: v for k, v in (table.schema.metadata or {}).items() if k != FOOTER_KEY}
            schema = table.schema.with_metadata(metadata)
            writer = writer or _open_parquet_writer(sink, schema, text_columns)
            writer.write_table(table)
        else:
            sink.write(part[_get_header_size(part) if index and part_format == "csv" else 0 :])
    if writer:
        writer.close()


def _get_header_size(part: bytes) -> int:
    """Every name is quoted, and may hold a line break."""
    size = part.index(b"\n") + 1
    while part.count(b'"', 0, size) % 2:
        size = part.index(b"\n", size) + 1
    return size


def _open_parquet_writer(
    sink: pa.NativeFile, schema: pa.Schema, text_columns: Sequence[str]
) -> pq.ParquetWriter:
    # Dictionaries and statistics only slow down the writing of texts and of probabilities.
    other_fields = [field for field in schema if field.name not in text_columns]
    return pq.ParquetWriter(
        sink,
        schema,
        use_dictionary=[field.name for field in other_fields if field.type != pa.float32()],
        write_statistics=[field.name for field in other_fields],
        write_page_checksum=True,
    )


def convert_for_parquet(table: pa.Table) -> pa.Table:
    """Convert each column with an empty struct, which Parquet has no type for, to JSON text."""
    for index, field in enumerate(table.schema):
        if _has_empty_struct(field.type):
            table = table.set_column(index, field.name, format_as_text(table.column(index)))
    return table


def _has_empty_struct(data_type: pa.DataType) -> bool:
    child_types = (data_type.field(index).type for index in range(data_type.num_fields))
    return data_type == pa.struct([]) or any(map(_has_empty_struct, child_types))


def _format_value(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _to_json_values(column: pa.Array) -> list[object]:
    """JSON has no NaN and no infinity, so those become null."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None)
    elif pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    if pa.types.is_primitive(column.type) or column.type == pa.string():
        return column.to_pylist()
    encoded = json.dumps(column.to_pylist(), default=_format_value)
    return json.loads(encoded, parse_constant=lambda _: None)


def format_as_text(column: pa.ChunkedArray) -> pa.Array:
    """Return the values as strings. Nested values become JSON."""
    encode = json.JSONEncoder(ensure_ascii=False).encode if pa.types.is_nested(column.type) else str
    texts = (None if value is None else encode(value) for value in _to_json_values(column))
    return pa.array(texts, pa.string())


def _convert_for_csv(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_scalar = pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)
    return column if is_scalar or column.type == pa.string() else format_as_text(column)


def is_formula(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return whether a spreadsheet would evaluate each cell."""
    if cells.type != pa.string():
        return pa.repeat(False, len(cells))
    return pc.and_not(*(pc.match_substring_regex(cells, pattern) for pattern in (FORMULA, NUMBER)))


def escape_formulas(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before each cell that a spreadsheet would evaluate."""
    mask = is_formula(cells)
    if not pc.any(mask).as_py():
        return cells
    return pc.if_else(mask, pc.binary_join_element_wise("'", cells, ""), cells)
