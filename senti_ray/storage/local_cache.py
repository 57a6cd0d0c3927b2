"""Copies of remote directories on this machine's temporary disk, which its processes share."""

import fcntl
import shutil
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from senti_ray.storage.location import Location
from senti_ray.storage.versioned_json import hash_json

PREFIX = "senti-ray-copy-"
ABANDONED_SECONDS = 24 * 3600  # a killed job leaves its copy, for the rerun
DOWNLOAD_THREAD_COUNT = 8
mapped_copy_names = set[str]()  # the names of the copies that this process has mapped


def map_files(files: Sequence[Location], version: str) -> list[pa.Buffer]:
    """Memory-map files of one directory, downloading them if they are remote.

    `version` must change whenever they do. A process maps each version once.
    """
    name = hash_json([str(files[0].parent), version])
    if not files[0].is_local:
        mapped_copy_names.add(name)
    return _map_files(tuple(files), name)


@lru_cache(maxsize=16)  # the roles of a few corpora, as a sweep has
def _map_files(files: tuple[Location, ...], name: str) -> list[pa.Buffer]:
    if files[0].is_local:
        return [_map_file(file.path) for file in files]
    copy = _get_cache_directory(name)
    _delete_abandoned_copies(copy)
    copy.mkdir(mode=0o700, exist_ok=True)
    copy.touch()

    def download_and_map(file: Location) -> pa.Buffer:
        target, partial = copy / file.name, copy / f"{file.name}.partial"
        if not target.exists():
            fs.copy_files(file.path, str(partial), source_filesystem=file.filesystem)
            partial.rename(target)
        return _map_file(str(target))

    with (copy / "lock").open("w") as lock, ThreadPoolExecutor(DOWNLOAD_THREAD_COUNT) as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)  # one process downloads, and the others wait for it
        return list(pool.map(download_and_map, files))


def _map_file(path: str) -> pa.Buffer:
    with pa.memory_map(path) as file:
        return file.read_buffer()


def release() -> None:
    """Unmap the files of this process, and delete its copies."""
    _map_files.cache_clear()
    delete_copies(mapped_copy_names)


def delete_copies(names: Iterable[str]) -> None:
    """Delete these copies. What a process has mapped stays readable to it."""
    for name in list(names):
        shutil.rmtree(_get_cache_directory(name), ignore_errors=True)
        mapped_copy_names.discard(name)


def _get_cache_directory(name: str) -> Path:
    return Path(tempfile.gettempdir(), PREFIX + name)


def _delete_abandoned_copies(current_copy: Path) -> None:
    for copy in set(current_copy.parent.glob(f"{PREFIX}*")) - {current_copy}:
        with suppress(OSError):  # another user's, or deleted meanwhile
            if copy.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                shutil.rmtree(copy)
