"""Converting the exceptions of reading a file into errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from senti_ray.errors import CorruptFileError, InputError, Message, Parameter
from senti_ray.storage.location import Location


@contextmanager
def convert_read_errors(location: Location) -> Iterator[None]:
    """Raise InputError if `location` is missing, undecodable or corrupt; other errors propagate."""
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "the expected encoding")
        example = Parameter("encoding", "cp1252")
        template = "{} is not text in {}. Name its encoding, as in {}."
        raise InputError(Message(template, location, encoding, example)) from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{location} cannot be opened: {error}") from None
    except (pa.ArrowException, OSError) as error:
        # pyarrow raises OSError with errno=None for both corrupt data and a transient store error.
        may_be_transient = isinstance(error, OSError) and (error.errno or not location.is_local)
        if may_be_transient or isinstance(error, MemoryError):
            raise
        cause = " ".join(str(error).split())
        raise CorruptFileError(
            f"{location} is damaged or truncated: {cause}", str(location.real())
        ) from None
