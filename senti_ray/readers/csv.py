"""CSV and TSV files. Every cell is a string, so `007` and `NA` are unchanged."""

import codecs
import csv
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from senti_ray.errors import InputError
from senti_ray.readers import scanner
from senti_ray.readers.header import SAMPLE_ROWS, Header, find_header, is_title_word
from senti_ray.readers.protocol import MAX_COLUMNS, MAX_RANGE_ROWS, FileMetadata
from senti_ray.readers.text_file import (
    ChunkScan,
    FileScan,
    MalformedRow,
    TextFile,
    has_cr_line_endings,
)
from senti_ray.schema.options import InputOptions
from senti_ray.storage.location import Location

DELIMITER_NAMES = {",": "comma", "\t": "tab", ";": "semicolon", "|": "pipe"}
NO_DELIMITER = "\x1f"  # for a table of one column, whose cells may hold unquoted commas
SEPARATOR_LINE = re.compile(rb'"?sep=([,\t;|])"?\W*$', re.IGNORECASE)
MIN_REGULAR_FRACTION = 0.9
UNBALANCED_QUOTES = 'its quotes do not pair up. Write a quote within quotes as ""'
ERRORS_BY_STATUS = {
    scanner.TOO_FEW_FIELDS: "it has fewer than the table's {} fields. Add the missing fields, or "
    "quote text that holds a line break",
    scanner.TOO_MANY_FIELDS: "it has more than the table's {} field(s). Quote text that holds {!r}",
    scanner.STRAY_QUOTE: UNBALANCED_QUOTES,
    scanner.UNCLOSED_QUOTE: UNBALANCED_QUOTES,
}
INCOMPLETE_STATUSES = scanner.TOO_FEW_FIELDS, scanner.UNCLOSED_QUOTE


class CsvHead(NamedTuple):
    """What the first lines of a file show."""

    delimiter: str
    header: Header
    data_offset: int
    cr_ends_line: bool

    @property
    def is_table(self) -> bool:
        return len(self.header.names) > 1 and self.header.regular_fraction >= MIN_REGULAR_FRACTION


@dataclass(frozen=True)
class CsvDialect:
    """A scanner and a parser for the rows below the header."""

    schema: pa.Schema
    delimiter: str
    cr_ends_line: bool
    is_quoted: bool = True
    has_backslash_escapes: bool = False  # as Spark writes a quote

    def scan(self, data: np.ndarray, offset: int, is_final: bool) -> ChunkScan:
        while not is_final and not self.cr_ends_line and data[-2:].tobytes() == b"\r\r":
            data = data[:-1]  # The next chunk decides whether they end the row.
        return self._scan(self._normalize(data), is_final, MAX_RANGE_ROWS)[0]

    def parse(
        self, raw_data: np.ndarray, offset: int, columns: list[str]
    ) -> tuple[pa.Table, list[MalformedRow]]:
        data = self._normalize(raw_data)
        is_modified = data is not raw_data
        scan, invalid_records = self._scan(data, True, len(data))
        if scan.row_count == len(scan.malformed_rows):
            return self.schema.empty_table().select(columns), list(scan.malformed_rows)
        if invalid_records:
            data = _remove_records(data, invalid_records)
        if data[:3].tobytes() == codecs.BOM_UTF8:  # Arrow would strip it from the first cell.
            data = np.concatenate([data[:3], data])
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=self.schema.names, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char='"' if self.is_quoted else False,
                newlines_in_values=self.is_quoted,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=self.schema, include_columns=columns, check_utf8=False
            ),
        )
        if is_modified:
            table = pa.table(list(map(_restore_cells, table.columns)), table.column_names)
        return table, list(scan.malformed_rows)

    def _normalize(self, data: np.ndarray) -> np.ndarray:
        """Return `data`, or a copy of equal length in the standard dialect that Arrow parses."""
        has_lone_returns = not self.cr_ends_line and scanner.count_lone_returns(data) > 0
        if has_lone_returns or self.has_backslash_escapes:
            data = data.copy()
            if has_lone_returns:
                scanner.mask_lone_returns(data)
            if self.has_backslash_escapes:
                scanner.replace_backslash_escapes(data, ord(self.delimiter))
            data.flags.writeable = False  # Numba would compile again for a writable buffer.
        return data

    def _scan(self, data: np.ndarray, is_final: bool, max_rows: int) -> tuple[ChunkScan, list]:
        size, row_count, invalid_records = scanner.scan_csv(
            data, is_final, max_rows, ord(self.delimiter), self.is_quoted, len(self.schema)
        )
        malformed = []
        for start, _, row_index, status in invalid_records:
            if status != scanner.EMPTY:
                reason = ERRORS_BY_STATUS[status].format(len(self.schema), self.delimiter)
                malformed.append(
                    MalformedRow(row_index, start, reason, status in INCOMPLETE_STATUSES)
                )
        empty_line_count = len(invalid_records) - len(malformed)
        return ChunkScan(size, row_count, malformed, empty_line_count), invalid_records


def _remove_records(data: np.ndarray, records: list[tuple[int, int, int, int]]) -> np.ndarray:
    offsets = [bound for record in records for bound in record[:2]]
    parts = (part.tobytes() for part in np.split(data, offsets)[::2])
    # A CR before a removed record and an LF after it must not merge into one line ending.
    joined = b"".join(part + b"\n" if part.endswith(b"\r") else part for part in parts)
    return np.frombuffer(joined, np.uint8)


def _restore_cells(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Undo `CsvDialect._normalize`."""
    cells = pc.replace_substring(cells.cast(pa.binary()), bytes([scanner.MASKED_CR]), b"\r")
    return pc.replace_substring(cells, bytes([scanner.PADDING]), b"").cast(pa.string())


def read_metadata(location: Location, options: InputOptions, range_bytes: int) -> FileMetadata:
    file = TextFile.from_location(location, options)
    if (head := read_csv_head(file, options)) is None:
        raise InputError(f"{location} is empty, or has no header within its first 128 KB.")
    return scan_table(file, head, range_bytes)


def scan_table(file: TextFile, head: CsvHead, range_bytes: int) -> FileMetadata:
    """Validate every record of `file`, and split it into row ranges of about `range_bytes`."""
    header = head.header
    if len(header.names) > MAX_COLUMNS:
        raise InputError(f"{file.location} has over {MAX_COLUMNS:,} columns.")
    dialect, scan = _select_dialect(file, head, range_bytes)
    description = "one column"
    if len(header.names) > 1:
        description = f"a {DELIMITER_NAMES[dialect.delimiter]}-separated table"
    description += header.describe_rows()
    if not dialect.is_quoted:
        description += ", with plain quotes"
    if dialect.has_backslash_escapes:
        description += ", with backslashes before quotes"
    input_file, ranges = file.create_metadata(scan, description, dialect.schema, dialect.parse)
    skipped_lines = header.count_skipped_lines(scan.empty_line_count)
    input_file = replace(
        input_file, header_in_doubt=header.is_ambiguous, skipped_lines=skipped_lines
    )
    return input_file, ranges


def _select_dialect(file: TextFile, head: CsvHead, range_bytes: int) -> tuple[CsvDialect, FileScan]:
    """Scan `file` in the standard dialect, and in another only if the result calls for it."""
    schema = pa.schema(map(head.header.create_field, head.header.names))
    dialect = CsvDialect(schema, head.delimiter, head.cr_ends_line)
    scan = file.scan(head.data_offset, range_bytes, dialect.scan)
    if scan.malformed_count:
        escaped = replace(dialect, has_backslash_escapes=True)
        escaped_scan = file.scan(head.data_offset, range_bytes, escaped.scan)
        if escaped_scan.malformed_count < scan.malformed_count:
            dialect, scan = escaped, escaped_scan
    # Many TSV exporters treat a quote as a plain character, so that each line is a row.
    has_multiline_rows = scan.line_count > scan.row_count + scan.empty_line_count
    is_irregular_tsv = dialect.delimiter == "\t" and (scan.malformed_count or has_multiline_rows)
    if is_irregular_tsv or (len(schema) == 1 and scan.is_misread):
        unquoted = replace(dialect, is_quoted=False, has_backslash_escapes=False)
        line_scan = file.scan(head.data_offset, range_bytes, unquoted.scan)
        # The dialect with fewer malformed rows wins, and then the one with more rows.
        if (line_scan.malformed_count, scan.row_count) < (
            scan.malformed_count,
            line_scan.row_count,
        ):
            dialect, scan = unquoted, line_scan
    return dialect, scan


def read_csv_head(file: TextFile, options: InputOptions) -> CsvHead | None:
    """Select the delimiter that gives a header with a text column, or else a regular table.

    Return None if the first lines have only blank cells.
    """
    offset, raw_lines = file.read_head()
    default_delimiter = "\t" if ".tsv" in file.location.name.lower() else ","
    delimiters = list(dict.fromkeys([default_delimiter, *DELIMITER_NAMES]))
    cr_ends_line = has_cr_line_endings(b"".join(raw_lines))
    lines = [codecs.utf_8_decode(line)[0] for line in raw_lines[: 20 * SAMPLE_ROWS]]
    if not cr_ends_line:
        lines = [line.rstrip("\r\n").replace("\r", " ") + "\n" for line in lines]
    if lines and (match := SEPARATOR_LINE.match(raw_lines[0])):
        delimiters = [match[1].decode()]
        lines[0] = "\n"

    csv_formats: list[dict[str, Any]] = [{"delimiter": delimiter} for delimiter in delimiters]
    if any('\\"' in line for line in lines):
        csv_formats += [{**csv_format, "escapechar": "\\"} for csv_format in csv_formats]
    if "\t" in delimiters:
        csv_formats.append({"delimiter": "\t", "quotechar": None})
    heads = []
    for csv_format in csv_formats:
        rows, line_counts = _parse_first_rows(lines, csv_format)
        if header := find_header(rows, options):
            is_padded = header.row_count and len(rows[header.start]) == 1 < len(header.names)
            if is_padded and csv_format["delimiter"] != delimiters[0]:
                continue  # The cells of a single column end with this character.
            data_offset = offset + sum(map(len, raw_lines[: line_counts[header.data_start]]))
            heads.append(CsvHead(csv_format["delimiter"], header, data_offset, cr_ends_line))
            if header.has_text_name and heads[-1].is_table:
                return heads[-1]
    if not heads:
        return None
    if any(head.is_table and head.header.start and not head.header.is_ambiguous for head in heads):
        heads = [head for head in heads if not is_title_word(head.header.names)]
    head = max(heads, key=_rank_head)
    if len(head.header.names) > 1:
        return head
    # If every row has the same number of delimiters, the header lacks names, which is an error.
    rows, _ = _parse_first_rows(lines, {"delimiter": delimiters[0]})
    widths = [len(row) for row in rows[head.header.data_start :] if row]
    lacks_names = len(widths) > 2 and len(set(widths)) == 1 < widths[0]
    return head._replace(delimiter=delimiters[0] if lacks_names else NO_DELIMITER)


def _rank_head(head: CsvHead) -> tuple[bool, bool, int]:
    header = head.header
    return header.has_text_name, head.is_table, len(header.names) if header.has_text_name else 0


def _parse_first_rows(
    lines: list[str], csv_format: dict[str, Any]
) -> tuple[list[list[str]], list[int]]:
    """Return up to SAMPLE_ROWS rows, and the number of lines before each row and after the last."""
    reader = csv.reader(lines, **csv_format)
    rows = []
    line_counts = [0]
    with suppress(csv.Error):  # A cell over `csv.field_size_limit()` ends the sample.
        for row in islice(reader, SAMPLE_ROWS):
            rows.append(row)
            line_counts.append(reader.line_num)
    return rows, line_counts
