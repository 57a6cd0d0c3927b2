"""Each input's schema and row ranges, read before the long work so that errors appear early."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import starmap
from posixpath import splitext
from typing import NamedTuple

import pyarrow as pa

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.readers import in_memory, registry, shards, table_file
from senti_ray.readers.listing import InputItem, MemoryTable, TableDataFile
from senti_ray.readers.protocol import FileMetadata, InputFile, RowRange
from senti_ray.schema.column_inference import Sample, find_text_columns
from senti_ray.schema.column_patterns import contains_name, get_text_names
from senti_ray.schema.options import InputOptions
from senti_ray.storage.read_errors import convert_read_errors

IO_THREAD_COUNT = 8
MIN_THREADED_BYTES = 1 << 20
MANY_FILES = 1000  # above this count, only a sample is opened
SAMPLED_FILES = 32
MAX_FILES_PER_SHARD = 256  # however small, since each costs an object store a request


class InputMetadata(NamedTuple):
    readable: dict[InputItem, FileMetadata]
    bad_files: dict[str, str]  # the reason for which each file is skipped, by name

    def skip_file(self, name: str, reason: InputError, options: InputOptions) -> InputMetadata:
        """Return a copy without the file `name`. Raise InputError past `max_bad_files`."""
        bad_files = {**self.bad_files, name: Message("{}", reason)}
        _check_bad_file_count(bad_files, options)
        readable = {file: layout for file, layout in self.readable.items() if file.name != name}
        return InputMetadata(readable, bad_files)


def read_file_metadata(file: InputItem, options: InputOptions) -> FileMetadata:
    """Return the schema and the row ranges of one input."""
    range_bytes = shards.get_shard_bytes(options)
    if isinstance(file, MemoryTable):
        return in_memory.read_metadata(file.location, file.table, range_bytes)
    if isinstance(file, TableDataFile):
        with convert_read_errors(file.location):
            return table_file.read_metadata(file.log_entry, range_bytes)
    return registry.read_metadata(file, options, range_bytes)


def read_input_metadata(
    files: Sequence[InputItem],
    options: InputOptions,
    known_bad_files: Mapping[str, str] | None = None,
) -> InputMetadata:
    """Open every file, and return its metadata.

    Raises:
        InputError: With `known_bad_files`, more than `options.max_bad_files` are unreadable.
    """

    def try_read(file: InputItem) -> FileMetadata | InputError:
        try:
            return read_file_metadata(file, options)
        except InputError as error:
            return error

    metadata = InputMetadata({}, dict(known_bad_files or {}))
    _check_bad_file_count(metadata.bad_files, options)
    # Threads help while they wait for a store or scan a large file, and otherwise only contend.
    uses_threads = any(not f.location.is_local or f.size > MIN_THREADED_BYTES for f in files)
    pool = ThreadPoolExecutor(IO_THREAD_COUNT)
    try:
        results = (pool.map if uses_threads else map)(try_read, files)
        for file, result in zip(files, results, strict=True):
            if isinstance(result, InputError):
                metadata.bad_files[file.name] = Message("{}", result)
                _check_bad_file_count(metadata.bad_files, options)
            else:
                metadata.readable[file] = result
    finally:
        pool.shutdown(cancel_futures=True)
    return _skip_files_without_text(metadata, options) if options.max_bad_files else metadata


def _skip_files_without_text(metadata: InputMetadata, options: InputOptions) -> InputMetadata:
    """If any file has a column named like a text column, a file with only other prose is bad."""
    samples = {file: Sample(*layout) for file, layout in metadata.readable.items() if layout[1]}
    names = get_text_names(options)
    named_files = {
        f for f, sample in samples.items() if contains_name(sample.file.schema.names, names)
    }
    for file in list(samples):
        try:
            if named_files and file not in named_files and not options.text_columns:
                raise InputError(f"{file.location} has no text column, which the other files have.")
            find_text_columns(samples.pop(file), options)  # `pop` frees the sample's rows
        except InputError as error:
            metadata = metadata.skip_file(file.name, error, options)
    return metadata


def estimate_input_metadata(
    files: Sequence[InputItem], options: InputOptions, known_bad_files: Mapping[str, str]
) -> InputMetadata:
    """Like `read_input_metadata`, but of many files open only a sample and the large ones.

    Each of the others gets one estimated range, and is opened by the worker that reads it.
    """
    if len(files) <= MANY_FILES or options.max_bad_files:
        return read_input_metadata(files, options, known_bad_files)
    extensions = [splitext(file.location.path)[1] for file in files]
    sample = {
        *files[:: math.ceil(len(files) / SAMPLED_FILES)],
        *dict(zip(extensions, files, strict=True)).values(),
        max(files, key=lambda file: file.size),
    }
    sampled_files = [file for file in files if file in sample]
    layouts = read_input_metadata(sampled_files, options, known_bad_files).readable
    stored_bytes, decoded_bytes, row_counts = Counter[str](), Counter[str](), Counter[str]()
    for file, (_, ranges) in layouts.items():
        extension = splitext(file.location.path)[1]
        stored_bytes[extension] += file.size or 1
        decoded_bytes[extension] += max(file.size, sum(row_range.size for row_range in ranges))
        row_counts[extension] += sum(row_range.rows for row_range in ranges)

    shard_bytes = shards.get_shard_bytes(options)
    large_files = []
    for file, extension in zip(files, extensions, strict=True):
        if file in sample:
            continue
        fraction = file.size / stored_bytes[extension]
        size = max(file.size, int(fraction * decoded_bytes[extension]))
        if size > shard_bytes or isinstance(file, MemoryTable):
            large_files.append(file)
        else:
            row_count = max(1, round(fraction * row_counts[extension]))
            estimate = RowRange.estimate(row_count, max(size, shard_bytes // MAX_FILES_PER_SHARD))
            layouts[file] = _build_unopened_file(file), [estimate]
    layouts |= read_input_metadata(large_files, options).readable
    return InputMetadata({file: layouts[file] for file in files}, {})


def restore_shards(
    ranges_by_shard: Mapping[int, Sequence[tuple[InputItem, RowRange]]],
    metadata: InputMetadata,
    options: InputOptions,
) -> list[shards.Shard]:
    """Return shards with exactly these ranges, opening the files that `metadata` lacks."""
    files_to_open = dict.fromkeys(
        file
        for pairs in ranges_by_shard.values()
        for file, row_range in pairs
        if not row_range.is_estimate and file not in metadata.readable
    )
    opened = read_input_metadata(list(files_to_open), replace(options, max_bad_files=0))
    layouts = metadata.readable | opened.readable

    def restore_range(file: InputItem, row_range: RowRange) -> tuple[InputFile, RowRange]:
        if row_range.is_estimate:
            return _build_unopened_file(file), row_range
        if isinstance(file, MemoryTable):
            row_range = in_memory.attach_rows(row_range, file.table)
        return layouts[file][0], row_range

    return [
        shards.Shard(index, tuple(starmap(restore_range, pairs)))
        for index, pairs in ranges_by_shard.items()
    ]


def _build_unopened_file(file: InputItem) -> InputFile:
    return InputFile(file.location, "not yet opened", pa.schema([]), None, listed=file)


def _check_bad_file_count(bad_files: Mapping[str, str], options: InputOptions) -> None:
    if len(bad_files) > options.max_bad_files:
        message = [*bad_files.values()][-1]
        if options.max_bad_files:
            limit = Parameter("max_bad_files", options.max_bad_files)
            message = Message("{} With it, more than {} are unreadable.", message, limit)
        raise InputError(message)
