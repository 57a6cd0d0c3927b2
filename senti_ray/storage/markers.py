"""Recognizing scoring output and table directories by the marker files beside their data."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from senti_ray.errors import InputError
from senti_ray.storage.location import Location

MANIFEST_PREFIX = "_manifest-"
MANIFEST_NAME = re.compile(rf"{MANIFEST_PREFIX}(?P<sequence>[0-9]{{6,}})-[0-9a-f]{{16}}\.json")
PARTS_SUFFIX = ".parts"
SCORE_COLUMN = b"predicted_label"
SEARCHED_BYTES = 1 << 20  # at each end of a file
TABLE_FORMATS = {  # by the name of the log directory: the format, and how to read it
    "_delta_log": ("a Delta", "Name that directory itself, and its log is followed."),
    ".hoodie": ("a Hudi", "Export its current rows as Parquet, and name that directory."),
    "metadata": ("an Iceberg", "Name it as iceberg://CATALOG/NAMESPACE.TABLE."),
}
PROBE_THREAD_COUNT = 16


def get_parts_directory(file: Location) -> Location:
    """Return the hidden work directory of a single-file output."""
    return file.parent / f".{file.name}{PARTS_SUFFIX}"


def is_score_file(file: Location) -> bool:
    """Return whether `file` is a single-file output, which other data has not replaced since."""
    if not get_parts_directory(file).exists():
        return False
    with file.open() as stream:
        header = stream.read(SEARCHED_BYTES)
        stream.seek(max(0, stream.size() - SEARCHED_BYTES))
        return SCORE_COLUMN in header or SCORE_COLUMN in stream.read()


def find_score_files(files: Iterable[Location], hidden_paths: set[str]) -> set[Location]:
    """Return those of `files` that are scoring output, given the hidden paths listed with them."""
    output_directories = {
        directory
        for directory, name in map(posixpath.split, hidden_paths)
        if MANIFEST_NAME.fullmatch(name)
    }
    if not output_directories and not any(path.endswith(PARTS_SUFFIX) for path in hidden_paths):
        return set()

    def is_part(file: Location) -> bool:
        roots = (root.path for root in list_partition_roots(file))
        return file.name.startswith("part-") and not output_directories.isdisjoint(roots)

    return {
        file
        for file in files
        if is_part(file) or (get_parts_directory(file).path in hidden_paths and is_score_file(file))
    }


def list_partition_roots(file: Location) -> Iterator[Location]:
    """Yield the parent of `file`, and each ancestor with only key=value directories below it."""
    directory = file.parent
    yield directory
    while "=" in directory.name:
        directory = directory.parent
        yield directory


def check_not_in_table(files: Iterable[Location]) -> None:
    """Raise InputError for a table's Parquet file, since only the log says which rows are live."""
    directories = set[Location]()
    for file in files:
        if file.name.endswith(".parquet"):
            directory = file.parent
            while directory.name and directory not in directories:
                directories.add(directory)
                directory = directory.parent
    # An object store may have thousands of partitions, and each probe is a request.
    roots = sorted((root for root in directories if root.is_local or "=" not in root.name), key=str)
    with ThreadPoolExecutor(PROBE_THREAD_COUNT) as pool:
        apply = map if all(root.is_local for root in roots) else pool.map
        for root, log_name in zip(roots, apply(_find_log_name, roots), strict=True):
            if log_name:
                table_format, advice = TABLE_FORMATS[log_name]
                raise InputError(
                    f"{root} is {table_format} table, whose Parquet files also hold deleted and "
                    f"superseded rows. {advice}"
                )


def _find_log_name(directory: Location) -> str | None:
    with suppress(OSError):  # an input's ancestors may be unreadable
        for name in TABLE_FORMATS:
            log = directory / name
            if log.is_directory() and (name != "metadata" or _has_iceberg_metadata(log)):
                return name
    return None


def _has_iceberg_metadata(directory: Location) -> bool:
    return any(".metadata.json" in name for name in directory.names())
