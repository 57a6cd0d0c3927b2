"""A text file of any encoding and compression, as UTF-8 bytes that are split into row ranges.

Every offset counts decompressed UTF-8 bytes from the start of the file.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from senti_ray.errors import InputError
from senti_ray.readers.protocol import PROBLEM, FileMetadata, InputFile, RowRange
from senti_ray.readers.scanner import CR, LF, count_line_breaks
from senti_ray.schema.options import InputOptions
from senti_ray.storage.location import Location

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".zst")
MAX_RECORD_BYTES = 64 << 20
SKIP_BYTES = 4 << 20
HEAD_BYTES = 1 << 18
MAX_MALFORMED_FRACTION = 0.05
ALLOWED_MALFORMED_ROWS = 5  # in a small file, whatever fraction they are, up to half
ABORT_MALFORMED_ROWS = 10_000


class MalformedRow(NamedTuple):
    row_index: int  # within the scanned data
    offset: int  # within the scanned data
    reason: str
    is_incomplete: bool = False  # More bytes could have made the row valid.


class ChunkScan(NamedTuple):
    """The complete records at the start of a chunk."""

    size: int
    row_count: int
    malformed_rows: Sequence[MalformedRow] = ()
    empty_line_count: int = 0  # of those that are not rows


# Takes a chunk, its offset, and whether the file ends with it.
type ScanFunction = Callable[[np.ndarray, int, bool], ChunkScan]
# Takes a row range's bytes, its offset and column names. The table has only the valid rows.
type ParseFunction = Callable[[np.ndarray, int, list[str]], tuple[pa.Table, Sequence[MalformedRow]]]


@dataclass
class FileScan:
    """The totals of one scan through a file."""

    ranges: list[RowRange] = field(default_factory=list)
    row_count: int = 0
    line_count: int = 0
    empty_line_count: int = 0
    malformed_count: int = 0
    first_error: str | None = None
    truncation_error: str | None = None
    # By the start of each range that has malformed rows.
    line_numbers: dict[int, int] = field(default_factory=dict)

    @property
    def is_misread(self) -> bool:
        """Whether so many rows are malformed that the format must be wrong."""
        small_file_limit = min(ALLOWED_MALFORMED_ROWS, self.row_count // 2)
        return self.malformed_count > max(MAX_MALFORMED_FRACTION * self.row_count, small_file_limit)


@dataclass(frozen=True)
class TextFile:
    location: Location
    encoding: str

    @classmethod
    def from_location(cls, location: Location, options: InputOptions) -> TextFile:
        """Use the encoding of the byte-order mark, else `options.encoding`, else UTF-8."""
        with cls(location, "utf-8").open() as stream:
            detected = json.detect_encoding(stream.read(4))
        encoding = options.encoding if options.encoding and detected == "utf-8" else detected
        return cls(location, codecs.lookup(encoding).name.removesuffix("-sig"))

    @property
    def is_seekable(self) -> bool:
        return self.encoding == "utf-8" and not self.location.name.endswith(COMPRESSION_SUFFIXES)

    def open(self) -> pa.NativeFile:
        if self.is_seekable:
            return self.location.open()
        stream = self.location.filesystem.open_input_stream(self.location.path)
        return pa.transcoding_input_stream(stream, self.encoding, "utf-8")

    def read_head(self, max_bytes: int = HEAD_BYTES) -> tuple[int, list[bytes]]:
        """Return the offset after any byte-order mark, and the lines in the first `max_bytes`.

        Only the first line can be incomplete.
        """
        data = self.read_bytes(0, max_bytes)
        text = data.removeprefix(codecs.BOM_UTF8)
        lines = text.splitlines(keepends=True) if has_cr_line_endings(text) else [*BytesIO(text)]
        if len(data) == max_bytes and len(lines) > 1:
            lines.pop()
        return len(data) - len(text), lines

    def read_bytes(self, start: int, stop: int) -> bytes:
        with self.open() as stream:
            self._seek(stream, 0, start)
            return stream.read(stop - start)

    def scan(self, start: int, range_bytes: int, scan_chunk: ScanFunction) -> FileScan:
        """Split the file from `start` into row ranges of about `range_bytes`.

        Raises:
            InputError: A record is over MAX_RECORD_BYTES.
            UnicodeError: The file is not valid in its encoding.
        """
        result = FileScan()
        line_number = self.get_line_number(start)
        with self.open() as stream:
            self._seek(stream, 0, start)
            data = b""
            is_final = False
            chunk_bytes = range_bytes
            while data or not is_final:
                while len(data) < chunk_bytes and not is_final:
                    next_bytes = stream.read(chunk_bytes - len(data))
                    data += next_bytes
                    is_final = not next_bytes
                chunk = np.frombuffer(data, np.uint8)
                size, row_count, malformed, empty_line_count = scan_chunk(chunk, start, is_final)
                if not data.isascii():
                    codecs.utf_8_decode(chunk[:size].data, "strict", True)  # validates the bytes
                if malformed:
                    last_row = malformed[-1]
                    errors = self._format_errors(chunk, line_number, [malformed[0], last_row])
                    result.line_numbers[start] = line_number
                    result.first_error = result.first_error or errors[0]
                    is_last_line = is_final and not count_line_breaks(chunk[last_row.offset :])
                    if is_last_line and last_row.is_incomplete:
                        result.truncation_error = errors[1]
                if row_count:
                    stop = start + size
                    result.ranges.append(RowRange(start, stop, row_count, size, self.is_seekable))
                line_break_count = count_line_breaks(chunk[:size])
                result.line_count += line_break_count + (
                    size > 0 and data[size - 1] not in (CR, LF)
                )
                result.row_count += row_count
                result.malformed_count += len(malformed)
                result.empty_line_count += empty_line_count
                if result.malformed_count > max(ABORT_MALFORMED_ROWS, result.row_count / 2):
                    break
                if not size and len(data) >= MAX_RECORD_BYTES:
                    raise self.create_error(start, "the row is over 64 MB or has an unclosed quote")
                start += size
                line_number += line_break_count
                data = data[size:]
                chunk_bytes = range_bytes if size else 2 * len(data)
        return result

    def create_metadata(
        self,
        scan: FileScan,
        description: str,
        schema: pa.Schema,
        parse: ParseFunction,
        is_typed: bool = False,
    ) -> FileMetadata:
        """Return the file and its row ranges. Raise InputError if it is misread or truncated."""
        if scan.is_misread:
            raise InputError(
                f"{scan.first_error}. Read as {description}, {scan.malformed_count:,} of "
                f"{scan.row_count:,} rows are malformed, which is too many to skip."
            )
        if scan.truncation_error:
            raise InputError(f"{scan.truncation_error}. The file ends there, so it is truncated.")
        file = InputFile(
            self.location,
            f"{description}, in {self.encoding}",
            schema,
            partial(self._read_ranges, parse, scan.line_numbers),
            is_typed,
            scan.malformed_count,
            scan.first_error,
        )
        return file, scan.ranges

    def get_line_number(self, offset: int) -> int:
        """Return the number, from 1, of the line that contains `offset`."""
        line_number = 1
        if offset:
            with self.open() as stream:
                last_byte = b""
                for start in range(0, offset, SKIP_BYTES):
                    data = stream.read(min(SKIP_BYTES, offset - start))
                    line_number += count_line_breaks(np.frombuffer(data, np.uint8))
                    line_number -= last_byte + data[:1] == b"\r\n"
                    last_byte = data[-1:]
        return line_number

    def create_error(self, offset: int, reason: str) -> InputError:
        return InputError(f"{self.location}, line {self.get_line_number(offset):,}: {reason}.")

    def _seek(self, stream: pa.NativeFile, offset: int, target: int) -> None:
        if self.is_seekable:
            stream.seek(target)
        else:
            for start in range(offset, target, SKIP_BYTES):
                stream.read_buffer(min(SKIP_BYTES, target - start))

    def _read_ranges(
        self,
        parse: ParseFunction,
        line_numbers: dict[int, int],
        ranges: Sequence[RowRange],
        columns: list[str],
    ) -> Iterator[pa.Table]:
        with self.open() as stream:
            offset = 0
            for row_range in ranges:
                start = row_range.start
                self._seek(stream, offset, start)
                offset = row_range.stop
                data = np.frombuffer(stream.read_buffer(offset - start), np.uint8)
                data.flags.writeable = False  # Numba would compile again for a writable buffer.
                table, malformed = parse(data, start, columns)
                if malformed:
                    line_number = line_numbers.get(start) or self.get_line_number(start)
                    errors = self._format_errors(data, line_number, malformed)
                    table = _insert_malformed_rows(table, malformed, errors)
                yield table

    def _format_errors(
        self, data: np.ndarray, line_number: int, malformed: Sequence[MalformedRow]
    ) -> list[str]:
        errors = []
        offset = 0
        for row in malformed:
            line_number += count_line_breaks(data[offset : row.offset])
            offset = row.offset
            errors.append(f"{self.location}, line {line_number:,}: {row.reason}")
        return errors


def has_cr_line_endings(head: bytes) -> bool:
    """Return whether most lines of `head` end with a lone carriage return, as on old Macs."""
    if b"\r" not in head or head.count(b"\r") == head.count(b"\r\n"):
        return False
    unquoted = re.sub(rb'"[^"]*"', b"", head)
    lone_return_count = unquoted.count(b"\r") - unquoted.count(b"\r\n")
    return b"\n" not in head or lone_return_count > 2 * unquoted.count(b"\n")


def _insert_malformed_rows(
    table: pa.Table, malformed: Sequence[MalformedRow], errors: list[str]
) -> pa.Table:
    """Insert a row of nulls at the index of each malformed row, and append the error column."""
    is_malformed = np.zeros(len(table) + len(malformed), bool)
    is_malformed[[row.row_index for row in malformed]] = True
    error_indices = pa.array(is_malformed.cumsum() - 1, mask=~is_malformed)
    row_indices = pa.array((~is_malformed).cumsum() - 1, mask=is_malformed)
    return table.take(row_indices).append_column(PROBLEM, pa.array(errors).take(error_indices))
