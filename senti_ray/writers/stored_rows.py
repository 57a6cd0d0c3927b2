"""Reading a part's rows in their stored form, to copy them to its next version without change.

The stored form of Parquet is its table. That of CSV and JSON lines is a table with one column of
lines, and with the CSV header in its metadata.
"""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
from pydantic_core import to_json

from senti_ray.schema.labels import Label
from senti_ray.storage.location import Location
from senti_ray.text.tokenizer import FAULT_MESSAGES
from senti_ray.writers.part_formats import LABEL_COLUMN, PartFormat, format_as_text, is_formula

MALFORMED_ERROR = "row is malformed"
SCAN_BLOCK_BYTES = 64 << 20
COUNTED_COLUMNS = LABEL_COLUMN, "unknown_share", "error"
CSV_CELL = re.compile(rb'((?:"[^"]*")+|[^,"\n]*)[,\n]')


def read_stored_rows(content: bytes | pa.Buffer, part_format: PartFormat) -> pa.Table:
    """Return the rows of a file. Corrupt Parquet raises OSError or ArrowException."""
    buffer = pa.py_buffer(content)
    if part_format == "parquet":
        file = pq.ParquetFile(pa.BufferReader(buffer), page_checksum_verification=True)
        return file.read(use_threads=False)
    line_ends = _find_line_ends(np.frombuffer(buffer, np.uint8), has_quotes=part_format == "csv")
    buffers = [None, pa.py_buffer(np.append(0, line_ends)), buffer]
    lines = pa.Array.from_buffers(pa.large_binary(), len(line_ends), buffers)
    if part_format == "csv":
        return pa.table({"line": lines[1:]}, metadata={b"header": lines[0].as_py()})
    return pa.table({"line": lines})


def _find_line_ends(text: np.ndarray, has_quotes: bool) -> np.ndarray:
    """A line break within a CSV cell has an odd number of quotes before it."""
    line_ends, quote_count = [np.empty(0, np.int64)], 0
    for start in range(0, len(text), SCAN_BLOCK_BYTES):
        block = text[start : start + SCAN_BLOCK_BYTES]
        offsets = np.flatnonzero(block == ord("\n"))
        if has_quotes:
            quotes = np.flatnonzero(block == ord('"'))
            offsets = offsets[(quote_count + quotes.searchsorted(offsets)) % 2 == 0]
            quote_count += len(quotes)
        line_ends.append(start + offsets + 1)
    return np.concatenate(line_ends)


def join_lines(rows: pa.Table) -> pa.Buffer:
    header = (rows.schema.metadata or {}).get(b"header", b"")
    return pa.py_buffer(b"".join([header, *rows["line"].to_pylist()]))


def read_schema(file: Location, part_format: PartFormat) -> pa.Schema:
    """Return the schema of a file that has rows. In a text format only the names are meaningful."""
    with file.open() as stream:
        if part_format == "parquet":
            return pq.read_schema(stream)
        if part_format == "csv":
            header = next(csv.reader(io.TextIOWrapper(stream, "utf-8", newline="")))
        else:
            header = json.loads(io.BufferedReader(stream).readline())
    return pa.schema((name, pa.string()) for name in header)


def read_column(file: Location, part_format: PartFormat, name: str) -> Iterator[pa.Array]:
    """Yield the non-null values of one column. Those of a text format are strings."""
    if part_format == "parquet":
        with file.open() as stream:
            for batch in pq.ParquetFile(stream).iter_batches(columns=[name]):
                yield from (column.drop_null() for column in batch.columns)
        return
    rows = read_stored_rows(file.read(), part_format)
    cells = (row.get(name) for row in _split_lines(rows, part_format))
    yield pa.array((str(cell) for cell in cells if cell not in (None, b"")), pa.string())


def _split_lines(rows: pa.Table, part_format: PartFormat) -> Iterator[dict[str, Any]]:
    """Yield each row by column name: the JSON values, or the CSV cells as quoted bytes."""
    lines = (line.as_py() for line in rows["line"])
    if part_format == "jsonl":
        return map(json.loads, lines)
    names = _parse_header(rows.schema.metadata[b"header"])
    return (dict(zip(names, CSV_CELL.findall(line), strict=True)) for line in lines)


def _parse_header(header: bytes) -> list[str]:
    names = pa.array(next(csv.reader(io.StringIO(header.decode(), newline=""))))
    return pc.if_else(_is_escaped(names), pc.utf8_slice_codeunits(names, 1), names).to_pylist()


def conform_table(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return `rows` with exactly `schema`. The columns that `rows` lacks are null."""
    columns, names = [], set(rows.column_names)
    for field in schema:
        column = rows[field.name] if field.name in names else None
        if column is None or column.null_count == len(rows):
            column = pa.nulls(len(rows), field.type)
        elif pa.types.is_nested(column.type) and field.type == pa.string():
            column = format_as_text(column)
        # Delta and Iceberg have no type for nanoseconds.
        options = pc.CastOptions(field.type, allow_time_truncate=True)
        columns.append(pc.cast(column, options=options))
    return pa.Table.from_arrays(columns, schema=schema)


def conform_lines(
    rows: pa.Table, part_format: PartFormat, schema: pa.Schema, empty_rows: pa.Table
) -> pa.Table:
    """Like `conform_table`, for a text format. `empty_rows` is the stored form of no rows."""
    names, lines = schema.names, []
    has_text_labels = LABEL_COLUMN in names and schema.field(LABEL_COLUMN).type == pa.string()
    for row in _split_lines(rows, part_format):
        if part_format == "csv":
            lines.append(b",".join(row.get(name, b"") for name in names) + b"\n")
            continue
        if has_text_labels and not isinstance(row[LABEL_COLUMN], str | None):
            row[LABEL_COLUMN] = json.dumps(row[LABEL_COLUMN])
        lines.append(to_json({name: row.get(name) for name in names}) + b"\n")
    return pa.table([pa.array(lines, pa.large_binary())], schema=empty_rows.schema)


def parse_lines(content: pa.Buffer, part_format: PartFormat, schema: pa.Schema) -> pa.Table:
    """Return every CSV cell as text, or the columns of JSON lines that `count_scores` needs."""
    block_options = {"use_threads": False, "block_size": len(content) + 1}
    if part_format == "csv":
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=schema.names, skip_rows_after_names=1, **block_options
            ),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(schema.names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    counted_schema = pa.schema(field for field in schema if field.name in COUNTED_COLUMNS)
    if not len(content):
        return counted_schema.empty_table()
    return pyarrow.json.read_json(
        pa.BufferReader(content),
        pyarrow.json.ReadOptions(**block_options),
        pyarrow.json.ParseOptions(counted_schema, unexpected_field_behavior="ignore"),
    )


def format_labels(labels: Sequence[Label]) -> list[str]:
    """Return the keys under which `count_scores` counts these labels."""
    return pa.array(labels).cast(pa.string()).to_pylist()


def count_scores(rows: pa.Table) -> dict[str, Any]:
    """Return the counts for `PartMetadata`. The columns may be typed, or text as in CSV."""
    error_counts = Counter[str]()
    for error, count in _count_values(rows["error"]).items():
        error_counts[error if error in FAULT_MESSAGES.values() else MALFORMED_ERROR] += count
    shares = rows["unknown_share"].cast(pa.float32()).drop_null().to_numpy()
    return {
        "label_counts": _count_values(rows[LABEL_COLUMN]),
        "error_counts": dict(error_counts),
        "unknown_share_sum": float(shares.sum(dtype=float)),
    }


def _count_values(column: pa.ChunkedArray) -> dict[str, int]:
    counts = pc.value_counts(column.drop_null())
    values = counts.field("values").cast(pa.string())
    values = pc.if_else(_is_escaped(values), pc.utf8_slice_codeunits(values, 1), values)
    return dict(zip(values.to_pylist(), counts.field("counts").to_pylist(), strict=True))


def count_escaped_formulas(cells: pa.Table) -> dict[str, int]:
    """Return the number of cells of each column of parsed CSV that got an apostrophe."""
    counts = {}
    for name, column in zip(cells.column_names, cells.columns, strict=True):
        counts[name] = pc.sum(_is_escaped(column.filter(pc.starts_with(column, "'")))).as_py()
    return {name: count for name, count in counts.items() if count}


def _is_escaped(cells: pa.Array) -> pa.Array:
    return pc.and_(pc.starts_with(cells, "'"), is_formula(pc.utf8_slice_codeunits(cells, 1)))
