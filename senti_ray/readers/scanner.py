"""Compiled scans that find and validate the records of CSV and line-based files.

A quoted line break looks like the end of a record, so only a scan from the start of a file can
split it among workers. In every function `data` is uint8 [bytes], and `is_final` says that the
file ends where `data` does.
"""

import numpy as np
from numba import njit, uint64

VALID, EMPTY, TOO_FEW_FIELDS, TOO_MANY_FIELDS, STRAY_QUOTE, UNCLOSED_QUOTE = range(6)
QUOTE, CR, LF, SPACE, TAB, BACKSLASH = b'"\r\n \t\\'
MASKED_CR, PADDING = 0xFF, 0xFE  # Valid UTF-8 never contains these bytes.

compiled = njit(cache=True, nogil=True)


@compiled
def _find_byte(data: np.ndarray, offset: int, byte: int) -> int:
    """Return the offset of the next `byte` or line break, or else the length of `data`."""
    while offset < len(data):
        current = data[uint64(offset)]
        if current == byte or current == CR or current == LF:  # noqa: SIM109
            break
        offset += 1
    return offset


@compiled
def _skip_line_break(data: np.ndarray, offset: int) -> int:
    is_crlf = offset + 1 < len(data) and data[offset] == CR and data[offset + 1] == LF
    return min(offset + 1 + is_crlf, len(data))


@compiled
def count_line_breaks(data: np.ndarray) -> int:
    """Return the number of line breaks, each of which is LF, CR LF or CR."""
    count = 0
    for offset in range(len(data) - 1):
        byte = data[uint64(offset)]
        count += (byte == LF) | (byte == CR) & (data[uint64(offset + 1)] != LF)
    return count + (len(data) > 0 and data[-1] in (CR, LF))


@compiled
def scan_lines(data: np.ndarray, is_final: bool, max_rows: int, cr_ends_line: bool) -> np.ndarray:
    """Return int64 [lines + 1]: the start of each complete line, and the end of the last."""
    offsets = [0]
    while offsets[-1] < len(data) and len(offsets) <= max_rows:
        offset = _find_byte(data, offsets[-1], LF)
        while not cr_ends_line and offset < len(data) and data[offset] == CR:
            offset = _find_byte(data, offset + 1, LF)
        if not is_final and offset + 1 >= len(data):  # The line, or its CR LF, may continue.
            break
        offsets.append(_skip_line_break(data, offset))
    return np.array(offsets)


@compiled
def _scan_record(
    data: np.ndarray, offset: int, delimiter: int, is_quoted: bool
) -> tuple[int, int, int]:
    """Return the end, the field count and the status of the record that starts at `offset`."""
    end = len(data)
    field_count = 0
    is_empty = True
    while True:
        field_count += 1
        start = offset
        if is_quoted and offset < end and data[offset] == QUOTE:
            while offset < end and data[offset] == QUOTE:  # A doubled quote closes and reopens.
                offset += 1
                while offset < end and data[uint64(offset)] != QUOTE:
                    offset += 1
                if offset == end:
                    return offset, field_count, UNCLOSED_QUOTE
                offset += 1
            if offset < end and data[offset] != delimiter and data[offset] not in (CR, LF):
                return offset, field_count, STRAY_QUOTE
            is_empty &= offset - start == 2
        else:
            offset = _find_byte(data, offset, delimiter)
            while is_empty and start < offset:
                is_empty = data[start] in (SPACE, TAB)
                start += 1
        if offset == end or data[offset] != delimiter:
            return offset, field_count, EMPTY if is_empty else VALID
        offset += 1


@compiled
def scan_csv(
    data: np.ndarray,
    is_final: bool,
    max_rows: int,
    delimiter: int,
    is_quoted: bool,
    column_count: int,
) -> tuple[int, int, list[tuple[int, int, int, int]]]:
    """Return the byte count and row count of the complete records, and the invalid records.

    An invalid record is (start, stop, row index, status). An empty record is a row only in a table
    of one column. A record with unbalanced quotes ends at its first line break, because otherwise
    a stray quote would absorb the rows after it.
    """
    size = 0
    row_count = 0
    invalid_records = [(0, 0, 0, 0)][:0]  # Numba infers the type of the list from this tuple.
    while size < len(data) and row_count < max_rows and len(invalid_records) < max_rows:
        offset, field_count, status = _scan_record(data, size, delimiter, is_quoted)
        if status == STRAY_QUOTE or (status == UNCLOSED_QUOTE and is_final):
            offset = _find_byte(data, size, LF)
        if not is_final and offset + 1 >= len(data):
            break
        if status == EMPTY and column_count == field_count == 1:
            status = VALID
        elif status == VALID and field_count != column_count:
            status = TOO_FEW_FIELDS if field_count < column_count else TOO_MANY_FIELDS
        start = size
        size = _skip_line_break(data, offset)
        if status != VALID:
            invalid_records.append((start, size, row_count, status))
        row_count += status != EMPTY
    return size, row_count, invalid_records


@compiled
def count_lone_returns(data: np.ndarray) -> int:
    """Return the number of carriage returns that are followed by a byte other than LF."""
    count = 0
    for offset in range(len(data) - 1):
        count += (data[uint64(offset)] == CR) & (data[uint64(offset + 1)] != LF)
    return count


@compiled
def mask_lone_returns(data: np.ndarray) -> None:
    """Replace each carriage return that is not part of a line ending with MASKED_CR, in place."""
    for offset in range(len(data) - 2, -1, -1):
        if data[offset] == CR and data[offset + 1] != LF and data[offset + 1] != CR:
            data[offset] = MASKED_CR


@compiled
def replace_backslash_escapes(data: np.ndarray, delimiter: int) -> None:
    r"""In quoted fields, replace `\"` with `""`, and `\\` with PADDING and `\`, in place."""
    offset = 0
    is_in_quotes = False
    while offset < len(data) - 1:
        if is_in_quotes and data[offset] == BACKSLASH and data[offset + 1] in (QUOTE, BACKSLASH):
            data[offset] = QUOTE if data[offset + 1] == QUOTE else PADDING
            offset += 1
        elif data[offset] == QUOTE:
            can_open = offset == 0 or data[offset - 1] in (delimiter, CR, LF, QUOTE)
            is_in_quotes = can_open and not is_in_quotes
        offset += 1
