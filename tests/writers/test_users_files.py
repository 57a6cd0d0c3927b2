"""Scoring loses nothing that is the user's, and never takes its own output for reviews."""

import json
import os
import stat

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import senti_ray
from senti_ray import InputError
from tests.readers.reading import write_file
from tests.reviews import make_reviews, write


@pytest.fixture
def score(model, tmp_path):
    write(make_reviews(3), tmp_path / "in/jan.csv")
    return lambda output, inputs="in", **options: senti_ray.score(
        model, tmp_path / inputs, tmp_path / output, workers=1, **options
    )


def test_earlier_scores_in_an_input_directory_are_no_reviews(score):
    outputs = ["in/first", "in/a.csv", "in/b.parquet", "in/c.jsonl", "in/last", "in/a.csv"]
    assert [score(output)["rows"] for output in outputs] == [3] * 6
    assert score("again", "in/first")["rows"] == score("more", "in/a.csv")["rows"] == 3


def test_reviews_saved_over_earlier_scores_are_read(score, tmp_path):
    score("in/feb.csv")
    write(make_reviews(4), tmp_path / "in/feb.csv")
    assert score("out")["rows"] == 7


@pytest.mark.parametrize("overwrite", [True, False])
def test_an_input_file_is_never_the_output(score, tmp_path, overwrite):
    before = write(make_reviews(4), tmp_path / "in/feb.csv").read_bytes()
    with pytest.raises(InputError, match="one of the input's files") as error:
        score("in/feb.csv", overwrite=overwrite)
    assert "overwrite=" not in str(error.value)
    assert (tmp_path / "in/feb.csv").read_bytes() == before


@pytest.mark.parametrize("has_digests", [True, False])
def test_a_correction_of_the_same_length_is_kept(score, tmp_path, has_digests):
    score("a.csv")
    file, receipt = tmp_path / "a.csv", tmp_path / ".a.csv.parts/_joined.json"
    if not has_digests:
        receipt.write_text(receipt.read_text().replace("digests", "other"))
        os.utime(receipt, (0, 0))
    file.write_text(corrected := file.read_text().replace("negative", "positive"))
    write(make_reviews(4), tmp_path / "in/feb.csv")
    with pytest.raises(InputError, match="has changed since it was scored"):
        score("a.csv")
    assert file.read_text() == corrected


def test_a_private_file_stays_private_and_a_link_stays_a_link(score, tmp_path):
    target = write_file(tmp_path, "shared/a.csv", "")
    target.chmod(0o600)
    (tmp_path / "latest.csv").symlink_to(target)
    score("latest.csv", overwrite=True)
    write(make_reviews(4), tmp_path / "in/feb.csv")
    score("latest.csv")
    assert (tmp_path / "latest.csv").is_symlink()
    assert len(pd.read_csv(target)) == 7
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    assert stat.S_IMODE((tmp_path / "shared/.a.csv.parts").stat().st_mode) == 0o700


def test_a_deleted_file_leaves_its_name_free(score, tmp_path):
    score("a.csv")
    (tmp_path / "a.csv").unlink()
    write(make_reviews(5), tmp_path / "in/jan.csv")
    assert score("a.csv", keep="id")["rows"] == len(pd.read_csv(tmp_path / "a.csv")) == 5


def test_what_a_killed_writer_left_is_removed(score, tmp_path):
    for _ in range(2):
        temporary_file = write_file(tmp_path, ".a.csv.0123abcd.senti-ray-tmp", "half")
        score("a.csv")
        assert not temporary_file.exists()


def test_a_nested_nan_is_null_in_json(score, tmp_path):
    table = pa.table({"text": ["ok"], "n": [{"a": [float("nan"), float("inf"), 1.5]}]})
    pq.write_table(table, tmp_path / "a.parquet")
    score("a.jsonl", "a.parquet"), score("a.csv", "a.parquet")
    assert json.loads((tmp_path / "a.jsonl").read_text())["n"] == {"a": [None, None, 1.5]}
    assert pd.read_csv(tmp_path / "a.csv").n[0] == '{"a": [null, null, 1.5]}'


def test_an_empty_object_goes_into_parquet_as_json(score, tmp_path):
    write_file(tmp_path, "a.jsonl", '{"text": "ok", "meta": {}, "more": [{"n": 1, "of": {}}]}')
    score("out", "a.jsonl")
    [row] = pq.read_table(tmp_path / "out").to_pylist()
    assert (row["meta"], row["more"]) == ("{}", '[{"n": 1, "of": {}}]')


@pytest.mark.parametrize("output", ["out", "out.parquet"])
def test_pandas_gets_its_index_and_its_large_numbers_back(score, tmp_path, output):
    frame = pd.DataFrame({"text": "ok", "n": pd.array([2**53 + 1, None], "Int64")})
    frame.set_axis(pd.RangeIndex(501, 503, name="review_id")).to_parquet(tmp_path / "a.parquet")
    score(output, "a.parquet")
    actual = pd.read_parquet(tmp_path / output)
    assert actual.review_id.tolist() == [501, 502]
    pd.testing.assert_series_equal(actual.n, frame.n)


def test_an_apostrophe_is_reported_and_can_be_left_out(score, tmp_path):
    write_file(tmp_path, "a.csv", "id,text\n-abc123,ok\n-5,ok\n")
    assert score("safe.csv", "a.csv")["protected_cells"] == {"id": 1}
    assert pd.read_csv(tmp_path / "safe.csv").id.tolist() == ["'-abc123", "-5"]
    assert "protected_cells" not in score("exact.csv", "a.csv", exact_csv=True)
    assert pd.read_csv(tmp_path / "exact.csv").id.tolist() == ["-abc123", "-5"]
    with pytest.raises(InputError, match="another exact_csv"):
        score("exact.csv", "a.csv")


def test_a_nested_field_is_scored_and_kept_by_its_name(score, tmp_path):
    write_file(tmp_path, "j/1.jsonl", '{"data": {"id": 7, "text": "great"}}')
    score("out", "j", keep="data.id"), score("all", "j")
    write_file(tmp_path, "j/2.jsonl", '{"Data": {"id": 8, "text": "awful"}}')
    score("out", "j", keep="data.id"), score("all", "j")
    actual = pd.read_parquet(tmp_path / "out")
    assert actual.iloc[:, :2].values.tolist() == [[7, "positive"], [8, "negative"]]
    assert pq.read_table(tmp_path / "all").column_names[:2] == ["data", "predicted_label"]


def test_a_file_that_merely_holds_prose_is_a_bad_file(score, tmp_path):
    write_file(tmp_path, "in/about.csv", "id,product\n1,A lamp for a desk\n2,A desk for a lamp\n")
    summary = score("out", max_bad_files=1)
    assert (summary["rows"], len(summary["bad_files"])) == (3, 1)
