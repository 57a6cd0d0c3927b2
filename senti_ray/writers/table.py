"""An output that is a Delta or Iceberg table. One commit publishes the parts of a job."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

from senti_ray.errors import InputError, Message
from senti_ray.writers.fence import SUCCESS, Fence
from senti_ray.writers.manifest import OVERWRITE_ADVICE, Manifest
from senti_ray.writers.part_files import PartFileWriter
from senti_ray.writers.part_metadata import select_complete_files
from senti_ray.writers.protocol import StoredParts
from senti_ray.writers.table_log import PART_PATH, TableLog
from senti_ray.writers.work_directory import PartFiles, WorkDirectory, build_ownership_error


class TableWriter:
    """Implements `Writer`. Each version of a part has its own name, for the table's history."""

    def __init__(self, log: TableLog) -> None:
        self.log = log
        self.location = log.data_directory
        self.work_directory = WorkDirectory(log.data_directory)
        self.table_version = log.state.version

    def __str__(self) -> str:
        return str(self.log)

    def is_complete(self) -> bool:
        return (self.location / SUCCESS).exists()

    def load_manifest(self, overwrite: bool) -> Manifest | None:
        state = self.log.state
        if state.version is None:
            self.work_directory.check_ownership(PART_PATH)
        if state.paths and not (state.is_scoring_output or self.work_directory.manifest_names):
            raise build_ownership_error(self, "other rows")
        if state.external_change and not overwrite:
            raise InputError(Message("{} {}", state.external_change, OVERWRITE_ADVICE))
        return self.work_directory.read_manifest(ignore_corrupt=overwrite)

    def read_parts(self, manifest: Manifest, verified_paths: Container[str]) -> StoredParts:
        """Other versions of a part are read only if the manifest's version is incomplete."""
        directory, state = self.work_directory, self.log.state
        indices = directory.list_part_indices(PART_PATH)
        indices = {path: index for path, index in indices.items() if index in manifest.parts}
        current = {p: i for p, i in indices.items() if manifest.parts[i].version in p[-25:]}
        files = directory.read_part_files(current, manifest, verified_paths)
        complete_indices = {
            index
            for index, part_files in files.items()
            if select_complete_files(part_files, manifest.parts[index].version)
        }
        others = {path: index for path, index in indices.items() if index not in complete_indices}
        files |= directory.read_part_files(others, manifest, verified_paths)
        live_paths = {(self.location / path).path for path in state.paths}
        for part_files in files.values():
            part_files[:] = (f._replace(is_live=f.location.path in live_paths) for f in part_files)
        cause = f"{self} has been compacted" if state.is_compacted else None
        return StoredParts(files, cause)

    def prepare(self, manifest: Manifest) -> PartFileWriter:
        writer = PartFileWriter.from_manifest(self.location, manifest)
        schema = self.log.prepare(writer.schema, writer.partition_columns)
        return replace(
            writer,
            schema=schema,
            stores_partition_columns=self.log.stores_partition_columns,
            has_versioned_names=True,
        )

    def begin(self, manifest: Manifest, stored_files: PartFiles, has_work: bool) -> None:
        versions = {part.version for part in manifest.parts.values()}
        matches = filter(None, map(PART_PATH.fullmatch, self.log.state.paths))
        # A schema change of ours gives every part a new version.
        if self.log.has_schema_change and any(match[2] in versions for match in matches):
            template = "Another writer has changed the columns of {}. {}"
            raise InputError(Message(template, self, OVERWRITE_ADVICE))
        self.log.create()
        self.work_directory.begin(manifest, has_work)

    def commit(self, manifest: Manifest, files: PartFiles, counts: dict[str, Any]) -> None:
        directory, fence = self.work_directory, Fence(self.location / manifest.name)
        row_counts = {
            file.location.path.removeprefix(f"{self.location.path}/"): file.metadata.row_count
            for part_files in files.values()
            for file in part_files
            if file.metadata
        }
        fence.check()
        self.log.commit(row_counts)
        paths = directory.list_contents().files
        other_paths = [p for p in paths if PART_PATH.fullmatch(p) and p not in row_counts]
        orphans = sorted(self.log.find_unreferenced(other_paths))
        fence.delete([self.location / path for path in orphans])
        directory.delete_temporary_files(paths)
        directory.clean_up(counts["bad_files"], fence)
        directory.write_success(counts, fence)
