"""Under `removed="keep"`, no change to the input's files doubles, loses or retains a row."""

import gzip
import os
import shutil

import pandas as pd
import pytest

import senti_ray
from senti_ray import InputError
from tests.readers.lakes import append_delta
from tests.reviews import read_directory, write
from tests.writers.nights import assert_output_rows, make_day_reviews

FIRST, SECOND, THIRD = make_day_reviews(0, 3), make_day_reviews(1, 3), make_day_reviews(2, 3)


@pytest.fixture
def score(model, tmp_path, monkeypatch):
    """Scores in/a.csv and in/b.csv once, so that the output remembers `keep`."""

    def score(inputs="in", output="out", **options):
        return senti_ray.score(model, inputs, output, workers=1, **options)

    monkeypatch.chdir(tmp_path)
    write(FIRST, tmp_path / "in/a.csv")
    write(SECOND, tmp_path / "in/b.csv")
    score(removed="keep")
    return score


@pytest.fixture
def assert_rows(model, tmp_path):
    return lambda *frames: assert_output_rows(tmp_path / "out", model, *frames, ordered=False)


def test_a_renamed_file_is_not_scored_again_and_can_be_corrected(score, assert_rows, tmp_path):
    os.rename("in/a.csv", "in/a-done.csv")
    assert score()["rows_this_run"] == 0
    write(FIRST[1:], tmp_path / "in/a-done.csv")
    score()
    assert_rows(FIRST[1:], SECOND)


@pytest.mark.parametrize(
    ("name", "rows"), [("a.csv.gz", FIRST), ("a.csv.gz", FIRST[1:]), ("old.csv.gz", FIRST)]
)
def test_a_compressed_file_replaces_the_original(score, assert_rows, tmp_path, name, rows):
    original = write(rows, tmp_path / "in/a.csv")
    (tmp_path / "in" / name).write_bytes(gzip.compress(original.read_bytes()))
    original.unlink()
    assert score()["retained_files"] == 0
    assert_rows(rows, SECOND)


def test_a_correction_is_found_in_a_directory_that_has_moved(score, assert_rows, tmp_path):
    os.rename("in", "moved")
    write(FIRST[1:], tmp_path / "moved/a.csv")
    assert score("moved")["rows_this_run"] == 2
    assert_rows(FIRST[1:], SECOND)


def test_a_link_may_be_repointed_to_a_corrected_copy(score, assert_rows, tmp_path):
    shutil.copytree("in", "copy")
    write(FIRST[1:], tmp_path / "copy/a.csv")
    os.symlink("copy", "current")
    score("current")
    assert_rows(FIRST[1:], SECOND)


def test_a_table_that_has_moved_doubles_no_row(score, assert_rows, tmp_path):
    append_delta(tmp_path / "table", THIRD.astype(str))
    score(["in", "table"])
    os.rename("table", "moved")
    score(["in", "moved"])
    assert_rows(FIRST, SECOND, THIRD)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_remembered_choice_does_not_apply_to_another_input(
    score, assert_rows, tmp_path, is_deleted
):
    write(THIRD, tmp_path / "other/c.csv")
    if is_deleted:
        shutil.rmtree("in")
    before = read_directory(tmp_path / "out")
    with pytest.raises(InputError, match="may be the wrong input"):
        score("other")
    assert read_directory(tmp_path / "out") == before
    score("other", removed="keep")
    assert_rows(FIRST, SECOND, THIRD)


def test_every_file_may_expire_at_once(score, assert_rows, tmp_path):
    shutil.rmtree("in")
    write(THIRD, tmp_path / "in/later/a.csv")
    score()
    assert_rows(FIRST, SECOND, THIRD)


def test_a_new_file_may_reuse_the_name_of_an_expired_one(score, assert_rows, tmp_path):
    os.remove("in/a.csv")
    score()
    write(THIRD, tmp_path / "in/a.csv")
    score()
    assert_rows(FIRST, SECOND, THIRD)
    write(THIRD[1:], tmp_path / "in/a.csv")
    score()
    assert_rows(FIRST, SECOND, THIRD[1:])


def test_an_expired_file_may_be_restored_under_any_name(score, assert_rows, tmp_path):
    os.remove("in/a.csv")
    score()
    write(FIRST, tmp_path / "in/restored.csv")
    assert score()["rows_this_run"] == 0
    assert_rows(FIRST, SECOND)


def test_a_file_that_was_only_left_out_keeps_its_name(score, assert_rows, tmp_path):
    assert score("in/b.csv")["retained_files"] == 1
    write(FIRST[1:], tmp_path / "in/a.csv")
    score()
    assert_rows(FIRST[1:], SECOND)


def test_rotated_names_follow_the_content(score, assert_rows, tmp_path):
    os.rename("in/b.csv", "in/c.csv")
    os.rename("in/a.csv", "in/b.csv")
    write(THIRD, tmp_path / "in/a.csv")
    assert score()["rows_this_run"] == 3
    assert_rows(FIRST, SECOND, THIRD)


@pytest.mark.parametrize("names", [("1.txt", "2.txt"), ("day=1/a.txt", "day=2/a.txt")])
def test_equal_reviews_of_two_nights_are_two_rows(score, tmp_path, names):
    for night, name in enumerate(names):
        shutil.rmtree("events", ignore_errors=True)
        (file := tmp_path / "events" / name).parent.mkdir(parents=True)
        file.write_text("great\n")
        os.utime(file, (night, night))
        result = score("events", "scores", removed="keep")
    assert result["rows"] == 2


def test_a_correction_with_the_same_size_and_mtime_is_noticed(score, assert_rows, tmp_path):
    status = os.stat("in/a.csv")
    corrected = FIRST.assign(text=FIRST.text.str.replace("edition0", "edition9"))
    write(corrected, tmp_path / "in/a.csv")
    os.utime("in/a.csv", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert os.stat("in/a.csv").st_size == status.st_size
    assert score()["rows_this_run"] == 3
    assert_rows(corrected, SECOND)


@pytest.mark.parametrize("output_format", ["parquet", "csv"])
def test_deleting_a_partition_loses_only_its_own_retained_rows(
    score, model, tmp_path, output_format
):
    old = write(FIRST.assign(day=["mon", "tue", "tue"]), tmp_path / "days/old.csv")
    write(SECOND.assign(day=["mon", "wed", "wed"]), tmp_path / "days/new.csv")
    options = {"partition_by": "day", "format": output_format, "removed": "keep"}
    score("days", "scores", **options)
    old.rename("old.csv")
    score("days", "scores", **options)
    shutil.rmtree("scores/day=mon")
    for _ in range(2):
        score("days", "scores", **options)
        assert_output_rows(tmp_path / "scores", model, FIRST[1:], SECOND, ordered=False)
    os.rename("old.csv", old)
    score("days", "scores", **options)
    assert_output_rows(tmp_path / "scores", model, FIRST, SECOND, ordered=False)


@pytest.mark.parametrize("is_seen", [False, True])
def test_overwrite_deletes_retained_scores_only_with_drop(score, assert_rows, tmp_path, is_seen):
    assert score(overwrite=True, removed="keep")["rows_this_run"] == 6
    os.remove("in/a.csv")
    if is_seen:
        score()
    before = read_directory(tmp_path / "out")
    with pytest.raises(InputError, match=r"retains the scores .*a\.csv.*removed='drop'"):
        score(overwrite=True)
    assert read_directory(tmp_path / "out") == before
    score(overwrite=True, removed="drop")
    assert_rows(SECOND)


def test_overwrite_leaves_a_directory_with_another_programs_manifest(score, tmp_path):
    os.mkdir("theirs")
    (tmp_path / "theirs/_manifest-2024.json").write_text("{}")
    (tmp_path / "theirs/part-00000000.csv").write_text("their rows")
    before = read_directory(tmp_path / "theirs")
    with pytest.raises(InputError, match="not senti-ray's scoring output"):
        score(output="theirs", overwrite=True)
    assert read_directory(tmp_path / "theirs") == before


@pytest.mark.parametrize("output_format", ["parquet", "csv", "delta"])
@pytest.mark.parametrize("is_only_found_when_copied", [False, True])
def test_a_part_with_corrupt_content_is_written_again(
    score, model, tmp_path, monkeypatch, output_format, is_only_found_when_copied
):
    score(output="scores", format=output_format)
    [part] = tmp_path.glob("scores/part-*")
    content = bytearray(part.read_bytes())
    content[-30 if output_format == "csv" else 40] ^= 1
    part.write_bytes(content)
    first = FIRST
    if is_only_found_when_copied:
        os.utime("scores/_SUCCESS", (2**32, 2**32))
        write(first := FIRST[1:], tmp_path / "in/a.csv")
    assert score(output="scores", format=output_format)["rows_this_run"] == len(first) + 3
    assert_output_rows(tmp_path / "scores", model, first, SECOND, ordered=False)


def test_a_part_that_no_job_wrote_is_not_deleted(score, tmp_path):
    pd.DataFrame({"text": ["mine"]}).to_parquet(part := tmp_path / "out/part-00000007.parquet")
    with pytest.raises(InputError, match="belongs to no job"):
        score()
    assert part.exists()
