import datetime

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import senti_ray
from senti_ray import InputError
from senti_ray.writers import partitions
from tests.readers.reading import read_rows
from tests.reviews import make_reviews, write

VALUES = ["../../up", "a/b\\c", "x=y", "50% +", "é 好", ".", "_", "NULL", "a\nb", "?#*'\"", "%41"]


@pytest.fixture
def score(model, tmp_path):
    def score(frame, output="out", **options):
        source = write(frame, tmp_path / "in/a.parquet").parent
        return senti_ray.score(model, source, tmp_path / output, workers=1, **options)

    return score


def test_any_value_stays_one_directory_and_comes_back(score, tmp_path, small_shards):
    reviews = make_reviews(110).assign(**{"_my shop": VALUES * 10})
    score(reviews, partition_by="_my shop", keep=["id", "text"])
    out, expected = tmp_path / "out", reviews["_my shop"].tolist()
    assert {file.parent.parent for file in tmp_path.rglob("part-*")} == {out}
    query = f"select * from '{out}/*/*.parquet' order by id"
    assert pd.read_parquet(out).sort_values("id")["_my shop"].tolist() == expected
    assert duckdb.sql(query).df().iloc[:, -1].tolist() == expected
    assert [
        row["_my shop"] for row in sorted(read_rows(out), key=lambda row: row["id"])
    ] == expected


def test_columns_nest_and_missing_values_get_hives_directory(score, tmp_path):
    days = [datetime.date(2026, 1, 2), None]
    frame = pd.DataFrame({"text": ["great", None], "Day": days})
    assert score(frame, partition_by=["day", "predicted_label"])["set_aside"] == 1
    actual = pa.table(pd.read_parquet(tmp_path / "out"))
    assert actual.select(["Day", "predicted_label"]).to_pydict() == {
        "Day": ["2026-01-02", None],
        "predicted_label": ["positive", None],
    }


def test_partitioned_scores_in_the_input_are_no_reviews(score):
    score(make_reviews(9), "in/scores", partition_by="label")
    assert score(make_reviews(9))["rows"] == 9


@pytest.mark.parametrize(
    ("column", "output", "message"),
    [
        ("id", "out", "too many values: over 50"),
        ("pair", "out", "too many values: 41 in 60 rows"),
        ("long", "out", "too long"),
        ("tags", "out", "cannot name a directory"),
        ("shop", "out", r"no column 'shop' \(partition_by\)"),
        ("label", "out.csv", "a directory or a table"),
    ],
)
def test_a_refusal_writes_nothing(score, tmp_path, monkeypatch, column, output, message):
    monkeypatch.setattr(partitions, "MAX_PARTITIONS", 50)
    monkeypatch.setattr(partitions, "MAX_SMALL_PARTITIONS", 10)
    reviews = make_reviews(60)
    reviews = reviews.assign(pair=reviews.id % 41, long="/" * 90, tags=[["a"]] * 60)
    with pytest.raises(InputError, match=message):
        score(reviews, output, partition_by=column)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_an_unexpected_file_in_a_partition_is_left_alone(score, tmp_path):
    score(make_reviews(9), partition_by="label")
    (tmp_path / "out/label=positive/notes.txt").touch()
    with pytest.raises(InputError, match=r"notes\.txt"):
        score(make_reviews(9), overwrite=True)
