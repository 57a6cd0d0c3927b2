"""JSON files: rows on lines, in an array or within a wrapper, or an object of columns."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from senti_ray.readers.header import find_header
from senti_ray.readers.json_offsets import (
    JsonPath,
    JsonStructureError,
    ValueRange,
    find_nonblank_lines,
    find_values,
)
from senti_ray.readers.json_paths import SAMPLE_MEMBERS, Collection, find_rows, is_columnar
from senti_ray.readers.json_rows import KEY_COLUMN, JsonParser, SchemaInference
from senti_ray.readers.json_values import MAX_DEPTH, TOO_DEEP, create_array, decode_json, widen_type
from senti_ray.readers.protocol import MAX_COLUMNS, FileMetadata, InputFile, RowRange, split_evenly
from senti_ray.readers.scanner import scan_lines
from senti_ray.readers.text_file import HEAD_BYTES, FileScan, TextFile
from senti_ray.schema.options import InputOptions
from senti_ray.storage.location import Location

SAMPLE_VALUES = 20
MAX_DECODED_BYTES = 1 << 16  # In a sample, a larger array or object is truncated.
# An array, unless it closes on its first line and another value follows.
ARRAY = re.compile(rb"\s*\[(?![^\r\n]*\][\r\n]+[^\s,\]])")
# An object that is still open at the end of its first line.
MULTILINE_OBJECT = re.compile(rb"\s*(?=\{)[^\r\n]*([\[{:]|[^}\r\n],)[ \t]*[\r\n]")


def read_metadata(location: Location, options: InputOptions, range_bytes: int) -> FileMetadata:
    file = TextFile.from_location(location, options)
    try:
        return _read_metadata(file, options, range_bytes)
    except JsonStructureError as error:
        raise file.create_error(error.offset, str(error)) from None


def _read_metadata(file: TextFile, options: InputOptions, range_bytes: int) -> FileMetadata:
    offset, lines = file.read_head()
    head = b"".join(lines)
    root: JsonPath = (None,) if ARRAY.match(head) else ()
    is_line_delimited = not root and not MULTILINE_OBJECT.match(head)
    ranges, root_values = _sample_values(file, offset, root, is_line_delimited)
    if not root and len(root_values) == 1 and is_columnar(root_values[0], options):
        start, stop, _ = ranges[0]
        if not file.read_bytes(stop, stop + HEAD_BYTES).strip():
            return _read_columnar_metadata(file, start, stop, range_bytes)

    rows = find_rows(Collection(root, root_values), options, file.location)
    parser = JsonParser(is_line_delimited and not rows.path, rows.path)
    values = root_values
    if rows.path != root:
        ranges, values = _sample_values(file, offset, rows.path, is_line_delimited=False)
    if not ranges:
        return file.create_metadata(
            FileScan(), _describe(parser), parser.schema, parser.parse, True
        )
    start = ranges[0].start
    if rows.has_cells:
        names, header_row_count = _find_cell_names(values, root_values[0], options)
        parser = replace(parser, cell_names=names)
        start = ranges[header_row_count - 1].stop if header_row_count else start
    if rows.is_keyed:
        parser = replace(parser, keys_by_offset={start: ranges[0].key})

    inference = SchemaInference(parser)
    scan = file.scan(start, range_bytes, inference.scan)
    parser = inference.parser
    types = dict(zip(parser.schema.names, parser.schema.types, strict=True))
    schema = pa.schema(types | {KEY_COLUMN: pa.string()} if rows.is_keyed else types)
    return file.create_metadata(scan, _describe(parser), schema, parser.parse, is_typed=True)


def _sample_values(
    file: TextFile, offset: int, path: JsonPath, is_line_delimited: bool
) -> tuple[list[ValueRange], list[Any]]:
    """Return the first values at the end of `path`, reading on until at least one is complete."""
    size = HEAD_BYTES
    while True:
        data = file.read_bytes(offset, offset + size)
        text = data.decode("latin-1")
        is_final = len(data) < size
        if is_line_delimited:
            offsets = scan_lines(np.frombuffer(data, np.uint8), is_final, len(data), True)
            ranges = list(islice(find_nonblank_lines(data, offsets), SAMPLE_VALUES))
        else:
            ranges, error = find_values(text, path, 0, is_final, SAMPLE_VALUES)
            if error and not ranges:
                raise error
        if ranges or is_final:
            values = [_decode_sample(text[start:stop]) for start, stop, _ in ranges]
            return [ValueRange(a + offset, b + offset, key) for a, b, key in ranges], values
        size *= 4


def _decode_sample(text: str, depth: int = 0) -> Any:
    """Decode a value with its large arrays and objects truncated. Return None if it is invalid."""
    if depth > MAX_DEPTH:
        raise JsonStructureError(TOO_DEEP)
    try:
        if len(text) <= MAX_DECODED_BYTES or text[0] not in "[{":
            return decode_json(text.encode("latin-1"))
        members, _ = find_values(text, (None,), 0, True, SAMPLE_MEMBERS)
        values = [_decode_sample(text[start:stop], depth + 1) for start, stop, _ in members]
        if text[0] == "[":
            return values
        return dict(
            zip((_decode_sample(member.key or '""') for member in members), values, strict=True)
        )
    except ValueError:
        return None


def _find_cell_names(
    rows: list[Any], wrapper: Any, options: InputOptions
) -> tuple[tuple[str, ...], int]:
    """Return the column names of rows that are arrays, and the number of rows above the data."""
    names = wrapper.get("columns") if isinstance(wrapper, dict) else None
    if isinstance(names, list) and len({*map(str, names)}) == len(rows[0] or ()):
        return tuple(map(str, names)), 0
    cells = [row if isinstance(row, list) else [] for row in rows]
    texts = [[cell if isinstance(cell, str) else json.dumps(cell) for cell in row] for row in cells]
    header = find_header(texts, options, is_header_expected=False)
    return (tuple(header.names), header.data_start) if header else ((), 0)


def _describe(parser: JsonParser) -> str:
    if keys := [key for key in parser.path if key is not None]:
        return f"JSON rows under {'.'.join(keys)!r}"
    if parser.path and parser.keys_by_offset is None:
        return "a JSON array"
    return "JSON lines" if parser.is_line_delimited else "JSON objects"


def _read_columnar_metadata(
    file: TextFile, start: int, stop: int, range_bytes: int
) -> FileMetadata:
    """Read the object at `start`, in which each column is an array or an object keyed by row."""
    text = file.read_bytes(start, stop).decode("latin-1")
    members, error = find_values(text, (None,), 0, True, MAX_COLUMNS + 1)
    if error or len(members) > MAX_COLUMNS:
        raise error or JsonStructureError(f"it has over {MAX_COLUMNS:,} columns")
    offsets = {}
    types = {}
    row_keys = None
    for member in members:
        name = _decode_sample(member.key or '""')
        keys, values = _decode_column(text[member.start : member.stop].encode("latin-1"))
        row_keys = keys if row_keys is None else row_keys
        if keys != row_keys:
            raise pa.ArrowInvalid(f"column {name!r} has other rows than the first")
        offsets[name] = start + member.start, start + member.stop
        types[name] = widen_type(pa.null(), values)
    if isinstance(row_keys, list):
        # Decoding keeps only the last value of a repeated key, so the pairs are counted too.
        first_column = text[members[0].start : members[0].stop]
        if json.loads(first_column, object_pairs_hook=len) > len(row_keys):
            raise pa.ArrowInvalid("two rows have one key")
        types.setdefault(KEY_COLUMN, pa.string())
    schema = pa.schema(types)
    read = partial(_read_columns, file, offsets, schema)
    input_file = InputFile(file.location, f"JSON columns, in {file.encoding}", schema, read, True)
    return input_file, split_evenly(0, len(row_keys or ()), stop - start, range_bytes)


def _decode_column(data: bytes) -> tuple[Sequence[Any], list[Any]]:
    """Return the row keys (a range, for an array) and the values."""
    try:
        column = decode_json(data)
    except UnicodeError:
        raise
    except ValueError as error:
        raise pa.ArrowInvalid(f"it is not valid JSON ({error})") from None
    if isinstance(column, dict):
        return list(column), list(column.values())
    if not isinstance(column, list):
        raise pa.ArrowInvalid("a column is neither an array nor an object")
    return range(len(column)), column


def _read_columns(
    file: TextFile,
    offsets: dict[str, tuple[int, int]],
    schema: pa.Schema,
    ranges: Sequence[RowRange],
    columns: list[str],
) -> Iterator[pa.Table]:
    first_row = ranges[0].start
    arrays = []
    for name in columns:
        start, stop = offsets.get(name) or min(offsets.values(), key=lambda pair: pair[1] - pair[0])
        keys, values = _decode_column(file.read_bytes(start, stop))
        cells = values if name in offsets else keys
        arrays.append(create_array(cells[first_row : ranges[-1].stop], schema.field(name).type))
    table = pa.table(arrays, columns)
    for row_range in ranges:
        yield table[row_range.start - first_row : row_range.stop - first_row]
