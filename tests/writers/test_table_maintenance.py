"""Scoring into a table that other programs also compact, clean up, edit and rename."""

import re
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import ServiceUnavailableError
from typer.testing import CliRunner

import senti_ray
from senti_ray import InputError
from senti_ray.cli.app import app
from tests.readers import lakes
from tests.writers.stateful.interruptions import Killed, kill_after
from tests.writers.stateful.outputs import DeltaOutput, IcebergOutput, search_disk

REPOSITORY = Path(__file__).parents[2]
only_delta = pytest.mark.parametrize("output", [DeltaOutput], indirect=True)
only_iceberg = pytest.mark.parametrize("output", [IcebergOutput], indirect=True)


@pytest.fixture(params=[DeltaOutput, IcebergOutput])
def output(request, tmp_path, monkeypatch):
    (tmp_path / "lake").mkdir()
    return request.param(tmp_path / "lake", monkeypatch)


@pytest.fixture
def write_day(tmp_path):
    """Write the file `name`, with the ids `name` + 1 and `name` + 2."""

    def write_day(name, first_text="great film"):
        path = tmp_path / f"reviews/{name}.csv"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"id,text\n{name}1,{first_text}\n{name}2,dull plot\n")
        return path

    return write_day


@pytest.fixture
def score(model, output, tmp_path):
    return lambda **options: senti_ray.score(
        model, tmp_path / "reviews", output.name, workers=1, **output.options, **options
    )


def read_ids(output):
    return " ".join(sorted(row["id"] for row in output.read()))


def get_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()}


def assert_refused(score, directory, message):
    mtimes = get_mtimes(directory)
    with pytest.raises(InputError, match=message):
        score()
    assert get_mtimes(directory) == mtimes


def delete_log(output):
    """Leave only the latest version in the table's history, but delete no data file."""
    if isinstance(output, IcebergOutput):
        output.delete_history()
        return
    table = DeltaTable(output.name)
    table.alter.set_table_properties({"delta.checkpointInterval": "100"})
    table.create_checkpoint()
    for path in sorted(output.name.glob("_delta_log/*.json"))[:-1]:
        path.unlink()


def test_overwrite_after_a_row_level_delete_doubles_no_row(output, score, write_day, tmp_path):
    write_day("a"), score()
    if isinstance(output, DeltaOutput):
        DeltaTable(output.name).alter.set_table_properties({"delta.enableDeletionVectors": "true"})
        lakes.delete_by_vector(output.name, [0])
    else:
        lakes.delete_by_position(output.load_table(), [0])
    assert_refused(score, tmp_path, "deletion vectors|position deletes")
    assert read_ids(output) == "a2"
    score(overwrite=True)
    assert read_ids(output) == "a1 a2"
    write_day("b")
    assert score()["rows_this_run"] == 2
    assert read_ids(output) == "a1 a2 b1 b2"


def test_a_run_after_log_cleanup_continues(output, score, write_day):
    for name in "ab":
        write_day(name), score()
    delete_log(output)
    write_day("c")
    assert score()["rows_this_run"] == 2
    assert read_ids(output) == "a1 a2 b1 b2 c1 c2"


def test_a_run_after_compaction_keeps_retained_rows(output, score, write_day):
    expired_file = write_day("a")
    score(), write_day("b"), expired_file.unlink(), score(removed="keep")
    output.compact()
    write_day("c")
    assert score()["rows_this_run"] == 2
    output.delete_history()
    score()
    assert read_ids(output) == "a1 a2 b1 b2 c1 c2"


@only_delta
def test_retained_rows_that_are_only_in_compacted_files_stay(output, score, write_day, tmp_path):
    expired_file = write_day("a")
    score(), write_day("b"), expired_file.unlink(), score(removed="keep")
    output.compact(), output.delete_history()
    write_day("c")
    assert_refused(score, tmp_path, "[Cc]ompact")
    assert read_ids(output) == "a1 a2 b1 b2"


@only_delta
def test_compaction_without_its_history_is_refused_by_name(output, score, write_day, tmp_path):
    for name in "ab":
        write_day(name), score()
    output.compact()
    delete_log(output)
    assert_refused(score, tmp_path, "log clean-up")
    score(overwrite=True)
    assert read_ids(output) == "a1 a2 b1 b2"


@only_delta
def test_a_constraint_is_refused_before_anything_is_written(output, score, write_day, tmp_path):
    write_day("a"), score()
    DeltaTable(output.name).alter.add_constraint({"early": "id < 'b'"})
    write_day("b")
    assert_refused(lambda: score(overwrite=True), tmp_path, "constraint")


def test_the_parts_of_a_killed_job_are_deleted(output, score, write_day, tmp_path):
    def find_secrets():
        return search_disk(tmp_path / "lake", re.compile("SECRET"))

    write_day("a"), score()
    write_day("b", "SECRET")
    for write_count in range(20):
        with pytest.raises(Killed), kill_after(write_count):
            score()
        if find_secrets():
            break
    assert (find_secrets(), read_ids(output)) == ({"SECRET"}, "a1 a2")
    write_day("b"), score()
    assert (find_secrets(), read_ids(output)) == (set(), "a1 a2 b1 b2")


@only_delta
def test_compaction_copies_no_text_into_the_log(output, score, write_day):
    for name in "ab":
        write_day(name, "zz SECRET"), score()
    output.compact()
    assert not search_disk(output.name / "_delta_log", re.compile("SECRET"))


def test_the_documented_cleanup_erases_text_from_the_disk(model, write_day, tmp_path, monkeypatch):
    def score_both():
        senti_ray.score(model, "reviews", "lake/scores", format="delta")
        senti_ray.score(model, "reviews", "iceberg://lake/shop.scores")

    def find_secrets():
        return [
            search_disk(tmp_path / name, re.compile("SECRET")) for name in ("lake", "warehouse")
        ]

    monkeypatch.chdir(tmp_path)
    lakes.create_catalog(tmp_path, monkeypatch)
    write_day("a", "SECRET"), score_both()
    write_day("a"), score_both()
    assert find_secrets() == [{"SECRET"}] * 2  # time travel still works
    [code] = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/tables.md").read_text(), re.S)
    exec(code, {})
    score_both()
    assert find_secrets() == [set()] * 2


@only_iceberg
def test_a_renamed_table_shares_no_file_with_its_successor(output, score, write_day):
    write_day("a"), score()
    output.catalog.rename_table("db.scores", "db.archive")
    write_day("b")
    assert score()["rows_this_run"] == 4
    assert len(output.catalog.load_table("db.archive").scan().to_arrow()) == 2
    output.catalog.purge_table("db.archive")
    assert read_ids(output) == "a1 a2 b1 b2"


@only_iceberg
def test_identical_jobs_on_a_users_table_double_no_row(output, score, write_day, monkeypatch):
    def commit_after_other_job(*arguments):
        monkeypatch.setattr(SqlCatalog, "commit_table", commit_table)
        score()
        return commit_table(*arguments)

    output.catalog.create_table("db.scores", pa.schema({"text": pa.string()}))
    write_day("a"), score(), write_day("b")
    commit_table = SqlCatalog.commit_table
    monkeypatch.setattr(SqlCatalog, "commit_table", commit_after_other_job)
    assert score()["rows"] == 4
    assert read_ids(output) == "a1 a2 b1 b2"


@only_iceberg
def test_a_transient_catalog_error_exits_with_1(output, write_day, model_path, monkeypatch):
    def fail_request(*arguments):
        raise ServiceUnavailableError("try again later")

    command = ["score", str(model_path), str(write_day("a")), "--output", output.name]
    with monkeypatch.context() as patch:
        patch.setattr(SqlCatalog, "commit_table", fail_request)
        result = CliRunner().invoke(app, command)
    assert (result.exit_code, "try again later" in result.output) == (1, True)
    assert CliRunner().invoke(app, command).exit_code == 0
    assert read_ids(output) == "a1 a2"


@only_iceberg
def test_an_iceberg_table_of_an_earlier_release_continues(
    output, score, write_day, tmp_path, monkeypatch
):
    """The sample's paths are relative, so that it can be registered in any directory."""
    sample = shutil.copytree(REPOSITORY / "tests/data/iceberg-scores-v3", tmp_path / "sample")
    monkeypatch.chdir(sample)
    [metadata_path] = sample.rglob("*.metadata.json")
    output.catalog.register_table("db.scores", str(metadata_path))
    write_day("a"), write_day("b")
    assert score()["rows_this_run"] == 0
    write_day("b", "superb"), write_day("c")
    assert score()["rows_this_run"] == 4
    assert read_ids(output) == "a1 a2 b1 b2 c1 c2"
