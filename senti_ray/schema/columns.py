"""Converting the rows of all input files to one schema."""

from collections.abc import Container, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.errors import InputError
from senti_ray.schema.column_patterns import split_words
from senti_ray.schema.fields import Field, FieldIndex, extract_column

TEXT_TYPES = (pa.string(), pa.binary(), pa.large_binary(), pa.null())


def format_names(names: Sequence[object], max_count: int = 20) -> str:
    """Return the first `max_count` of `names` for a message, quoted and separated by commas."""
    text = ", ".join(repr(name)[:60] for name in names[:max_count])
    return text + (f" and {len(names) - max_count:,} more" if len(names) > max_count else "")


def match_fields(schema: pa.Schema, names: Sequence[str], flat: Container[str]) -> dict[str, Field]:
    """Return the field of `schema` for each of `names` that it has, in any spelling.

    For a name in `flat`, a column of lists gives the field of their items.
    """
    index = FieldIndex(schema)
    requested_names = set(names)
    fields = {}
    for name in names:
        field = index.find(name, unwrap_lists=name in flat)
        if field and (field.name == name or field.name not in requested_names):
            fields[name] = field
    return fields


def widen_schema(schema: pa.Schema, other: pa.Schema, file_name: object) -> pa.Schema:
    """Return a schema that holds the columns of both. Raise InputError if their types conflict."""
    try:
        return pa.unify_schemas([schema, other], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            f"A column of {file_name} differs in type from the rows before it: {error}. "
            "Give it the same type in every file."
        ) from None


def conform_table(
    table: pa.Table, fields: Mapping[str, Field], schema: pa.Schema, file_name: object
) -> pa.Table:
    """Return `table` cast to `schema`, with nulls for each column that `fields` does not locate."""
    columns = []
    stored_names = set(table.column_names)
    for field in schema:
        if field.name not in fields or fields[field.name].column not in stored_names:
            columns.append(pa.nulls(len(table), field.type))
            continue
        try:
            values = extract_column(table, fields[field.name], file_name)
            columns.append(values if values.type == field.type else values.cast(field.type))
        except pa.ArrowException as error:
            raise InputError(
                f"Column {field.name!r} of {file_name} does not fit {field.type}, its type in the "
                f"other files: {error}"
            ) from None
    return pa.Table.from_arrays(columns, schema=schema)


def encode_distinct_values(column: pa.ChunkedArray) -> tuple[list[str | None], np.ndarray]:
    """Return the distinct values of `column`, and int32 [rows]: each row's index among them."""
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def join_text_columns(table: pa.Table, columns: Sequence[str]) -> pa.ChunkedArray:
    """Return `columns` joined by line breaks, as bytes so that invalid UTF-8 fails only its row."""
    texts = [table[name].cast(pa.binary()) for name in columns]
    if len(texts) == 1:
        return texts[0]
    texts = list(map(_remove_placeholders, texts, columns, strict=True))
    return pc.binary_join_element_wise(*texts, b"\n", null_handling="replace")


def _remove_placeholders(texts: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """A form writes `No Negative` under `Negative_Review` where the reviewer wrote nothing."""
    placeholders = pa.array(
        [f"No {word.title()}".encode() for word in split_words(name)], pa.binary()
    )
    return pc.if_else(pc.is_in(texts, placeholders), b"", texts)
