"""What every kind of output provides. The methods are listed in the order of their calls."""

from collections.abc import Container
from typing import Any, NamedTuple, Protocol

from senti_ray.storage.location import Location
from senti_ray.writers.manifest import Manifest
from senti_ray.writers.part_files import PartFileWriter
from senti_ray.writers.work_directory import PartFiles, WorkDirectory


class StoredParts(NamedTuple):
    files: PartFiles
    unreadable_cause: str | None = None  # why the output may hold rows that are in none of `files`


class Writer(Protocol):
    """A directory, a single file or a table. Only `begin` and `commit` change anything."""

    location: Location  # as the user named it
    work_directory: WorkDirectory
    table_version: int | None  # when the job started

    def is_complete(self) -> bool:
        """Return whether the last job finished."""
        ...

    def load_manifest(self, overwrite: bool) -> Manifest | None:
        """Return the manifest in force.

        Raises:
            InputError: The output is not senti-ray's, or it was edited and `overwrite` is false.
        """
        ...

    def read_parts(self, manifest: Manifest, verified_paths: Container[str]) -> StoredParts:
        """Return the part files that exist now, with the content of `verified_paths` checked."""
        ...

    def prepare(self, manifest: Manifest) -> PartFileWriter:
        """Return the writer of the part files. Raise InputError if the output cannot hold them."""
        ...

    def begin(self, manifest: Manifest, stored_files: PartFiles, has_work: bool) -> None:
        """Put `manifest` in force, and make `stored_files` readable for the workers."""
        ...

    def commit(self, manifest: Manifest, files: PartFiles, counts: dict[str, Any]) -> None:
        """Make `files` the output's only rows, and delete everything that they supersede."""
        ...
