"""The snapshots of an Iceberg table of scores, in a catalog."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING

import pyarrow as pa

from senti_ray.errors import InputError, RetryableError
from senti_ray.readers.iceberg import Store, convert_iceberg_errors, open_catalog, plan_scan
from senti_ray.writers.table_log import (
    COMMIT_MARKER,
    FILE_SET_DIGEST_KEY,
    PART_PATH,
    Commit,
    DataFile,
    TableLog,
    TableState,
)
from senti_ray.writers.table_schema import is_same_schema

if TYPE_CHECKING:
    from pyiceberg import manifest
    from pyiceberg.table import Table, Transaction
    from pyiceberg.table.snapshots import Snapshot

DATA_DIRECTORY_KEY = "senti-ray.data-directory"  # a table property; relative to the table location
DEFAULT_DATA_DIRECTORY = "data"
FIRST_METADATA_PREFIX = "00000-"  # of the metadata file that creates a table
NO_RETRIES = {"commit.retry.num-retries": "0"}
# Otherwise a compaction copies review text into the manifests, as lower and upper bounds.
NO_COLUMN_BOUNDS = {"write.metadata.metrics.default": "counts"}
MAX_FORMAT_VERSION = 2  # the highest that pyiceberg writes


class IcebergLog(TableLog):
    format_name = "Iceberg"
    stores_partition_columns = True
    delete_file_term = "position deletes"

    def __init__(self, name: str) -> None:
        self._name, self.state = name, TableState()
        self._table: Table | None = None
        self._live_files: dict[str, manifest.DataFile] = {}  # by path
        with convert_iceberg_errors(name):
            self._catalog, self._identifier = open_catalog(name)
            if self._catalog.table_exists(self._identifier):
                self._open_table(self._catalog.load_table(self._identifier))
            else:
                self._choose_table_location()

    def __str__(self) -> str:
        return self._name

    def reload(self) -> IcebergLog:
        return IcebergLog(self._name)

    def _set_location(self, table_location: str, directory_name: str) -> None:
        self._table_location, self._directory_name = table_location, directory_name
        self.data_directory = self._store.locate(f"{table_location}/{directory_name}")

    def _choose_table_location(self) -> None:
        """A table that was renamed or dropped still occupies the catalog's default location."""
        self._catalog.create_namespace_if_not_exists(self._identifier.rpartition(".")[0])
        placeholder_schema = pa.schema({"text": pa.string()})
        staged = self._catalog.create_table_transaction(self._identifier, placeholder_schema)._table
        self._store, location = Store(staged.io.properties), staged.location()
        suffixes = count(2)
        while self._store.locate(f"{location}/metadata").names():
            location = f"{staged.location()}-{next(suffixes)}"
        self._set_location(location, DEFAULT_DATA_DIRECTORY)

    def _open_table(self, table: Table) -> None:
        from pyiceberg.table.snapshots import ancestors_of

        self._table, self._store = table, Store(table.io.properties)
        snapshot = table.current_snapshot()
        tasks = plan_scan(self._name, table, snapshot)
        file_uris = [task.file.file_path for task in tasks]
        self._set_location(table.location(), _get_directory_name(table, file_uris))
        if not snapshot:
            return
        self._live_files = {self._decode_path(task.file): task.file for task in tasks}
        digest = table.properties.get(FILE_SET_DIGEST_KEY)
        self.state = self._build_state(
            snapshot.snapshot_id,
            frozenset(self._live_files),
            frozenset(self._decode_path(task.file) for task in tasks if task.delete_files),
            int(digest) if digest else None,
            map(_classify_snapshot, ancestors_of(snapshot, table.metadata)),
        )

    def _decode_path(self, file: manifest.DataFile) -> str:
        return self._get_relative_path(self._store.locate(file.file_path))

    def _list_referenced_paths(self) -> Iterator[str]:
        if not self._table:
            raise RetryableError(f"{self} was renamed or dropped during the job.")
        with convert_iceberg_errors(self._name):
            manifests = {
                manifest_file
                for table in self._list_tables_at_location(self._table)
                for snapshot in table.snapshots()
                for manifest_file in snapshot.manifests(table.io)
            }
            for manifest_file in manifests:
                for entry in manifest_file.fetch_manifest_entry(self._table.io):
                    yield self._decode_path(entry.data_file)

    def _list_tables_at_location(self, table: Table) -> list[Table]:
        """An earlier release gave a renamed table and its successor the same data directory."""
        metadata_names = self._store.locate(f"{table.location()}/metadata").names()
        if sum(name.startswith(FIRST_METADATA_PREFIX) for name in metadata_names) < 2:
            return [table]
        identifiers = self._catalog.list_tables(self._identifier.rpartition(".")[0])
        tables = map(self._catalog.load_table, identifiers)
        return [table, *(other for other in tables if other.location() == table.location())]

    def _stage_schema(self) -> pa.Schema:
        """Data files carry the table's field ids, so the change is staged before they exist."""
        with convert_iceberg_errors(self._name):
            if table := self._table:
                if table.format_version > MAX_FORMAT_VERSION:
                    raise InputError(
                        f"{self} has format version {table.format_version}, "
                        "which pyiceberg cannot write."
                    )
                # This copy is never committed, so the stored retry properties do not change.
                properties = table.properties | NO_RETRIES
                table.metadata = table.metadata.model_copy(update={"properties": properties})
                self._transaction = table.transaction()
            else:
                self._transaction = self._catalog.create_table_transaction(
                    self._identifier,
                    self._schema,
                    self._table_location,
                    properties={DATA_DIRECTORY_KEY: self._directory_name, **NO_COLUMN_BOUNDS},
                )
            self.has_schema_change = self._update_schema(self._transaction) or not table
            return self._transaction.table_metadata.schema().as_arrow()

    def _update_schema(self, transaction: Transaction) -> bool:
        """Stage the columns and partition columns, and return whether the table has others."""
        metadata = transaction.table_metadata
        schema, spec = metadata.schema(), metadata.spec()
        old_partitioning = [
            (str(field.transform), schema.find_column_name(field.source_id))
            for field in spec.fields
        ]
        has_new_spec = old_partitioning != [("identity", name) for name in self._partition_columns]
        has_new_columns = not is_same_schema(schema.as_arrow(), self._schema)
        if has_new_spec:
            with transaction.update_spec() as update:
                for field in spec.fields:
                    update.remove_field(field.name)
        if has_new_columns:
            self._delete_outdated_columns(transaction)
            transaction.update_schema().union_by_name(self._schema).commit()
            with transaction.update_schema() as update:
                for name in reversed(self._schema.names):
                    update.move_first((name,))
        if has_new_spec:
            with transaction.update_spec() as update:
                for name in self._partition_columns:
                    update.add_identity(name)
        return has_new_spec or has_new_columns

    def _delete_outdated_columns(self, transaction: Transaction) -> None:
        """A column whose type changes is deleted, and then added with a new field id."""
        metadata = transaction.table_metadata
        schema = metadata.schema()
        source_ids = {field.source_id for spec in metadata.partition_specs for field in spec.fields}
        with transaction.update_schema() as update:
            for field in schema.as_arrow():
                new_fields = pa.schema(new for new in self._schema if new.name == field.name)
                if is_same_schema(pa.schema([field.with_nullable(True)]), new_fields):
                    continue
                if schema.find_field(field.name).field_id in source_ids:
                    raise InputError(
                        f"{self} has been partitioned by {field.name!r}, so that column cannot be "
                        "removed or change its type. Drop the table, or choose another output."
                    )
                update.delete_column((field.name,))

    def create(self) -> None:
        """Create the table with no rows. A catalog may propose another location each time."""
        if self._table:
            return
        from pyiceberg.exceptions import CommitFailedException, TableAlreadyExistsError

        file_schema = self._transaction.table_metadata.schema().as_arrow()
        data_directory = self.data_directory
        with convert_iceberg_errors(self._name):
            with suppress(CommitFailedException, TableAlreadyExistsError):  # a concurrent job
                self._transaction.commit_transaction()
            self._open_table(self._catalog.load_table(self._identifier))
        has_same_field_ids = self._stage_schema().equals(file_schema, check_metadata=True)
        has_other_rows = self.state.external_change is not None
        if not has_same_field_ids or self.data_directory != data_directory or has_other_rows:
            raise RetryableError(f"Another writer has created {self}. Run the job again.")

    def _commit_files(
        self, added_files: list[DataFile], removed_paths: frozenset[str], digest: int
    ) -> None:
        with convert_iceberg_errors(self._name):
            update = self._transaction.update_snapshot({COMMIT_MARKER: "score"})
            with update.overwrite() if removed_paths else update.fast_append() as snapshot:
                for path in removed_paths:
                    snapshot.delete_data_file(self._live_files[path])
                for file in added_files:
                    snapshot.append_data_file(self._build_manifest_entry(file))
            self._transaction.set_properties(
                {FILE_SET_DIGEST_KEY: str(digest), DATA_DIRECTORY_KEY: self._directory_name}
            )
            self._transaction.commit_transaction()

    def _build_manifest_entry(self, file: DataFile) -> manifest.DataFile:
        from pyiceberg import manifest
        from pyiceberg.typedef import Record

        partition_values = []
        for name in self._partition_columns:
            data_type = self._schema.field(name).type
            value = pa.scalar(file.partition_values[name], pa.string()).cast(data_type)
            partition_values.append(value.value if data_type == pa.date32() else value.as_py())
        return manifest.DataFile.from_args(
            content=manifest.DataFileContent.DATA,
            file_path=f"{self._table_location}/{self._directory_name}/{file.path}",
            file_format=manifest.FileFormat.PARQUET,
            partition=Record(*partition_values),
            record_count=file.row_count,
            file_size_in_bytes=file.size,
        )


def _get_directory_name(table: Table, file_uris: list[str]) -> str:
    """Return the name of the directory that holds the table's parts and manifests.

    A table that the user has created may share its location with a renamed predecessor, so its
    directory is named by its UUID. Earlier releases always used the default, with no property.
    """
    if name := table.properties.get(DATA_DIRECTORY_KEY):
        return name
    prefix = f"{table.location()}/{DEFAULT_DATA_DIRECTORY}/"
    has_parts = any(PART_PATH.fullmatch(uri.removeprefix(prefix)) for uri in file_uris)
    if has_parts or any(_classify_snapshot(s).category == "scoring" for s in table.snapshots()):
        return DEFAULT_DATA_DIRECTORY
    return f"{DEFAULT_DATA_DIRECTORY}-{table.metadata.table_uuid}"


def _classify_snapshot(snapshot: Snapshot) -> Commit:
    if not (summary := snapshot.summary):
        return Commit("edit", "a snapshot")
    operation = summary.operation.value
    if summary.get(COMMIT_MARKER):
        return Commit("scoring", operation)
    return Commit("maintenance" if operation == "replace" else "edit", operation)
