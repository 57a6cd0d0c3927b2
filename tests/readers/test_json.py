"""JSON whose rows lie within something else, and fields that lie within rows."""

import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from senti_ray import InputError
from tests.readers.reading import read_labelled_rows, read_rows, write_file

TEXTS = [f'It said "{n}]" on the box}}, which was {["bad", "good"][n % 2]}.' for n in range(6)]
STARS = [1, 5] * 3
ROWS = [{"review": text, "rating": stars} for text, stars in zip(TEXTS, STARS, strict=True)]
FRAME = pd.DataFrame(ROWS)
SHAPES = {
    "a list": {"ok": 1, "links": [{"to": "a"}] * 9, "reviews": ROWS, "next": {"of": [1]}},
    "a wrapper with a comment": {"comment": "Made in May", "data": ROWS},
    "deep": {"réponse": {"hits": [{"_id": 1, "_source": row} for row in ROWS]}},
    "keyed by id": {"reviews": {f"r{n}": row for n, row in enumerate(ROWS)}, "n": 6},
    "keyed by name": dict(zip("abcdef", ROWS, strict=True)),
    "pages": [{"page": 1, "items": ROWS[:4]}, {"items": []}, {"items": ROWS[4:], "page": 3}],
    "products": [{"description": "A fine lamp", "reviews": ROWS[n : n + 3]} for n in (0, 3)],
    "places": [{"displayName": {"text": "Cafe"}, "reviews": ROWS[n : n + 3]} for n in (0, 3)],
    "texts with a language": [
        {"text": {"text": text, "in": "en"}, "original": {"text": text, "in": "en"}, "stars": stars}
        for text, stars in zip(TEXTS, STARS, strict=True)
    ],
    "lists by product": {"lamp": ROWS[:3], "desk": ROWS[3:]},
    "boxed values": {
        "feed": {
            "entry": [
                {"id": {"label": "1"}, "x:rating": {"label": stars}, "content": {"label": text}}
                for text, stars in zip(TEXTS, STARS, strict=True)
            ]
        }
    },
    "annotations": [
        {
            "data": {"text": row["review"]},
            "annotations": [{"result": [{"value": {"choices": [row["rating"]]}}]}] * 2,
            "predictions": [{"result": [{"value": {"choices": [3]}}]}],
        }
        for row in ROWS
    ],
    "lists of one": [{"text": [row["review"]], "label": [row["rating"]]} for row in ROWS],
    "lists as columns": FRAME.to_dict("list"),
    "a sheet": {"values": [["review", "rating"], *map(list, zip(TEXTS, STARS, strict=True))]},
    **{
        f"pandas {orient}": json.loads(FRAME.to_json(orient=orient))
        for orient in ("columns", "index", "split", "table", "values")
    },
}
EXPECTED = list(zip(TEXTS, map(str, STARS), strict=True))


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=8)
@given(st.integers(1, 600), st.sampled_from([None, 1]), st.booleans())
def test_rows_are_found_for_any_range_size(tmp_path_factory, shape, size, indent, escaped):
    content = json.dumps(SHAPES[shape], indent=indent, ensure_ascii=escaped)
    assert (
        read_labelled_rows(write_file(tmp_path_factory.getbasetemp(), "r.json", content), size)
        == EXPECTED
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("indent", [None, 1])
def test_a_truncated_wrapper_is_rejected(tmp_path, shape, indent):
    content = json.dumps(SHAPES[shape], indent=indent)
    for end in (-1, len(content) * 2 // 3):
        with pytest.raises(InputError, match=r"truncated|malformed"):
            read_rows(write_file(tmp_path, "a.json", content[:end]))


@pytest.mark.parametrize(
    "lines",
    [
        [{"cursor": "a", "reviews": ROWS[:3]}, {"cursor": "b", "reviews": ROWS[3:]}],
        [ROWS[:3], ROWS[3:]],
        [[*row.values()] for row in ROWS],
        [{**row, "replies": [{"text": "Thank you."}] * 3} for row in ROWS],
    ],
)
def test_a_line_may_hold_a_page_or_a_list(tmp_path, lines):
    assert (
        read_labelled_rows(write_file(tmp_path, "a.jsonl", "\n".join(map(json.dumps, lines))))
        == EXPECTED
    )


@pytest.mark.parametrize("orient", ["columns", "index"])
def test_thousands_of_ids_are_rows_and_are_kept(tmp_path, orient):
    frame = pd.concat([FRAME] * 1000).set_axis([f"id{n}" for n in range(6000)])
    frame.to_json(tmp_path / "a.json.gz", orient=orient)
    result = read_rows(tmp_path / "a.json.gz", 50_000, 3)
    assert result == frame.assign(row_key=frame.index).to_dict("records")


def test_plain_strings_keep_the_key_of_their_list(tmp_path):
    content = json.dumps({"bad": TEXTS[::2], "good": TEXTS[1::2]})
    result = read_rows(write_file(tmp_path, "a.json", content), 30, 2)
    assert [row["row_key"] for row in result] == ["bad"] * 3 + ["good"] * 3
    result = read_rows(write_file(tmp_path, "a.json", json.dumps({"reviews": TEXTS})), 30)
    assert result == [{"text": text} for text in TEXTS]


def test_an_empty_page_has_no_rows(tmp_path):
    write_file(tmp_path, "1.json", json.dumps({"reviews": ROWS}))
    write_file(tmp_path, "2.json", json.dumps({"success": 1, "reviews": []}))
    assert read_rows(tmp_path) == ROWS


def test_two_lists_of_reviews_are_ambiguous(tmp_path):
    content = json.dumps({"train": ROWS, "test": ROWS, "version": 1})
    with pytest.raises(InputError, match="several lists of reviews, 'train', 'test'"):
        read_rows(write_file(tmp_path, "a.json", content))


def test_several_labels_in_a_row_give_an_error_with_the_indexed_name(tmp_path):
    rows = [{"text": "a", "by": [{"label": ["x"]}, {"label": ["y"]}]}, {"text": "b", "by": []}]
    path = write_file(tmp_path, "a.json", json.dumps(rows))
    with pytest.raises(InputError, match=r"several different values.*'by\[0\].label\[0\]'"):
        read_labelled_rows(path)
    assert read_labelled_rows(path, label_column="by[0].label[0]") == [("a", "x"), ("b", None)]
    assert read_labelled_rows(path, label_column="by[1].label") == [("a", "y"), ("b", None)]


@pytest.mark.parametrize("size", [10, 1000])
def test_a_fraction_keeps_its_digits(tmp_path, size):
    line = '{{"text": "a", "n": {0}, "in": {{"n": {0}, "m": 1}}, "p": 0.30000000000000004}}\n'
    numbers = ["1.5", "9007199254740.993", "0.12345678901234567890123"]
    result = read_rows(write_file(tmp_path, "a.jsonl", "".join(map(line.format, numbers))), size)
    assert result == [
        {"text": "a", "n": n, "in": {"n": n, "m": 1}, "p": 0.1 + 0.2} for n in numbers
    ]
