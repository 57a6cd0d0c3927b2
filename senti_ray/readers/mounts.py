"""Distinguishing a deleted file from one whose disk is not mounted.

Mounts map a resolved directory to its access path. That is the directory itself for a mount point,
and otherwise the symbolic link that leads to it.
"""

import os
from collections.abc import Iterable, Mapping

from senti_ray.readers.listing import InputItem, PlainFile


def find_mounts(files: Iterable[InputItem]) -> dict[str, str]:
    """Return the mount points and links among the ancestors of the local `files`."""
    directories = set[str]()
    for file in files:
        if isinstance(file, PlainFile) and file.location.is_local:
            for path in file.name, file.location.path:
                while (path := os.path.dirname(path)) not in directories and path != "/":
                    directories.add(path)
    access_paths = (path for path in directories if os.path.islink(path) or os.path.ismount(path))
    return {os.path.realpath(path): path for path in sorted(access_paths)}


def find_unmounted_directories(mounts: Mapping[str, str]) -> list[str]:
    """Return the directories whose disk is not mounted, or whose link leads to no files."""
    return [
        directory
        for directory, path in mounts.items()
        if (not os.path.ismount(path) if path == directory else _is_dangling(path))
    ]


def _is_dangling(link: str) -> bool:
    return os.path.islink(link) and not (os.path.isdir(link) and os.listdir(link))
