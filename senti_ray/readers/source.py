"""Inputs as a source of shards, with one set of columns for all their files."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from senti_ray.errors import CorruptFileError, InputError, Message
from senti_ray.readers import shards
from senti_ray.readers.input_metadata import InputMetadata, read_input_metadata
from senti_ray.readers.listing import InputItem
from senti_ray.readers.pandas_metadata import NULLABLE, is_marked_nullable
from senti_ray.readers.protocol import InputFile
from senti_ray.readers.review_directories import remove_sidecar_files
from senti_ray.schema.column_inference import (
    Sample,
    find_group_columns,
    find_label_column,
    find_named_column,
    find_text_columns,
)
from senti_ray.schema.columns import TEXT_TYPES, format_names, match_fields, widen_schema
from senti_ray.schema.fields import find_field, find_spelling, find_value_field, iterate_leaves
from senti_ray.schema.options import InputOptions


@dataclass(frozen=True)
class Columns:
    """The columns to read from every file, and their roles."""

    schema: pa.Schema
    text: tuple[str, ...]
    label: str | None = None
    groups: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()  # passed through to the output
    partitions: tuple[str, ...] = ()  # those of `kept` that partition the output

    def __str__(self) -> str:
        roles = {"Text": self.text, "Label": (self.label,), "Groups": self.groups}
        return " ".join(
            f"{role}: {' + '.join(map(repr, names))}."
            for role, names in roles.items()
            if any(names)
        )


@dataclass(frozen=True)
class Source:
    files: list[InputFile]
    shards: list[shards.Shard]
    columns: Columns
    bad_files: dict[str, str]  # the reason for which each file is skipped, by name

    @classmethod
    def of(cls, metadata: InputMetadata, columns: Columns, options: InputOptions) -> Source:
        layouts = metadata.readable.values()
        pairs = ((file, row_range) for file, ranges in layouts for row_range in ranges)
        return cls(
            files=[file for file, _ in layouts],
            shards=shards.pack_shards(pairs, shards.get_shard_bytes(options)),
            columns=columns,
            bad_files=metadata.bad_files,
        )

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def notes(self) -> list[str]:
        return describe_skipped_input(self.files, self.bad_files)


def describe_skipped_input(files: Iterable[InputFile], bad_files: Mapping[str, str]) -> list[str]:
    """Return notes on the unreadable files, the malformed rows and the lines that are not rows."""
    files = list(files)
    notes: list[str] = [Message("Set aside a file: {}", reason) for reason in bad_files.values()]
    if malformed_files := [file for file in files if file.malformed_row_count]:
        row_count = sum(file.malformed_row_count for file in malformed_files)
        first_problem = malformed_files[0].first_problem
        notes.append(f"Set aside {row_count:,} malformed row(s). The first: {first_problem}.")
    if skipping_files := [file for file in files if file.skipped_lines]:
        counts = sum((Counter(file.skipped_lines) for file in skipping_files), Counter[str]())
        categories = ", ".join(f"{count:,} {category}" for category, count in counts.items())
        notes.append(
            f"Skipped {counts.total():,} line(s) that are not rows ({categories}). "
            f"The first is in {skipping_files[0].location}."
        )
    return notes


def open_files(
    files: Sequence[InputItem],
    options: InputOptions,
    *,
    labelled: bool = False,
    for_split: bool = False,
    keep: Sequence[str] | None = (),
) -> Source:
    """Read the metadata of `files`, and return their shards. See `choose_columns` for the rest."""
    metadata = read_input_metadata(remove_sidecar_files(list(files)), options)
    return build_source(metadata, options, labelled, for_split, keep)


def build_source(
    metadata: InputMetadata,
    options: InputOptions,
    labelled: bool,
    for_split: bool,
    keep: Sequence[str] | None = (),
) -> Source:
    """If bad files may be skipped, each is decoded now, before any of its rows is used."""
    valid_files = set[InputItem]()
    while True:
        try:
            columns = choose_columns(metadata, options, labelled, for_split, keep)
            for listed_file, (file, ranges) in metadata.readable.items():
                if options.max_bad_files and listed_file not in valid_files:
                    pairs = ((file, row_range) for row_range in ranges)
                    file_shards = shards.pack_shards(pairs, shards.SHARD_BYTES)
                    deque(shards.read_shards(file_shards, columns.schema), maxlen=0)
                    valid_files.add(listed_file)
            return Source.of(metadata, columns, options)
        except CorruptFileError as error:
            metadata = metadata.skip_file(error.file, error, options)


def require_column(file: InputFile, name: str, role: str, reason: str) -> None:
    """Raise InputError unless `file` has a column `name` whose type suits `role`.

    `reason` completes the message: "... has no column 'x', which {reason}."
    """
    if not (field := find_value_field(file.schema, name)):
        raise InputError(
            f"{file.location} has no column {name!r}, which {reason}. "
            f"It has {format_names(file.schema.names)}."
        )
    if pa.types.is_nested(field.type):
        leaf_names = format_names(
            [leaf.name for leaf in iterate_leaves([file.schema.field(field.column)])]
        )
        raise InputError(
            f"Column {name!r} of {file.location} holds objects, which are no {role}. "
            f"Choose one of their fields: {leaf_names}."
        )
    if role == "text" and field.type not in TEXT_TYPES:
        template = (
            "Column {!r} of {} holds {}, which is no text. Choose another with {text_column}."
        )
        raise InputError(Message(template, name, file.location, field.type))


def select_samples(metadata: InputMetadata) -> list[Sample]:
    """Return the first opened file with rows for each distinct schema, or else the first file."""
    if not metadata.readable:
        reason = next(iter(metadata.bad_files.values()))
        raise InputError(Message("No file can be read. {}", reason))
    layouts = list(metadata.readable.values())
    samples_by_schema: dict[tuple[object, ...], Sample] = {}
    for file, ranges in layouts:
        if ranges and file.read:
            key = (*file.schema.names, *file.schema.types)
            samples_by_schema.setdefault(key, Sample(file, ranges))
    return list(samples_by_schema.values()) or [Sample(*layouts[0])]


def choose_columns(
    metadata: InputMetadata,
    options: InputOptions,
    labelled: bool = False,
    for_split: bool = False,
    keep: Sequence[str] | None = (),
    partitions: Sequence[str] = (),
) -> Columns:
    """Infer the columns' roles from the first file, and their types from all the opened files.

    Args:
        metadata: The input.
        options: The user's column choices.
        labelled: Also find the label column.
        for_split: Also infer the group columns that a train-validation split needs.
        keep: The other columns to read. None means all.
        partitions: The columns that partition the output.

    Raises:
        InputError: A column is missing or ambiguous, or has conflicting types.
    """
    file_samples = select_samples(metadata)
    first_sample, files = file_samples[0], [sample.file for sample in file_samples]
    if not first_sample.file.schema:
        raise InputError(f"{first_sample.file.location} is empty.")
    text = find_text_columns(first_sample, options)
    label = find_label_column(first_sample, options) if labelled else None
    groups = find_group_columns(first_sample, options, for_split)
    roles = dict.fromkeys(groups, "group") | ({label: "label"} if label else {})
    roles |= dict.fromkeys(text, "text")

    all_names = _list_column_names(files)
    keys = tuple(_find_column(file_samples, all_names, key, "partition_by") for key in partitions)
    requested_names = [_find_column(file_samples, all_names, name, "keep") for name in keep or ()]
    kept_names = dict.fromkeys([*(all_names if keep is None else requested_names), *keys])
    ordered_names = dict.fromkeys([*all_names, *roles, *kept_names])
    names = [name for name in ordered_names if name in roles or name in kept_names]
    schema = _unify_file_schemas(files, names, roles)
    return Columns(schema, text, label, groups, tuple(n for n in names if n in kept_names), keys)


def _unify_file_schemas(
    files: Sequence[InputFile], names: list[str], roles: Mapping[str, str]
) -> pa.Schema:
    schema, field_metadata = pa.schema([]), dict[str, Any]()
    for file in files:
        for name, role in roles.items():
            require_column(file, name, role, f"{files[0].location} has")
        types = {}
        for name, field in match_fields(file.schema, names, flat=roles).items():
            # Labels and groups are compared as text, so files may store them in different types.
            types[name] = pa.string() if roles.get(name) in ("label", "group") else field.type
            if is_marked_nullable(file.schema.field(field.column)):
                field_metadata[name] = NULLABLE
        schema = widen_schema(schema, pa.schema(types), file.location)
    return pa.schema(
        pa.field(field.name, replace_null_type(field).type, metadata=field_metadata.get(field.name))
        for field in schema
    )


def replace_null_type(field: pa.Field) -> pa.Field:
    """Return `field` as text if its type is null, which few readers of Parquet support."""
    return field.with_type(pa.string()) if field.type == pa.null() else field


def _list_column_names(files: Sequence[InputFile]) -> list[str]:
    """`Text` in one file and `text` in another are one column, with the first spelling."""
    names: list[str] = []
    for file in files:
        matched_names = {field.column for field in match_fields(file.schema, names, ()).values()}
        names += [name for name in file.schema.names if name not in matched_names]
    return names


def _find_column(
    file_samples: Sequence[Sample], all_names: Sequence[str], name: str, parameter: str
) -> str:
    candidates = (sample for sample in file_samples if find_field(sample.file.schema, name))
    sample = next(candidates, file_samples[0])
    return find_spelling(all_names, name) or find_named_column(sample, name, parameter)
