"""CSV and JSON lines, single files, and what is set aside."""

import csv
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import senti_ray
from senti_ray import InputError
from tests.reviews import make_reviews, read_directory, write

pytestmark = pytest.mark.usefixtures("small_shards")
READERS = {
    "parquet": pd.read_parquet,
    "csv": pd.read_csv,
    "jsonl": lambda path: pd.read_json(path, lines=True),
}


@pytest.fixture
def score(model, tmp_path):
    write(make_reviews(400), tmp_path / "in/b.parquet")
    return lambda output, inputs="in", **options: senti_ray.score(
        model, tmp_path / inputs, tmp_path / output, workers=1, **options
    )


@pytest.mark.parametrize("output_format", READERS)
def test_parts_and_one_file_hold_the_same_rows(score, tmp_path, output_format):
    score("reference"), score("parts", format=output_format), score(f"one.{output_format}")
    parts = sorted((tmp_path / "parts").glob("part-*"))
    for actual in (
        pd.concat(map(READERS[output_format], parts), ignore_index=True),
        READERS[output_format](tmp_path / f"one.{output_format}"),
    ):
        expected = pd.read_parquet(tmp_path / "reference")
        assert actual.error.isna().all()
        pd.testing.assert_frame_equal(
            actual.drop(columns="error"), expected.drop(columns="error"), check_dtype=False
        )
    before = read_directory(tmp_path / "parts")
    parts[1].write_bytes(parts[1].read_bytes()[:-20])
    assert 0 < score("parts", format=output_format)["rows_this_run"] < 200
    assert read_directory(tmp_path / "parts") == before


def test_one_file_follows_its_input_and_replaces_nothing_else(score, tmp_path):
    assert [score("a.csv")["rows_this_run"] for _ in range(2)] == [400, 0]
    write(make_reviews(410)[400:], tmp_path / "in/a.parquet")
    score("a.csv")
    assert pd.read_csv(tmp_path / "a.csv").id.tolist() == list(range(410))
    (tmp_path / "a.csv").write_text("my notes")
    with pytest.raises(InputError, match="exists"):
        score("a.csv")
    assert score("a.csv", overwrite=True)["rows"] == len(pd.read_csv(tmp_path / "a.csv"))
    with pytest.raises(InputError, match="inside the output"):
        score("a.csv", "a.csv", overwrite=True)
    with pytest.raises(InputError, match="must be a directory, or end in"):
        score("a.xlsx")


def test_text_stays_text_in_a_spreadsheet(score, tmp_path):
    texts = ["=1+1", "+great", "-dull", "@home", "-5", "+1.5e3", "a=b"]
    write(pd.DataFrame({"text": texts, "=n": -5}), tmp_path / "a.parquet")
    score("out.csv", "a.parquet")
    with open(tmp_path / "out.csv") as file:
        cells = [row[:2] for row in csv.reader(file)]
    assert cells == [
        ["text", "'=n"],
        *(["'" * (index < 4) + text, "-5"] for index, text in enumerate(texts)),
    ]


def test_any_column_can_be_written_as_text(score, tmp_path):
    columns = {
        "text": [b"ok"],
        "tags": [["a"]],
        "n": [float("nan")],
        "id": [2**62 + 1],
        "at": pa.array([0], pa.date32()),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    score("out.csv", "a.parquet"), score("out.jsonl", "a.parquet")
    assert [*json.loads((tmp_path / "out.jsonl").read_text()).values()][:5] == [
        "ok",
        ["a"],
        None,
        2**62 + 1,
        "1970-01-01",
    ]
    assert pd.read_csv(tmp_path / "out.csv").tags[0] == '["a"]'


def test_a_malformed_row_has_its_reason(score, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n1,great\n2,so,so\n3,\n4,dull\n")
    assert score("out", "a.csv")["errors"] == {"text is blank": 1, "row is malformed": 1}
    assert "a.csv, line 3: it has more" in pd.read_parquet(tmp_path / "out").error[1]


def test_the_partitions_that_the_output_names_are_left_to_it(score, tmp_path):
    write(make_reviews(9), tmp_path / "all/day=1/shop=a/x.csv")
    score("scores/day=1", "all/day=1")
    assert pd.read_parquet(tmp_path / "scores")[["day", "shop"]].values.tolist() == [[1, "a"]] * 9


def test_unreadable_files_are_set_aside_on_request_and_scored_once_repaired(score, tmp_path):
    (tmp_path / "in/a.parquet").write_text("PAR1")
    (tmp_path / "in/c.pdf").write_text("words")
    with pytest.raises(InputError, match="more than max_bad_files=1"):
        score("out", max_bad_files=1)
    assert [name[-5:] for name in score("out", max_bad_files=2)["bad_files"]] == ["rquet", "c.pdf"]
    write(make_reviews(410)[400:], tmp_path / "in/a.parquet")
    assert len(score("out", max_bad_files=2)["bad_files"]) == 1
    assert pd.read_parquet(tmp_path / "out").id.tolist() == list(range(410))


@pytest.mark.parametrize("remedy", ["removed", "repaired", "allowed"])
def test_a_file_found_corrupt_halfway_leaves_none_of_its_rows(score, tmp_path, remedy):
    late_reviews, path = make_reviews(900)[400:], tmp_path / "in/c.parquet"
    late_reviews.to_parquet(path, index=False, row_group_size=100)
    data, start = path.read_bytes(), pq.read_metadata(path).row_group(4).column(1).data_page_offset
    path.write_bytes(data[:start] + b"\xff" * 30 + data[start + 30 :])
    if remedy != "allowed":
        with pytest.raises(InputError, match=r"c\.parquet is damaged"):
            score("out")
        path.unlink() if remedy == "removed" else write(late_reviews, path)
    summary = score("out", max_bad_files=int(remedy == "allowed"))
    assert len(summary["bad_files"]) == (remedy == "allowed")
    assert pd.read_parquet(tmp_path / "out").id.tolist() == list(
        range(900 if remedy == "repaired" else 400)
    )
