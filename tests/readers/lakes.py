"""Delta and Iceberg test tables, and the commits that their Python libraries cannot make."""

import json
import struct
import uuid
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake
from pyiceberg import catalog
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestWriterV2,
)
from pyiceberg.table.snapshots import Operation, Summary
from pyiceberg.utils.config import Config
from pyroaring import BitMap64


def create_catalog(directory, monkeypatch):
    """Create the catalog `lake`, configured through environment variables."""
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{directory}/catalog.db")
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__WAREHOUSE", f"file://{directory}/warehouse")
    monkeypatch.setattr(catalog, "_ENV_CONFIG", Config())
    lake = catalog.load_catalog("lake")
    lake.create_namespace("db")
    return lake


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


def append_delta(directory, frame, **options):
    write_deltalake(directory, arrow(frame), mode="append", **options)
    return directory


def commit_delta(directory, *actions):
    log = directory / f"_delta_log/{DeltaTable(directory).version() + 1:020d}.json"
    log.write_text("\n".join(map(json.dumps, actions)))


def read_delta_actions(directory, action_type):
    lines = [log.read_text().splitlines() for log in sorted(directory.glob("_delta_log/*.json"))]
    return [
        action[action_type]
        for log in lines
        for action in map(json.loads, log)
        if action_type in action
    ]


def delete_by_vector(directory, row_indexes):
    """Delete `row_indexes` of the table's newest file with a deletion vector."""
    add_action = read_delta_actions(directory, "add")[-1]
    bitmap = struct.pack("<I", 1681511377) + BitMap64(row_indexes).serialize()
    file = directory / f"deletion_vector_{uuid.uuid4()}.bin"
    size, checksum = struct.pack(">I", len(bitmap)), struct.pack(">I", zlib.crc32(bitmap))
    file.write_bytes(b"\1" + size + bitmap + checksum)
    vector = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(row_indexes)}
    commit_delta(
        directory, {"remove": add_action}, {"add": add_action | {"deletionVector": vector}}
    )


class DeleteManifest(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}


def delete_by_position(table, row_indexes, content=DataFileContent.POSITION_DELETES):
    """Delete `row_indexes` of the table's newest file with a delete file."""
    data = next(iter(table.scan().plan_files())).file
    path = f"{table.location()}/data/{uuid.uuid4()}-deletes.parquet"
    rows = pa.table({"file_path": [data.file_path] * len(row_indexes), "pos": row_indexes})
    pq.write_table(rows, path.removeprefix("file://"))
    deletes = DataFile.from_args(
        content=content,
        file_path=path,
        file_format=FileFormat.PARQUET,
        partition=data.partition,
        record_count=len(row_indexes),
        file_size_in_bytes=len(table.io.new_input(path)),
    )
    deletes.spec_id = data.spec_id
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.new_manifest_writer = lambda spec: DeleteManifest(
            spec, table.schema(), append.new_manifest_output(), append.snapshot_id, "null"
        )
        append.append_data_file(deletes)


def compact_iceberg(table):
    """Rewrite the data files in a `replace` snapshot, as Spark's rewrite_data_files does."""
    rows, tasks = table.scan().to_arrow(), list(table.scan().plan_files())
    with table.transaction() as transaction, transaction.update_snapshot().overwrite() as snapshot:
        for task in tasks:
            snapshot.delete_data_file(task.file)
        for file in _dataframe_to_data_files(table.metadata, rows, table.io):
            snapshot.append_data_file(file)
        # pyiceberg cannot compute the summary of a `replace` snapshot.
        snapshot._summary = lambda properties: Summary(Operation.REPLACE)
