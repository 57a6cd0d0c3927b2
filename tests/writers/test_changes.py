"""The same command brings the output up to date with corrections and deletions."""

import json
import os
import random
import shutil

import pandas as pd
import pytest

import senti_ray
from senti_ray import InputError
from senti_ray.readers import input_metadata, mounts
from tests.readers import lakes
from tests.reviews import write
from tests.writers.nights import (
    assert_output_rows,
    inject_crash_after,
    make_day_reviews,
    read_output,
)

pytestmark = pytest.mark.usefixtures("small_shards")
OUTPUTS = {
    "parquet": ("out", {}),
    "csv": ("out", {"format": "csv"}),
    "jsonl by label": ("out", {"format": "jsonl", "partition_by": "predicted_label"}),
    "parquet by label": ("out", {"partition_by": "label"}),
    "one csv": ("out.csv", {}),
    "one parquet": ("out.parquet", {}),
    "delta": ("out", {"format": "delta", "partition_by": "label"}),
    "iceberg": ("iceberg://lake/db.out", {}),
}
COUNTS = ["rows", "scored", "errors", "labels"]


@pytest.fixture
def write_day(tmp_path):
    def write_day(index, rows=10, edition=0):
        write(frame := make_day_reviews(index, rows, edition), tmp_path / f"in/{index}.jsonl")
        return frame

    return write_day


@pytest.fixture
def days(write_day):
    return [write_day(index) for index in range(4)]


@pytest.fixture
def score(model, tmp_path):
    return lambda output="out", inputs="in", **options: senti_ray.score(
        model, tmp_path / inputs, tmp_path / output, workers=1, **options
    )


@pytest.mark.parametrize("output_name", OUTPUTS)
def test_any_nights_and_kills_give_the_rows_of_a_first_run(
    output_name, write_day, model, tmp_path, monkeypatch
):
    name, options = OUTPUTS[output_name]
    output, generator = name if "://" in name else tmp_path / name, random.Random(output_name)
    if output_name == "iceberg":
        lakes.create_catalog(tmp_path, monkeypatch)
    days, expired = {index: write_day(index, 15) for index in range(6)}, {}

    def score(**overrides):
        return senti_ray.score(model, tmp_path / "in", output, workers=1, **options, **overrides)

    score()
    for night in range(1, 5):
        monkeypatch.setattr(input_metadata, "MANY_FILES", generator.choice([1, 1000]))
        monkeypatch.setattr(input_metadata, "SAMPLED_FILES", 1)
        before, removed = read_output(output), generator.choice(["keep", "drop"])
        touched, changed, deleted = generator.sample(sorted(days), 3)
        os.utime(tmp_path / f"in/{touched}.jsonl", (night, night))
        (tmp_path / f"in/{deleted}.jsonl").unlink()
        expired[deleted] = days.pop(deleted)
        expired = expired if removed == "keep" else {}
        for index in changed, 10 + night:
            days[index] = write_day(index, generator.choice([0, 3, 15, 60, 200]), night)
        new_row_count = len(days[changed]) + len(days[10 + night])
        with inject_crash_after(generator.randrange(14)) as crashes:
            assert score(removed=removed)["rows_this_run"] == new_row_count
        if crashes and (output_name in ("delta", "iceberg") or (output / "_SUCCESS").exists()):
            assert len(read_output(output)) in (
                len(before),
                sum(map(len, (days | expired).values())),
            )
        summary = score(removed=removed)
        assert summary["rows_this_run"] <= new_row_count
        assert_output_rows(output, model, *days.values(), *expired.values(), ordered=False)
        expected = model.score(pd.concat([*days.values(), *expired.values()]))
        assert summary["labels"] == expected.predicted_label.value_counts().to_dict()
        assert summary["unknown_share"] == pytest.approx(expected.unknown_share.mean())


@pytest.mark.parametrize("output_name", ["csv", "parquet by label", "one csv"])
def test_kept_scores_survive_a_kill_at_every_step(
    output_name, days, write_day, score, model, tmp_path
):
    name, options = OUTPUTS[output_name]
    score(f"first/{name}", **options)
    (tmp_path / "in/1.jsonl").unlink()
    text = (file := tmp_path / "in/2.jsonl").read_text()
    file.write_text(text.replace("edition0", "edition9"))  # of the same length
    days[2] = days[2].assign(text=days[2].text.str.replace("edition0", "edition9"))
    step_count, crashes = 0, True
    while crashes:
        shutil.copytree(tmp_path / "first", tmp_path / f"{step_count}")
        with inject_crash_after(step_count) as crashes:
            score(f"{step_count}/{name}", removed="keep", **options)
        score(f"{step_count}/{name}", removed="keep", **options)
        assert_output_rows(
            tmp_path / f"{step_count}/{name}", model, *days, ordered="label" not in output_name
        )
        step_count += 1
    assert step_count > 4


def test_a_corrected_file_keeps_its_position_unless_it_outgrows_it(
    days, write_day, score, model, tmp_path
):
    score()
    days[1] = write_day(1, 25, edition=1)
    assert score()["rows_this_run"] == 25
    assert_output_rows(tmp_path / "out", model, *days)
    grown_day = write_day(1, 300, edition=2)
    assert score()["rows_this_run"] == 300
    assert_output_rows(tmp_path / "out", model, days[0], *days[2:], grown_day)


def test_an_erased_customer_is_in_no_file_or_name(score, tmp_path):
    reviews = make_day_reviews(0).assign(customer=["alice", "bob"] * 5)
    write(reviews, tmp_path / "in/all.csv"), write(reviews[:1], tmp_path / "in/alice.csv")
    options = {"format": "csv", "partition_by": "customer", "removed": "drop"}
    score(**options)
    (tmp_path / "out/customer=alice/.part-00000000.csv.0.senti-ray-tmp").write_text("alice")
    write(reviews[reviews.customer != "alice"], tmp_path / "in/all.csv")
    (tmp_path / "in/alice.csv").unlink()
    assert score(**options)["rows"] == 5
    for path in (tmp_path / "out").rglob("*"):
        assert "alice" not in path.name + ("" if path.is_dir() else path.read_text())


@pytest.mark.parametrize("output_format", ["csv", "jsonl", "parquet"])
def test_copied_rows_are_counted_as_scored_ones_are(score, write_day, tmp_path, output_format):
    write_day(1)
    (tmp_path / "in/0.csv").write_text('text\n=great\n""\n-dull\nso,so\n')
    score(format=output_format)
    write_day(1, edition=1)
    incremental, expected = score(format=output_format), score("fresh", format=output_format)
    assert incremental["rows_this_run"] == 10
    for key in *COUNTS, "protected_cells":
        assert incremental.get(key) == expected.get(key)


def test_a_file_that_is_touched_copied_back_or_moved_is_not_scored_again(days, score, tmp_path):
    score()
    shutil.copy(tmp_path / "in/1.jsonl", tmp_path / "copy")
    shutil.move(tmp_path / "copy", tmp_path / "in/1.jsonl")
    assert score()["rows_this_run"] == 0
    (tmp_path / "in").rename(tmp_path / "moved")
    summary = score(inputs="moved", removed="keep")
    assert (summary["rows_this_run"], summary["rows"]) == (0, 40)


def test_only_the_user_knows_why_a_file_is_gone(days, score, model, tmp_path):
    score()
    (tmp_path / "in/0.jsonl").unlink()
    with pytest.raises(InputError, match=r"0\.jsonl.*removed='keep'.*removed='drop'"):
        score()
    assert score(removed="keep")["rows"] == 40
    (tmp_path / "in/1.jsonl").unlink()
    assert score()["rows"] == 40
    assert score(removed="drop")["rows_this_run"] == 0
    (tmp_path / "in/2.jsonl").unlink()
    score()
    assert_output_rows(tmp_path / "out", model, days[3])
    assert json.loads((tmp_path / "out/_SUCCESS").read_text())["files"] == 1


@pytest.mark.parametrize(
    "scenario", ["mistyped", "other", "narrower", "empty", "no rows", "stray", "link", "disk"]
)
def test_drop_never_empties_an_output(days, score, tmp_path, monkeypatch, scenario):
    (
        write(make_day_reviews(7), tmp_path / "far/7.jsonl"),
        write(make_day_reviews(8), tmp_path / "in/disk/8.jsonl"),
    )
    (tmp_path / "in/far").symlink_to(tmp_path / "far")
    disks = {str(tmp_path / "in/disk")}
    monkeypatch.setattr(mounts.os.path, "ismount", disks.__contains__)
    assert score(removed="drop")["rows"] == 60
    inputs = {"mistyped": "inn", "other": "far", "narrower": "in/[012].jsonl"}.get(scenario, "in")
    files = [*tmp_path.glob("in/*.jsonl"), *tmp_path.glob("in/*/*.jsonl")]
    for file in files if scenario in ("empty", "stray", "no rows") else ():
        file.write_text("") if scenario == "no rows" else file.unlink()
    if scenario == "stray":
        (
            write(make_day_reviews(9), tmp_path / "in/disk/9.jsonl"),
            write(make_day_reviews(9), tmp_path / "far/9.jsonl"),
        )
    elif scenario == "link":
        (tmp_path / "far").rename(tmp_path / "away")
    elif scenario == "disk":
        disks.clear(), (tmp_path / "in/disk/8.jsonl").unlink()
    with pytest.raises(InputError):
        score(inputs=inputs)
    assert len(read_output(tmp_path / "out")) == 60
    assert (tmp_path / "out/_SUCCESS").exists()


def test_retained_scores_in_a_corrupt_part_are_dropped_only_on_request(days, score, tmp_path):
    score()
    (tmp_path / "in/0.jsonl").unlink()
    score(removed="keep")
    (tmp_path / "out/part-00000000.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match=r"0\.jsonl, which is gone, cannot be copied"):
        score()
    assert score(removed="drop")["rows"] == 30


def test_an_input_that_is_wholly_corrected_may_have_other_columns(score, tmp_path):
    write(make_day_reviews(0), tmp_path / "in/a.csv")
    score()
    write(make_day_reviews(0).assign(shop="x").drop(columns="label"), tmp_path / "in/a.csv")
    score()
    assert list(pd.read_parquet(tmp_path / "out"))[:3] == ["id", "text", "shop"]


def test_a_table_in_memory_is_known_by_its_content(model, tmp_path):
    frames = make_day_reviews(0, 99), make_day_reviews(0, 99), make_day_reviews(0, 50, edition=1)
    done = [senti_ray.score(model, frame, tmp_path)["rows_this_run"] for frame in frames]
    assert done == [99, 0, 50]
    assert_output_rows(tmp_path, model, frames[2])
