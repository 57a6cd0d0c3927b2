"""Reading a table that the caller holds. Each range carries its own rows to the worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

import pyarrow as pa

from senti_ray.readers.batches import create_typed_file
from senti_ray.readers.memory_tables import compact
from senti_ray.readers.protocol import FileMetadata, RowRange, split_evenly
from senti_ray.storage.location import Location


@dataclass(frozen=True)
class InMemoryRowRange(RowRange):
    table: pa.Table = field(compare=False, repr=False)

    def __reduce__(self) -> tuple:
        values = self.start, self.stop, self.rows, self.size, self.seekable
        return InMemoryRowRange, (*values, compact(self.table))


def read_metadata(location: Location, table: pa.Table, range_bytes: int) -> FileMetadata:
    """Return the schema of `table`, and ranges of about `range_bytes` that hold their rows."""
    file = create_typed_file(location, "a table in memory", table.schema, len(table), _read_ranges)
    ranges = split_evenly(0, len(table), table.nbytes, range_bytes)
    return file, [attach_rows(row_range, table) for row_range in ranges]


def attach_rows(row_range: RowRange, table: pa.Table) -> RowRange:
    start, stop = row_range.start, row_range.stop
    return InMemoryRowRange(start, stop, row_range.rows, row_range.size, True, table[start:stop])


def _read_ranges(ranges: Sequence[RowRange], columns: list[str]) -> Iterator[pa.Table]:
    return (cast(InMemoryRowRange, row_range).table.select(columns) for row_range in ranges)
