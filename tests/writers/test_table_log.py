"""The transaction logs of output tables, with data files that the tests write."""

import datetime
import itertools
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg import exceptions
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.sql import SqlCatalog
from sqlalchemy.exc import OperationalError

from senti_ray import InputError, RetryableError
from senti_ray.storage.location import Location
from senti_ray.writers.delta import DeltaLog
from senti_ray.writers.iceberg import IcebergLog
from tests.readers import lakes

PART_INDEXES = itertools.count()
ICEBERG_NAME = "iceberg://lake/db.scores"


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    return lakes.create_catalog(tmp_path, monkeypatch)


@pytest.fixture(params=["delta", "iceberg"])
def log(request, tmp_path):
    if request.param == "delta":
        return DeltaLog(Location.from_uri(tmp_path / "scores"))
    request.getfixturevalue("catalog")
    return IcebergLog(ICEBERG_NAME)


def write_part(log, partition="", **columns):
    """Prepare `log` for `columns`, write them as a part, and return its row count by path."""
    rows = pa.table(columns)
    partition_columns = [partition.partition("=")[0]] if partition else []
    rows = rows.cast(log.prepare(rows.schema, partition_columns))
    log.create()
    if not log.stores_partition_columns:
        rows = rows.drop_columns(partition_columns)
    path = f"{partition}/part-{next(PART_INDEXES):08d}-{0:016x}.parquet".lstrip("/")
    (log.data_directory / path).parent.create_directory()
    pq.write_table(rows, (log.data_directory / path).path)
    return {path: len(rows)}


def commit_part(log, other_parts=(), partition="", **columns):
    log = log.reload()
    part = write_part(log, partition, **columns)
    log.commit(dict(other_parts) | part)
    return part


def read_column(log, name="id"):
    if isinstance(log, DeltaLog):
        rows = pa.table(DeltaTable(str(log)).scan())
    else:
        rows = load_catalog("lake").load_table("db.scores").scan().to_arrow()
    return sorted(rows[name].to_pylist())


def test_a_commit_adds_and_removes_files(log):
    first_part = commit_part(log, id=[1, 2])
    second_part = commit_part(log, first_part, id=[3])
    third_part = commit_part(log, second_part, id=[4])
    state = log.reload().state
    assert (read_column(log), state.paths) == ([3, 4], {*second_part, *third_part})
    assert (state.is_scoring_output, state.external_change) == (True, None)


@pytest.mark.parametrize("is_first_commit", [True, False])
def test_a_concurrent_commit_fails_unless_it_has_the_same_files(log, is_first_commit):
    old_part = {} if is_first_commit else commit_part(log, id=[1])
    winner, identical, different = log.reload(), log.reload(), log.reload()
    other_part = write_part(different, id=[3])
    write_part(identical, id=[2])
    part = write_part(winner, id=[2])
    winner.commit(old_part | part)
    identical.commit(old_part | part)
    with pytest.raises(RetryableError):
        different.commit(old_part | other_part)
    assert read_column(log) == ([2] if is_first_commit else [1, 2])


def test_a_schema_change_replaces_every_file(log):
    part = commit_part(log, id=[1], note=pa.nulls(1))
    with pytest.raises(ValueError, match="must replace every data file"):
        commit_part(log, part, id=[2], note=[7])
    commit_part(log, id=[2], note=[7], at=[datetime.datetime(2026, 1, 2)], tags=[[{"n": "a"}]])
    assert (read_column(log, "note"), read_column(log, "tags")) == ([7], [[{"n": "a"}]])


def test_an_unchanged_nested_schema_is_no_schema_change(log):
    columns = {
        "tags": [[{"name": "a"}]],
        "counts": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int16())),
        "at": pa.array([0], pa.timestamp("ns", "Europe/Paris")),
        "content": [b"a"],
    }
    commit_part(log, **columns)
    log = log.reload()
    write_part(log, **columns)
    assert not log.has_schema_change


def test_only_a_file_that_no_version_references_is_unreferenced(log):
    removed_part, live_part = commit_part(log, id=[1]), commit_part(log, id=[2])
    orphan = write_part(log.reload(), id=[3])
    assert log.find_unreferenced(removed_part | live_part | orphan) == set(orphan)


def test_deleted_rows_are_reported_and_removed_with_their_file(log):
    part = commit_part(log, id=[1, 2])
    if isinstance(log, DeltaLog):
        DeltaTable(str(log)).alter.set_table_properties({"delta.enableDeletionVectors": "true"})
        lakes.delete_by_vector(Path(str(log)), [0])
    else:
        lakes.delete_by_position(load_catalog("lake").load_table("db.scores"), [0])
    assert log.delete_file_term in log.reload().state.external_change
    with pytest.raises(ValueError, match="cannot stay live"):
        commit_part(log, part, id=[3])
    commit_part(log, id=[1, 2])
    assert (read_column(log), log.reload().state.external_change) == ([1, 2], None)


class TestDelta:
    @pytest.fixture
    def log(self, tmp_path):
        return DeltaLog(Location.from_uri(tmp_path))

    def test_a_new_column_keeps_the_id_protocol_properties_and_comments(self, log, tmp_path):
        commit_part(log, id=[1])
        table = DeltaTable(tmp_path)
        properties = {"team": "cx", "delta.enableDeletionVectors": "true"}
        table.alter.set_table_properties(properties, raise_if_not_exists=False)
        table.alter.set_column_metadata("id", {"comment": "the review"})
        commit_part(log, id=[1], shop=["a"])
        new_table = DeltaTable(tmp_path)
        assert new_table.metadata().id == table.metadata().id
        assert new_table.protocol() == table.protocol()
        assert new_table.metadata().configuration == table.metadata().configuration
        assert new_table.schema().fields[0].metadata == {"comment": "the review"}

    def test_a_new_column_does_not_discard_a_concurrent_commit(self, log, tmp_path):
        commit_part(log, id=[1])
        log = log.reload()
        part = write_part(log, id=[1], at=[datetime.datetime(2026, 1, 2)])
        write_deltalake(tmp_path, pa.table({"id": [9]}), mode="append")
        with pytest.raises(RetryableError):
            log.commit(part)
        assert read_column(log) == [1, 9]
        assert "(WRITE)" in log.reload().state.external_change

    def test_the_change_data_feed_has_the_partition_of_a_removed_row(self, log, tmp_path):
        part = commit_part(log, partition="shop=a%2Fb", id=[1], shop=["a/b"])
        unchanged_part = commit_part(log, part, partition="shop=c", id=[2], shop=["c"])
        DeltaTable(tmp_path).alter.set_table_properties({"delta.enableChangeDataFeed": "true"})
        commit_part(log, unchanged_part, partition="shop=d", id=[3], shop=["d"])
        changes = pa.table(DeltaTable(tmp_path).load_cdf(starting_version=3))
        assert sorted(map(tuple, changes.to_pandas()[["id", "shop", "_change_type"]].values)) == [
            (1, "a/b", "delete"),
            (3, "d", "insert"),
        ]

    def test_other_partition_columns_are_refused_if_a_property_would_be_lost(self, log, tmp_path):
        commit_part(log, id=[1], shop=["a"])
        DeltaTable(tmp_path).alter.set_table_properties({"team": "cx"}, raise_if_not_exists=False)
        with pytest.raises(InputError, match="lose 'team'"):
            write_part(log.reload(), "shop=a", id=[1], shop=["a"])

    def test_an_append_only_table_accepts_only_appends(self, log, tmp_path):
        part = commit_part(log, id=[1])
        DeltaTable(tmp_path).alter.set_table_properties({"delta.appendOnly": "true"})
        commit_part(log, part, id=[2])
        with pytest.raises(InputError, match="appendOnly"):
            commit_part(log, part, id=[3])
        assert read_column(log) == [1, 2]

    def test_an_unsupported_feature_is_refused_by_name(self, log, tmp_path):
        commit_part(log, id=[1])
        DeltaTable(tmp_path).alter.add_constraint({"small": "id < 8"})
        with pytest.raises(InputError, match=r"delta\.constraints\.small"):
            write_part(log.reload(), id=[9])
        DeltaTable(tmp_path).alter.drop_constraint("small")
        protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["rowTracking"]}
        lakes.commit_delta(tmp_path, {"protocol": protocol})
        with pytest.raises(InputError, match="rowTracking"):
            write_part(log.reload(), id=[9])


class TestIceberg:
    @pytest.fixture
    def log(self, catalog):
        return IcebergLog(ICEBERG_NAME)

    def test_a_table_that_the_user_created_never_retries_an_append(self, log, catalog):
        catalog.create_table("db.scores", pa.schema({"id": pa.int64()}), properties={"team": "cx"})
        old_part = commit_part(log, id=[1])
        winner, loser = log.reload(), log.reload()
        write_part(loser, id=[2])
        part = write_part(winner, id=[2])
        winner.commit(old_part | part)
        loser.commit(old_part | part)
        assert read_column(log) == [1, 2]
        assert "commit.retry.num-retries" not in catalog.load_table("db.scores").properties

    @pytest.mark.parametrize("is_created_by_user", [False, True])
    def test_the_successor_of_a_renamed_table_has_its_own_directory(
        self, log, catalog, is_created_by_user
    ):
        commit_part(log, id=[1])
        catalog.rename_table("db.scores", "db.archive")
        if is_created_by_user:
            catalog.create_table("db.scores", pa.schema({"id": pa.int64()}))
        commit_part(log, id=[2])
        archive_directory = IcebergLog("iceberg://lake/db.archive").data_directory
        assert not archive_directory.holds(log.reload().data_directory)
        catalog.purge_table("db.archive")
        assert read_column(log) == [2]

    def test_a_file_of_a_renamed_table_in_the_same_directory_is_referenced(self, log, catalog):
        archived_part = commit_part(log, id=[1])
        catalog.rename_table("db.scores", "db.archive")
        shared_directory = {"senti-ray.data-directory": "data"}
        catalog.create_table(
            "db.scores", pa.schema({"id": pa.int64()}), properties=shared_directory
        )
        orphan = write_part(log.reload(), id=[2])
        assert log.find_unreferenced(archived_part | orphan) == set(orphan)

    @pytest.mark.parametrize(
        ("error", "expected_type"),
        [
            (exceptions.ServiceUnavailableError(), RetryableError),
            (exceptions.CommitStateUnknownException(), RetryableError),
            (exceptions.TooManyRequestsError(), RetryableError),
            (exceptions.ValidationException(), RetryableError),
            (exceptions.WaitingForLockException(), RetryableError),
            (OperationalError("UPDATE", {}, Exception("database is locked")), RetryableError),
            (ConnectionResetError(), RetryableError),
            (exceptions.ForbiddenError(), InputError),
        ],
    )
    def test_a_transient_catalog_error_is_retryable(self, log, monkeypatch, error, expected_type):
        def fail_commit(*arguments):
            raise error

        part = write_part(log, id=[1])
        monkeypatch.setattr(SqlCatalog, "commit_table", fail_commit)
        with pytest.raises(expected_type):
            log.commit(part)
