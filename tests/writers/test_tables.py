"""Delta and Iceberg tables, from night to night, as input and as output."""

import datetime
import decimal
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from typer.testing import CliRunner

import senti_ray
from senti_ray import InputError, RetryableError
from senti_ray.cli.app import app
from senti_ray.progress import Progress
from senti_ray.readers.memory_tables import without_views
from tests.readers import lakes
from tests.readers.lakes import append_delta, arrow
from tests.readers.reading import read_rows
from tests.reviews import write
from tests.writers.nights import assert_output_rows, make_day_reviews, read_output

pytestmark = pytest.mark.usefixtures("small_shards")


class Delta:
    def __init__(self, folder):
        self.name, self.options = folder, {"format": "delta"}

    def append(self, frame):
        append_delta(self.name, frame, schema_mode="merge")

    def delete(self, condition):
        DeltaTable(self.name).delete(condition)

    def commits(self):
        return DeltaTable(self.name).version() + 1

    def rows(self):
        return without_views(pa.table(DeltaTable(self.name).scan()))


class Iceberg:
    def __init__(self, lake, name):
        self.lake, self.table = lake, f"db.{name}"
        self.name, self.options = f"iceberg://lake/db.{name}", {}

    def append(self, frame):
        table = self.lake.create_table_if_not_exists(self.table, arrow(frame).schema)
        table.update_schema().union_by_name(arrow(frame).schema).commit()
        table.append(arrow(frame))

    def delete(self, condition):
        self.lake.load_table(self.table).delete(condition)

    def commits(self):
        return len(self.lake.load_table(self.table).snapshots())

    def rows(self):
        return self.lake.load_table(self.table).scan().to_arrow()


@pytest.fixture(params=["delta", "iceberg"])
def tables(request, tmp_path, monkeypatch):
    """One for reviews, and one for scores."""
    if request.param == "delta":
        return Delta(tmp_path / "reviews"), Delta(tmp_path / "scores")
    lake = lakes.create_catalog(tmp_path, monkeypatch)
    return Iceberg(lake, "reviews"), Iceberg(lake, "scores")


@pytest.fixture
def score(model, tables):
    reviews, scores = tables
    return lambda inputs=reviews.name, **options: senti_ray.score(
        model, inputs, scores.name, workers=1, **scores.options, **options
    )


class Meanwhile(Progress):
    def __init__(self, action):
        self.action = action

    def advance(self, stage, done, total):
        if done == total:
            self.action()


def test_a_rerun_follows_the_log_in_one_commit(tables, score, model):
    reviews, scores = tables
    reviews.append(make_day_reviews(0, 90)), reviews.append(make_day_reviews(1))
    assert score(progress=Meanwhile(lambda: reviews.append(make_day_reviews(2))))["rows"] == 100
    reviews.delete("id = 1003")
    unseen = Meanwhile(
        lambda: assert_output_rows(
            scores.name, model, make_day_reviews(0, 90), make_day_reviews(1), ordered=False
        )
    )
    assert score(removed="keep", progress=unseen)["rows_this_run"] == 19
    assert_output_rows(
        scores.name,
        model,
        make_day_reviews(0, 90),
        make_day_reviews(1).drop(3),
        make_day_reviews(2),
        ordered=False,
    )
    assert (score()["rows_this_run"], scores.commits()) == (0, 2)
    assert len(read_rows(scores.name)) == 109
    reviews.delete("id >= 0")
    assert score()["rows"] == len(read_output(scores.name)) == 0


def test_a_new_column_costs_no_scoring(tables, score):
    reviews, scores = tables
    reviews.append(make_day_reviews(0))
    score()
    reviews.append(make_day_reviews(1).assign(shop="x"))
    assert score()["rows_this_run"] == 10
    assert scores.rows().sort_by("id")["shop"].to_pylist() == [None] * 10 + ["x"] * 10


def test_overwrite_takes_other_columns_and_partitions_in_one_commit(tables, score):
    _, scores = tables
    shops = ["a b", "x/%3A", None, "é=#?", "NULL"]
    frame = make_day_reviews(0, 5).assign(
        shop=shops, on=[datetime.date(2026, 1, 2), None] * 2 + [None]
    )
    for changes, keys in [
        ({}, ["shop", "on"]),
        ({"size": 7, "at": pd.Timestamp(0)}, ["size"]),
        ({"size": 8, "label": True}, []),
    ]:
        rows = frame.assign(**changes)
        score(rows, partition_by=keys, overwrite=True)
        found = scores.rows().sort_by("id").select(list(rows))
        assert found.to_pylist() == arrow(rows).to_pylist()
    assert scores.commits() == 3


def test_types_become_those_that_tables_have(tables, score):
    rows = {
        "text": ["great"],
        "big": pa.array([2**64 - 1], pa.uint64()),
        "at": pa.array([1000], pa.timestamp("ns", "Europe/Paris")),
        "tags": pa.array([[{"n": 1}]], pa.large_list(pa.struct({"n": pa.uint8()}))),
        "counts": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int16())),
    }
    score(pa.table(rows))
    [row] = tables[1].rows().select(list(rows)).to_pylist()
    assert row == pa.table(rows).to_pylist()[0] | {"big": decimal.Decimal(2**64 - 1)}
    with pytest.raises(InputError, match="'wait' holds duration"):
        score(pa.table({"text": ["great"], "wait": [datetime.timedelta(1)]}), overwrite=True)


def test_anothers_table_or_changes_are_left_alone(tables, score, model):
    reviews, scores = tables
    reviews.append(make_day_reviews(0))
    with pytest.raises(InputError, match="not senti-ray's scoring output"):
        senti_ray.score(model, make_day_reviews(1), reviews.name, overwrite=True)
    with pytest.raises(InputError, match="inside the"):
        senti_ray.score(model, reviews.name, reviews.name, overwrite=True)
    score()
    reviews.append(make_day_reviews(1))
    with pytest.raises(RetryableError):
        score(progress=Meanwhile(lambda: scores.delete("id = 3")))
    with pytest.raises(InputError, match="Another writer"):
        score()
    assert len(scores.rows()) == 9
    assert score(overwrite=True)["rows"] == len(scores.rows()) == 20


def test_compaction_of_either_table_doubles_no_row(model, tmp_path):
    def score():
        return senti_ray.score(model, tmp_path / "in", tmp_path / "out", format="delta")

    for number in range(3):
        append_delta(tmp_path / "in", make_day_reviews(number))
        score()
    DeltaTable(tmp_path / "out").optimize.compact()
    append_delta(tmp_path / "in", make_day_reviews(3))
    assert score()["rows_this_run"] == 10
    DeltaTable(tmp_path / "in").optimize.compact()
    DeltaTable(tmp_path / "out").vacuum(
        0, dry_run=False, enforce_retention_duration=False, full=True
    )
    score()
    assert_output_rows(tmp_path / "out", model, *map(make_day_reviews, range(4)), ordered=False)


def test_a_deletion_vector_takes_its_rows_out(model, tmp_path):
    vectors = {"delta.enableDeletionVectors": "true"}
    append_delta(
        append_delta(tmp_path / "in", make_day_reviews(0), configuration=vectors),
        make_day_reviews(1),
    )
    assert senti_ray.score(model, tmp_path / "in", tmp_path / "out")["snapshots"] == {
        str(tmp_path / "in"): 1
    }
    lakes.delete_by_vector(tmp_path / "in", [2, 9])
    assert senti_ray.score(model, tmp_path / "in", tmp_path / "out")["rows_this_run"] == 8
    assert_output_rows(
        tmp_path / "out", model, make_day_reviews(0), make_day_reviews(1).drop([2, 9])
    )


def test_columns_that_trade_names_are_scored_again(model, tmp_path, monkeypatch):
    lake = lakes.create_catalog(tmp_path, monkeypatch)
    Iceberg(lake, "in").append(make_day_reviews(0))
    senti_ray.score(model, "iceberg://lake/db.in", tmp_path / "out")
    for old, new in ("text", "spare"), ("label", "text"), ("spare", "label"):
        lake.load_table("db.in").update_schema().rename_column(old, new).commit()
    senti_ray.score(model, "iceberg://lake/db.in", tmp_path / "out")
    assert_output_rows(
        tmp_path / "out", model, make_day_reviews(0).assign(text=make_day_reviews(0).label)
    )


def test_a_folder_of_parts_and_a_table_do_not_replace_each_other(model, tmp_path):
    source = write(make_day_reviews(0), tmp_path / "a.csv")
    senti_ray.score(model, source, tmp_path / "parquet")
    write_deltalake(tmp_path / "delta", arrow(make_day_reviews(0)[:0]))
    senti_ray.score(model, source, tmp_path / "delta")
    for output, form in ("parquet", "delta"), ("delta", "parquet"), ("new", "iceberg"):
        with pytest.raises(InputError, match=r"an(other)? output"):
            senti_ray.score(model, source, tmp_path / output, format=form, overwrite=True)
    assert_output_rows(tmp_path / "delta", model, make_day_reviews(0))


def test_the_manuals_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lake = lakes.create_catalog(tmp_path, monkeypatch)
    lake.create_namespace("shop")
    lake.create_table("shop.reviews", arrow(make_day_reviews(0)).schema).append(
        arrow(make_day_reviews(0))
    )
    append_delta(tmp_path / "lake/reviews", make_day_reviews(0))
    page = (Path(__file__).parents[2] / "docs/tables.md").read_text()
    for command in re.findall(r"^senti-ray (.*)", page, re.MULTILINE):
        assert CliRunner().invoke(app, command).exit_code == 0
    for output in tmp_path / "lake/scores", "iceberg://lake/shop.scores":
        assert_output_rows(output, senti_ray.load("base"), make_day_reviews(0))
        assert senti_ray.summarize(output)["groups"][0]["rows"] == 10
