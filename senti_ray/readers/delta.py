"""Reads a snapshot of a Delta table with deltalake."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from senti_ray.errors import InputError, RetryableError
from senti_ray.readers.snapshots import (
    FIELD_ID,
    NO_ROWS,
    STORED_NAMES,
    Snapshot,
    TableFile,
    map_child_fields,
    require_library,
)
from senti_ray.storage.location import Location

if TYPE_CHECKING:
    from deltalake import DeltaTable

LOG = "_delta_log"
MAPPING_MODE = "delta.columnMapping.mode"
SUPPORTED_READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
}
STORAGE_OPTION_NAMES = {  # pyarrow's name: deltalake's name
    "access_key": "aws_access_key_id",
    "secret_key": "aws_secret_access_key",
    "session_token": "aws_session_token",
    "region": "aws_region",
    "account_name": "azure_storage_account_name",
    "account_key": "azure_storage_account_key",
    "sas_token": "azure_storage_sas_key",
}


def is_table(directory: Location) -> bool:
    return (directory / LOG).is_directory()


def address(location: Location) -> tuple[str, dict[str, str]]:
    """Return the URI of `location` and its file system's settings, as deltalake takes them."""
    if location.is_local:
        return f"file://{quote(location.path)}", {}
    [settings] = location.filesystem.__reduce__()[1]
    options = {
        delta_name: settings[arrow_name]
        for arrow_name, delta_name in STORAGE_OPTION_NAMES.items()
        if settings.get(arrow_name)
    }
    if endpoint := settings.get("endpoint_override"):
        endpoint = endpoint if "://" in endpoint else f"{settings['scheme']}://{endpoint}"
        is_http = endpoint.startswith("http://")
        options |= {"aws_endpoint_url": endpoint, "allow_http": str(is_http).lower()}
    return location.scheme + quote(location.path), options


@contextmanager
def convert_delta_errors(location: Location) -> Iterator[None]:
    """Convert deltalake's exceptions to InputError or RetryableError."""
    require_library("deltalake", "delta")
    from deltalake.exceptions import CommitFailedError, DeltaError

    try:
        yield
    except CommitFailedError as error:
        raise RetryableError(f"The commit to {location} failed: {error}") from None
    except DeltaError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"deltalake cannot use the table {location}: {cause}") from None


def open_table(location: Location, version: int | None = None) -> DeltaTable:
    with convert_delta_errors(location):
        from deltalake import DeltaTable

        uri, options = address(location)
        return DeltaTable(uri, version, options)


def read_snapshot(location: Location, version: int | None) -> tuple[Snapshot, list[TableFile]]:
    """Return the snapshot `version` (None for the latest) and its data files, the oldest first.

    Raises:
        InputError: The table uses an unsupported reader feature, or its log cannot be read.
    """
    table = open_table(location, version)
    if unsupported := {*(table.protocol().reader_features or ())} - SUPPORTED_READER_FEATURES:
        raise InputError(f"{location} uses Delta's {min(unsupported)}, which cannot be read.")
    with convert_delta_errors(location):
        mapping_mode = table.metadata().configuration.get(MAPPING_MODE, "none")
        columns = pa.schema(table.schema().to_arrow())
        schema = pa.schema(_annotate_field(column, mapping_mode) for column in columns)
        actions = read_add_actions(table)
        deleted_rows_by_path = _read_deletion_vectors(table, location)
    snapshot = Snapshot(str(location), "Delta", table.version(), location, schema)
    files = []
    for action in actions:
        file = resolve_file_uri(location, action.uri)
        deleted_rows = deleted_rows_by_path.get(file.path, NO_ROWS)
        if len(deleted_rows) != (action.deleted_row_count or 0):
            raise InputError(f"The deletion vector of {file} cannot be read.")
        files.append(TableFile(snapshot, file, action.size, action.partition_values, deleted_rows))
    return snapshot, files


class LiveFile(NamedTuple):
    uri: str
    size: int
    partition_values: dict[str, pa.Scalar]
    deleted_row_count: int | None  # None if the file has no deletion vector


def read_add_actions(table: DeltaTable) -> list[LiveFile]:
    """Return the table's live data files, the oldest first."""
    actions = pa.table(table.get_add_actions())
    names = {"path", "size_bytes", "modification_time", "partition", "deletion_vector"}
    actions = actions.select(list(names.intersection(actions.column_names)))
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    files = []
    for values in zip(*actions.columns, strict=True):
        action = dict(zip(actions.column_names, values, strict=True))
        vector = action["deletion_vector"].as_py() if "deletion_vector" in action else None
        uri, size = action["path"].as_py(), action["size_bytes"].as_py()
        partition_values = dict(action.get("partition", {}))
        files.append(LiveFile(uri, size, partition_values, vector and vector["cardinality"]))
    return files


def resolve_file_uri(table: Location, uri: str) -> Location:
    """Resolve a file's `uri` in the log. A shallow clone has absolute URIs into another table."""
    scheme, is_absolute, path = uri.partition(":/")
    if not is_absolute or "/" in scheme:
        return table / unquote(uri)
    if table.is_local != (scheme == "file"):
        raise InputError(f"{table} has a file in another store, which cannot be read: {uri}.")
    return replace(table, path="/" * table.is_local + unquote(path).lstrip("/"))


def _read_deletion_vectors(table: DeltaTable, location: Location) -> dict[str, np.ndarray]:
    """Return the indexes of each data file's deleted rows, by the file's path."""
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    deleted_rows_by_path = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, selection in zip(batch["filepath"], batch["selection_vector"], strict=True):
            is_live = selection.values.to_numpy(zero_copy_only=False)
            deleted_rows_by_path[resolve_file_uri(location, uri.as_py()).path] = np.flatnonzero(
                ~is_live
            )
    return deleted_rows_by_path


def _annotate_field(field: pa.Field, mapping_mode: str) -> pa.Field:
    """Translate the column mapping of `field` and its children to STORED_NAMES and FIELD_ID."""
    delta_metadata, metadata = field.metadata or {}, {}
    physical_name = delta_metadata.get(b"delta.columnMapping.physicalName")
    if mapping_mode != "none" and physical_name:
        metadata[STORED_NAMES] = json.dumps([physical_name.decode()]).encode()
        if mapping_mode == "id":
            metadata[FIELD_ID] = delta_metadata[b"delta.columnMapping.id"]
    data_type = map_child_fields(field.type, lambda child: _annotate_field(child, mapping_mode))
    return pa.field(field.name, data_type, field.nullable, metadata)
