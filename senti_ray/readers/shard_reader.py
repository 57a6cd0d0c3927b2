"""Reading shards on a worker, which also opens the files whose ranges are estimates."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby

import pyarrow as pa

from senti_ray.errors import CorruptFileError, InputError, Message
from senti_ray.readers.input_metadata import IO_THREAD_COUNT, read_file_metadata
from senti_ray.readers.protocol import InputFile, RowRange
from senti_ray.readers.shards import Shard, read_shards
from senti_ray.readers.source import Columns, require_column
from senti_ray.schema.columns import match_fields, widen_schema
from senti_ray.schema.options import InputOptions


class SchemaMismatchError(InputError):
    """A file that a worker opened has a column or a type that the planned schema lacks."""


@dataclass(frozen=True)
class ShardReader:
    columns: Columns
    options: InputOptions
    keeps_all: bool = False  # if set, a column that `columns` lacks is an error

    def tables(self, shards: Sequence[Shard]) -> Iterator[pa.Table]:
        """Yield a table for each shard."""
        return (table for _, table in self.read(shards))

    def read(self, shards: Sequence[Shard]) -> Iterator[tuple[Shard, pa.Table]]:
        """Yield each shard, with exact row counts in its ranges, and its table."""
        for has_estimates, group in groupby(shards, _has_estimates):
            if has_estimates:
                yield from map(self._read_estimated_shard, group)
            else:
                yield from read_shards(list(group), self.columns.schema)

    def get_file_schema(self, file: InputFile) -> pa.Schema:
        """Return the columns to be read from `file`, spelled as in `columns` where it has them.

        Raises:
            InputError: The file lacks a text column.
        """
        for name in self.columns.text:
            require_column(file, name, "text", "the other files have")
        matches = match_fields(file.schema, self.columns.schema.names, flat=self.columns.text)
        fields = [pa.field(name, match.type) for name, match in matches.items()]
        if self.keeps_all:
            matched_names = {match.column for match in matches.values()}
            fields += [field for field in file.schema if field.name not in matched_names]
        return pa.schema(fields)

    def _read_estimated_shard(self, shard: Shard) -> tuple[Shard, pa.Table]:
        with ThreadPoolExecutor(IO_THREAD_COUNT) as pool:
            is_remote = any(not file.location.is_local for file, _ in shard.spans)
            resolved = list((pool.map if is_remote else map)(self._resolve_range, shard.spans))
        opened_shard = replace(shard, spans=tuple(pair for pairs in resolved for pair in pairs))
        [(_, table)] = read_shards([opened_shard], self.columns.schema)
        counted_ranges = (
            (file, replace(row_range, rows=sum(exact.rows for _, exact in pairs)))
            for (file, row_range), pairs in zip(shard.spans, resolved, strict=True)
        )
        return replace(shard, spans=tuple(counted_ranges)), table

    def _resolve_range(self, pair: tuple[InputFile, RowRange]) -> list[tuple[InputFile, RowRange]]:
        listed_file = pair[0].listed
        if not listed_file:
            return [pair]
        try:
            file, ranges = read_file_metadata(listed_file, self.options)
            is_same = not ranges or file.schema == self.columns.schema
            file_schema = None if is_same else self.get_file_schema(file)
        except InputError as error:
            # A file that this node cannot open may be valid, so it is not reported as corrupt.
            if isinstance(error, CorruptFileError) or isinstance(error.__context__, OSError):
                raise
            raise CorruptFileError(Message("{}", error), listed_file.name) from None
        if file_schema is not None:
            self._check_schema(file, file_schema)
        return [(file, row_range) for row_range in ranges]

    def _check_schema(self, file: InputFile, file_schema: pa.Schema) -> None:
        try:
            merged_schema = widen_schema(self.columns.schema, file_schema, file.location)
        except InputError as error:
            raise SchemaMismatchError(*error.args) from None
        if merged_schema != self.columns.schema:
            raise SchemaMismatchError(f"{file.location} has a column that the other files lack.")


def _has_estimates(shard: Shard) -> bool:
    return any(row_range.is_estimate for _, row_range in shard.spans)
