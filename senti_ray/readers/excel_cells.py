"""A workbook's cells, as the text that a spreadsheet displays."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from functools import reduce
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from senti_ray.errors import InputError
from senti_ray.storage.location import Location

MAX_UNPACKED_BYTES = 2 << 30  # calamine itself rejects a sheet that spans over 100 million cells.
MAX_ROWS = 1 << 20
MAX_EXACT_FLOAT = 2.0**53  # calamine reads every number as a float.
ROUNDED_INTEGER = r"^-?(\d{16}\.0|[\d.]+e\+\d+)$"  # as `_format_cell` writes a larger one
LEADING_ZEROS_FORMAT = re.compile(rb'formatCode="00+"')
DECODE_ERRORS = CalamineError, zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, ValueError


def read_visible_sheets(location: Location) -> dict[str, tuple[list[pa.Array], int]]:
    """Return, by title, the string columns from A on without empty rows, and the empty row count.

    Raises:
        InputError: The workbook unpacks to over MAX_UNPACKED_BYTES.
        pyarrow.ArrowInvalid: The workbook is corrupt, or a sheet is too large.
    """
    with location.open() as file:
        try:
            archive = zipfile.ZipFile(file)
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{location} unpacks to over 2 GB. Save it as CSV.")
            styles = (archive.read(name) for name in archive.namelist() if "styles" in name)
            has_leading_zeros = any(map(LEADING_ZEROS_FORMAT.search, styles))
            file.seek(0)
            workbook = CalamineWorkbook.from_filelike(file)
            return {
                sheet.name: _read_sheet(workbook, sheet.name, file, has_leading_zeros)
                for sheet in workbook.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            }
        except InputError:
            raise
        except DECODE_ERRORS as error:
            raise pa.ArrowInvalid(f"it is not a readable workbook ({error})") from None


def _read_sheet(
    workbook: CalamineWorkbook, title: str, file: IO[bytes], has_leading_zeros: bool
) -> tuple[list[pa.Array], int]:
    sheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
    if not sheet.start or not sheet.end:
        return [], 0
    if sheet.end[0] >= MAX_ROWS:
        raise ValueError(f"it has over {MAX_ROWS:,} rows")
    rows = sheet.to_python(preserve_errors=True)
    columns = [_format_column(cells) for cells in zip(*rows, strict=True)]
    is_rounded = (pc.any(pc.match_substring_regex(c, ROUNDED_INTEGER)).as_py() for c in columns)
    if has_leading_zeros or any(is_rounded):
        _restore_integers(rows, sheet.start, file, title)
        columns = [_format_column(cells) for cells in zip(*rows, strict=True)]
    is_blank = (pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)) for cells in columns)
    has_content = pc.invert(reduce(pc.and_, is_blank))
    margin = [pa.repeat("", len(rows))] * sheet.start[1]
    return [cells.filter(has_content) for cells in margin + columns], has_content.false_count


def _format_column(cells: Sequence[Any]) -> pa.Array:
    texts = [cell if type(cell) is str else _format_cell(cell) for cell in cells]
    return pa.array(texts, pa.string())


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < MAX_EXACT_FLOAT:
        return str(int(cell))
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return cell.value if isinstance(cell, CellError) else str(cell)


def _restore_integers(
    rows: list[list[Any]], start: tuple[int, int], file: IO[bytes], title: str
) -> None:
    """Write every digit and leading zero into `rows`, using openpyxl, which is ten times slower."""
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and charts that it skips
    sheet = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)[title]
    sheet.reset_dimensions()  # Some exporters store wrong dimensions.
    for cells in sheet.rows:
        for cell in cells:
            if type(cell.value) is int:
                digit_count = 1 if cell.number_format.strip("0") else len(cell.number_format)
                row = rows[cell.row - 1 - start[0]]
                row[cell.column - 1 - start[1]] = f"{cell.value:0{digit_count}d}"
