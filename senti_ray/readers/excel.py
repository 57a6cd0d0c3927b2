"""Excel workbooks. Every cell is a string, as in a CSV file."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.errors import InputError
from senti_ray.readers.batches import measure_rows, split_rows
from senti_ray.readers.header import SAMPLE_ROWS, Header, find_header
from senti_ray.readers.protocol import FileMetadata, InputFile, RowRange
from senti_ray.schema.columns import format_names
from senti_ray.schema.options import InputOptions
from senti_ray.storage.location import Location

# By title: the columns from A on without the empty rows, and the number of empty rows.
type Sheets = dict[str, tuple[list[pa.Array], int]]


def read_metadata(location: Location, options: InputOptions, range_bytes: int) -> FileMetadata:
    sheets = _load_sheets(location)
    headers = {
        title: header
        for title, (columns, _) in sheets.items()
        if (header := _find_sheet_header(columns, options))
    }
    titles = [title for title, header in headers.items() if header.has_text_name] or list(headers)
    if not titles:
        raise InputError(f"{location} is empty.")
    if len(titles) > 1:
        raise InputError(
            f"{location} has several sheets of reviews, {format_names(titles)}. "
            "Save each as a file."
        )
    [title] = titles
    header = headers[title]
    columns, empty_row_count = sheets[title]
    data_columns = [cells[header.data_start :] for cells in columns]
    # An empty margin is not a column, but a note beside the table is.
    indices_by_name = {}
    for index, cells in enumerate(data_columns):
        default_name = f"column_{index + 1}"
        name = header.names[index] if index < len(header.names) else default_name
        if name != default_name or pc.any(pc.not_equal(cells, "")).as_py():
            indices_by_name[name] = index
    file = InputFile(
        location,
        f"sheet {title!r} of a workbook{header.describe_rows()}",
        pa.schema(map(header.create_field, indices_by_name)),
        partial(_read_ranges, location, title, indices_by_name),
        header_in_doubt=header.is_ambiguous,
        skipped_lines=header.count_skipped_lines(empty_row_count),
    )
    row_bytes = reduce(np.add, map(measure_rows, data_columns))
    ranges = split_rows(header.data_start, row_bytes, range_bytes)
    return file, [replace(row_range, seekable=False) for row_range in ranges]


def _find_sheet_header(columns: list[pa.Array], options: InputOptions) -> Header | None:
    sample = [cells[:SAMPLE_ROWS].to_pylist() for cells in columns]
    while sample and not any(sample[-1]):
        sample.pop()
    return find_header([list(row) for row in zip(*sample, strict=True)], options)


def _read_ranges(
    location: Location,
    title: str,
    indices_by_name: dict[str, int],
    ranges: Sequence[RowRange],
    columns: list[str],
) -> Iterator[pa.Table]:
    sheet_columns, _ = _load_sheets(location)[title]
    table = pa.table([sheet_columns[indices_by_name[name]] for name in columns], columns)
    for row_range in ranges:
        yield table[row_range.start : row_range.stop]


def _load_sheets(location: Location) -> Sheets:
    """Reading the metadata decodes the whole workbook, so the last is cached for its shards."""
    with location.open() as file:
        return _decode_workbook(location, zlib.crc32(file.read()))


@lru_cache(1)
def _decode_workbook(location: Location, checksum: int) -> Sheets:
    from senti_ray.readers.excel_cells import read_visible_sheets

    return read_visible_sheets(location)
