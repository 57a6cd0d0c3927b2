import datetime
import zipfile

import openpyxl
import pytest

from senti_ray import InputError
from senti_ray.readers import excel_cells
from tests.readers.reading import read_rows


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["B4"].number_format = "000"
    workbook.save(path)
    return path


def test_cells_are_read_as_displayed(tmp_path):
    rows = [
        ["Reviews"],
        [],
        [None, "id", "Review", "stars", "day"],
        [None, 7, "one_x000D_\ntwo", 4.5, datetime.date(2020, 1, 2)],
        [],
        [None, "008", 10, 5],
        *[[None, 1, "more"]] * 200,
        [None, 2, "last", None, None, "a note"],
    ]
    result = read_rows(
        write_workbook(tmp_path / "a.xlsx", Notes=[["made by", "us"]], Data=rows), 300, 3
    )
    assert list(result[0]) == ["id", "Review", "stars", "day", "column_6"]
    assert [[*result[index].values()] for index in (0, 1, 202)] == [
        ["007", "one\r\ntwo", "4.5", "2020-01-02", ""],
        ["008", "10", "5", "", ""],
        ["2", "last", "", "", "a note"],
    ]


def test_two_sheets_of_reviews_are_ambiguous(tmp_path):
    rows = [["text"], ["good"]]
    with pytest.raises(InputError, match=r"several sheets.*'May', 'June'"):
        read_rows(write_workbook(tmp_path / "a.xlsx", May=rows, June=rows))


def test_a_workbook_over_the_unpacked_size_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(excel_cells, "MAX_UNPACKED_BYTES", 100_000)
    with pytest.raises(InputError, match="unpacks to over"):
        read_rows(write_workbook(tmp_path / "a.xlsx", Data=[["text"], *[["a"]] * 5000]))


@pytest.mark.parametrize("number", ["9007199254740993", "1234567890123456789"])
def test_a_long_number_keeps_every_digit(tmp_path, number):
    workbook = openpyxl.Workbook()
    for row in ["id", "text", "stars", "seen"], [555, "good", 3, "#N/A"]:
        workbook.active.append(row)
    workbook.save(tmp_path / "short.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "short.xlsx") as short,
        zipfile.ZipFile(tmp_path / "a.xlsx", "w") as long,
    ):
        for name in short.namelist():
            long.writestr(name, short.read(name).replace(b">555<", f">{number}<".encode()))
    for name, get_documented_commands in {"a": number, "short": "555"}.items():
        result = read_rows(tmp_path / f"{name}.xlsx")
        assert result == [
            {"id": get_documented_commands, "text": "good", "stars": "3", "seen": "#N/A"}
        ]


def test_a_workbook_that_was_saved_again_is_read_again(tmp_path):
    for text in "good", "poor":
        assert read_rows(write_workbook(tmp_path / "a.xlsx", Data=[["text"], [text]])) == [
            {"text": text}
        ]


def test_a_sheet_over_the_cell_limit_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "text"
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="limit"):
        read_rows(tmp_path / "a.xlsx")
