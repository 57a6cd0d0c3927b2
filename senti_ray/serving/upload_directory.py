"""Temporary directories for uploads, which are deleted however their owner exits.

A directory is in use while a process holds the lock on its `LOCK_NAME`. The kernel releases that
lock even after SIGKILL. An unlocked directory is an orphan, which two mechanisms delete:

- Each replica starts a cleanup process, which runs this file and waits for the replica to exit.
- Servers and replicas delete orphans when they start, which covers the loss of the whole machine.

This module imports only the standard library, so that the cleanup process is small.
"""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARENT_VARIABLE = "SENTI_RAY_UPLOADS"
NAME_PREFIX = "senti-ray-upload-"
LOCK_NAME = "lock"


def delete_orphans(prefix: str = NAME_PREFIX, *, blocking: bool = False) -> None:
    """Delete this user's unlocked upload directories whose names start with `prefix`.

    With `blocking`, wait for each locked directory to be unlocked, and delete it too.
    """
    for directory in _get_parent_directory().glob(f"{prefix}*"):
        with suppress(OSError):  # It is locked, or another process has deleted it.
            if directory.lstat().st_uid != os.getuid():
                continue
            # A replica that was killed while deleting the directory may have left no lock file.
            with (directory / LOCK_NAME).open("ab" if blocking else "r+b") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
                shutil.rmtree(directory)


class UploadDirectories:
    """Creates the upload directories of one replica."""

    def __init__(self) -> None:
        self._prefix = f"{NAME_PREFIX}{uuid.uuid4().hex[:12]}-"
        self._cleanup_process: subprocess.Popen[bytes] | None = None
        delete_orphans()

    @contextmanager
    def create_directory(self) -> Iterator[tuple[str, int]]:
        """Yield a private directory, and its lock's descriptor for a child process to inherit."""
        self._cleanup_process = self._cleanup_process or self._start_cleanup_process()
        parent = _get_parent_directory()
        with tempfile.TemporaryDirectory(prefix=self._prefix, dir=parent) as directory:
            # The lock file gets its name once it is locked, or it could pass for an orphan.
            pending_path = Path(directory, f"{LOCK_NAME}.pending")
            with pending_path.open("wb") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_EX)
                pending_path.rename(Path(directory, LOCK_NAME))
                yield directory, lock_file.fileno()

    def _start_cleanup_process(self) -> subprocess.Popen[bytes]:
        """Return the launcher, whose `stdin` must stay open while this replica runs."""
        command = [sys.executable, "-I", "-S", __file__, self._prefix]
        launcher = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        launcher.wait()
        return launcher


def _get_parent_directory() -> Path:
    return Path(os.environ.get(PARENT_VARIABLE) or tempfile.gettempdir())


def _run_cleanup_process(prefix: str) -> None:
    for signal_number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, signal.SIG_IGN)
    # The fork leaves the replica's process tree, which Ray and `senti-ray serve` kill at exit.
    if os.fork() == 0:
        sys.stdin.buffer.read()
        delete_orphans(prefix, blocking=True)


if __name__ == "__main__":
    _run_cleanup_process(sys.argv[1])
