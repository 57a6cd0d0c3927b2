"""An output that is a directory of parts, with `_SUCCESS` once it is complete."""

from collections.abc import Container
from itertools import chain
from typing import Any

from senti_ray.errors import InputError, Message
from senti_ray.storage.location import Location
from senti_ray.writers.fence import SUCCESS
from senti_ray.writers.manifest import OVERWRITE_ADVICE, Manifest
from senti_ray.writers.part_files import PartFileWriter
from senti_ray.writers.protocol import StoredParts
from senti_ray.writers.work_directory import PART_PATH, PartFiles, WorkDirectory


class DirectoryWriter:
    """Implements `Writer`."""

    table_version: int | None = None

    def __init__(self, location: Location) -> None:
        self.location = location
        self.work_directory = WorkDirectory(location)

    def __str__(self) -> str:
        return str(self.location)

    def is_complete(self) -> bool:
        return (self.location / SUCCESS).exists()

    def load_manifest(self, overwrite: bool) -> Manifest | None:
        directory = self.work_directory
        directory.check_ownership(PART_PATH)
        manifest = directory.read_manifest(ignore_corrupt=overwrite)
        if manifest and not overwrite and len(directory.manifest_names) == 1 and self.is_complete():
            last_index = max(manifest.parts)
            for path, index in directory.list_part_indices(PART_PATH).items():
                if index > last_index:
                    template = "{} belongs to no job here. {}"
                    raise InputError(Message(template, self.location / path, OVERWRITE_ADVICE))
        return manifest

    def read_parts(self, manifest: Manifest, verified_paths: Container[str]) -> StoredParts:
        indices = self.work_directory.list_part_indices(PART_PATH)
        return StoredParts(self.work_directory.read_part_files(indices, manifest, verified_paths))

    def prepare(self, manifest: Manifest) -> PartFileWriter:
        return PartFileWriter.from_manifest(self.location, manifest)

    def begin(self, manifest: Manifest, stored_files: PartFiles, has_work: bool) -> None:
        self.work_directory.begin(manifest, has_work)

    def commit(self, manifest: Manifest, files: PartFiles, counts: dict[str, Any]) -> None:
        fence = self.prepare(manifest).fence
        self.work_directory.delete_parts_except(chain.from_iterable(files.values()), fence)
        self.work_directory.clean_up(counts["bad_files"], fence)
        self.work_directory.write_success(counts, fence)
