"""Detecting that an input has changed: fingerprints from metadata, and digests of content."""

import hashlib
import os
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa

from senti_ray.errors import InputError
from senti_ray.storage.location import Location

DIGEST_LENGTH = 32


class Fingerprint(NamedTuple):
    """An input is unchanged while its fingerprint is. The converse needs a digest."""

    name: str  # with symbolic links resolved
    size: int
    revision: int  # a file's mtime in ns; for rows in a table or in memory, a hash
    ctime_ns: int | None = None  # of a local file; unlike the mtime, a program cannot set it

    def drop_ctime(self) -> Fingerprint:
        return self._replace(ctime_ns=None)


def read_ctime(location: Location) -> int | None:
    """Return the status change time of a local file in ns, or None if it is remote or missing."""
    try:
        return os.stat(location.path).st_ctime_ns if location.is_local else None
    except FileNotFoundError:
        return None


def compute_digest(location: Location, fingerprint: Fingerprint) -> str | None:
    """Return the SHA-256 of a local file or the ETag of an S3 object, and otherwise None.

    Raises:
        InputError: A local file no longer matches `fingerprint`.
    """
    if location.is_local:
        with open(location.path, "rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()[:DIGEST_LENGTH]
        check_unchanged(location, fingerprint)
        return digest
    if location.scheme != "s3://":
        return None
    with location.open() as stream:
        headers = stream.metadata()
    modified = datetime.fromisoformat(headers["Last-Modified"].decode())
    if int(modified.timestamp()) != fingerprint.revision // 10**9:
        return None
    return headers.get("ETag", b"").decode() or None


def compute_decompressed_digest(location: Location) -> str | None:
    """Return the digest that a file had before it was compressed, or None if it is corrupt."""
    try:
        with location.filesystem.open_input_stream(location.path) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:DIGEST_LENGTH]
    except OSError, pa.ArrowException:
        return None


def check_unchanged(location: Location, fingerprint: Fingerprint) -> None:
    """Raise InputError if the size or mtime differs. The ctime may differ between nodes."""
    info = location.info()
    if (info.size, info.mtime_ns) != (fingerprint.size, fingerprint.revision):
        raise InputChangedError(fingerprint.name)


class InputChangedError(InputError):
    """The input file named by the argument has changed since it was listed."""

    def __str__(self) -> str:
        return f"{self.args[0]} has changed during the job. Run the command again."
