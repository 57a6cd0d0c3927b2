"""Expanding files, directories, globs, URIs and tables to a list of inputs in a stable order."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from typing import TypeIs

import pyarrow as pa
from pyarrow import fs

from senti_ray.errors import InputError, Message
from senti_ray.readers import delta, iceberg
from senti_ray.readers.memory_tables import Rows, as_table, hash_table, without_views
from senti_ray.readers.snapshots import Snapshot, TableFile
from senti_ray.storage.fingerprints import Fingerprint, InputChangedError, read_ctime
from senti_ray.storage.location import Location, PathLike
from senti_ray.storage.markers import check_not_in_table, find_score_files, is_score_file

Inputs = PathLike | Rows | Sequence[PathLike | Location | Rows]
HIDDEN = re.compile(r"/\.|/~\$|/_(?![^/=]*=)")  # _day=1 is a partition


@dataclass(frozen=True)
class InputItem:
    """One unit of input: a `PlainFile`, a `TableDataFile` or a `MemoryTable`."""

    location: Location
    fingerprint: Fingerprint

    @property
    def name(self) -> str:
        return self.fingerprint.name

    @property
    def size(self) -> int:
        return self.fingerprint.size

    @property
    def version(self) -> tuple[str, int, int]:
        """The name, size and revision, which a training run stores."""
        return self.fingerprint[:3]


@dataclass(frozen=True)
class PlainFile(InputItem):
    """A file that no table log describes, so it may change or disappear at any time."""


@dataclass(frozen=True)
class TableDataFile(InputItem):
    """An immutable file in a snapshot of a Delta or Iceberg table."""

    log_entry: TableFile = field(compare=False)


@dataclass(frozen=True)
class MemoryTable(InputItem):
    """Rows that the caller has passed. Its location is only a label for messages."""

    table: pa.Table = field(compare=False)


def has_inputs(inputs: Inputs | None) -> bool:
    """Return whether there is any input. A DataFrame has no truth value."""
    return bool(inputs) if isinstance(inputs, Sequence) else inputs is not None


def list_inputs(
    inputs: Inputs, output: Location | None = None, pinned: Mapping[str, int | None] | None = None
) -> list[InputItem]:
    """Return each unit of input once, in the order of `inputs`.

    Args:
        inputs: Paths, globs, URIs, table names and tables in memory.
        output: Files that a directory or glob matches within this location are skipped.
        pinned: The snapshot to read for each table, by name. The default is the latest.

    Raises:
        InputError: An input matches no file, overlaps `output`, or is a part of a table.
    """
    files: dict[str, InputItem] = {}
    for position, source in enumerate(_as_sequence(inputs), 1):
        if _is_location(source):
            matches = _list_location(source, output, pinned or {})
        else:
            matches = [_list_memory_table(source, position)]
        for file in matches:
            files.setdefault(file.name, file)
    if not files:
        raise InputError("Name at least one input file.")
    check_not_in_table(file.location for file in files.values() if isinstance(file, PlainFile))
    return list(files.values())


def materialize_inputs(inputs: Inputs) -> Sequence[PathLike | Location | Rows]:
    """Convert rows in memory to Arrow tables, so that the result can be listed repeatedly."""
    return [source if _is_location(source) else as_table(source) for source in _as_sequence(inputs)]


def get_root_directories(inputs: Inputs) -> set[str]:
    """Return the resolved directories that `inputs` name or search, and those of named files."""
    roots = {_split_glob(location)[0].real() for location in _get_plain_locations(inputs)}
    return {str(root if root.is_directory() else root.parent) for root in roots}


def check_listing_unchanged(inputs: Inputs, output: Location, files: Iterable[InputItem]) -> None:
    """Raise InputError if a plain file among `files` has been modified or deleted."""
    versions = {
        file.version
        for location in _get_plain_locations(inputs)
        for file in _list_plain_files(location, output)
    }
    for file in files:
        if isinstance(file, PlainFile) and file.version not in versions:
            raise InputChangedError(file.name)


def get_snapshots(files: Iterable[InputItem]) -> dict[str, Snapshot]:
    """Return the snapshot of each table that `files` come from, by the table's name."""
    snapshots = (file.log_entry.snapshot for file in files if isinstance(file, TableDataFile))
    return {snapshot.table: snapshot for snapshot in snapshots}


def _as_sequence(inputs: Inputs) -> Sequence[PathLike | Location | Rows]:
    return inputs if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]


def _is_location(source: object) -> TypeIs[PathLike | Location]:
    return isinstance(source, str | os.PathLike | Location)


def _get_plain_locations(inputs: Inputs) -> Iterator[Location]:
    for source in _as_sequence(inputs):
        if _is_location(source) and not iceberg.is_table(source):
            location = Location.from_uri(source)
            if not delta.is_table(location):
                yield location


def _list_memory_table(rows: Rows, position: int) -> MemoryTable:
    table = without_views(as_table(rows))
    label = Location(f"table-{position}", "memory://")
    return MemoryTable(label, Fingerprint(str(label), len(table), hash_table(table)), table)


def _list_location(
    source: PathLike | Location, output: Location | None, pinned: Mapping[str, int | None]
) -> Sequence[InputItem]:
    if iceberg.is_table(source):
        return _list_table(*iceberg.read_snapshot(str(source), pinned.get(str(source))), output)
    location = Location.from_uri(source)
    if output and output.holds(location):
        raise InputError(
            Message("The input {} is inside the output. Choose another {output}.", location)
        )
    if location.is_directory() and delta.is_table(location):
        resolved = location.real()
        return _list_table(*delta.read_snapshot(resolved, pinned.get(str(resolved))), output)
    return _list_plain_files(location, output)


def _list_table(
    snapshot: Snapshot, log_entries: list[TableFile], output: Location | None
) -> list[TableDataFile]:
    """A table with no files still has a schema, so its directory represents an empty file."""
    if output and snapshot.location.holds(output):
        raise InputError(f"The output is inside the table {snapshot.table}. Choose another.")
    files = []
    for entry in log_entries or [TableFile(snapshot, snapshot.location, 0)]:
        fingerprint = Fingerprint(str(entry.location.real()), entry.size, entry.revision)
        files.append(TableDataFile(entry.location, fingerprint, entry))
    return files


def _list_plain_files(location: Location, output: Location | None) -> list[PlainFile]:
    info = location.info()
    hidden_paths = set[str]()
    file_infos = [info] if info.is_file else _expand_glob(location, hidden_paths)
    files = list(_build_plain_files(location, file_infos))
    score_files = find_score_files((file.location for file in files), hidden_paths)
    if output:
        files = _exclude_output(files, output)
    # Earlier scoring output is skipped, unless it is all that the input matches.
    files = [file for file in files if file.location not in score_files] or files
    if not files:
        problem = "holds no files" if location.exists() else "does not exist or matches no file"
        raise InputError(f"{location} {problem}.")
    return files


def _exclude_output(files: list[PlainFile], output: Location) -> list[PlainFile]:
    resolved = output.real()
    output_name = str(resolved)
    if any(file.name == output_name for file in files) and not is_score_file(resolved):
        raise InputError(
            Message("The output {} is one of the input's files. Choose another {output}.", output)
        )
    return [file for file in files if not f"{file.name}/".startswith(f"{output_name}/")]


def _build_plain_files(root: Location, file_infos: list[fs.FileInfo]) -> Iterator[PlainFile]:
    """Links are resolved once for each directory, because that is slow on a network disk."""

    @cache
    def scan_directory(directory: str) -> tuple[str, set[str]]:
        with os.scandir(directory) as entries:
            link_names = {entry.name for entry in entries if entry.is_symlink()}
        return os.path.realpath(directory), link_names

    for info in file_infos:
        location = Location(info.path, root.scheme, root.filesystem)
        directory, base_name = os.path.split(info.path)
        if root.is_local and len(file_infos) > 1 and base_name not in scan_directory(directory)[1]:
            name = os.path.join(scan_directory(directory)[0], base_name)
        else:
            name = str(location.real())
        fingerprint = Fingerprint(name, info.size, info.mtime_ns or 0, read_ctime(location))
        yield PlainFile(location, fingerprint)


def _split_glob(location: Location) -> tuple[Location, list[str]]:
    """Return the longest prefix that is not a pattern, and the path components after it."""
    root, pattern = location, list[str]()
    while glob.has_magic(root.path) and not root.exists():
        root, pattern = root.parent, [root.name, *pattern]
    return root, pattern


def _expand_glob(location: Location, hidden_paths: set[str]) -> list[fs.FileInfo]:
    root, pattern = _split_glob(location)
    if not root.is_directory():
        return []
    matches = _find_matches(root, pattern, hidden_paths)
    return sorted(matches, key=lambda info: _get_natural_sort_key(info.path))


def _find_matches(
    directory: Location, pattern: list[str], hidden_paths: set[str]
) -> list[fs.FileInfo]:
    """Return the visible files that match `pattern` or lie below a directory that does.

    The paths that are skipped are added to `hidden_paths`.
    """
    selector = fs.FileSelector(directory.path, recursive=not pattern)
    visible_infos = []
    for info in directory.filesystem.get_file_info(selector):
        if HIDDEN.search(info.path, len(directory.path.rstrip("/"))):
            hidden_paths.add(info.path)
        else:
            visible_infos.append(info)
    if not pattern:
        return [info for info in visible_infos if info.is_file]
    is_recursive = pattern[0] == "**"
    matches = _find_matches(directory, pattern[1:], hidden_paths) if is_recursive else []
    for info in visible_infos:
        if fnmatchcase(info.base_name, pattern[0]):
            if info.type == fs.FileType.Directory:
                remainder = pattern if is_recursive else pattern[1:]
                matches += _find_matches(directory / info.base_name, remainder, hidden_paths)
            elif info.is_file and len(pattern) == 1:
                matches.append(info)
    return matches


def _get_natural_sort_key(path: str) -> tuple[list[str | int], str]:
    """Sort day-2 before day-10."""
    tokens = re.split(r"([0-9]+)", path)
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], path
