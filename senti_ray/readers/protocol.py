"""What the reader of every input format provides."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import pyarrow as pa

from senti_ray.readers.listing import InputItem
from senti_ray.storage.location import Location

MAX_RANGE_ROWS = 250_000
MAX_COLUMNS = 16_384
PROBLEM = pa.field("\0problem", pa.string())  # a column: why a row could not be read


@dataclass(frozen=True)
class RowRange:
    """Consecutive rows of one file. `start` and `stop` count rows, or a text's UTF-8 bytes."""

    start: int
    stop: int
    rows: int
    size: int  # approximate, in bytes of memory
    seekable: bool  # it can be read without decoding the range before it
    is_estimate: bool = field(default=False, kw_only=True)

    @staticmethod
    def estimate(row_count: int, size: int) -> RowRange:
        """Return a range for all the rows of a file that has not been opened."""
        return RowRange(0, 0, row_count, size, seekable=True, is_estimate=True)


def split_evenly(start: int, row_count: int, size: int, range_bytes: int) -> list[RowRange]:
    """Split rows that can be decoded only from `start` into equal ranges of about `range_bytes`."""
    count = min(row_count, max(round(size / range_bytes), math.ceil(row_count / MAX_RANGE_ROWS)))
    bounds = [start + row_count * index // max(count, 1) for index in range(count + 1)]
    return [RowRange(a, b, b - a, size // count, seekable=a == start) for a, b in pairwise(bounds)]


# Takes ascending ranges and column names, and yields a table for each range in one scan.
Reader = Callable[[Sequence[RowRange], list[str]], Iterator[pa.Table]]


@dataclass(frozen=True, eq=False)
class InputFile:
    """A file's schema, and the function that reads its rows."""

    location: Location
    format: str  # a description for messages
    schema: pa.Schema
    read: Reader | None  # None until the file has been opened
    typed: bool = False  # the format distinguishes numbers from text
    malformed_row_count: int = 0
    first_problem: str | None = None
    partitions: Mapping[str, str | None] = field(default_factory=dict)  # columns from its path
    header_in_doubt: bool = False  # nothing shows that the first row is not a review
    # The lines that are neither rows nor column names, counted by category, such as "title".
    skipped_lines: Mapping[str, int] = field(default_factory=dict)
    listed: InputItem | None = None  # only until it has been opened


FileMetadata = tuple[InputFile, list[RowRange]]
