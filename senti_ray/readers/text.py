"""Plain text files: one review per line, fastText lines, or a table with a .txt extension."""

import re
from csv import field_size_limit
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.readers.csv import CsvHead, read_csv_head, scan_table
from senti_ray.readers.header import NON_TEXT_NAMES, SAMPLE_ROWS
from senti_ray.readers.protocol import MAX_RANGE_ROWS, FileMetadata
from senti_ray.readers.scanner import scan_lines
from senti_ray.readers.text_file import ChunkScan, MalformedRow, TextFile, has_cr_line_endings
from senti_ray.schema.column_patterns import contains_name
from senti_ray.schema.options import InputOptions
from senti_ray.storage.location import Location

FASTTEXT_PREFIX = "__label__"
FASTTEXT_LABEL = rf"(?:^|\s){FASTTEXT_PREFIX}(?P<label>\S+)"
LABEL_VALUE = re.compile(r"[+-]?[0-9.]+|pos(itive)?|neg(ative)?|neutral", re.IGNORECASE)
TEXT_SCHEMA = pa.schema([("text", pa.string())])
FASTTEXT_SCHEMA = pa.schema([("label", pa.string()), *TEXT_SCHEMA])


def read_metadata(location: Location, options: InputOptions, range_bytes: int) -> FileMetadata:
    file = TextFile.from_location(location, options)
    offset, lines = file.read_head()
    sample = [line for line in lines[:SAMPLE_ROWS] if line.strip()]
    is_fasttext = sum(FASTTEXT_PREFIX.encode() in line for line in sample) > len(sample) / 2
    if not is_fasttext and sample and max(map(len, sample)) < field_size_limit():
        head = read_csv_head(file, options)
        if head and head.is_table and not _is_prose_with_delimiters(head):
            return scan_table(file, head, range_bytes)
    parser = LineParser(has_cr_line_endings(b"".join(lines)), is_fasttext)
    scan = file.scan(offset, range_bytes, parser.scan)
    if is_fasttext:
        return file.create_metadata(scan, "fastText lines", FASTTEXT_SCHEMA, parser.parse)
    return file.create_metadata(scan, "one review per line", TEXT_SCHEMA, parser.parse)


def _is_prose_with_delimiters(head: CsvHead) -> bool:
    """Reviews often contain commas, so lines are a table only with tabs, a header or labels."""
    if head.delimiter == "\t":
        return False
    header = head.header
    columns = list(zip(*header.sample_rows, strict=True))
    if any(all(LABEL_VALUE.fullmatch(cell.strip()) for cell in column) for column in columns):
        return not header.has_text_name and "label" not in header.names
    has_space = [cell.startswith(" ") for column in columns[1:] for cell in column]
    if head.delimiter == "," and sum(has_space) > len(has_space) / 2:
        return not (header.has_text_name and contains_name(header.names, NON_TEXT_NAMES))
    if "label" in header.names and columns and not header.has_text_name:
        labels = columns[header.names.index("label")]
        return len(set(labels)) > max(2, len(labels) / 2)
    return not header.has_text_name


@dataclass(frozen=True)
class LineParser:
    cr_ends_line: bool
    is_fasttext: bool

    def scan(self, data: np.ndarray, offset: int, is_final: bool) -> ChunkScan:
        offsets = scan_lines(data, is_final, MAX_RANGE_ROWS, self.cr_ends_line)
        malformed = _find_multilabel_rows(data, offsets) if self.is_fasttext else []
        return ChunkScan(int(offsets[-1]), len(offsets) - 1, malformed)

    def parse(
        self, data: np.ndarray, offset: int, columns: list[str]
    ) -> tuple[pa.Table, list[MalformedRow]]:
        offsets = scan_lines(data, True, len(data), self.cr_ends_line)
        lines = _create_array(data, offsets, pa.string())
        if not self.is_fasttext:
            return pa.table([pc.ascii_rtrim(lines, "\r\n")], TEXT_SCHEMA.names), []
        malformed = _find_multilabel_rows(data, offsets)
        lines = lines.take(np.delete(np.arange(len(lines)), [row.row_index for row in malformed]))
        labels = pc.struct_field(pc.extract_regex(lines, FASTTEXT_LABEL), "label")
        texts = pc.ascii_trim_whitespace(pc.replace_substring_regex(lines, FASTTEXT_LABEL, ""))
        return pa.table([labels, texts], FASTTEXT_SCHEMA.names), malformed


def _create_array(data: np.ndarray, offsets: np.ndarray, data_type: pa.DataType) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(data_type, len(offsets) - 1, buffers)


def _find_multilabel_rows(data: np.ndarray, offsets: np.ndarray) -> list[MalformedRow]:
    label_counts = pc.count_substring(_create_array(data, offsets, pa.binary()), FASTTEXT_PREFIX)
    indices = np.flatnonzero(label_counts.to_numpy() > 1).tolist()
    return [MalformedRow(index, int(offsets[index]), "it has several labels") for index in indices]
