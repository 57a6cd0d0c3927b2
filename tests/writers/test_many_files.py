"""Inputs of so many files that most are first opened by the worker that scores them."""

import pandas as pd
import pytest

import senti_ray
from senti_ray import InputError, RetryableError
from senti_ray.progress import Progress
from senti_ray.readers import input_metadata, shards
from senti_ray.storage.location import Location
from senti_ray.writers.work_directory import WorkDirectory
from tests.reviews import make_reviews, read_directory, write

REVIEWS = make_reviews(400)


@pytest.fixture(autouse=True)
def lower_file_count_limits(monkeypatch):
    monkeypatch.setattr(input_metadata, "MANY_FILES", 10)
    monkeypatch.setattr(input_metadata, "SAMPLED_FILES", 2)
    monkeypatch.setattr(shards, "SHARD_BYTES", 4000)


@pytest.fixture
def score(model, tmp_path):
    for index in range(40):
        write(REVIEWS[10 * index :][:10], tmp_path / f"in/{index}.jsonl")
    return lambda output="out", **options: senti_ray.score(
        model, tmp_path / "in", tmp_path / output, workers=1, **options
    )


def assert_equals_opening_every_file(score, tmp_path, **options):
    summary = score(**options)
    score("opened", **options | {"max_bad_files": 9})
    pd.testing.assert_frame_equal(*(pd.read_parquet(tmp_path / name) for name in ("out", "opened")))
    return summary


def test_every_row_comes_back_whatever_the_sample_missed(score, tmp_path):
    write(make_reviews(900), tmp_path / "in/3.jsonl")
    write(make_reviews(800), tmp_path / "in/4.jsonl")
    write(REVIEWS[:7][["text"]], tmp_path / "in/5.jsonl")
    (tmp_path / "in/6.jsonl").write_text("")
    (tmp_path / "in/7.jsonl").write_text('{"text": "dull"}\n{"text": \n{"text": "great"}\n')
    summary = assert_equals_opening_every_file(score, tmp_path)
    assert summary["rows"] == summary["rows_this_run"] == 350 + 900 + 800 + 7 + 3
    assert summary["errors"] == {"row is malformed": 1}
    parts = WorkDirectory(Location.from_uri(tmp_path / "out")).read_manifest().parts.values()
    assert sum(row_range.is_estimate for part in parts for _, row_range in part.ranges) == 35


def test_a_rerun_writes_only_what_is_missing(score, tmp_path):
    score()
    before = read_directory(tmp_path / "out")
    (part := tmp_path / "out/part-00000001.parquet").unlink()
    assert score()["rows_this_run"] == len(pd.read_parquet(part))
    assert read_directory(tmp_path / "out") == before
    assert score()["rows_this_run"] == 0


@pytest.mark.parametrize("keep", [None, "id"])
@pytest.mark.parametrize("extra_columns", [{"x": 1}, {"id": 0.5}])
def test_a_column_or_type_that_the_sample_missed_is_kept(score, tmp_path, extra_columns, keep):
    write(REVIEWS[:2].assign(**extra_columns), tmp_path / "in/33.jsonl")
    assert_equals_opening_every_file(score, tmp_path, keep=keep)


def test_a_superseded_job_does_not_plan_again(score, tmp_path):
    class ConcurrentJob(Progress):
        def advance(self, stage, done, total):
            score(keep="id", overwrite=True)

    write(REVIEWS[:2].assign(x=1), tmp_path / "in/1.jsonl")
    with pytest.raises(RetryableError, match="another job"):
        score(progress=ConcurrentJob())
    assert score(keep="id")["rows_this_run"] == 0


def test_a_wider_file_that_arrives_later_costs_no_rescoring(score, tmp_path):
    score()
    for index in range(20):
        write(REVIEWS[:5], tmp_path / f"in/new/{index}.jsonl")
    write(REVIEWS[:2].assign(x=1), tmp_path / "in/new/7.jsonl")
    assert score()["rows_this_run"] == 97
    scored = pd.read_parquet(tmp_path / "out")
    assert (len(scored), scored.x.count()) == (497, 2)


def test_a_file_with_a_conflicting_type_is_named_and_keeps_its_position(score, tmp_path):
    (tmp_path / "in/33.jsonl").write_bytes(b'{"text": "dull", "id": "a"}\n')
    with pytest.raises(InputError, match=r"33\.jsonl.*differs in type"):
        score()
    assert not (tmp_path / "out/_SUCCESS").exists()
    write(REVIEWS[330:340], tmp_path / "in/33.jsonl")
    assert score()["rows_this_run"] < 200
    assert pd.read_parquet(tmp_path / "out").id.tolist() == list(range(400))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"body": "dull"}\n', "no column 'text'"),
        (b'{"text": "caf\xe9"}\n', "encoding"),
    ],
)
def test_a_bad_file_is_named_and_scored_last_once_repaired(score, tmp_path, content, message):
    (tmp_path / "in/33.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=rf"33\.jsonl.*{message}"):
        score()
    assert not (tmp_path / "out/_SUCCESS").exists()
    write(REVIEWS[330:340], tmp_path / "in/33.jsonl")
    assert score()["rows_this_run"] < 200
    ids = pd.read_parquet(tmp_path / "out").id.tolist()
    assert ids == [*range(330), *range(340, 400), *range(330, 340)]
