"""Outputs that earlier releases stored continue. The samples' inputs were files in /data."""

import os
import shutil
from dataclasses import replace

import pandas as pd
import pytest

import senti_ray
from senti_ray import InputError
from senti_ray.progress import Progress
from senti_ray.readers import listing
from tests.reviews import read_directory, write
from tests.writers.nights import assert_output_rows, make_day_reviews, read_output

# These hold days 0 to 4, scored by the model in tests/data/run-v1.
SAMPLES = {
    "scores-v2-nights/csv": {"format": "csv"},  # of two runs
    "scores-v2-nights/one.parquet": {},
    "scores-v3/partitioned": {"partition_by": "label"},
    "scores-v3/one.jsonl": {},
    "scores-v3/delta": {"format": "delta"},
    "scores-v4/partitioned": {"partition_by": "label"},
    "scores-v4/one.jsonl": {},
    "scores-v4/delta": {"format": "delta"},
}
# These hold days 0 to 2, scored by an earlier `base`. Day 0 has expired, and is retained.
BASE_SAMPLES = {
    "csv": {"format": "csv"},  # its input has a column `language`
    "one.parquet": {},
    "delta": {},
    "partitioned": {"partition_by": "predicted_label"},
}
EARLIER_BASE_ID = "6ec3ae8daf892c25"


class RecordingProgress(Progress):
    def __init__(self):
        self.notes = []

    def note(self, message):
        self.notes.append(message)


def write_day(directory, index, edition=0, **columns):
    frame = make_day_reviews(index, 3, edition).assign(**columns)
    os.utime(write(frame, directory / f"{index}.jsonl"), (edition, edition))
    return frame


@pytest.fixture(autouse=True)
def name_inputs_like_the_samples(monkeypatch):
    build_plain_files = listing._build_plain_files

    def build_renamed_files(*arguments):
        for file in build_plain_files(*arguments):
            fingerprint = file.fingerprint._replace(name=f"/data/{file.location.name}")
            yield replace(file, fingerprint=fingerprint)

    monkeypatch.setattr(listing, "_build_plain_files", build_renamed_files)


@pytest.fixture
def copy_sample(model_path, tmp_path):
    return lambda name: shutil.copytree(model_path.parents[1] / name, tmp_path / "stored")


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_stored_output_takes_corrections_and_deletions(sample, model, copy_sample, tmp_path):
    def score(**options):
        return senti_ray.score(model, inputs, output, **SAMPLES[sample], **options)

    directory_name, name = sample.split("/")
    inputs, output = tmp_path / "in", copy_sample(directory_name) / name
    days = [write_day(inputs, index) for index in range(5)]
    parts = {path: path.read_bytes() for path in tmp_path.rglob("part-*")}
    result = score()
    assert (result["rows_this_run"], result["labels"]) == (0, {"negative": 12, "positive": 3})
    assert {path: path.read_bytes() for path in tmp_path.rglob("part-*")} == parts
    days[1] = write_day(inputs, 1, edition=1)
    (inputs / "2.jsonl").unlink()
    assert score(removed="keep")["rows_this_run"] == 3
    assert_output_rows(output, model, *days, ordered="v2" in sample)
    assert score(removed="drop")["rows_this_run"] == 0
    assert_output_rows(output, model, *days[:2], *days[3:], ordered=False)


@pytest.mark.parametrize("name", BASE_SAMPLES)
def test_an_output_of_an_earlier_base_continues_as_keep(name, copy_sample, tmp_path):
    def score(**options):
        return senti_ray.score("base", inputs, output, **BASE_SAMPLES[name], **options)

    inputs, output = tmp_path / "in", copy_sample("scores-v3-base") / name
    before = read_output(output).sort_values("id", ignore_index=True)
    for index in 1, 2, 3:
        write_day(inputs, index, **{"language": "xx"} if name == "csv" else {})
    result = score(progress=(progress := RecordingProgress()))
    assert any("base of an earlier release" in note for note in progress.notes)
    assert (result["rows_this_run"], result["models"][EARLIER_BASE_ID]) == (3, 9)
    assert result["scored"] + result["set_aside"] == 12
    after = read_output(output).sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(after[:9], before)
    if name == "csv":
        assert {*pd.concat(map(pd.read_csv, output.glob("part-*"))).language} == {"xx"}
    elif name != "delta":
        assert "language" in pd.read_parquet(output)
    result = score(on_model_change="rescore")
    assert (result["rows_this_run"], result["models"][EARLIER_BASE_ID]) == (6, 3)


def test_an_earlier_output_keeps_its_score_columns_under_other_labels(model, copy_sample, tmp_path):
    output = copy_sample("scores-v3") / "one.jsonl"
    for index in range(6):
        write_day(tmp_path / "in", index)
    new_model = replace(model, id="new", labels=["bad", "good"])
    result = senti_ray.score(new_model, tmp_path / "in", output, on_model_change="keep")
    rows = pd.read_json(output, lines=True)
    assert (rows.prob_positive.count(), rows.prob_good.count()) == (15, 3)
    assert (result["labels"]["negative"], result["scored"]) == (12, 18)


@pytest.mark.parametrize("sample", ["scores-v1", "scores-v2"])
def test_the_earliest_outputs_open(sample, model, copy_sample, tmp_path):
    output, file = (
        copy_sample(sample),
        write(make_day_reviews(0, 3).astype(str), tmp_path / "in/new.csv"),
    )
    assert senti_ray.summarize(output)["groups"][0]["rows"] == 5
    before = read_directory(output)
    result = senti_ray.score(model, file, output, removed="keep")
    assert (result["rows"], result["rows_this_run"]) == (8, 3)
    assert read_directory(output)["part-00000000.parquet"] == before["part-00000000.parquet"]


def test_rows_that_an_earlier_format_cannot_attribute_are_not_lost(model, copy_sample, tmp_path):
    output = copy_sample("scores-v2")
    before, file = (
        read_directory(output),
        write(make_day_reviews(0, 3).astype(str), tmp_path / "in/0.csv"),
    )
    with pytest.raises(InputError, match=r"1\.csv, which is gone, cannot be copied"):
        senti_ray.score(model, file, output, removed="keep")
    assert read_directory(output) == before
