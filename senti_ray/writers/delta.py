"""The transaction log of a Delta table of scores."""

import json
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from senti_ray.errors import InputError, RetryableError
from senti_ray.readers import delta
from senti_ray.storage.location import Location
from senti_ray.writers.table_log import (
    COMMIT_MARKER,
    FILE_SET_DIGEST_KEY,
    Commit,
    DataFile,
    TableLog,
    TableState,
)
from senti_ray.writers.table_schema import is_same_schema

if TYPE_CHECKING:
    from deltalake import DeltaTable, Schema
    from deltalake.transaction import AddAction, CommitProperties, RemoveAction

COMMIT_FILE = re.compile(r"[0-9]{20}\.json")
APPEND_ONLY = "delta.appendOnly"
NTZ_FEATURE = "timestampNtz"
SUPPORTED_WRITER_FEATURES = {
    *("appendOnly", "changeDataFeed", "deletionVectors", "domainMetadata", "inCommitTimestamp"),
    *(NTZ_FEATURE, "v2Checkpoint", "vacuumProtocolCheck", "variantType"),
    # A protocol may list these without using them. _find_unsupported_features detects their use.
    *("checkConstraints", "columnMapping", "generatedColumns", "invariants"),
}
UNSUPPORTED_COLUMN_METADATA = {
    "delta.invariants": "an invariant",
    "delta.generationExpression": "a generated value",
    "delta.identity.start": "an identity value",
}
DEFAULT_WRITER_VERSION = 2
# Otherwise a compaction copies review text into the log, as minimum and maximum values.
NO_COLUMN_STATISTICS = {"delta.dataSkippingNumIndexedCols": "0"}


class DeltaLog(TableLog):
    format_name = "Delta"
    stores_partition_columns = False
    delete_file_term = "deletion vectors"

    def __init__(self, location: Location) -> None:
        self.data_directory, self.state = location, TableState()
        self._table: DeltaTable | None = None
        with delta.convert_delta_errors(location):
            from deltalake import DeltaTable

            if delta.is_table(location) and DeltaTable.is_deltatable(*delta.address(location)):
                self._table = delta.open_table(location)
                self.state = self._read_state(self._table)

    def __str__(self) -> str:
        return str(self.data_directory)

    def reload(self) -> DeltaLog:
        return DeltaLog(self.data_directory)

    def create(self) -> None:
        """The directory identifies the table, so the first commit creates it."""

    def _read_state(self, table: DeltaTable) -> TableState:
        live_files = {self._decode_path(file.uri): file for file in delta.read_add_actions(table)}
        self._live_files = live_files
        return self._build_state(
            table.version(),
            frozenset(live_files),
            frozenset(
                path for path in live_files if live_files[path].deleted_row_count is not None
            ),
            table.transaction_version(FILE_SET_DIGEST_KEY),
            map(_classify_commit, self._read_commits()),
        )

    def _decode_path(self, uri: str) -> str:
        return self._get_relative_path(delta.resolve_file_uri(self.data_directory, uri))

    def _read_commits(self) -> Iterator[list[dict[str, Any]]]:
        """Yield the actions of each commit that log clean-up has not deleted, newest first.

        `DeltaTable.history` omits the add and remove actions, and commits without commitInfo.
        """
        log_directory = self.data_directory / delta.LOG
        for name in reversed(log_directory.names()):
            if COMMIT_FILE.fullmatch(name):
                lines = (log_directory / name).read().splitlines()
                yield [json.loads(line) for line in lines if line.strip()]

    def _list_referenced_paths(self) -> Iterator[str]:
        yield from self.state.paths
        for actions in self._read_commits():
            for action in actions:
                if file := action.get("add") or action.get("remove"):
                    yield self._decode_path(file["path"])

    def _stage_schema(self) -> pa.Schema:
        self.has_schema_change = True
        if table := self._table:
            if feature := next(_find_unsupported_features(table), None):
                raise InputError(f"{self} has {feature}, so scores cannot be written to it.")
            if self._has_partitioning_change(table):
                self._validate_replaceable(table)
            else:
                table_schema = pa.schema(table.schema().to_arrow())
                self.has_schema_change = not is_same_schema(table_schema, self._schema)
        return self._schema

    def _has_partitioning_change(self, table: DeltaTable) -> bool:
        return table.metadata().partition_columns != self._partition_columns

    def _validate_replaceable(self, table: DeltaTable) -> None:
        """deltalake commits other partition columns only with a new id and a default protocol."""
        protocol, metadata = table.protocol(), table.metadata()
        settings = [key for key in metadata.configuration if not key.startswith("delta.")]
        settings += [
            feature for feature in protocol.writer_features or () if feature != NTZ_FEATURE
        ]
        if not protocol.writer_features and protocol.min_writer_version > DEFAULT_WRITER_VERSION:
            settings.append(f"writer version {protocol.min_writer_version}")
        if settings:
            raise InputError(
                f"{self} is partitioned by {metadata.partition_columns}. Partitioning it by "
                f"{self._partition_columns} would replace the table and lose {min(settings)!r}. "
                "Keep its partition columns, or choose another output."
            )

    def _commit_files(
        self, added_files: list[DataFile], removed_paths: frozenset[str], digest: int
    ) -> None:
        from deltalake.transaction import AddAction, CommitProperties, Transaction

        timestamp_ms = time.time_ns() // 10**6
        additions = [
            AddAction(path, size, values, timestamp_ms, True, json.dumps({"numRecords": row_count}))
            for path, size, row_count, values in added_files
        ]
        properties = CommitProperties(
            custom_metadata={COMMIT_MARKER: "score"},
            max_commit_retries=0,
            app_transactions=[Transaction(FILE_SET_DIGEST_KEY, digest)],
        )
        table = self._table
        if table and removed_paths and table.metadata().configuration.get(APPEND_ONLY) == "true":
            raise InputError(f"{self} has {APPEND_ONLY}=true, so its rows cannot be replaced.")
        with delta.convert_delta_errors(self.data_directory):
            if not table or self._has_partitioning_change(table):
                self._create_or_replace_table(additions, properties)
                return
            schema = self._build_delta_schema()
            actions: list[AddAction | RemoveAction] = [*additions]
            # Only overwrite mode commits a schema, and removes a file with its deletion vector.
            mode = "overwrite" if removed_paths == self.state.paths else "append"
            if mode == "append":
                actions += self._build_removals(removed_paths, timestamp_ms)
            _enable_ntz_feature(table, schema)
            table.create_write_transaction(
                actions, mode, schema, self._partition_columns, commit_properties=properties
            )

    def _build_removals(self, paths: frozenset[str], timestamp_ms: int) -> Iterator[RemoveAction]:
        """The change data feed reads a removed file's size and partition values from its action."""
        from deltalake.transaction import RemoveAction

        for path in sorted(paths):
            file = self._live_files[path]
            partition_values = {
                name: value.cast(pa.string()).as_py()
                for name, value in file.partition_values.items()
            }
            yield RemoveAction(path, True, timestamp_ms, file.size, partition_values)

    def _build_delta_schema(self) -> Schema:
        """Columns that the table already has keep their metadata, such as comments."""
        from deltalake import Field, Schema

        if self._table and not self.has_schema_change:
            return self._table.schema()
        old_fields = self._table.schema().fields if self._table else []
        metadata = {field.name: field.metadata for field in old_fields}
        fields = Schema.from_arrow(self._schema).fields
        return Schema([Field(f.name, f.type, metadata=metadata.get(f.name)) for f in fields])

    def _create_or_replace_table(
        self, additions: list[AddAction], properties: CommitProperties
    ) -> None:
        from deltalake.exceptions import DeltaError
        from deltalake.transaction import create_table_with_add_actions

        # This deltalake call commits on top of the latest version, whichever version we have read.
        self._check_version()
        uri, storage_options = delta.address(self.data_directory)
        metadata = self._table.metadata() if self._table else None
        try:
            create_table_with_add_actions(
                uri,
                self._build_delta_schema(),
                additions,
                mode="overwrite" if metadata else "error",
                partition_by=self._partition_columns,
                name=metadata.name if metadata else None,
                description=metadata.description if metadata else None,
                configuration=metadata.configuration if metadata else NO_COLUMN_STATISTICS,
                storage_options=storage_options,
                commit_properties=properties,
            )
        except DeltaError:  # also the type of "table already exists"
            self._check_version()
            raise

    def _check_version(self) -> None:
        if self.reload().state.version != self.state.version:
            raise RetryableError(f"Another writer has committed to {self}. Run the job again.")


def _classify_commit(actions: list[dict[str, Any]]) -> Commit:
    commit_info: dict[str, Any] = next(
        (action["commitInfo"] for action in actions if "commitInfo" in action), {}
    )
    operation = commit_info.get("operation", "a commit")
    if COMMIT_MARKER in commit_info:
        return Commit("scoring", operation)
    files = (action.get("add") or action.get("remove") for action in actions)
    changes_rows = any(file and file.get("dataChange", True) for file in files)
    return Commit("edit" if changes_rows else "maintenance", operation)


def _find_unsupported_features(table: DeltaTable) -> Iterator[str]:
    """Workers write plain Parquet, so nothing evaluates constraints or maps column names."""
    configuration = table.metadata().configuration
    if configuration.get(delta.MAPPING_MODE, "none") != "none":
        yield "column mapping"
    for key in configuration:
        if key.startswith("delta.constraints."):
            yield f"the constraint {key}"
    for field in table.schema().fields:
        for key in field.metadata.keys() & UNSUPPORTED_COLUMN_METADATA:
            yield f"{UNSUPPORTED_COLUMN_METADATA[key]} in column {field.name!r}"
    for feature in sorted({*(table.protocol().writer_features or ())} - SUPPORTED_WRITER_FEATURES):
        yield f"the Delta feature {feature}"


def _enable_ntz_feature(table: DeltaTable, schema: Schema) -> None:
    """A timestamp without a time zone needs a table feature, which is a commit of its own."""
    from deltalake import TableFeatures
    from deltalake.transaction import CommitProperties

    is_enabled = NTZ_FEATURE in (table.protocol().writer_features or ())
    if not is_enabled and re.search(r'[tT]ype": ?"timestamp_ntz"', schema.to_json()):
        table.alter.add_feature(
            TableFeatures.TimestampWithoutTimezone,
            allow_protocol_versions_increase=True,
            commit_properties=CommitProperties(max_commit_retries=0),
        )
