"""The texts of an in-memory table, for scores that are appended to that table."""

import pyarrow as pa

from senti_ray.readers import in_memory, shards
from senti_ray.readers.memory_tables import without_views
from senti_ray.readers.source import require_column
from senti_ray.schema.column_inference import Sample, find_text_columns
from senti_ray.schema.columns import conform_table, join_text_columns, match_fields
from senti_ray.schema.options import InputOptions
from senti_ray.storage.location import Location

TABLE_LOCATION = Location("The table")  # Error messages begin with it.


def infer_text_columns(table: pa.Table, options: InputOptions) -> tuple[str, ...]:
    """Return the names of the text columns of `table`, inferred as for a file.

    Raises:
        InputError: There is no text column, or there are several candidates.
    """
    return _select_columns(_build_sample(_normalize_table(table)), options)


def extract_texts(table: pa.Table, options: InputOptions, by_name: bool = False) -> pa.ChunkedArray:
    """Return each row's text, as binary.

    Args:
        table: The rows.
        options: Its `text_columns` name the columns. Without any, they are inferred.
        by_name: Infer the columns from their names only, and not from their content.

    Raises:
        InputError: There is no text column, or there are several candidates.
    """
    table = _normalize_table(table)
    sample = _build_sample(table)
    names = _select_columns(Sample(sample.file, []) if by_name else sample, options)
    fields = match_fields(sample.file.schema, names, flat=names)
    schema = pa.schema((name, pa.binary()) for name in fields)
    chunks = []
    for row_range in sample.ranges:
        rows = conform_table(
            table[row_range.start : row_range.stop], fields, schema, TABLE_LOCATION
        )
        chunks.append(join_text_columns(rows, names).combine_chunks())
    return pa.chunked_array(chunks, pa.binary())


def _normalize_table(table: pa.Table) -> pa.Table:
    """pandas gives a float type to a column whose values are all missing."""
    columns = [
        pa.nulls(len(table))
        if pa.types.is_floating(column.type) and column.null_count == len(column)
        else column
        for column in table.columns
    ]
    return without_views(pa.table(columns, table.column_names))


def _build_sample(table: pa.Table) -> Sample:
    return Sample(*in_memory.read_metadata(TABLE_LOCATION, table, shards.SHARD_BYTES))


def _select_columns(sample: Sample, options: InputOptions) -> tuple[str, ...]:
    names = find_text_columns(sample, options)
    for name in names:
        require_column(sample.file, name, "text", "was asked for")
    return names
