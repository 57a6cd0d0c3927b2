"""Shards: groups of row ranges, which do not depend on the cluster. Small files share one."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa

from senti_ray.errors import InputError
from senti_ray.readers.protocol import MAX_RANGE_ROWS, PROBLEM, InputFile, RowRange
from senti_ray.schema.columns import conform_table, match_fields
from senti_ray.schema.fields import Field
from senti_ray.schema.options import InputOptions
from senti_ray.storage.read_errors import convert_read_errors

SHARD_BYTES = 16 << 20
MAX_SHARD_CHUNKS = 16  # above this, concatenating them is faster than scoring each
MAX_TASK_SHARDS = 8  # a worker idles for tens of milliseconds between tasks


@dataclass(frozen=True)
class Shard:
    number: int
    spans: tuple[tuple[InputFile, RowRange], ...]

    @property
    def rows(self) -> int:
        return sum(row_range.rows for _, row_range in self.spans)

    @property
    def size(self) -> int:
        return sum(row_range.size for _, row_range in self.spans)

    def __str__(self) -> str:
        return f"shard {self.number}" + (f" of {self.spans[0][0].location}" if self.spans else "")


def get_shard_bytes(options: InputOptions) -> int:
    """Return the target size of a shard in bytes."""
    return math.ceil(SHARD_BYTES * options.shard_size_factor)


def pack_shards(pairs: Iterable[tuple[InputFile, RowRange]], shard_bytes: int) -> list[Shard]:
    """Input with no rows still makes one shard, so that its output has a schema."""
    groups = pack_ranges(pairs, shard_bytes)
    return [Shard(index, tuple(group)) for index, group in enumerate(groups)]


def pack_ranges[Key](
    pairs: Iterable[tuple[Key, RowRange]], shard_bytes: int
) -> list[list[tuple[Key, RowRange]]]:
    """Group consecutive ranges up to about `shard_bytes`. There is at least one group."""
    groups: list[list[tuple[Key, RowRange]]] = [[]]
    size = row_count = 0
    for key, row_range in pairs:
        size += row_range.size
        row_count += row_range.rows
        if groups[-1] and (size > shard_bytes * 1.1 or row_count > MAX_RANGE_ROWS):
            groups.append([])
            size, row_count = row_range.size, row_range.rows
        groups[-1].append((key, row_range))
    return groups


def group_into_tasks(shards: Sequence[Shard], worker_count: int) -> list[list[Shard]]:
    """Group consecutive shards, down to one a task near the end so that workers finish together.

    Shards that are read by decoding the previous one (in a large row group, or a compressed file)
    stay together, except where the work divides evenly. The longest tasks come first.
    """
    shards_per_worker = math.ceil(len(shards) / worker_count)
    tasks: list[list[Shard]] = []
    for index, shard in enumerate(shards):
        is_consecutive = index % shards_per_worker and shards[index - 1].number + 1 == shard.number
        max_length = min(MAX_TASK_SHARDS, (len(shards) - index) // (3 * worker_count))
        needs_previous = any(not row_range.seekable for _, row_range in shard.spans[:1])
        if is_consecutive and (needs_previous or len(tasks[-1]) < max_length):
            tasks[-1].append(shard)
        else:
            tasks.append([shard])
    return sorted(tasks, key=len, reverse=True)


def read_shards(shards: Sequence[Shard], schema: pa.Schema) -> Iterator[tuple[Shard, pa.Table]]:
    """Yield each shard with its table. If a file has malformed rows, they all end with PROBLEM."""
    pairs = [pair for shard in shards for pair in shard.spans]
    if any(file.malformed_row_count for file, _ in pairs):
        schema = schema.append(PROBLEM)
    tables = _read_ranges(pairs, schema)
    for shard in shards:
        table = pa.concat_tables([next(tables) for _ in shard.spans] or [schema.empty_table()])
        yield shard, table.combine_chunks() if len(shard.spans) > MAX_SHARD_CHUNKS else table


def _read_ranges(pairs: list[tuple[InputFile, RowRange]], schema: pa.Schema) -> Iterator[pa.Table]:
    flat_names = {field.name for field in schema if not pa.types.is_nested(field.type)}
    for file, group in groupby(pairs, key=lambda pair: pair[0]):
        ranges = [row_range for _, row_range in group]
        fields = match_fields(file.schema, schema.names, flat_names)
        column_names = dict.fromkeys(field.column for field in fields.values())
        stored_names = [name for name in column_names if name not in file.partitions]
        fields[PROBLEM.name] = Field(PROBLEM.name, (PROBLEM.name,), PROBLEM.type)
        assert file.read
        with convert_read_errors(file.location):
            for row_range, table in zip(ranges, file.read(ranges, stored_names), strict=True):
                if len(table) != row_range.rows:
                    raise InputError(f"{file.location} changed while it was being read.")
                for key, value in file.partitions.items():
                    column = pa.repeat(pa.scalar(value, pa.string()), len(table))
                    table = table.append_column(key, column)
                yield conform_table(table, fields, schema, file.location)
