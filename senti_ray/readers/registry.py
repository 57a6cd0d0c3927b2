"""Selecting the format of a file, and adding the columns that its path implies."""

import re
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Protocol
from urllib.parse import unquote

import pyarrow as pa

from senti_ray.errors import InputError
from senti_ray.readers import arrow, csv, excel, json, parquet, review_directories, text
from senti_ray.readers.listing import InputItem
from senti_ray.readers.protocol import FileMetadata
from senti_ray.readers.text_file import COMPRESSION_SUFFIXES
from senti_ray.schema.options import InputOptions
from senti_ray.storage.location import Location
from senti_ray.storage.read_errors import convert_read_errors


class FileFormat(Protocol):
    """What each format's module provides."""

    def read_metadata(
        self, location: Location, options: InputOptions, range_bytes: int
    ) -> FileMetadata:
        """Return the file with its schema and reader, and row ranges of about `range_bytes`."""


FORMATS_BY_EXTENSION: dict[str, FileFormat] = {
    **dict.fromkeys([".parquet", ".pq"], parquet),
    **dict.fromkeys([".arrow", ".feather"], arrow),
    **dict.fromkeys([".csv", ".tsv"], csv),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], json),
    ".xlsx": excel,
    **dict.fromkeys([".txt", ".ft", ".train", ".valid", ".test"], text),
}
PARTITION = re.compile(r"(?<=/)([^/=]+)=([^/]*)(?=/)")
HIVE_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_metadata(file: InputItem, options: InputOptions, range_bytes: int) -> FileMetadata:
    """Return `file` with its schema and reader, and its row ranges of about `range_bytes`.

    Raises:
        InputError: The file is missing, corrupt or in no supported format.
    """
    location = file.location
    with convert_read_errors(location):
        input_file, ranges = _select_format(location).read_metadata(location, options, range_bytes)
    excluded_keys = {*options.output_partitions, *input_file.schema.names}
    values = {
        k: value for k, value in parse_partitions(location.path).items() if k not in excluded_keys
    }
    if values:
        schema = pa.schema([*input_file.schema, *(pa.field(key, pa.string()) for key in values)])
        input_file = replace(input_file, schema=schema, partitions=values)
    return input_file, ranges


def _select_format(location: Location) -> FileFormat:
    if review_directories.is_review_file(location):
        return review_directories
    name = PurePosixPath(location.name)
    extension = (
        name.with_suffix("") if name.suffix in COMPRESSION_SUFFIXES else name
    ).suffix.lower()
    if extension in FORMATS_BY_EXTENSION:
        return FORMATS_BY_EXTENSION[extension]
    with location.open() as file:  # Hive's files have no extension.
        first_bytes = file.read(8)
    if first_bytes.startswith(parquet.MAGIC):
        return parquet
    if first_bytes.startswith((arrow.FILE_MAGIC, arrow.STREAM_MAGIC)):
        return arrow
    raise InputError(
        f"{location} is in no format that can be read ({', '.join(FORMATS_BY_EXTENSION)}). "
        "To skip it, select files with a glob such as 'reviews/*.csv'."
    )


def parse_partitions(path: str) -> dict[str, str | None]:
    """Return the values of the `key=value` directories in `path`, as Hive and Spark write them."""
    return {
        unquote(key): None if value == HIVE_NULL_PARTITION else unquote(value)
        for key, value in PARTITION.findall(path)
    }
