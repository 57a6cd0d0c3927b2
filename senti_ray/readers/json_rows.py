"""Parsing JSON rows in blocks: with Arrow if a block fits the schema, and otherwise in Python.

Arrow's parser rejects a row over 1 MB, NaN, an unpaired surrogate and a value of another type,
and does not say which row is malformed.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from senti_ray.readers.json_offsets import (
    JsonPath,
    JsonStructureError,
    ValueRange,
    find_nonblank_lines,
    find_values,
)
from senti_ray.readers.json_values import (
    MAX_EXACT_FLOAT,
    MAX_KEYS,
    TOO_MANY_KEYS,
    create_array,
    decode_json,
    parse_float,
    widen_type,
)
from senti_ray.readers.protocol import MAX_RANGE_ROWS
from senti_ray.readers.scanner import CR, LF, scan_lines
from senti_ray.readers.text_file import ChunkScan, MalformedRow
from senti_ray.schema.fields import extract_all_values, iterate_leaves

KEY_COLUMN = "row_key"
BLOCK_BYTES = 1 << 19
FIRST_BLOCK_BYTES = 1 << 12  # Python parses the first block, to infer a schema for Arrow.
MAX_RANGE_CELLS = 20_000_000  # A key that is absent from a row still takes a cell.
OBJECT_OPENING = re.compile(rb'[\s,]*(\{\s*"\w[^"\\]*")')
LONG_NUMBER = re.compile(rb"[0-9][0-9.]{16,}(?:[eE][+-]?[0-9]{1,3})?")
LONG_DECIMAL = "|".join(rf"\d{{{count}}}\.\d{{{16 - count}}}" for count in range(1, 16))


class Block(NamedTuple):
    """Consecutive rows, either as `table` or as `objects` and `malformed_rows`."""

    size: int
    row_count: int
    table: pa.Table | None = None
    objects: list[dict[str, Any]] = []  # noqa: RUF012
    malformed_rows: list[MalformedRow] = []  # noqa: RUF012
    keys: list[str | None] = []  # noqa: RUF012
    error: JsonStructureError | None = None  # what follows the rows, if it is invalid


@dataclass(frozen=True)
class JsonParser:
    """A parser for bytes that start at a row, or directly after one."""

    is_line_delimited: bool
    path: JsonPath
    cell_names: tuple[str, ...] = ()  # the column names, if each row is an array
    # If rows have keys: by the start of each row range, the key that applies there.
    keys_by_offset: Mapping[int, str | None] | None = None
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))  # without KEY_COLUMN

    def parse(
        self, data: np.ndarray, offset: int, columns: list[str]
    ) -> tuple[pa.Table, list[MalformedRow]]:
        has_keys = self.keys_by_offset is not None and KEY_COLUMN in columns
        stored_columns = [name for name in columns if not (has_keys and name == KEY_COLUMN)]
        parser = replace(self, schema=pa.schema(map(self.schema.field, stored_columns)))
        row_type = pa.struct(parser.schema)
        key = (self.keys_by_offset or {}).get(offset)
        tables = []
        malformed: list[MalformedRow] = []
        start = row_count = 0
        while (block := parser.read_block(data[start:], True, len(data))).row_count:
            table = block.table or pa.Table.from_struct_array(create_array(block.objects, row_type))
            if has_keys:
                keys = [key := row_key or key for row_key in block.keys]
                for row in reversed(block.malformed_rows):
                    del keys[row.row_index]
                json_keys = ",".join(row_key or "null" for row_key in keys).encode("latin-1")
                key_array = pa.array(decode_json(b"[%b]" % json_keys), pa.string())
                table = table.append_column(KEY_COLUMN, key_array)
            tables.append(table)
            malformed += _shift_rows(block.malformed_rows, row_count, start)
            start += block.size
            row_count += block.row_count
        return pa.concat_tables(tables or [parser.schema.empty_table()]), malformed

    def read_block(
        self, data: np.ndarray, is_final: bool, max_rows: int, is_inferring: bool = False
    ) -> Block:
        """Parse about BLOCK_BYTES from the start of `data`. No row means that none is complete.

        If `is_inferring`, the block is a table only if `schema` holds its rows without loss.
        """
        window_bytes = BLOCK_BYTES if self.schema else FIRST_BLOCK_BYTES
        read_window = self._read_lines if self.is_line_delimited else self._read_values
        while True:
            is_last = window_bytes >= len(data)
            block = read_window(data[:window_bytes], is_final and is_last, max_rows, is_inferring)
            if block.row_count or block.error or is_last:
                return block
            window_bytes *= 4

    def _read_lines(
        self, window: np.ndarray, is_final: bool, max_rows: int, is_inferring: bool
    ) -> Block:
        offsets = scan_lines(window, is_final, len(window), True)
        first_bytes = window[offsets[:-1]]
        first_bytes = first_bytes[(first_bytes != CR) & (first_bytes != LF)]
        data = window[: offsets[-1]]
        if (first_bytes == ord("{")).all():
            table = self._parse_with_arrow(data.data, len(first_bytes), is_inferring)
            if table:
                return Block(len(data), len(table), table)
        text = data.tobytes()
        return self._parse_with_python(text, list(find_nonblank_lines(text, offsets)))

    def _read_values(
        self, window: np.ndarray, is_final: bool, max_rows: int, is_inferring: bool
    ) -> Block:
        data = window.tobytes()
        if self.keys_by_offset is None and (opening := OBJECT_OPENING.match(data)):
            # Rows usually start with the same key, which cannot occur unescaped in a string.
            # A split within a row gives invalid JSON, which Arrow rejects.
            separator = rb"\}\s*,?\s*(?=%b)" % re.escape(opening[1])
            *rows, remainder = re.split(separator, data[opening.start(1) :])
            table = self._parse_with_arrow(b"}\n".join([*rows, b""]), len(rows), is_inferring)
            if table:
                return Block(data.rindex(b"}", 0, -len(remainder)) + 1, len(table), table)
        text = data.decode("latin-1")
        ranges, error = find_values(text, self.path, len(self.path), is_final, max_rows)
        rows = [data[start:stop] for start, stop, _ in ranges]
        table = None
        if all(row.startswith(b"{") for row in rows):
            table = self._parse_with_arrow(b"\n".join(rows), len(rows), is_inferring)
        if table:
            block = Block(ranges[-1].stop, len(table), table)
        else:
            block = self._parse_with_python(data, ranges)
        return block._replace(keys=[value.key for value in ranges], error=error)

    def _parse_with_arrow(
        self, data: bytes | memoryview, row_count: int, is_inferring: bool
    ) -> pa.Table | None:
        if not row_count or not self.schema:
            return None
        read_options = pyarrow.json.ReadOptions(block_size=len(data) + 1, use_threads=False)
        parse_options = pyarrow.json.ParseOptions(
            explicit_schema=self.schema,
            newlines_in_values=not self.is_line_delimited,
            unexpected_field_behavior="error" if is_inferring else "ignore",
        )
        with suppress(pa.ArrowInvalid):
            table = pyarrow.json.read_json(pa.BufferReader(data), read_options, parse_options)
            if len(table) == row_count and not (is_inferring and _may_be_rounded(table, data)):
                return table
        return None

    def _parse_with_python(self, data: bytes, ranges: list[ValueRange]) -> Block:
        objects = []
        malformed = []
        for index, (start, stop, _) in enumerate(ranges):
            try:
                row = decode_json(data[start:stop])
            except UnicodeError:
                raise
            except ValueError as error:
                cause = getattr(error, "msg", "a number is too long")
                reason = f"not valid JSON ({cause})"
                malformed.append(MalformedRow(index, start, reason, self.is_line_delimited))
                continue
            if self.cell_names and isinstance(row, list) and len(row) <= len(self.cell_names):
                objects.append(dict(zip(self.cell_names, row, strict=False)))
            elif isinstance(row, str) and not self.is_line_delimited:
                objects.append({"text": row})
            elif isinstance(row, dict):
                objects.append(row)
            else:
                width = len(self.cell_names)
                expected = f"list of {width} values" if width else "JSON object"
                malformed.append(MalformedRow(index, start, f"not a {expected}"))
        return Block(ranges[-1].stop if ranges else 0, len(ranges), None, objects, malformed)


class SchemaInference:
    """Scans every row, because a key or a wider type may first appear in the last one."""

    def __init__(self, parser: JsonParser) -> None:
        self.parser = parser

    def scan(self, data: np.ndarray, offset: int, is_final: bool) -> ChunkScan:
        """Widen the parser's schema to hold the rows of `data`. Raise JsonStructureError."""
        key = (self.parser.keys_by_offset or {}).get(offset)
        malformed: list[MalformedRow] = []
        size = row_count = 0
        max_rows = MAX_RANGE_ROWS
        while row_count < max_rows:
            try:
                block = self.parser.read_block(data[size:], is_final, max_rows - row_count, True)
                if block.error:
                    raise block.error
                has_new_floats = self._widen_schema(block.objects)
            except JsonStructureError as error:
                error.offset += offset + size
                raise
            if has_new_floats and size:  # The integers before this block may not fit a float.
                return self.scan(data, offset, is_final)
            if not block.row_count:
                size = len(data) if is_final else size
                break
            malformed += _shift_rows(block.malformed_rows, row_count, size)
            size += block.size
            row_count += block.row_count
            key = next(filter(None, reversed(block.keys)), key)
            max_rows = min(max_rows, MAX_RANGE_CELLS // (len(self._get_leaf_types()) + 1))
        if self.parser.keys_by_offset is not None:
            keys_by_offset = {**self.parser.keys_by_offset, offset + size: key}
            self.parser = replace(self.parser, keys_by_offset=keys_by_offset)
        return ChunkScan(size, row_count, malformed)

    def _widen_schema(self, objects: list[dict[str, Any]]) -> bool:
        """Return whether an integer field became a float field."""
        if not objects:
            return False
        previous_types = self._get_leaf_types()
        row_type = widen_type(pa.struct(self.parser.schema), objects)
        self.parser = replace(self.parser, schema=pa.schema(row_type))
        types = self._get_leaf_types()
        if len(types) > MAX_KEYS:
            raise JsonStructureError(TOO_MANY_KEYS)
        return any(
            data_type == pa.int64() and types.get(steps) == pa.float64()
            for steps, data_type in previous_types.items()
        )

    def _get_leaf_types(self) -> dict[tuple, pa.DataType]:
        return {leaf.steps: leaf.type for leaf in iterate_leaves(self.parser.schema)}


def _shift_rows(rows: list[MalformedRow], row_count: int, size: int) -> list[MalformedRow]:
    return [r._replace(row_index=r.row_index + row_count, offset=r.offset + size) for r in rows]


def _may_be_rounded(table: pa.Table, data: bytes | memoryview) -> bool:
    """Return whether a float that Arrow parsed from `data` may have lost digits."""
    floats = [leaf for leaf in iterate_leaves(table.schema) if leaf.type == pa.float64()]
    if not floats:
        return False
    magnitudes = (pc.max(pc.abs(extract_all_values(table, leaf)[0])).as_py() for leaf in floats)
    if any(magnitude >= MAX_EXACT_FLOAT for magnitude in filter(None, magnitudes)):
        return True
    # Arrow's search is much faster than Python's, and most blocks have no match.
    if not pc.match_substring_regex(pa.scalar(bytes(data)), LONG_DECIMAL).as_py():
        return False
    numbers = (number.decode() for number in LONG_NUMBER.findall(data) if number.count(b".") == 1)
    return any(isinstance(parse_float(number), str) for number in numbers)
