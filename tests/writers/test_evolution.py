"""An output follows new columns and new models, and scores no row again unless it is told to."""

import json
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from typer.testing import CliRunner

import senti_ray
from senti_ray import InputError
from senti_ray.cli.app import app
from tests.multilingual_reviews import make_reviews_in
from tests.reviews import read_directory, write
from tests.writers.nights import inject_crash_after, make_day_reviews

OUTPUTS = {
    "parquet": ("out", {}),
    "csv": ("out", {"format": "csv"}),
    "jsonl": ("out", {"format": "jsonl"}),
    "one csv": ("out.csv", {}),
    "one parquet": ("out.parquet", {}),
    "delta": ("out", {"format": "delta"}),
}
READERS = {
    ".parquet": pd.read_parquet,
    ".csv": pd.read_csv,
    ".jsonl": lambda file: pd.read_json(file, lines=True),
}


class Job:
    def __init__(self, model, directory, name="out", options=None):
        self.model, self.inputs, self.output = model, directory / "in", directory / name
        self.options = options or {}

    def write_input(self, name, frame):
        return write(frame, self.inputs / name)

    def run(self, model=None, **options):
        options = self.options | options
        return senti_ray.score(model or self.model, self.inputs, self.output, workers=1, **options)

    def read_output(self):
        """Return the rows by id, after checking that every file has the same columns."""
        if (self.output / "_delta_log").exists():
            frames = [pa.table(DeltaTable(self.output).scan()).to_pandas()]
        else:
            files = [self.output] if self.output.is_file() else self.output.rglob("part-*")
            frames = [READERS[file.suffix](file) for file in files]
        assert len({tuple(frame) for frame in frames}) == 1
        return pd.concat(frames).sort_values("id", ignore_index=True)


@pytest.fixture
def job(model, tmp_path):
    return Job(model, tmp_path)


@pytest.fixture(params=OUTPUTS)
def any_job(request, model, tmp_path):
    return Job(model, tmp_path, *OUTPUTS[request.param])


@pytest.fixture
def new_model(model):
    return replace(model, id="new", labels=model.labels[::-1])


def test_new_columns_and_types_cost_no_scoring(any_job):
    any_job.write_input(
        "0.jsonl", make_day_reviews(0, 3).assign(stars=None, weight=1, **{"=note": 'a,"b"\n'})
    )
    any_job.run()
    before = any_job.read_output()
    (any_job.inputs / "0.jsonl").unlink()
    any_job.write_input("1.jsonl", make_day_reviews(1, 2).assign(stars=4, weight=0.5, shop="x"))
    result = any_job.run(removed="keep")
    assert (result["rows_this_run"], result["scored"]) == (2, 5)
    after = any_job.read_output()
    assert list(after) == [*before.columns[:6], "shop", *before.columns[6:]]
    assert after.shop.fillna("").tolist() == ["", "", "", "x", "x"]
    assert after.stars.fillna(0).tolist() == [0, 0, 0, 4, 4]
    assert after.weight.tolist() == [1, 1, 1, 0.5, 0.5]
    for name in "text", before.columns[5], "prob_positive":
        assert after[name][:3].tolist() == before[name].tolist()


def test_a_customer_erased_with_pandas_is_gone(job):
    for index in range(2):
        file = job.write_input(f"{index}.parquet", make_day_reviews(index, 4))
    job.run()
    frame = pd.read_parquet(file)
    frame[frame.id != 1001].to_parquet(file)
    assert job.run()["rows_this_run"] == 3
    assert job.read_output().id.tolist() == [0, 1, 2, 3, 1000, 1002, 1003]


@pytest.mark.parametrize(("stored", "incoming"), [("a", 1), (2**53 + 1, 0.5)])
def test_a_type_that_the_stored_values_do_not_fit_changes_nothing(job, stored, incoming):
    job.write_input("0.parquet", make_day_reviews(0, 2).assign(code=stored))
    job.run()
    before = read_directory(job.output)
    job.write_input("1.parquet", make_day_reviews(1, 2).assign(code=incoming))
    with pytest.raises(InputError, match=r"1\.parquet"):
        job.run()
    assert read_directory(job.output) == before


def test_a_column_that_pandas_saved_empty_has_no_type(job):
    for index, note in enumerate([float("nan"), "late", float("nan")]):
        job.write_input(f"{index}.parquet", make_day_reviews(index, 1).assign(note=note))
        assert job.run()["rows_this_run"] == 1
    assert job.read_output().note.fillna("").tolist() == ["", "late", ""]


def test_an_object_gains_fields(job):
    for index, value in enumerate([{"a": 1}, {"b": "x"}]):
        job.write_input(
            f"{index}.jsonl",
            make_day_reviews(index, 1).assign(meta=[value], empty=[{"c": 1} if index else {}]),
        )
        job.run()
    rows = job.read_output()
    assert rows.meta.tolist() == [{"a": 1, "b": None}, {"a": None, "b": "x"}]
    assert json.loads(rows["empty"][1]) == {"c": 1}


def test_another_model_stops_the_job_until_a_choice_is_made(job, new_model):
    job.write_input("0.csv", make_day_reviews(0, 2))
    job.run()
    before = read_directory(job.output)
    with pytest.raises(InputError, match=r"on_model_change='keep'.*on_model_change='rescore'"):
        job.run(new_model)
    assert read_directory(job.output) == before


def test_keep_and_rescore_are_remembered_and_lose_no_retained_row(any_job, model, new_model):
    files = [any_job.write_input(f"{index}.csv", make_day_reviews(index, 2)) for index in range(2)]
    any_job.run(removed="keep")
    files[0].unlink()
    any_job.write_input("2.csv", make_day_reviews(2, 2))
    assert any_job.run(new_model, on_model_change="keep")["rows_this_run"] == 2
    assert any_job.run(replace(model, id="third"))["models"] == {model.id: 4, "new": 2}
    assert any_job.run(new_model, on_model_change="rescore")["rows_this_run"] == 2
    result = any_job.run(replace(model, id="third"))
    rows = any_job.read_output()
    assert rows.model_id.tolist() == [model.id] * 2 + ["third"] * 4
    assert (result["model_id"], result["rows_this_run"]) == ("third", 4)
    assert {k: n for k, n in result["labels"].items() if n} == dict(
        rows.predicted_label.value_counts()
    )


def test_models_with_other_labels_share_an_output(any_job, model):
    any_job.write_input("0.csv", make_day_reviews(0, 4))
    numeric_model = replace(model, id="stars", labels=[1, 5])
    any_job.run(numeric_model)
    any_job.write_input("1.csv", make_day_reviews(1, 2))
    result = any_job.run(on_model_change="keep")
    rows = any_job.read_output()
    assert (rows.prob_5.count(), rows.prob_positive.count()) == (4, 2)
    assert result["labels"].items() >= dict(rows.predicted_label.astype(str).value_counts()).items()
    any_job.run(on_model_change="rescore")
    assert "prob_5" not in any_job.read_output()


def test_a_new_model_reads_the_columns_that_it_was_trained_on(job, model):
    frame = make_day_reviews(0, 2).assign(title="not")
    job.write_input("0.csv", frame)
    job.run()
    new_model = replace(model, id="new", text_columns=("title", "text"))
    assert job.run(new_model, on_model_change="rescore")["text_columns"] == ["title", "text"]
    assert job.read_output().prob_positive.tolist() == new_model.score(frame).prob_positive.tolist()


@pytest.mark.parametrize("options", [{}, {"partition_by": "predicted_label"}])
def test_a_file_that_expires_after_a_killed_rescore_keeps_its_rows(
    model, new_model, tmp_path, options
):
    step_count, is_killed = 0, True
    while is_killed:
        job = Job(model, tmp_path / str(step_count), options=options)
        file = job.write_input("0.csv", make_day_reviews(0, 9))
        job.write_input("1.csv", make_day_reviews(1, 9))
        job.run(removed="keep", on_model_change="rescore")
        with inject_crash_after(step_count) as is_killed:
            job.run(new_model)
        file.unlink()
        job.run(new_model)
        assert job.read_output().id.astype(int).sort_values().tolist() == [
            *range(9),
            *range(1000, 1009),
        ]
        step_count += 1


def test_the_command_takes_the_choice(model_path, tmp_path):
    file = write(make_day_reviews(0, 2), tmp_path / "a.csv")
    options = [str(file), "--output", str(tmp_path / "out")]
    assert CliRunner().invoke(app, ["score", str(model_path), *options]).exit_code == 0
    refused = CliRunner().invoke(app, ["score", "base", *options])
    assert (refused.exit_code, "--on-model-change rescore" in refused.stderr) == (2, True)
    result = CliRunner().invoke(app, ["score", "base", *options, "--on-model-change", "keep"])
    assert "2 rows keep the scores of" in result.stdout


def test_rows_in_a_language_that_a_stored_model_lacks_are_counted(job):
    texts = list(make_reviews_in("de", 4).text)
    job.write_input("0.csv", pd.DataFrame({"text": texts}))
    job.write_input("1.csv", make_day_reviews(1, 2))
    assert job.run()["unsupported_languages"] == {"de": 4}
    job.write_input("1.csv", make_day_reviews(1, 3))
    assert job.run()["unsupported_languages"] == {"de": 4}


def test_the_detected_language_can_be_a_partition_column(job):
    job.write_input("0.csv", make_reviews_in("de", 4)[["text"]])
    job.run("base", partition_by="language")
    assert [path.name for path in job.output.glob("*=*")] == ["language=de"]
