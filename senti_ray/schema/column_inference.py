"""Selecting the text, label and group columns: by name, and then by content."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.schema.column_patterns import (
    ASPECT_KEY,
    CAPTION_KEY,
    LABEL_NAMES,
    LABEL_WORDS,
    MIN_SENTENCE_WORDS,
    OPPOSITES,
    RATING_WORDS,
    REVIEW_RATING,
    SENTIMENT_NAMES,
    TEXT_NAMES,
    TEXT_WORDS,
    has_subject,
    is_auxiliary,
    is_missing,
    is_position,
    is_prose,
    split_words,
)
from senti_ray.schema.columns import TEXT_TYPES, format_names
from senti_ray.schema.fields import (
    Field,
    extract_all_values,
    find_field,
    find_value_field,
    iterate_leaves,
    normalize_name,
)
from senti_ray.schema.options import InputOptions
from senti_ray.storage.location import Location
from senti_ray.storage.read_errors import convert_read_errors

SAMPLE_ROWS = 1000
MAX_STARS = 5
SCALE_VALUES = range(-2, 11)
MAX_SCALE_WORDS = 10


class SampledFile(Protocol):
    """The attributes of an input file that column inference uses."""

    @property
    def location(self) -> Location: ...
    @property
    def schema(self) -> pa.Schema: ...
    @property
    def partitions(self) -> Mapping[str, str | None]: ...
    @property
    def header_in_doubt(self) -> bool: ...
    @property
    def read(self) -> Callable[[Sequence[Any], list[str]], Iterator[pa.Table]] | None: ...


@dataclass(frozen=True)
class Sample[File: SampledFile]:
    """A file whose first row range is read only if its column names are not conclusive."""

    file: File
    ranges: Sequence[Any]

    @cached_property
    def titles(self) -> dict[Field, str]:
        """The most descriptive key of each candidate field: for `rating.value`, it is `rating`."""
        fields = [
            field
            for field in iterate_leaves(self.file.schema)
            if len(field.keys) == 1 or not any(map(is_auxiliary, field.keys))
        ]
        key_counts = Counter((len(field.keys), field.keys[-1]) for field in fields)
        titles = {}
        for field in fields:
            *parents, key = field.keys
            is_generic = parents and (key == "value" or key_counts[len(field.keys), key] > 1)
            titles[field] = (parents[-1] if is_generic else key).rpartition(":")[2] or key
        return titles

    def get_caption(self, column: str) -> str:
        metadata = self.file.schema.field(column).metadata or {}
        return metadata.get(CAPTION_KEY, b"").decode()

    def iterate_levels(self) -> Iterator[list[Field]]:
        """Yield the fields at each depth, from the outermost in."""
        for depth in sorted({len(field.keys) for field in self.titles}):
            yield [field for field in self.titles if len(field.keys) == depth]

    def filter_by_name(self, fields: list[Field], names: Sequence[str]) -> list[Field]:
        return [field for field in fields if normalize_name(self.titles[field]) in names]

    def filter_by_subject(self, fields: list[Field], subjects: Sequence[str]) -> list[Field]:
        return [
            field
            for field in fields
            if has_subject(self.titles[field], subjects)
            or has_subject(self.get_caption(field.column), subjects)
        ]

    def get_cells(self, field: Field) -> list[str]:
        """Return the sampled values of `field` as text, without missing values."""
        if self._table is None or self._table.schema.get_field_index(field.column) < 0:
            return []
        values = extract_all_values(self._table, field)[0].to_pylist()
        cells = (v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values)
        return [cell.strip() for cell in cells if not is_missing(cell)]

    @cached_property
    def _table(self) -> pa.Table | None:
        if not self.ranges or not self.file.read:
            return None
        columns = [name for name in self.file.schema.names if name not in self.file.partitions]
        with convert_read_errors(self.file.location):
            [table] = self.file.read(self.ranges[:1], columns)
        return table.take(np.arange(0, len(table), len(table) // SAMPLE_ROWS + 1))


def find_named_column(sample: Sample, name: str, parameter: str) -> str:
    """Return the column that has `name` as its name, its survey question or its number.

    Raises:
        InputError: There is no such column. The message names the keyword `parameter`.
    """
    if field := find_field(sample.file.schema, name):
        return field.name
    columns = sample.file.schema.names
    matches = [
        c for c in columns if normalize_name(sample.get_caption(c)) == normalize_name(name) != ""
    ]
    if not matches and is_position(name):
        matches = columns[int(name) - 1 : int(name)]
    if len(matches) != 1:
        template = "{} has no column {!r} ({}). It has {}."
        keyword = Parameter(parameter)
        raise InputError(
            Message(template, sample.file.location, name, keyword, _list_fields(sample))
        )
    return matches[0]


def find_text_columns(sample: Sample, options: InputOptions) -> tuple[str, ...]:
    """Return the columns that hold the text. Raise InputError if there is no clear choice."""
    names = options.text_columns
    trained_fields = [find_value_field(sample.file.schema, name) for name in options.trained_on]
    if not names and all(field and not pa.types.is_nested(field.type) for field in trained_fields):
        names = options.trained_on
    if names:
        return tuple(find_named_column(sample, name, "text_column") for name in names)
    candidates = []
    for level in sample.iterate_levels():
        # A list of objects, such as replies, holds texts other than the row's.
        row_fields = [field for field in level if None not in field.steps[:-1]]
        fields = [field for field in row_fields if field.type in TEXT_TYPES]
        matches = sample.filter_by_name(row_fields, ["text"]) or _find_text_by_name(sample, fields)
        if not matches and (pair := _find_opposites(sample, fields)):
            return pair
        similar = sample.filter_by_subject(fields, TEXT_WORDS)
        if sample.file.header_in_doubt:  # The header may be the first review, which would be lost.
            similar = [
                field for field in similar if len(split_words(field.name)) < MIN_SENTENCE_WORDS
            ]
            fields = []
        matches = matches or [field for field in similar if is_prose(sample.get_cells(field))]
        if len(matches) > 1 and len(matches[0].keys) > 1:  # They may all have their parent's title.
            matches = [field for field in matches if is_prose(sample.get_cells(field))] or matches
        if matches:
            return (_get_only_name(sample, matches, "text"),)
        candidates += [field for field in fields if not is_auxiliary(sample.titles[field])]
    return (_get_only_name(sample, _find_sentences(sample, candidates), "text"),)


def _find_text_by_name(sample: Sample, fields: list[Field]) -> list[Field]:
    """A column named `reviews` may hold the number of reviews."""
    cells = {field: sample.get_cells(field) for field in sample.filter_by_name(fields, TEXT_NAMES)}
    matches = [
        field for field in cells if len(cells[field]) < 2 or not _parse_numbers(cells[field])
    ]
    return [field for field in matches if cells[field]] or matches


def _find_opposites(sample: Sample, fields: list[Field]) -> tuple[str, ...]:
    """Return two columns, such as `pros` and `cons`, that together are one review."""
    fields_by_words = {split_words(field.name): field for field in fields}
    for positive, negative in OPPOSITES:
        for name_words, first in fields_by_words.items():
            opposite_words = tuple(negative if word == positive else word for word in name_words)
            if positive in name_words and (second := fields_by_words.get(opposite_words)):
                cells = {*sample.get_cells(first), *sample.get_cells(second)}
                if len(cells) > 2 and is_prose(list(cells)):
                    return first.name, second.name
    return ()


def _find_sentences(sample: Sample, fields: list[Field]) -> list[Field]:
    """Return the fields of sentences. If there are none, count each repeated answer once."""
    cells = {field: sample.get_cells(field) for field in fields}
    if matches := [field for field in fields if is_prose(cells[field], MIN_SENTENCE_WORDS)]:
        return matches
    # A repeated sentence may also be a product's description, or a choice in a form.
    similar = sample.filter_by_subject(fields, TEXT_WORDS)
    return [
        field
        for field in similar or fields
        if len(distinct := list(set(cells[field]))) > 2
        and is_prose(distinct, 2 if similar else MIN_SENTENCE_WORDS)
    ]


def find_label_column(sample: Sample, options: InputOptions) -> str:
    """Return the column that holds the label. Raise InputError if there is no clear choice."""
    if options.label_column:
        return find_named_column(sample, str(options.label_column), "label_column")
    aspect_fields = _find_aspect_fields(sample)
    # A name such as `rating_published` is weak evidence, so a deeper match is a conflict.
    weak_matches: list[Field] = []
    for level in sample.iterate_levels():
        fields = [field for field in level if field not in aspect_fields]
        if matches := sample.filter_by_name(fields, ["label"]) or _find_labels(sample, fields):
            return _get_only_name(sample, weak_matches + matches, "label")
        weak_matches += [
            field
            for field in fields
            if RATING_WORDS.intersection(split_words(sample.titles[field]))
            and not is_auxiliary(sample.titles[field])
            and _parse_numbers(cells := sample.get_cells(field))
            and _is_scale(cells)
        ]
    return _get_only_name(sample, weak_matches, "label")


def _find_aspect_fields(sample: Sample) -> set[Field]:
    """Return the nested fields that rate one aspect, such as `questions[].rating`."""
    nested_fields = [field for field in iterate_leaves(sample.file.schema) if len(field.keys) > 1]
    aspect_lists = {
        field.steps[:-1]
        for field in nested_fields
        if field.steps[-2] is None and ASPECT_KEY.fullmatch(normalize_name(field.keys[-1]))
    }
    return {
        field
        for field in nested_fields
        if field.steps[:-1] in aspect_lists
        or any(ASPECT_KEY.fullmatch(normalize_name(key)) for key in field.keys[:-1])
    }


def _find_labels(sample: Sample, fields: list[Field]) -> list[Field]:
    named = sample.filter_by_name(fields, LABEL_NAMES)
    review_ratings = [field for field in fields if REVIEW_RATING.fullmatch(_join_last_keys(field))]
    similar = [f for f in sample.filter_by_subject(fields, LABEL_WORDS) if f not in named]
    if len(named) == 1 and not review_ratings and not similar:
        return named
    review_ratings = [field for field in review_ratings if sample.get_cells(field)]
    scales = review_ratings or [field for field in similar if _is_scale(sample.get_cells(field))]
    scales = sample.filter_by_name(scales, LABEL_WORDS) or scales
    non_empty = [field for field in named if sample.get_cells(field)]
    if any(re.match("reviews?(?!er)", _join_last_keys(field)) for field in review_ratings):
        non_empty = sample.filter_by_name(non_empty, SENTIMENT_NAMES)
    if len(non_empty + scales) > 1:
        non_empty = [
            field
            for field in non_empty
            if not _are_averages(sample.get_cells(field), bool(review_ratings))
        ]
    return non_empty or scales or named


def _join_last_keys(field: Field) -> str:
    return normalize_name("".join(field.keys[-2:]))


def _are_averages(cells: list[str], has_review_rating: bool) -> bool:
    """A reviewer may give half a star, but a column that is always the same half is an average."""
    numbers = _parse_numbers(cells)
    step = 1 if has_review_rating or len(numbers) == 1 else 0.5
    has_fractions = any(number % step for number in numbers)
    return has_fractions and (has_review_rating or max(numbers) <= MAX_STARS)


def _parse_numbers(cells: list[str]) -> set[float]:
    """Return the distinct numbers, or an empty set unless every cell is a number."""
    try:
        return {float(cell.replace(",", ".")) for cell in cells}
    except ValueError:
        return set()


def _is_scale(cells: list[str]) -> bool:
    """Return whether `cells` are stars, half stars, multiples of ten, or a few repeated words."""
    if numbers := _parse_numbers(cells):
        are_stars = all(number // 1 in SCALE_VALUES and number % 0.5 == 0 for number in numbers)
        return are_stars or all(number / 10 in SCALE_VALUES for number in numbers)
    return 0 < len(set(cells)) <= min(MAX_SCALE_WORDS, max(3, len(cells) // 2))


def find_group_columns(sample: Sample, options: InputOptions, for_split: bool) -> tuple[str, ...]:
    """Return the group columns. For a split, the default is `SentenceId`, if the file has it."""
    parameter = "group_column" if for_split else "by"
    names = dict.fromkeys(
        find_named_column(sample, name, parameter) for name in options.group_columns
    )
    if names or not for_split:
        return tuple(names)
    # The phrases of one sentence would leak across a random split.
    return tuple(name for name in sample.file.schema.names if normalize_name(name) == "sentenceid")[
        :1
    ]


def _get_only_name(sample: Sample, matches: list[Field], role: str) -> str:
    if len(matches) == 1:
        return matches[0].name
    problem = f"no {role} column"
    if matches:
        problem = f"several {role} columns ({format_names([field.name for field in matches])})"
    template = (
        "{} has {}. Choose among {} with {}, by name or, if the file has no header, by number "
        "from 1."
    )
    parameter = Parameter(f"{role}_column")
    raise InputError(
        Message(template, sample.file.location, problem, _list_fields(sample), parameter)
    )


def _list_fields(sample: Sample) -> str:
    return format_names(
        [field.name for field in iterate_leaves(sample.file.schema)] or sample.file.schema.names
    )
