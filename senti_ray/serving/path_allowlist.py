"""The locations that bulk jobs may read and write."""

from collections.abc import Sequence
from dataclasses import dataclass

from senti_ray.errors import InputError
from senti_ray.readers.listing import list_inputs
from senti_ray.serving.schemas import JobRequest
from senti_ray.storage.location import Location
from senti_ray.writers.factory import get_work_directory


class OutsideRootsError(InputError):
    def __init__(self) -> None:
        super().__init__(
            "input and output must be absolute locations under the server's roots, "
            "with no symbolic link to a location outside them."
        )


@dataclass(frozen=True)
class PathAllowlist:
    roots: list[Location]

    @classmethod
    def from_uris(cls, uris: Sequence[str]) -> PathAllowlist:
        return cls([Location.from_uri(uri) for uri in uris])

    def resolve_request(self, request: JobRequest) -> tuple[list[Location], Location]:
        """Return the input files and the output of `request`.

        Raises:
            OutsideRootsError: One of them, or the output's work directory, is outside the roots.
        """
        output = self._resolve_uri(request.output)
        self._check_allowed(get_work_directory(output, request.format))
        input_uris = [request.input] if isinstance(request.input, str) else request.input
        files = list_inputs([self._resolve_uri(uri) for uri in input_uris], output)
        return [self._check_allowed(file.location) for file in files], output

    def _resolve_uri(self, uri: str) -> Location:
        """Append the path to a root, so that `uri` cannot select a host or a storage option."""
        for root in [*self.roots, *(root.real() for root in self.roots)]:
            prefix = f"{str(root).rstrip('/')}/"
            if f"{uri}/".startswith(prefix) and uri.isprintable():
                location = root
                for name in filter(None, uri[len(prefix) :].split("/")):
                    if name in (".", ".."):
                        raise OutsideRootsError
                    location /= name
                return self._check_allowed(location)
        raise OutsideRootsError

    def _check_allowed(self, location: Location) -> Location:
        if not any(root.holds(location) for root in self.roots):
            raise OutsideRootsError
        return location
