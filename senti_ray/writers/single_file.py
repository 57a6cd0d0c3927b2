"""An output that is one file. Its parts are written to a hidden work directory, and then joined.

The receipt in that directory has the size and digest of the file, or of both files while one
replaces the other, and the metadata of its parts. To change the file, it is split into them again.
"""

import hashlib
import io
import os
import stat
from collections.abc import Container, Iterator
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.readers.batches import slice_batches
from senti_ray.readers.protocol import RowRange
from senti_ray.storage.location import Location, TemporaryFileDeletedError
from senti_ray.storage.markers import get_parts_directory
from senti_ray.storage.versioned_json import encode_record, read_record
from senti_ray.writers import migrations
from senti_ray.writers.fence import StaleStateError
from senti_ray.writers.manifest import RECORD_VERSION, Manifest
from senti_ray.writers.part_files import PartFileWriter
from senti_ray.writers.part_formats import PartFormat, join_parts
from senti_ray.writers.part_metadata import PartFile, PartMetadata
from senti_ray.writers.protocol import StoredParts
from senti_ray.writers.stored_rows import read_stored_rows
from senti_ray.writers.work_directory import PART_PATH, PartFiles, WorkDirectory

RECEIPT = "_joined.json"
GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


class SingleFileWriter:
    """Implements `Writer`."""

    table_version: int | None = None

    def __init__(self, location: Location) -> None:
        self.location = location
        self.file = location.real()
        self.work_directory = WorkDirectory(get_parts_directory(self.file))
        self._receipt_file = self.work_directory.location / RECEIPT
        self._receipt = self._read_receipt()
        self._digest: str | None = None  # of the file as `load_manifest` accepted it

    def __str__(self) -> str:
        return str(self.location)

    def _read_receipt(self) -> dict[str, Any]:
        try:
            return read_record(self._receipt_file, RECORD_VERSION)
        except FileNotFoundError:
            return {"sizes": [], "digests": [], "manifests": []}

    def _check_receipt_unchanged(self) -> None:
        if self._read_receipt() != self._receipt:
            raise StaleStateError(f"A concurrent job has replaced {self}. Run the command again.")

    @property
    def _is_joined(self) -> bool:
        return len(self._receipt["sizes"]) == 1

    def is_complete(self) -> bool:
        is_current = self._receipt["manifests"] == self.work_directory.manifest_names
        return self._is_joined and (is_current or not self.file.exists())

    def load_manifest(self, overwrite: bool) -> Manifest | None:
        self._digest = self._compute_digest()
        if not self._digest and self._is_joined:  # deleting the file frees its name
            return None
        if self._digest and not overwrite and not self._is_ours(self._digest, self._receipt):
            self._check_receipt_unchanged()
            raise self._build_replacement_error()
        return self.work_directory.read_manifest(ignore_corrupt=overwrite)

    def _compute_digest(self) -> str | None:
        if not self.file.exists():
            return None
        with self.file.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def _is_ours(self, digest: str, receipt: dict[str, Any]) -> bool:
        if "digests" in receipt:
            return digest in receipt["digests"]
        info = self.file.info()  # the earliest receipts have no digests
        return info.size in receipt["sizes"] and info.mtime_ns <= self._receipt_file.info().mtime_ns

    def _build_replacement_error(self) -> InputError:
        has_receipt = self._receipt_file.exists()
        cause = "has changed since it was scored" if has_receipt else "is no earlier output"
        template = "{} exists, and {}. Choose another {output}, or add {}."
        return InputError(Message(template, self.file, cause, Parameter("overwrite", True)))

    def read_parts(self, manifest: Manifest, verified_paths: Container[str]) -> StoredParts:
        directory = self.work_directory
        indices = directory.list_part_indices(PART_PATH)
        files = directory.read_part_files(indices, manifest, verified_paths)
        self._check_receipt_unchanged()
        joined_parts = self._get_joined_parts(manifest)
        for metadata in joined_parts:
            index = metadata.index
            versions = {file.metadata.version for file in files.get(index, ()) if file.metadata}
            is_current = (
                index in manifest.parts and manifest.parts[index].version == metadata.version
            )
            if is_current or not versions:
                location = directory.location / f"part-{index:08d}.{manifest.config.format}"
                files[index] = [PartFile(location, "", metadata, container=self.file)]
        is_unreadable = self._receipt["sizes"] and not joined_parts
        cause = f"{self} cannot be split into its parts" if is_unreadable else None
        return StoredParts(files, cause)

    def _get_joined_parts(self, manifest: Manifest) -> list[PartMetadata]:
        """The receipt's parts are those of the last file that it lists."""
        if not self._digest or not self._is_ours(self._digest, self._receipt):
            return []
        if self._digest != self._receipt.get("digests", [self._digest])[-1]:
            return []
        records = migrations.get_joined_part_records(self._receipt, manifest)
        return [
            PartMetadata.from_record(migrations.upgrade_part_record(record, manifest))
            for record in records
        ]

    def prepare(self, manifest: Manifest) -> PartFileWriter:
        if manifest.output_schema.partition_columns:
            template = "{partition_by} needs an {output} that is a directory or a table."
            raise InputError(Message(template))
        return PartFileWriter.from_manifest(self.work_directory.location, manifest)

    def begin(self, manifest: Manifest, stored_files: PartFiles, has_work: bool) -> None:
        directory, writer = self.work_directory, self.prepare(manifest)
        is_local_file = self.file.is_local and self._digest
        if is_local_file and not os.stat(self.file.path).st_mode & GROUP_AND_OTHERS:
            directory.location.create_directory()
            os.chmod(directory.location.path, stat.S_IRWXU)
        directory.begin(manifest, has_work)
        self.file.delete_temporary_files()
        if not self._digest and self._is_joined:
            writer.fence.delete([self._receipt_file])
            self._receipt = self._read_receipt()
        joined_parts = self._get_joined_parts(manifest) if stored_files else []
        if joined_parts and (has_work or [p.index for p in joined_parts] != list(manifest.parts)):
            tables = self._split_file(joined_parts, writer.format)
            for metadata, rows in zip(joined_parts, tables, strict=True):
                if metadata.index in manifest.parts and stored_files[metadata.index][0].container:
                    writer.restore_file(rows, metadata)

    def _split_file(self, parts: list[PartMetadata], part_format: PartFormat) -> Iterator[pa.Table]:
        """Yield the rows of each part in their stored form."""
        bounds = pairwise([0, *accumulate(metadata.row_count for metadata in parts)])
        ranges = [RowRange(start, stop, stop - start, 0, False) for start, stop in bounds]
        with pa.memory_map(self.file.path) if self.file.is_local else self.file.open() as stream:
            self._check_receipt_unchanged()
            if part_format != "parquet":
                lines = read_stored_rows(stream.read_buffer(), part_format)
                yield from (lines[row_range.start : row_range.stop] for row_range in ranges)
                return
            reader = pq.ParquetFile(stream)
            tables = slice_batches(reader.iter_batches(), 0, [r for r in ranges if r.rows])
            for row_range in ranges:
                yield next(tables) if row_range.rows else reader.schema_arrow.empty_table()

    def commit(self, manifest: Manifest, files: PartFiles, counts: dict[str, Any]) -> None:
        writer = self.prepare(manifest)
        parts = [part for [part] in files.values()]
        metadata = [part.metadata for part in parts if part.metadata]
        receipt = {
            "format_version": RECORD_VERSION,
            "manifests": [manifest.name],
            "counts": counts,
            "parts": [entry.to_record() for entry in metadata],
        }
        if metadata == self._get_joined_parts(manifest) and all(part.container for part in parts):
            size, digest = self.file.info().size, self._digest
        else:
            try:
                size, digest = self._join_parts(parts, writer, receipt)
            except FileNotFoundError, TemporaryFileDeletedError:
                raise StaleStateError(f"A concurrent job is writing {self}. Run again.") from None
        receipt |= {"sizes": [size], "digests": [digest]}
        writer.fence.write(self._receipt_file, encode_record(receipt, indent=None))
        self.work_directory.delete_parts_except([], writer.fence)
        self.work_directory.clean_up(counts["bad_files"], writer.fence)

    def _join_parts(
        self, parts: list[PartFile], writer: PartFileWriter, receipt: dict[str, Any]
    ) -> tuple[int, str]:
        """Replace the file, and return its size and digest."""
        with self.file.writing() as sink:
            stream = _HashingStream(sink)
            read_directory = (part.location.read() for part in parts)
            join_parts(read_directory, writer.format, writer.text_columns, stream)
            size, digest = sink.tell(), stream.digest.hexdigest()
            old_digest = self._compute_digest()
            writer.fence.check()
            is_replaceable = old_digest in (None, self._digest, digest)
            if not is_replaceable and old_digest not in self._read_receipt().get("digests", ()):
                raise self._build_replacement_error()  # it was edited during the job
            # If the job is killed here, the file is the old one or the new one, and both are ours.
            both = {"sizes": [self.file.info().size, size], "digests": [old_digest, digest]}
            writer.fence.write(self._receipt_file, encode_record(receipt | both, indent=None))
        return size, digest


class _HashingStream(io.RawIOBase):
    def __init__(self, sink: pa.NativeFile) -> None:
        self.sink = sink
        self.digest = hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.digest.update(data)
        return self.sink.write(data)
