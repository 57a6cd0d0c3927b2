"""A path or URI, with the file system that it is on."""

import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from senti_ray.errors import InputError, RetryableError
from senti_ray.storage.uris import Uri, redact_credentials

PathLike = str | os.PathLike[str]
TEMPORARY_SUFFIX = ".senti-ray-tmp"
WRITABLE_SCHEMES = ("", "s3://", "gs://")  # on Azure and HDFS, writes are not atomic
MAX_READ_ATTEMPTS = 20
S3_RETRIES = 10  # with a backoff that doubles from 50 ms, a request survives 25 s of failures


class TemporaryFileDeletedError(RetryableError):
    """Another process deleted a temporary file before it was renamed."""


class RetryingS3FileSystem(fs.S3FileSystem):
    """pyarrow's default makes three attempts, and a pickle loses any other retry strategy."""

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(**options, retry_strategy=fs.AwsDefaultS3RetryStrategy(S3_RETRIES))

    def __reduce__(self) -> tuple:
        return type(self), super().__reduce__()[1]


class _CredentialFreePickleS3FileSystem(RetryingS3FileSystem):
    def __reduce__(self) -> tuple:
        [options] = super().__reduce__()[1]
        keys = {"access_key": None, "secret_key": None, "session_token": None}
        return RetryingS3FileSystem, (options | keys,)


@dataclass(frozen=True)
class Location:
    path: str  # absolute, so that it means the same in every worker
    scheme: str = ""  # such as "s3://"; empty for this machine's files
    filesystem: fs.FileSystem = field(default_factory=fs.LocalFileSystem, compare=False, repr=False)

    @classmethod
    def from_uri(cls, uri_or_path: PathLike | Location) -> Location:
        """Parse a path or URI. Raise InputError if its file system cannot be opened."""
        if isinstance(uri_or_path, Location):
            return uri_or_path
        text = os.fspath(uri_or_path)
        if not (uri := Uri.parse(text)):
            return cls(os.path.abspath(os.path.expanduser(text)))
        try:
            filesystem, path = fs.FileSystem.from_uri(uri.escaped())
        except (pa.ArrowException, OSError) as error:
            cause = re.sub(r":? '?[^' ]*://.*", "", str(error))  # pyarrow quotes the credentials
            raise InputError(f"Cannot open a {uri.scheme} location: {cause}") from None
        if isinstance(filesystem, fs.S3FileSystem):
            filesystem = RetryingS3FileSystem(*filesystem.__reduce__()[1])
        scheme = "" if uri.scheme == "file://" else uri.scheme
        return cls(path.rstrip("/"), scheme, filesystem)._resolve_escapes()

    def _resolve_escapes(self) -> Location:
        """A %3A is part of a name, as Spark writes them, or stands for a colon: whichever exists.

        A new name is taken as it is typed in a store, as the stores' own tools do.
        """
        if unquote(self.path) == self.path:
            return self
        escaped = self
        while unquote(escaped.name) == escaped.name and escaped.name:
            escaped = escaped.parent
        if escaped.exists():
            return self
        if self.is_local or replace(escaped, path=unquote(escaped.path)).exists():
            return replace(self, path=unquote(self.path))
        return self

    def __str__(self) -> str:
        """Without the URI's credentials and options, so it is safe to print and to store."""
        return self.scheme + self.path

    def __truediv__(self, name: str) -> Location:
        return replace(self, path=posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Location:
        return replace(self, path=posixpath.dirname(self.path))

    @property
    def is_local(self) -> bool:
        return not self.scheme

    @property
    def storable_filesystem(self) -> fs.FileSystem:
        """For a library that pickles it into a file. The pickle lacks the URI's credentials."""
        if isinstance(self.filesystem, RetryingS3FileSystem):
            return _CredentialFreePickleS3FileSystem(*self.filesystem.__reduce__()[1])
        return self.filesystem

    def real(self) -> Location:
        """Return this location with symbolic links resolved."""
        return replace(self, path=os.path.realpath(self.path)) if self.is_local else self

    def holds(self, other: Location) -> bool:
        return f"{other.real()}/".startswith(f"{self.real()}/")

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def is_directory(self) -> bool:
        return self.info().type == fs.FileType.Directory

    def names(self) -> list[str]:
        """Return the sorted names in a directory, or none if it does not exist."""
        if self.info().is_file:
            raise InputError(f"{self} is a file, where a directory is needed.")
        infos = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(info.base_name for info in infos)

    def require_writable(self) -> None:
        if self.scheme not in WRITABLE_SCHEMES:
            raise InputError(
                f"{self} cannot be an output: senti-ray only reads {self.scheme} locations, since "
                "writes there are not atomic. Use a path, s3:// or gs://."
            )

    def create_directory(self) -> None:
        self.require_writable()
        try:
            self.filesystem.create_dir(self.path)
        except (PermissionError, NotADirectoryError, FileNotFoundError) as error:
            raise InputError(f"Cannot create the directory {self}: {error}") from None

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def read(self) -> bytes:
        """Return one complete version of the file, even while another replaces it.

        pyarrow asks a store for an object's size, and then for that many bytes of whichever version
        exists by then. So the metadata that identifies the version is compared afterwards.
        """
        if self.is_local:
            with self.open() as file:
                return file.read()
        for _ in range(MAX_READ_ATTEMPTS):
            with self.open() as file:
                content = file.read()
                with self.open() as reopened_file:
                    if reopened_file.metadata() == file.metadata():
                        return content
        raise RetryableError(f"{self} keeps changing while it is read.")

    def write(self, content: bytes | pa.Buffer, check: Callable[[], None] | None = None) -> None:
        """Write the file atomically: with a rename on a disk, and with one PUT in an object store.

        Args:
            content: The file's bytes.
            check: Called on a disk just before the rename, which it can prevent by raising.
        """
        self.require_writable()
        if not self.is_local:
            with self.filesystem.open_output_stream(self.path, compression=None) as file:
                file.write(content)
            return
        while True:
            with suppress(TemporaryFileDeletedError):
                with self.writing() as file:
                    file.write(content)
                    if check:
                        check()
                return

    @contextmanager
    def writing(self) -> Iterator[pa.NativeFile]:
        """Yield a stream to a temporary file, which is renamed to this location on success.

        It has the mode and the group of the file that it replaces.

        Raises:
            TemporaryFileDeletedError: A concurrent job has deleted the temporary file.
        """
        self.require_writable()
        temporary_file = self.parent / f".{self.name}.{uuid.uuid4().hex}{TEMPORARY_SUFFIX}"
        try:
            with self.filesystem.open_output_stream(temporary_file.path, compression=None) as file:
                if self.is_local:
                    with suppress(FileNotFoundError, PermissionError):
                        shutil.copymode(self.path, temporary_file.path)
                        os.chown(temporary_file.path, -1, os.stat(self.path).st_gid)
                yield file
        except BaseException:
            temporary_file.delete()
            raise
        try:
            self.filesystem.move(temporary_file.path, self.path)
        except FileNotFoundError:
            raise TemporaryFileDeletedError(f"A concurrent job is writing {self}.") from None

    def delete_temporary_files(self) -> None:
        """Delete the temporary files that killed writers of this file left."""
        pattern = rf"\.{re.escape(self.name)}\.[0-9a-f]+{re.escape(TEMPORARY_SUFFIX)}"
        for name in self.parent.names():
            if re.fullmatch(pattern, name):
                (self.parent / name).delete()

    def delete_if_empty(self) -> None:
        """Delete a directory unless it holds anything."""
        if self.is_local:
            with suppress(OSError):
                os.rmdir(self.path)
        elif not self.names():
            self.delete()

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            if self.is_directory():
                self.filesystem.delete_dir(self.path)
            else:
                self.filesystem.delete_file(self.path)


def get_storable_name(uri_or_path: str) -> str:
    """Return an absolute path, or the URI without credentials, for storing in settings."""
    return (
        redact_credentials(uri_or_path)
        if Uri.parse(uri_or_path)
        else str(Location.from_uri(uri_or_path))
    )
