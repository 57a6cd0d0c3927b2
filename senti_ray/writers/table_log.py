"""The interface between scoring output and the transaction log of a Delta or Iceberg table."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import pyarrow as pa

from senti_ray.errors import RetryableError
from senti_ray.readers.registry import parse_partitions
from senti_ray.storage.location import Location
from senti_ray.writers.table_schema import convert_schema

COMMIT_MARKER = "senti-ray"  # a key in the metadata of each commit that senti-ray makes
FILE_SET_DIGEST_KEY = "senti-ray.files"
PART_PATH = re.compile(r"(?:[^/]+=[^/]*/)*part-([0-9]{8})-([0-9a-f]{16})\.parquet")


class Commit(NamedTuple):
    """One entry of a table's history. A maintenance commit, such as compaction, changes no row."""

    category: Literal["scoring", "maintenance", "edit"]
    operation: str


class DataFile(NamedTuple):
    path: str  # relative to TableLog.data_directory
    size: int
    row_count: int
    partition_values: dict[str, str | None]


@dataclass(frozen=True)
class TableState:
    """One version of an output table. Paths are relative to `TableLog.data_directory`."""

    version: int | None = None  # None if there is no table, or it has no snapshot
    paths: frozenset[str] = frozenset()  # of the live data files
    paths_with_deletes: frozenset[str] = frozenset()  # deletion vectors or position deletes
    is_scoring_output: bool = False
    external_change: str | None = None  # a sentence that says how another writer changed the rows

    @property
    def is_compacted(self) -> bool:
        """Whether the table has live files that are not parts."""
        return not all(map(PART_PATH.fullmatch, self.paths))


class TableLog(ABC):
    """Reads one version of a table, and commits the next. Call `prepare`, `create`, `commit`."""

    format_name: ClassVar[str]
    stores_partition_columns: ClassVar[bool]  # in the data files, and not only in their paths
    delete_file_term: ClassVar[str]

    data_directory: Location
    state: TableState
    has_schema_change: bool  # set by `prepare`: the table has other columns or partition columns

    def prepare(self, schema: pa.Schema, partition_columns: Sequence[str]) -> pa.Schema:
        """Return the schema with which to write data files for rows of `schema`. Write nothing.

        Raises:
            InputError: The table uses an unsupported feature, or cannot store a column.
        """
        self._schema = convert_schema(schema, partition_columns, self.format_name)
        self._partition_columns = list(partition_columns)
        return self._stage_schema()

    def commit(self, row_counts: Mapping[str, int]) -> None:
        """Make the files in `row_counts` the table's only live files, atomically.

        Args:
            row_counts: The number of rows in each file, by path.

        Raises:
            RetryableError: Another writer has committed other files since `state` was read.
        """
        paths = frozenset(row_counts)
        unchanged_paths = paths & self.state.paths
        if unchanged_paths & self.state.paths_with_deletes:
            raise ValueError(f"A file of {self} that has {self.delete_file_term} cannot stay live.")
        if unchanged_paths and self.has_schema_change:
            raise ValueError(f"A schema change of {self} must replace every data file.")
        if paths == self.state.paths and not self.has_schema_change:
            return
        added_files = [
            DataFile(
                path, (self.data_directory / path).info().size, count, parse_partitions(f"/{path}")
            )
            for path, count in row_counts.items()
            if path not in unchanged_paths
        ]
        if any(file.size is None for file in added_files):
            raise RetryableError(f"A concurrent job has deleted parts of {self}. Run it again.")
        try:
            self._commit_files(added_files, self.state.paths - paths, hash_paths(paths))
        except RetryableError:
            # An identical job has committed first, or only the response to our commit was lost.
            latest_state = self.reload().state
            if latest_state.paths != paths or latest_state.external_change:
                raise

    def find_unreferenced(self, paths: Collection[str]) -> set[str]:
        """Return those of `paths` that no version in the table's current history references."""
        unreferenced_paths = set(paths)
        if unreferenced_paths:
            unreferenced_paths.difference_update(self.reload()._list_referenced_paths())
        return unreferenced_paths

    @abstractmethod
    def create(self) -> None:
        """Reserve `data_directory` for the table. Call it before the first write there."""

    @abstractmethod
    def reload(self) -> TableLog:
        """Return the log at the table's latest version."""

    @abstractmethod
    def _stage_schema(self) -> pa.Schema:
        """Validate the table, set `has_schema_change`, and return the data files' schema."""

    @abstractmethod
    def _commit_files(
        self, added_files: list[DataFile], removed_paths: frozenset[str], digest: int
    ) -> None:
        """Commit on top of `state.version` with no retry, since a retried append doubles rows."""

    @abstractmethod
    def _list_referenced_paths(self) -> Iterable[str]: ...

    def _get_relative_path(self, file: Location) -> str:
        """A file outside `data_directory` keeps its complete path."""
        return file.path.removeprefix(f"{self.data_directory.path}/")

    def _build_state(
        self,
        version: int,
        paths: frozenset[str],
        paths_with_deletes: frozenset[str],
        committed_digest: int | None,
        history: Iterable[Commit],
    ) -> TableState:
        """Determine whether the table still has the rows of senti-ray's last commit.

        `committed_digest` is `hash_paths` of the files in that commit. Unlike `history`, which
        starts with the newest commit, it survives log clean-up. Earlier releases omit it.
        """
        is_scoring_output, change = committed_digest is not None, None
        if committed_digest != hash_paths(paths):
            is_scoring_commit_found, edit = _find_last_edit(history)
            is_scoring_output |= is_scoring_commit_found
            has_only_parts = committed_digest is None and all(map(PART_PATH.fullmatch, paths))
            if is_scoring_output and edit:
                change = f"Another writer has changed the rows of {self} ({edit.operation})."
            elif not is_scoring_commit_found and not has_only_parts:
                change = (
                    f"Another writer has replaced files of {self}, and after log clean-up or "
                    "snapshot expiry its history does not show whether that was only a compaction."
                )
        if paths_with_deletes:
            change = f"Another writer has deleted rows of {self} with {self.delete_file_term}."
        return TableState(version, paths, paths_with_deletes, is_scoring_output, change)


def hash_paths(paths: Iterable[str]) -> int:
    """Return a 56-bit digest of a set of paths, which fits a Delta transaction version."""
    return int.from_bytes(hashlib.sha256("\n".join(sorted(paths)).encode()).digest()[:7])


def _find_last_edit(history: Iterable[Commit]) -> tuple[bool, Commit | None]:
    """Return whether `history` has a scoring commit, and the newest edit after that commit."""
    last_edit = None
    for commit in history:
        if commit.category == "scoring":
            return True, last_edit
        if commit.category == "edit":
            last_edit = last_edit or commit
    return False, last_edit
