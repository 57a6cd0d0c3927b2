"""Keeping a superseded job from changing an output, without a lock.

A job that begins deletes the earlier manifests, and then every temporary file. A job that writes
creates a temporary file, checks that its own manifest exists, and renames the file. So either the
check or the rename of a superseded job fails. A deletion, or a PUT to an object store, cannot be
made conditional in that way. After one, the job checks again, and deletes `_SUCCESS` if it has
been superseded, so that the next run repairs the output.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from senti_ray.errors import RetryableError
from senti_ray.storage.location import Location

SUCCESS = "_SUCCESS"


class StaleStateError(RetryableError):
    """The output's files have changed since they were read, so the job must plan again."""


@dataclass(frozen=True)
class Fence:
    manifest_file: Location

    def check(self) -> None:
        """Raise RetryableError if the job's manifest is no longer the output's."""
        if not self.manifest_file.exists():
            raise RetryableError(
                f"{self.manifest_file.parent} has lost this job's manifest: another job has "
                "superseded it, or this node does not share that storage."
            )

    def write(self, file: Location, content: bytes | pa.Buffer) -> None:
        if file.is_local:
            file.write(content, self.check)
        else:
            self.check()
            file.write(content)
            self._check_or_invalidate()

    def delete(self, files: Sequence[Location]) -> None:
        """Delete `files`, which the caller has listed before this call."""
        for file in files:
            self.check()
            file.delete()
            self._check_or_invalidate()

    def _check_or_invalidate(self) -> None:
        try:
            self.check()
        except RetryableError:
            (self.manifest_file.parent / SUCCESS).delete()
            raise
