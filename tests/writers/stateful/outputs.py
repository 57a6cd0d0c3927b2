"""Each kind of output, read as a user would read it: with no senti-ray code."""

import csv
import datetime
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from tests.readers import lakes

SERIAL_NUMBER = re.compile(r"serial[0-9]{6}")


def read_rows(path):
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).read().to_pylist()
    with path.open(newline="") as lines:
        return list(csv.DictReader(lines) if path.suffix == ".csv" else map(json.loads, lines))


def search_disk(directory, pattern=SERIAL_NUMBER):
    """Return the matches of `pattern` in all files below `directory`, with Parquet decoded."""
    matches = set()
    for path in filter(lambda path: path.is_file(), directory.rglob("*")):
        content = path.read_bytes()
        matches.update(pattern.findall(content.decode(errors="ignore")))
        if content.endswith(b"PAR1"):
            matches.update(pattern.findall(str(pq.ParquetFile(path).read().to_pydict())))
    return matches


class DirectoryOutput:
    is_table = False

    def __init__(self, root, monkeypatch, **options):
        self.name, self.options = root / "scores", options

    def list_parts(self):
        return sorted(self.name.rglob("part-*"))

    def is_complete(self):
        return (self.name / "_SUCCESS").exists()

    def read_part(self, path):
        directories = path.relative_to(self.name).parent.parts
        partition_values = dict(name.split("=") for name in directories)
        return [row | partition_values for row in read_rows(path)]

    def read(self):
        parts = self.list_parts()
        if parts[0].suffix == ".parquet":
            assert len({pq.read_schema(path).remove_metadata() for path in parts}) == 1
        rows = [row for path in parts for row in self.read_part(path)]
        assert len({tuple(row) for row in rows}) == 1, "parts have different columns"
        assert json.loads((self.name / "_SUCCESS").read_text())["rows"] == len(rows)
        return rows


class SingleFileOutput:
    is_table = False

    def __init__(self, root, monkeypatch, suffix):
        self.name, self.options = root / f"scores{suffix}", {}

    def is_complete(self):
        return self.name.exists()

    def read(self):
        return read_rows(self.name)


class DeltaOutput:
    is_table = True

    def __init__(self, root, monkeypatch, **options):
        self.name, self.options = root / "scores", {"format": "delta", **options}

    def is_complete(self):
        return DeltaTable.is_deltatable(str(self.name))

    def read(self):
        return pa.table(DeltaTable(self.name).scan()).to_pylist()

    def compact(self):
        DeltaTable(self.name).optimize.compact()

    def delete_history(self):
        DeltaTable(self.name).vacuum(0, dry_run=False, enforce_retention_duration=False)


class IcebergOutput:
    is_table = True

    def __init__(self, root, monkeypatch, **options):
        self.name, self.options = "iceberg://lake/db.scores", options
        self.catalog, self._root = lakes.create_catalog(root, monkeypatch), root

    def load_table(self):
        return self.catalog.load_table("db.scores")

    def is_complete(self):
        return self.catalog.table_exists("db.scores") and bool(self.load_table().snapshots())

    def read(self):
        return self.load_table().scan().to_arrow().to_pylist()

    def compact(self):
        lakes.compact_iceberg(self.load_table())

    def delete_history(self):
        now = datetime.datetime.now(datetime.UTC)
        self.load_table().maintenance.expire_snapshots().older_than(now).commit()
        # Unlike pyiceberg's, Spark's expire_snapshots deletes the files of an earlier compaction.
        live_uris = {task.file.file_path for task in self.load_table().scan().plan_files()}
        for path in self._root.rglob("00000-*.parquet"):
            if f"file://{path}" not in live_uris:
                path.unlink()
