"""The directory with an output's manifest and parts. Only this module decides what is ours."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import fs

from senti_ray.errors import InputError, Message, RetryableError
from senti_ray.readers.input_metadata import IO_THREAD_COUNT
from senti_ray.storage.fingerprints import Fingerprint, read_ctime
from senti_ray.storage.location import TEMPORARY_SUFFIX, Location
from senti_ray.storage.markers import MANIFEST_NAME
from senti_ray.storage.versioned_json import encode_record, hash_json, read_record, write_record
from senti_ray.writers import migrations
from senti_ray.writers.fence import SUCCESS, Fence
from senti_ray.writers.manifest import (
    MANIFEST_VERSION,
    OVERWRITE_ADVICE,
    RECORD_VERSION,
    Manifest,
    get_manifest_name,
)
from senti_ray.writers.part_metadata import (
    BACKUP_DIRECTORY,
    PartFile,
    PartMetadata,
    read_part_record,
)
from senti_ray.writers.stored_rows import read_stored_rows

CORRUPT_MARKER = re.compile(r"_damaged-[0-9a-f]{16}\.json")
PART_PATH = re.compile(
    rf"(?:{BACKUP_DIRECTORY}/)?(?:[^/]+=[^/]*/)*part-([0-9]{{8}})\.(?:parquet|csv|jsonl)"
)
RESUME_VERIFY_BYTES = 256 << 20

type PartFiles = dict[int, list[PartFile]]  # by part index


class Listing(NamedTuple):
    """Paths are relative to the work directory, and sorted."""

    files: dict[str, fs.FileInfo]
    directories: list[str]


class WorkDirectory:
    """It records the manifests that exist when it is created, to detect concurrent jobs."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.manifest_names = self.list_manifest_names()

    def list_manifest_names(self) -> list[str]:
        return list(filter(MANIFEST_NAME.fullmatch, self.location.names()))

    def list_contents(self) -> Listing:
        selector = fs.FileSelector(self.location.path, allow_not_found=True, recursive=True)
        listing = Listing({}, [])
        for info in sorted(self.location.filesystem.get_file_info(selector), key=lambda i: i.path):
            path = info.path.removeprefix(f"{self.location.path}/")
            if info.is_file:
                listing.files[path] = info
            elif info.type == fs.FileType.Directory:
                listing.directories.append(path)
        return listing

    def list_part_indices(self, part_path: re.Pattern[str]) -> dict[str, int]:
        """Return the part index of each file whose path matches `part_path`, by path."""
        matches = filter(None, map(part_path.fullmatch, self.list_contents().files))
        return {match[0]: int(match[1]) for match in matches}

    def check_ownership(self, part_path: re.Pattern[str]) -> None:
        """Raise InputError unless it is empty, or has a manifest and no other visible files."""
        if self.manifest_names:
            files, directories = self.list_contents()
            paths = [path for path in files if not part_path.fullmatch(path)]
            paths += [path for path in directories if "=" not in posixpath.basename(path)]
            unexpected_paths = [path for path in paths if not re.search(r"(^|/)[._]", path)]
        else:
            names = (name for name in self.location.names() if not name.startswith("."))
            unexpected_paths = [name for name in names if not CORRUPT_MARKER.fullmatch(name)]
        if unexpected_paths:
            raise build_ownership_error(self.location, unexpected_paths[0])

    def read_manifest(self, ignore_corrupt: bool = False) -> Manifest | None:
        """Return the manifest in force, in the current format, or None if there is none.

        Raises:
            InputError: The manifest is corrupt, and `ignore_corrupt` is false.
        """
        try:
            return self._read_latest_manifest() if self.manifest_names else None
        except InputError:
            if ignore_corrupt:
                return None
            raise

    def _read_latest_manifest(self) -> Manifest:
        """A job that is killed as it begins leaves a second manifest.

        Of two with one sequence number, the later belongs to a job that would have withdrawn.
        """

        def get_precedence(name: str) -> tuple[int, int]:
            modified_ns = (self.location / name).info().mtime_ns or 0
            return int(name.split("-")[1]), -modified_ns

        name = max(self.manifest_names, key=get_precedence)
        record = self._read_manifest_record(name)
        if record["format_version"] == MANIFEST_VERSION:
            return Manifest.from_record(record, name)
        if migrations.is_incremental(record):
            records = {name: self._read_manifest_record(name) for name in self.manifest_names}
            if [record["sequence"] for record in records.values()] != list(range(len(records))):
                raise self._build_corruption_error(name)
            record = migrations.merge_incremental_manifests(records, self.read_corrupt_inputs())
        return Manifest.from_record(migrations.upgrade_manifest(record), None)

    def _read_manifest_record(self, name: str) -> dict[str, Any]:
        record = read_record(self.location / name, MANIFEST_VERSION)
        if "sequence" not in record or get_manifest_name(record) != name:
            raise self._build_corruption_error(name)
        return record

    def _build_corruption_error(self, name: str) -> InputError:
        return InputError(Message("{} is corrupt. {}", self.location / name, OVERWRITE_ADVICE))

    def read_corrupt_inputs(self) -> dict[Fingerprint, str]:
        """Return the input files that could not be decoded during scoring, with the reasons."""
        names = filter(CORRUPT_MARKER.fullmatch, self.location.names())
        records = (read_record(self.location / name, RECORD_VERSION) for name in names)
        return {Fingerprint(*record["file"]): record["reason"] for record in records}

    def mark_corrupt_input(self, fingerprint: Fingerprint, reason: str) -> None:
        self.location.create_directory()
        record = {"format_version": RECORD_VERSION, "file": fingerprint, "reason": reason}
        write_record(self.location / f"_damaged-{hash_json(fingerprint)}.json", record)

    def read_part_files(
        self, indices: dict[str, int], manifest: Manifest, verified_paths: Container[str]
    ) -> PartFiles:
        """Read the metadata of part files.

        Args:
            indices: The part index of each file, by path.
            manifest: The manifest in force.
            verified_paths: The files whose whole content is read and checked too.
        """

        def read_file(path: str) -> PartFile:
            location = self.location / path
            read = _read_verified_record if path in verified_paths else read_part_record
            record, metadata = read(location), None
            original_path = path.removeprefix(f"{BACKUP_DIRECTORY}/")
            if record and record["shard"] == indices[path]:
                record = migrations.upgrade_part_record(record, manifest)
                metadata = PartMetadata.from_record(record)
                if path != original_path:
                    metadata = replace(metadata, version=migrations.OUTDATED_VERSION)
            return PartFile(location, posixpath.dirname(original_path), metadata)

        part_files = defaultdict[int, list[PartFile]](list)
        with ThreadPoolExecutor(IO_THREAD_COUNT) as pool:
            for index, file in zip(indices.values(), pool.map(read_file, indices), strict=True):
                part_files[index].append(file)
        return dict(part_files)

    def find_unverified_paths(self) -> set[str]:
        """Return the files that have been modified since `_SUCCESS` was written.

        Without `_SUCCESS`, return the most recently modified ones, up to `RESUME_VERIFY_BYTES`.
        """
        files = self.list_contents().files
        times = {p: read_ctime(self.location / p) or i.mtime_ns or 0 for p, i in files.items()}
        if SUCCESS in files:
            return {path for path in files if times[path] >= (files[SUCCESS].mtime_ns or 0)}
        paths, size = set[str](), 0
        for path in sorted(files, key=times.__getitem__, reverse=True):
            if (size := size + files[path].size) <= RESUME_VERIFY_BYTES:
                paths.add(path)
        return paths

    def begin(self, manifest: Manifest, has_work: bool) -> None:
        """Put `manifest` in force, and fence out earlier jobs.

        Raises:
            RetryableError: A different job has written a manifest since this object was created.
        """
        if not has_work and self.manifest_names == [manifest.stored_name]:
            return
        self.location.create_directory()
        file = self.location / manifest.name
        is_new = not manifest.stored_name and not file.exists()
        if is_new:
            write_record(file, manifest.record, indent=None)  # it may list a million files
        names = set(self.list_manifest_names())
        if manifest.name not in names or not names <= {*self.manifest_names, manifest.name}:
            if is_new:
                file.delete()
            template = (
                "A different job is writing to {}. Let it finish, or choose another {output}."
            )
            raise RetryableError(Message(template, self.location))
        (self.location / SUCCESS).delete()
        for name in sorted(names - {manifest.name}, reverse=True):
            (self.location / name).delete()
        self.delete_temporary_files(self.list_contents().files)
        (self.location / SUCCESS).delete()  # an earlier job may have written it meanwhile

    def delete_temporary_files(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path.endswith(TEMPORARY_SUFFIX):
                (self.location / path).delete()

    def delete_parts_except(self, kept_files: Iterable[PartFile], fence: Fence) -> None:
        """Delete every other part file, and the temporary files."""
        kept_paths = {file.location.path for file in kept_files}
        paths, unused_files = self.list_contents().files, []
        for path in reversed(paths):
            part_path = re.sub(r"\.(part-[^/]*)\.json$", r"\1", path)  # for a sidecar
            if (
                PART_PATH.fullmatch(part_path)
                and (self.location / part_path).path not in kept_paths
            ):
                unused_files.append(self.location / path)
        fence.delete(unused_files)
        self.delete_temporary_files(paths)

    def clean_up(self, bad_files: Container[str], fence: Fence) -> None:
        """Delete empty partitions, and the markers of inputs that are not among `bad_files`."""
        files, directories = self.list_contents()
        for path in filter(CORRUPT_MARKER.fullmatch, files):
            if read_record(self.location / path, RECORD_VERSION)["file"][0] not in bad_files:
                fence.delete([self.location / path])
        used_directories = set(map(posixpath.dirname, files))
        for path in reversed(directories):
            if path in used_directories:
                used_directories.add(posixpath.dirname(path))
            elif "=" in posixpath.basename(path) or path == BACKUP_DIRECTORY:
                (self.location / path).delete_if_empty()

    def write_success(self, counts: dict[str, Any], fence: Fence) -> None:
        record = {"format_version": RECORD_VERSION, **counts}
        fence.write(self.location / SUCCESS, encode_record(record))


def build_ownership_error(output: object, content: str) -> InputError:
    template = (
        "{} holds {}, which is not senti-ray's scoring output. Choose an {output} that is new or "
        "empty."
    )
    return InputError(Message(template, output, content))


def _read_verified_record(part: Location) -> dict[str, Any] | None:
    try:
        content = part.read()
    except FileNotFoundError:
        return None
    try:
        if part.name.endswith(".parquet"):
            read_stored_rows(content, "parquet").validate(full=True)
    except OSError, pa.ArrowException:
        return None
    return read_part_record(part, content)
