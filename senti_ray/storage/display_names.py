"""Names of models and inputs as the user typed them, for results and pages."""

import os
from collections.abc import Sequence

from senti_ray.storage.location import Location
from senti_ray.storage.uris import redact_credentials


def format_argument(argument: object) -> str:
    """Return a path or URI as typed, without credentials. An object is named by its type."""
    if isinstance(argument, Location):
        return str(argument)
    if isinstance(argument, str | os.PathLike):
        # join() returns a plain str. A `Redacted` would keep the credentials.
        return "".join(redact_credentials(os.fspath(argument)))
    return f"<{type(argument).__name__}>"


def format_inputs(inputs: object) -> list[str]:
    """Return `format_argument` of each input. `inputs` is one input or a sequence of them."""
    if isinstance(inputs, Sequence) and not isinstance(inputs, str):
        return [format_argument(argument) for argument in inputs]
    return [format_argument(inputs)]
