import json
import os
import resource
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import senti_ray
from senti_ray import InputError, RetryableError
from senti_ray.progress import Progress
from senti_ray.schema.scores import get_probability_column_names
from tests.reviews import AWKWARD, make_reviews, read_directory, write

pytestmark = pytest.mark.usefixtures("small_shards")
SCORES = ["predicted_label", "confidence", "prob_negative", "prob_positive", "unknown_share"]


@pytest.fixture
def source(tmp_path):
    return write(make_reviews(400), tmp_path / "in/b.parquet")


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def score(model, source, output_directory):
    def run(inputs=source.parent, model=model, output=output_directory, **options):
        return senti_ray.score(model, inputs, output, workers=1, **options)

    return run


class AfterFirstPart(Progress):
    """Calls `action` once, when the first part is written."""

    def __init__(self, action):
        self.actions = [action]

    def advance(self, stage, done, total):
        if done and self.actions:
            self.actions.pop()()


@pytest.mark.parametrize("suffix", ["parquet", "csv", "tsv", "jsonl"])
def test_every_row_comes_back_in_order(score, model, tmp_path, output_directory, suffix):
    texts = [*AWKWARD, None, "", "  ", "a" * (2**20 + 1), *make_reviews(300).text]
    reviews = pd.DataFrame({"id": [f"{n:04d}" for n in range(len(texts))], "text": texts})
    summary = score(write(reviews, tmp_path / f"a.{suffix}"))
    scored = pd.read_parquet(output_directory)
    assert list(scored) == ["id", "text", *SCORES, "model_id", "error"]
    assert scored.id.tolist() == reviews.id.tolist()
    assert scored.text.fillna("").tolist() == reviews.text.fillna("").tolist()
    np.testing.assert_array_equal(scored[SCORES[2:4]], model.predict_proba(texts))
    assert scored.predicted_label.dropna().tolist() == [*filter(None, model.predict(texts))]
    first = "text is blank" if suffix.endswith("sv") else "text is null"
    errors = [first, "text is blank", "text is blank", "text is over 1 MB"]
    assert scored.error.dropna().to_dict() == dict(enumerate(errors, len(AWKWARD)))
    assert scored[scored.error.notna()][SCORES].isna().all(axis=None)
    assert len({pq.read_schema(part) for part in output_directory.glob("part-*")}) == 1
    assert summary["parts"] > 1
    success = json.loads((output_directory / "_SUCCESS").read_text())
    assert (success["rows"], success["set_aside"]) == (len(texts), 4)
    assert success["labels"] == scored.predicted_label.value_counts().to_dict()


def test_numbered_labels_keep_their_type_and_give_an_expected_label(score, model, output_directory):
    score(model=replace(model, labels=[-1, 5]), keep=["ID"])
    scored = pd.read_parquet(output_directory)
    assert list(scored)[:6] == ["id", *SCORES[:2], "prob_minus_1", "prob_5", "expected_label"]
    assert set(scored.predicted_label) == {-1, 5}
    np.testing.assert_allclose(scored.expected_label, 6 * scored.prob_5 - 1, atol=1e-5)


def test_probability_columns_are_safe_for_sql_and_distinct():
    assert get_probability_column_names(["Très bien", "a; DROP", 4.5]) == [
        "prob_tres_bien",
        "prob_a_drop",
        "prob_4_5",
    ]
    assert get_probability_column_names(["好", "A+", "A-"]) == ["prob_0", "prob_1_a", "prob_2_a"]


def test_an_input_column_named_like_a_score_is_kept(score, tmp_path, output_directory):
    score(
        write(
            pd.DataFrame({"text": ["ok"], "Error": "E1", "input_error": "E2"}), tmp_path / "a.csv"
        )
    )
    assert pd.read_parquet(output_directory).iloc[0, 1:3].to_dict() == {
        "input_input_Error": "E1",
        "input_error": "E2",
    }


def test_a_model_reads_the_columns_that_it_was_trained_on(score, model, tmp_path, output_directory):
    reviews = pd.DataFrame({"Title": ["not", None, None], "text": ["great", "great", None]})
    score(write(reviews, tmp_path / "a.parquet"), replace(model, text_columns=("title", "text")))
    expected = model.predict_proba(["not great", "great", None])[:, 1]
    np.testing.assert_array_equal(pd.read_parquet(output_directory).prob_positive, expected)


def test_no_rows_still_give_a_readable_output(score, tmp_path, output_directory):
    assert score(write(make_reviews(1)[:0], tmp_path / "a.csv"))["rows"] == 0
    assert "confidence" in pd.read_parquet(output_directory)


def test_a_rerun_scores_only_missing_or_corrupt_parts(score, output_directory):
    first, before = score(), read_directory(output_directory)
    assert score()["rows_this_run"] == 0
    (output_directory / "part-00000001.parquet").unlink()
    (output_directory / "part-00000003.parquet").write_bytes(before["part-00000003.parquet"][:-9])
    (output_directory / ".part-00000001.parquet.0.senti-ray-tmp").touch()
    assert 0 < score()["rows_this_run"] < first["rows"] / 2
    assert read_directory(output_directory) == before


def test_files_that_arrive_later_become_later_parts(score, source):
    output_directory = source.parent / "scores"
    score(output=output_directory)
    write(make_reviews(500)[400:][["label", "text", "id"]], source.with_name("a.jsonl"))

    def assert_incomplete():
        assert not (output_directory / "_SUCCESS").exists()

    summary = score(output=output_directory, progress=AfterFirstPart(assert_incomplete))
    assert (summary["rows_this_run"], summary["rows"], summary["files"]) == (100, 500, 2)
    assert pd.read_parquet(output_directory).id.tolist() == list(range(500))
    assert score(output=output_directory)["rows_this_run"] == 0
    write(make_reviews(5).assign(shop="x"), source.with_name("c.parquet"))
    assert score(output=output_directory)["rows_this_run"] == 5
    assert pd.read_parquet(output_directory).shop.fillna("").tolist() == [""] * 500 + ["x"] * 5


@pytest.mark.parametrize("change", ["model", "engine", "keep", "text_column", "not in"])
def test_another_job_is_refused_without_overwrite(
    score, model, source, tmp_path, output_directory, change
):
    score()
    before = read_directory(output_directory)
    options = {
        "model": {"model": replace(model, id="another")},
        "engine": {"model": replace(model, engine="reference")},
        "keep": {"keep": "id"},
        "text_column": {"text_column": "label"},
        "not in": {"inputs": write(make_reviews(9), tmp_path / "other.csv")},
    }[change]
    with pytest.raises(InputError, match=f"{change}.*overwrite=True"):
        score(**options)
    assert read_directory(output_directory) == before
    score(**options, overwrite=True)
    score(**options, output=tmp_path / "fresh")
    assert read_directory(output_directory) == read_directory(tmp_path / "fresh")


@pytest.mark.parametrize("name", ["notes.txt", "part-00000000.parquet", "_SUCCESS"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_directory_with_anything_else_is_left_alone(score, output_directory, name, overwrite):
    output_directory.mkdir()
    (output_directory / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        score(overwrite=overwrite)
    assert read_directory(output_directory) == {name: b"mine"}


def test_bad_input_leaves_earlier_scores_even_with_overwrite(score, source, output_directory):
    score()
    before = read_directory(output_directory)
    source.with_name("c.parquet").write_bytes(source.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"c\.parquet is damaged"):
        score(overwrite=True)
    assert read_directory(output_directory) == before


def test_corruption_within_a_file_stops_the_job_with_no_success(score, source, output_directory):
    data = source.read_bytes()
    start = pq.read_metadata(source).row_group(0).column(1).data_page_offset
    source.write_bytes(data[:start] + b"\xff" * 30 + data[start + 30 :])
    with pytest.raises(InputError, match=r"b\.parquet is damaged"):
        score()
    assert not (output_directory / "_SUCCESS").exists()


def test_a_file_that_changes_during_the_job_gives_no_success(score, source, output_directory):
    with pytest.raises(InputError, match="has changed"):
        score(progress=AfterFirstPart(lambda: os.utime(source, (1, 1))))
    assert not (output_directory / "_SUCCESS").exists()


def test_a_file_that_is_rewritten_during_the_job_is_not_reported_as_corrupt(score, source):
    class RewriteAfterPlanning(Progress):
        def note(self, message):
            source.write_bytes(b"PAR1")

    with pytest.raises(InputError, match="has changed"):
        score(progress=RewriteAfterPlanning())


def test_a_full_disk_gives_no_success_and_a_rerun_finishes(score, tmp_path, output_directory):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(OSError, match="File too large"):
            score(
                progress=AfterFirstPart(
                    lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, limits[1]))
                )
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [name[:5] for name in sorted(read_directory(output_directory))] == ["_mani", "part-"]
    score()
    score(output=tmp_path / "expected")
    assert read_directory(output_directory) == read_directory(tmp_path / "expected")


def test_an_identical_job_at_the_same_time_does_no_harm(score, tmp_path, output_directory):
    score(progress=AfterFirstPart(score))
    score(output=tmp_path / "expected")
    assert read_directory(output_directory) == read_directory(tmp_path / "expected")


def test_a_job_that_is_overwritten_stops_and_mixes_nothing_in(score, tmp_path, output_directory):
    with pytest.raises(RetryableError, match="another job"):
        score(progress=AfterFirstPart(lambda: score(keep="id", overwrite=True)))
    score(keep="id", output=tmp_path / "expected")
    assert read_directory(output_directory) == read_directory(tmp_path / "expected")


def test_a_job_withdraws_if_another_began_while_it_planned(score, tmp_path, output_directory):
    class ConcurrentJob(Progress):
        def note(self, message):
            score(keep="id")

    with pytest.raises(RetryableError, match="different job"):
        score(progress=ConcurrentJob())
    score(keep="id", output=tmp_path / "expected")
    assert read_directory(output_directory) == read_directory(tmp_path / "expected")
