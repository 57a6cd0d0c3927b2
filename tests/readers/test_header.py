"""No data row is taken for a header, and every line that is not a row is reported."""

import csv

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import senti_ray
from senti_ray import InputError
from tests.readers.reading import read_rows, write_file

HEADER_LIKE_CELLS = [
    *("", " ", "text", "Review", "id", "stars", "rating", "comment", "Reviews", "sep=;", "id;text"),
    *("Does it even work?", "unrated", "Response", "Open-Ended Response", "Start Date"),
    *('{"ImportId":"QID1"}', "1", "4.5", "2026-03-01", "A fine lamp for the price.", "N/A"),
]
CHARACTERS = 'a1 ,;|\t"\\\n\r\x00\ufeffé'
CELLS = st.sampled_from(HEADER_LIKE_CELLS) | st.text(CHARACTERS, max_size=5)
COLUMN_NAMES = [
    ["text"],
    ["text", "stars"],
    ["id", "Review"],
    ["Product Name", "text", "2024"],
    ["comment", "author", "Rating", "When?"],
]


@settings(max_examples=150)
@given(st.data(), st.sampled_from(COLUMN_NAMES), st.integers(1, 200), st.booleans())
def test_a_table_that_pandas_wrote_has_the_same_rows(
    tmp_path_factory, data, names, range_bytes, has_index
):
    row = st.lists(CELLS, min_size=len(names), max_size=len(names))
    rows = data.draw(st.lists(row, min_size=1, max_size=8))
    if "text" not in names:  # A column of numbers named `Review` is not the text.
        rows.append(["good"] * len(names))
    options = {
        "sep": data.draw(st.sampled_from(",;" if len(names) > 1 else ",")),
        "quoting": data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        "lineterminator": data.draw(st.sampled_from(["\n", "\r\n"])),
    }
    if len(names) > 1 and not has_index:  # Empty rows are skipped, and have their own test.
        rows = [row for row in rows if "".join(row).strip(" \t")]
    path = tmp_path_factory.getbasetemp() / "pandas.csv"
    pd.DataFrame(rows, columns=names).to_csv(path, index=has_index, **options)
    assert [[row[name] for name in names] for row in read_rows(path, range_bytes)] == rows


@pytest.mark.parametrize("extension", ["csv", "tsv", "xlsx"])
@pytest.mark.parametrize(
    "first_row",
    [
        ["Does it even work?", "unrated"],
        ["", "Why?"],
        ["text", "stars"],
        ["Open-Ended Response", "Response"],
        ['{"ImportId":"QID1"}', '{"ImportId":"QID2"}'],
    ],
)
def test_a_first_row_that_resembles_a_header_is_a_row(tmp_path, first_row, extension):
    rows = [first_row, *([f"The kettle is fine, day {day}.", str(day)] for day in range(1, 6))]
    frame = pd.DataFrame(rows, columns=["text", "stars"])
    path = tmp_path / f"a.{extension}"
    if extension == "xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_csv(path, index=False, sep="\t" if extension == "tsv" else ",")
    assert read_rows(path) == frame.to_dict("records")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id,text\n1,good\n", None),
        ("Export\n\nid,text\n1,good\n,\n\n", "4 line(s) that are not rows (2 above the header, 2"),
        ("sep=;\nid;text\n1;good\n", "1 line(s) that are not rows (1 above the header)"),
        (
            'ResponseId,text\nResponse ID,Why?\n{"ImportId":"a"},{"ImportId":"b"}\nR1,good\n',
            "2 line(s) that are not rows (2 survey header)",
        ),
        ("Respondent ID,text\n,Open-Ended Response\n1,good\n", "(1 survey header)"),
    ],
)
def test_skipped_lines_are_counted(tmp_path, content, expected):
    result = senti_ray.inspect(write_file(tmp_path, "a.csv", content))
    notes = [note for note in result["notes"] if note.startswith("Skipped")]
    assert result["rows"] == 1
    assert [expected in note for note in notes] == ([True] if expected else [])


@pytest.mark.parametrize("title", ["Reviews", "Reviews,,", "Reviews, March export"])
def test_a_title_is_not_the_header_of_a_table_with_no_text_name(tmp_path, title):
    content = f"{title}\nid,opinion,stars\n1,A fine lamp for the price,5\n2,It broke in a week,1\n"
    assert [row["id"] for row in read_rows(write_file(tmp_path, "a.csv", content))] == ["1", "2"]


@pytest.mark.parametrize(
    ("header", "message"),
    [("key,day,note,extra", "fewer than the table's 4"), ("day,note", "more than the table's 2")],
)
def test_a_header_of_another_width_is_named_as_the_cause(tmp_path, header, message):
    rows = "".join(f"{index},2025-02-1{index},note{index}\n" for index in range(8))
    with pytest.raises(InputError, match=f"line 2: it has {message}"):
        read_rows(write_file(tmp_path, "a.csv", f"{header}\n{rows}"))
