"""Reads a snapshot of an Iceberg table with pyiceberg and its configured catalogs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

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
    from pyiceberg.catalog import Catalog
    from pyiceberg.manifest import DataFile, ManifestEntry
    from pyiceberg.table import FileScanTask, Table
    from pyiceberg.table.snapshots import Snapshot as IcebergSnapshot

SCHEME = "iceberg://"
# pyiceberg reports the large Arrow types, while Parquet files are read as the small ones.
SMALL_TYPES = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}


def is_table(name: object) -> bool:
    return isinstance(name, str) and name.startswith(SCHEME)


@contextmanager
def convert_iceberg_errors(name: str) -> Iterator[None]:
    """Convert the exceptions of pyiceberg and its catalogs to InputError or RetryableError.

    Each catalog's client library has its own exceptions for transient failures, so only the
    permanent failures can be listed.
    """
    require_library("pyiceberg", "iceberg")
    from pyiceberg import exceptions

    permanent_errors = (
        *(ValueError, TypeError, NotImplementedError, exceptions.NotInstalledError),
        *(exceptions.BadRequestError, exceptions.ForbiddenError, exceptions.UnauthorizedError),
        *(exceptions.NoSuchNamespaceError, exceptions.NoSuchPropertyException),
        *(exceptions.OAuthError, exceptions.ResolveError, exceptions.ValidationError),
    )
    try:
        yield
    except InputError, RetryableError, FileNotFoundError, PermissionError, MemoryError:
        raise
    except exceptions.NoSuchTableError:
        raise InputError(f"{name} does not exist.") from None
    except Exception as error:
        cause = " ".join(str(error).split())
        if isinstance(error, permanent_errors):
            raise InputError(f"pyiceberg cannot use {name}: {cause}") from error
        raise RetryableError(f"The catalog of {name} failed: {cause}") from error


def open_catalog(name: str) -> tuple[Catalog, str]:
    """Return the catalog of the table `name`, and the table's identifier in that catalog."""
    from pyiceberg.catalog import load_catalog

    catalog_name, _, identifier = name.removeprefix(SCHEME).partition("/")
    if not catalog_name or "." not in identifier.strip("."):
        raise InputError(f"{name} must look like {SCHEME}CATALOG/NAMESPACE.TABLE.")
    return load_catalog(catalog_name), identifier


class Store:
    """Resolves a table's file URIs, with the settings and credentials from its catalog."""

    def __init__(self, properties: dict[str, str]) -> None:
        from pyiceberg.io.pyarrow import PyArrowFileIO

        self._io = PyArrowFileIO(properties)

    def locate(self, uri: str) -> Location:
        scheme, host, path = self._io.parse_location(uri, self._io.properties)
        if scheme == "file":
            return Location(path.rstrip("/"))
        return Location(path.rstrip("/"), f"{scheme}://", self._io.fs_by_scheme(scheme, host))


def plan_scan(name: str, table: Table, snapshot: IcebergSnapshot | None) -> list[FileScanTask]:
    """Return each data file of `snapshot` with its delete files, the oldest first.

    Raises:
        InputError: The table `name` has a file that cannot be read.
    """
    from pyiceberg.table import ManifestGroupPlanner

    if not snapshot:
        return []
    sequence_numbers = {}

    def record_entry(entry: ManifestEntry) -> bool:
        _validate_file(name, entry.data_file)
        sequence_numbers[entry.data_file.file_path] = entry.sequence_number or 0
        return True

    planner = ManifestGroupPlanner(table.metadata, table.io)
    tasks = planner.plan_files(reversed(snapshot.manifests(table.io)), record_entry)
    return sorted(tasks, key=lambda task: sequence_numbers[task.file.file_path])


def read_snapshot(name: str, version: int | None) -> tuple[Snapshot, list[TableFile]]:
    """Return the snapshot `version` (None for the latest) and its data files, the oldest first.

    Raises:
        InputError: The table or snapshot does not exist, or uses an unsupported feature.
        RetryableError: The catalog failed.
    """
    with convert_iceberg_errors(name):
        catalog, identifier = open_catalog(name)
        table = catalog.load_table(identifier)
        iceberg_snapshot = table.scan(snapshot_id=version).snapshot()
        if version is not None and not iceberg_snapshot:
            raise InputError(f"Snapshot {version} of {name} has expired.")
        _validate_defaults(name, table)
        store, schema = Store(table.io.properties), _read_schema(table)
        version = iceberg_snapshot.snapshot_id if iceberg_snapshot else None
        snapshot = Snapshot(name, "Iceberg", version, store.locate(table.location()), schema)

        files, read_delete_file = [], cache(partial(_read_delete_file, store))
        for task in plan_scan(name, table, iceberg_snapshot):
            uri, size = task.file.file_path, task.file.file_size_in_bytes
            positions = [read_delete_file(file).get(uri, NO_ROWS) for file in task.delete_files]
            deleted_rows = np.unique(np.concatenate([NO_ROWS, *positions]))
            constants = _get_constants(table, task.file, schema)
            files.append(TableFile(snapshot, store.locate(uri), size, constants, deleted_rows))
    return snapshot, files


def _validate_defaults(name: str, table: Table) -> None:
    schema = table.schema()
    for column in schema.column_names:
        field = schema.find_field(column)
        if field.initial_default is not None and field not in schema.fields:
            raise InputError(f"{name} has a default for the nested {column}, which cannot be read.")


def _validate_file(name: str, file: DataFile) -> None:
    if file.content.name == "EQUALITY_DELETES":
        raise InputError(
            f"{name} has equality deletes, which pyiceberg cannot read. "
            "Compact the table, as with Spark's rewrite_data_files."
        )
    if file.file_format.name not in ("PARQUET", "PUFFIN") or file.key_metadata:
        file_format = "encrypted" if file.key_metadata else file.file_format.name
        raise InputError(f"{name} has {file_format} files, and only plain Parquet can be read.")


def _read_delete_file(store: Store, delete_file: DataFile) -> dict[str, np.ndarray]:
    """Return the indexes of each data file's deleted rows, by the data file's URI."""
    from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
    from pyiceberg.table.puffin import PuffinFile

    content = store.locate(delete_file.file_path).read()
    if delete_file.file_format.name == "PUFFIN":
        return {
            vector.referenced_data_file: vector.to_vector().cast(pa.int64()).to_numpy()
            for vector in deletion_vectors_from_puffin_file(PuffinFile(content))
        }
    deletes = pq.ParquetFile(pa.BufferReader(content)).read(["file_path", "pos"])
    groups = deletes.group_by("file_path").aggregate([("pos", "list")])
    pairs = zip(groups["file_path"], groups["pos_list"], strict=True)
    return {uri.as_py(): positions.values.to_numpy() for uri, positions in pairs}


def _get_constants(table: Table, file: DataFile, schema: pa.Schema) -> dict[str, pa.Scalar]:
    """Return the value for each column that `file` may lack: its partition value or its default."""
    from pyiceberg.transforms import IdentityTransform

    columns = table.schema().fields
    values = {column.field_id: column.initial_default for column in columns}
    for index, partition_field in enumerate(table.specs()[file.spec_id].fields):
        if isinstance(partition_field.transform, IdentityTransform):
            values[partition_field.source_id] = file.partition[index]
    return {
        column.name: pa.scalar(values[column.field_id], schema.field(column.name).type)
        for column in columns
        if values[column.field_id] is not None
    }


def _read_schema(table: Table) -> pa.Schema:
    """Return the schema with STORED_NAMES from the name mapping, for files without field ids."""
    names_by_id, mapped_fields = {}, list(table.name_mapping() or ())
    while mapped_fields:
        mapped_field = mapped_fields.pop()
        names_by_id[mapped_field.field_id] = mapped_field.names
        mapped_fields += mapped_field.fields or ()

    def annotate_field(field: pa.Field) -> pa.Field:
        field_id = field.metadata[FIELD_ID]
        stored_names = json.dumps(names_by_id.get(int(field_id), []))
        data_type = map_child_fields(field.type, annotate_field)
        if isinstance(data_type, pa.BaseExtensionType):
            data_type = data_type.storage_type
        data_type = SMALL_TYPES.get(data_type, data_type)
        metadata = {FIELD_ID: field_id, STORED_NAMES: stored_names}
        return pa.field(field.name, data_type, field.nullable, metadata)

    return pa.schema(map(annotate_field, table.schema().as_arrow()))
