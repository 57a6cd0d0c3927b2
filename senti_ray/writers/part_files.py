"""Naming, writing and reading back the files of an output's parts."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from senti_ray.readers.registry import parse_partitions
from senti_ray.schema.scores import LANGUAGE_COLUMN
from senti_ray.storage.location import Location
from senti_ray.storage.versioned_json import hash_json
from senti_ray.writers import stored_rows
from senti_ray.writers.fence import Fence
from senti_ray.writers.manifest import Manifest, encode_schema
from senti_ray.writers.part_formats import (
    LABEL_COLUMN,
    PartFormat,
    count_formulas,
    get_part_format,
    serialize_table,
)
from senti_ray.writers.part_metadata import (
    BACKUP_DIRECTORY,
    PartFile,
    PartMetadata,
    build_sidecar_record,
    get_sidecar,
    read_part_record,
)


@dataclass(frozen=True)
class PartFileWriter:
    directory: Location
    fence: Fence
    format: PartFormat
    exact_csv: bool
    text_columns: tuple[str, ...]
    schema: pa.Schema  # of the scored rows, with the types that the output stores
    partition_columns: tuple[str, ...]
    stores_partition_columns: bool = False  # in the files, and not only in their paths
    has_versioned_names: bool = False  # each version of a part has its own file name

    @classmethod
    def from_manifest(cls, directory: Location, manifest: Manifest) -> PartFileWriter:
        return cls(
            directory,
            Fence(directory / manifest.name),
            get_part_format(manifest.config.format),
            manifest.config.exact_csv,
            manifest.output_schema.columns.text,
            manifest.output_schema.schema,
            manifest.output_schema.partition_columns,
        )

    @cached_property
    def file_schema(self) -> pa.Schema:
        omitted_names = () if self.stores_partition_columns else self.partition_columns
        return pa.schema(field for field in self.schema if field.name not in omitted_names)

    @cached_property
    def schema_id(self) -> str:
        return hash_json(encode_schema(self.file_schema))

    def to_stored_rows(self, rows: pa.Table) -> pa.Table:
        """Convert a table with `file_schema` to the stored form; see `stored_rows`."""
        if self.format == "parquet":
            return rows
        content = serialize_table(rows, self.format, self.text_columns, "", self.exact_csv)
        return stored_rows.read_stored_rows(content, self.format)

    def conform_stored_rows(self, rows: pa.Table, schema_id: str) -> pa.Table:
        """Give `file_schema` to stored rows that were written with the schema `schema_id`."""
        if self.format == "parquet":
            return stored_rows.conform_table(rows, self.file_schema)
        if schema_id == self.schema_id:
            return rows
        empty_rows = self.to_stored_rows(self.file_schema.empty_table())
        return stored_rows.conform_lines(rows, self.format, self.file_schema, empty_rows)

    def write_rows(self, partition: str, rows: pa.Table, metadata: PartMetadata) -> None:
        """Write a table with `file_schema`, and add its counts to `metadata`."""
        counts = self._count_scores(partition, rows)
        if self._escapes_formulas:
            counts["protected_cell_counts"] = count_formulas(rows)
        metadata = replace(metadata, **counts)
        self._write_content(partition, self._serialise(rows, metadata), metadata)

    def write_stored_rows(self, partition: str, rows: pa.Table, metadata: PartMetadata) -> None:
        """Like `write_rows`, for rows in the stored form."""
        if self.format == "parquet":
            self.write_rows(partition, rows, metadata)
            return
        content = stored_rows.join_lines(rows)
        cells = stored_rows.parse_lines(content, self.format, self.file_schema)
        counts = self._count_scores(partition, cells)
        if self._escapes_formulas:
            counts["protected_cell_counts"] = stored_rows.count_escaped_formulas(cells)
        self._write_content(partition, content, replace(metadata, **counts))

    def restore_file(self, rows: pa.Table, metadata: PartMetadata) -> None:
        """Write an unpartitioned part file as it once was, with the schema that it had then."""
        is_parquet = self.format == "parquet"
        content = self._serialise(rows, metadata) if is_parquet else stored_rows.join_lines(rows)
        self._write_content("", content, metadata)

    def back_up_files(self, files: Sequence[PartFile]) -> None:
        """Copy the files whose rows are being scored again, if those rows may change partitions.

        A part's files are replaced one at a time, so a killed job could otherwise leave a row in
        none of them, and its input may be gone before the next run.
        """
        if self.has_versioned_names or {LABEL_COLUMN, LANGUAGE_COLUMN}.isdisjoint(
            self.partition_columns
        ):
            return
        for file in files:
            directory = self.directory / BACKUP_DIRECTORY / file.partition
            if directory.is_local:
                directory.create_directory()
            for source in get_sidecar(file.location), file.location:
                with suppress(FileNotFoundError):
                    self.fence.write(directory / source.name, source.read())

    @property
    def _escapes_formulas(self) -> bool:
        return self.format == "csv" and not self.exact_csv

    def _serialise(self, rows: pa.Table, metadata: PartMetadata) -> pa.Buffer:
        names = set(self.partition_columns) - set(rows.column_names)
        path_fields = [field for field in self.schema if field.name in names]
        footer = json.dumps(metadata.to_record())
        return serialize_table(
            rows, self.format, self.text_columns, footer, self.exact_csv, path_fields
        )

    def _count_scores(self, partition: str, rows: pa.Table) -> dict[str, Any]:
        if LABEL_COLUMN not in rows.column_names:
            label = pa.scalar(parse_partitions(f"/{partition}/")[LABEL_COLUMN], pa.string())
            rows = rows.append_column(LABEL_COLUMN, pa.repeat(label, len(rows)))
        return stored_rows.count_scores(rows)

    def _write_content(self, partition: str, content: pa.Buffer, metadata: PartMetadata) -> None:
        directory = self.directory / partition if partition else self.directory
        suffix = f"-{metadata.version}" if self.has_versioned_names else ""
        file = directory / f"part-{metadata.index:08d}{suffix}.{self.format}"
        if partition and file.is_local:
            directory.create_directory()
        if self.format == "parquet":
            self.fence.write(file, content)
            return
        # The sidecar describes the file at every step, whether it has the old or the new content.
        sidecar, record = get_sidecar(file), build_sidecar_record(content, metadata)
        if file.exists():
            previous_record = read_part_record(file)
            self.fence.write(sidecar, json.dumps(record | {"before": previous_record}).encode())
            self.fence.write(file, content)
            self.fence.write(sidecar, json.dumps(record).encode())
        else:
            self.fence.write(sidecar, json.dumps(record).encode())
            self.fence.write(file, content)
