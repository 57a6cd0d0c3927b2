"""Scoring inside the caller's Ray program."""

import os
import re
from dataclasses import dataclass, fields
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import ray.data

import senti_ray
from senti_ray import InputError
from senti_ray.model.trained import Model
from tests.readers.lakes import append_delta, delete_by_vector
from tests.reviews import TINY, make_reviews, write
from tests.writers.nights import assert_output_rows, make_day_reviews

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]
REVIEWS = make_reviews(200)


def test_a_dataset_is_scored_lazily_with_one_engine_for_each_worker(model, tmp_path):
    @dataclass(frozen=True, eq=False, kw_only=True)
    class RecordingModel(Model):
        def build_engine(self):
            with open(tmp_path / "engines", "a") as file:
                print(os.getpid(), file=file)
            return Model.build_engine(self)

    recording_model = RecordingModel(
        **{field.name: getattr(model, field.name) for field in fields(model)}
    )
    dataset = ray.data.from_pandas([REVIEWS[start : start + 20] for start in range(0, 200, 20)])
    scored = senti_ray.score(recording_model, dataset, keep="ID")
    assert not (tmp_path / "engines").exists()
    actual = pd.DataFrame(scored.take_all()).sort_values("id", ignore_index=True)
    expected = model.score(REVIEWS).drop(columns=["text", "label"])
    pd.testing.assert_frame_equal(actual.iloc[:, :-1], expected.iloc[:, :-1], check_dtype=False)
    process_ids = (tmp_path / "engines").read_text().split()
    assert len(process_ids) == len(set(process_ids))


def test_an_invalid_option_is_rejected_before_the_dataset_runs(model):
    dataset = ray.data.from_arrow(pa.table(REVIEWS))
    for inputs, options in [
        (dataset, {"text_column": "body"}),
        (dataset, {"keep": "shop"}),
        (dataset, {"format": "csv"}),
        (REVIEWS, {}),
    ]:
        with pytest.raises(InputError):
            senti_ray.score(model, inputs, **options)


def test_every_block_is_scored_from_the_same_column(model):
    """Alone, the second block would select `text`, which the first 1,000 rows do not have."""
    first = pa.table({"id": range(1000), "review": ["great"] * 1000})
    second = pa.table({"id": [1000], "review": ["great"], "text": ["awful"]})
    dataset = ray.data.from_arrow([first, second]).map_batches(
        lambda block: block, batch_size=None, batch_format="pyarrow"
    )
    dataset.context.execution_options.preserve_order = True
    rows = senti_ray.score(model, dataset, keep="id").take_all()
    assert [row["predicted_label"] for row in rows] == model.predict(["great"]) * 1001


def test_a_column_with_an_unusual_name_is_inferred_from_the_first_rows(model):
    texts = [f"The {noun} was great, and I liked it." for noun in ("film", "plot", "cast")]
    blocks = [pa.table({"q7": texts}), pa.table({"q7": pa.array([None, ""], pa.string())})]
    rows = senti_ray.score(model, ray.data.from_arrow(blocks)).take_all()
    expected = dict(zip(texts, model.predict(texts), strict=True)) | {None: None, "": None}
    assert {row["q7"]: row["predicted_label"] for row in rows} == expected


def test_a_named_text_column_runs_no_task_and_an_empty_dataset_has_no_rows(model, tmp_path):
    def drop_rows(block):
        (tmp_path / "started").touch()
        return block[:0]

    dataset = ray.data.from_arrow(pa.table(REVIEWS)).map_batches(drop_rows, batch_format="pyarrow")
    senti_ray.score(model, dataset, text_column="text")
    assert not (tmp_path / "started").exists()
    assert senti_ray.score(model, dataset).take_all() == []


def test_a_dataset_trains_the_model_that_its_rows_do(tmp_path, monkeypatch):
    monkeypatch.setattr("senti_ray.workflows.train.has_named_cluster", lambda address: False)
    dataset = ray.data.from_pandas([REVIEWS[:90], REVIEWS[90:]])
    runs = [
        senti_ray.train(rows, tmp_path / name, settings=TINY | {"training.epochs": 1})
        for name, rows in {"dataset": dataset, "frame": REVIEWS}.items()
    ]
    assert runs[0]["model_id"] == runs[1]["model_id"]


def test_workers_read_tables_and_copy_rows(model, tmp_path, small_shards):
    vectors = {"delta.enableDeletionVectors": "true"}
    table = append_delta(tmp_path / "in", make_day_reviews(0, 110), configuration=vectors)
    append_delta(table, make_day_reviews(1))
    options = {"format": "delta", "partition_by": "label"}
    senti_ray.score(model, [table, make_day_reviews(2, 100)], tmp_path / "out", **options)
    delete_by_vector(table, [4])
    result = senti_ray.score(model, [table, make_day_reviews(2, 100)], tmp_path / "out", **options)
    assert result["rows_this_run"] == 9
    assert_output_rows(
        tmp_path / "out",
        model,
        make_day_reviews(0, 110),
        make_day_reviews(1).drop(4),
        make_day_reviews(2, 100),
        ordered=False,
    )


def test_the_manuals_programs_run(tmp_path, monkeypatch):
    monkeypatch.setattr("senti_ray.workflows.train.has_named_cluster", lambda address: False)
    monkeypatch.chdir(write(REVIEWS, tmp_path / "reviews.csv").parent)
    page, names = (Path(__file__).parents[2] / "docs/embedding.md").read_text(), {}
    for code in re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        exec(code, names)
    assert pd.read_parquet("scored").confidence.sum() == names["scored"].confidence.sum()
    assert set(names["labels"]) <= set(REVIEWS.label)
