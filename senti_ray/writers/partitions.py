"""Hive-style partitioning: each row goes under a key=value directory for each partition column."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.readers.registry import HIVE_NULL_PARTITION
from senti_ray.readers.shard_reader import ShardReader
from senti_ray.readers.shards import Shard

MAX_PARTITIONS = 10_000
MAX_SMALL_PARTITIONS = 1000  # if they average under two rows
MAX_NAME_BYTES = 255
# Spark decodes each %XX as a character, so letters beyond ASCII must not be encoded.
UNSAFE_CHARACTER = re.compile(r"[^A-Za-z0-9._\-\x80-\U0010ffff]")


def can_partition(data_type: pa.DataType) -> bool:
    is_scalar = pa.types.is_primitive(data_type) or pa.types.is_decimal(data_type)
    return is_scalar or data_type == pa.string()


def split_by_partition(
    table: pa.Table, keys: Sequence[str], blank_is_null: bool
) -> dict[str, np.ndarray]:
    """Return the ascending row indices of each partition path. No rows still give one partition."""
    if not keys or not len(table):
        return {"/".join(_format_directory(key, None) for key in keys): np.arange(len(table))}
    columns = [table[key].cast(pa.string()) for key in keys]
    if blank_is_null:
        columns = [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
    names = [f"key {index}" for index in range(len(keys))]
    indexed = pa.table([*columns, np.arange(len(table))], [*names, "row"])
    groups = indexed.group_by(names, use_threads=False).aggregate([("row", "list")])
    key_values = zip(*(groups[name].to_pylist() for name in names), strict=True)
    paths = ("/".join(map(_format_directory, keys, values, strict=True)) for values in key_values)
    row_indices = (indices.values.to_numpy() for indices in groups["row_list"])
    return dict(zip(paths, row_indices, strict=True))


def _format_directory(key: str, value: str | None) -> str:
    encoded_key = _encode_text(key)
    encoded_value = HIVE_NULL_PARTITION if value is None else _encode_text(value)
    if encoded_key.startswith((".", "_")):  # readers would skip the directory
        encoded_key = _encode_character(encoded_key[0]) + encoded_key[1:]
    if value and (
        value == HIVE_NULL_PARTITION or value.upper() == "NULL"
    ):  # readers would see a null
        encoded_value = _encode_character(value[0]) + value[1:]
    name = f"{encoded_key}={encoded_value}"
    if len(name.encode()) > MAX_NAME_BYTES:
        template = "{} has a value that is too long for a directory name: {!r:.60}."
        raise InputError(Message(template, Parameter("partition_by", key), value))
    return name


def _encode_text(text: str) -> str:
    return UNSAFE_CHARACTER.sub(lambda match: _encode_character(match[0]), text)


def _encode_character(character: str) -> str:
    return f"%{ord(character):02X}"


@dataclass(frozen=True)
class PartitionScanner:
    """Yields each shard's partition paths and row count. `reader` reads only the keys."""

    reader: ShardReader

    def __call__(self, shards: Sequence[Shard]) -> Iterator[tuple[set[str], int]]:
        keys = self.reader.columns.schema.names
        for table in self.reader.tables(shards):
            yield set(split_by_partition(table, keys, blank_is_null=True)), len(table)


def check_partition_count(keys: Sequence[str], results: Iterator[tuple[set[str], int]]) -> None:
    """Raise InputError if the `results` of a `PartitionScanner` have too many partitions."""
    paths, row_count = set[str](), 0
    for shard_paths, shard_row_count in results:
        paths |= shard_paths
        row_count += shard_row_count
        if len(paths) > MAX_PARTITIONS:
            raise _build_count_error(keys, f"over {MAX_PARTITIONS:,}")
    if len(paths) > max(MAX_SMALL_PARTITIONS, row_count / 2):
        raise _build_count_error(keys, f"{len(paths):,} in {row_count:,} rows")


def _build_count_error(keys: Sequence[str], count: str) -> InputError:
    template = (
        "{} has too many values: {}. Each would be a directory. Choose a coarser column, such as "
        "a day or a month."
    )
    return InputError(Message(template, Parameter("partition_by", ", ".join(keys)), count))
