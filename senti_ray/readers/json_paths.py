"""Finding the path to a JSON file's rows, from a sample of its values."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from senti_ray.errors import InputError
from senti_ray.readers.json_offsets import JsonPath
from senti_ray.readers.json_values import group_by_key
from senti_ray.schema.column_patterns import (
    MIN_SENTENCE_WORDS,
    TEXT_NAMES,
    TEXT_WORDS,
    contains_name,
    get_text_names,
    has_subject,
    is_auxiliary,
    is_prose,
)
from senti_ray.schema.columns import format_names
from senti_ray.schema.fields import LIST_INDEX
from senti_ray.schema.options import InputOptions

SAMPLE_MEMBERS = 100  # of each large array or object
ROW_LIST_NAMES = (*TEXT_NAMES, "data", "results", "items", "rows", "records")


class Evidence(IntEnum):
    """How certainly some values hold reviews."""

    NONE = 0
    PROSE = 1  # A field holds sentences.
    SIMILAR_NAME = 2  # A string's name ends in one of TEXT_WORDS.
    TEXT_NAME = 3


@dataclass(frozen=True)
class Collection:
    """A sample of the values at the end of a path."""

    path: JsonPath
    values: list[Any]
    is_keyed: bool = False  # A None of the path matches the keys of an object.

    @property
    def name(self) -> str:
        return next((key for key in reversed(self.path) if key is not None), "")

    @property
    def has_cells(self) -> bool:
        """Whether each value is an array of a table's cells."""
        arrays = [value for value in self.values if isinstance(value, list)]
        are_rows = len(arrays) > len(self.values) / 2 and (len(arrays) > 1 or bool(self.path))
        return are_rows and not self.is_keyed and any(map(_is_scalar, arrays[0]))


def find_rows(outer: Collection, options: InputOptions, file_name: object) -> Collection:
    """Return `outer`, or the collection within it that more certainly holds the reviews.

    Raises:
        InputError: Several collections are equally likely.
    """
    outer_evidence = _get_evidence(outer, options)
    is_single = len(outer.values) == 1
    if outer.has_cells or (outer_evidence == Evidence.TEXT_NAME and not is_single):
        return outer

    def rank(inner: Collection) -> tuple[Evidence, bool]:
        return _get_evidence(inner, options), contains_name([inner.name], ROW_LIST_NAMES)

    def is_better(inner: Collection) -> bool:
        evidence, has_list_name = rank(inner)
        if all(isinstance(value, list) for value in outer.values):
            return True
        if is_single and evidence == outer_evidence:
            # Otherwise `inner` may be a part of one review, such as its sentences.
            return evidence < Evidence.TEXT_NAME or has_list_name or inner.is_keyed
        if is_single:
            return evidence > outer_evidence
        # A page or a product holds many reviews, whereas a review holds few replies.
        is_larger = len(inner.values) >= 2 * len(outer.values)
        return is_larger and evidence > max(outer_evidence, Evidence.PROSE)

    nested = [find_rows(inner, options, file_name) for inner in _find_collections(outer, options)]
    candidates = list(filter(is_better, nested))
    if not candidates:
        return outer
    best_rank = max(map(rank, candidates))
    candidates = [inner for inner in candidates if rank(inner) == best_rank]
    if len(candidates) > 1 and best_rank[0] > Evidence.NONE:
        names = format_names([inner.name for inner in candidates])
        raise InputError(f"{file_name} has several lists of reviews, {names}. Save each as a file.")
    return max(candidates, key=lambda inner: len(inner.values))


def is_columnar(value: Any, options: InputOptions) -> bool:
    """Return whether each member of `value` is a column: an array, or an object keyed by row."""
    if not isinstance(value, dict) or len(value) < 2 or _is_keyed(value, options):
        return False
    if {*map(type, value.values())} not in ({list}, {dict}):
        return False
    columns = [c if isinstance(c, dict) else dict(enumerate(c)) for c in value.values()]
    if len({tuple(column)[:SAMPLE_MEMBERS] for column in columns}) > 1:
        return False
    cells = [cell for column in columns for cell in column.values()]
    objects = Collection((), [cell for cell in cells if isinstance(cell, dict)])
    has_strings = any(isinstance(cell, str) for cell in cells)
    return has_strings and _get_evidence(objects, options) < Evidence.TEXT_NAME


def _find_collections(outer: Collection, options: InputOptions) -> Iterator[Collection]:
    """Yield the outermost arrays, and objects keyed by id, within the values of `outer`."""
    arrays = [value for value in outer.values if isinstance(value, list)]
    objects = [value for value in outer.values if isinstance(value, dict) and value]
    if len(arrays) > len(objects):
        items = [item for array in arrays for item in array]
        yield Collection((*outer.path, None), items, outer.is_keyed)
    elif objects and all(_is_keyed(value, options) for value in objects):
        members = [member for value in objects for member in value.values()]
        yield Collection((*outer.path, None), members, is_keyed=True)
    else:
        for key, values in group_by_key(objects).items():
            if not is_auxiliary(key) or len(outer.values) == 1:
                inner = Collection((*outer.path, key), values, outer.is_keyed)
                yield from _find_collections(inner, options)


def _is_keyed(value: dict[str, Any], options: InputOptions) -> bool:
    """Return whether the members have one type, and either have ids as keys or all hold reviews."""
    members = [member for member in value.values() if member]
    if len({*map(type, members)}) != 1:
        return False
    if all(any(map(str.isdigit, key)) for key in value):
        return True
    if len(members) < 2 or _is_scalar(members[0]) or contains_name([*value], ROW_LIST_NAMES):
        return False
    if isinstance(members[0], dict):
        rows = (Collection((), [member]) for member in members)
        return all(_get_evidence(row, options) >= Evidence.SIMILAR_NAME for row in rows)
    return all(_get_evidence(Collection((), member), options) for member in members)


def _get_evidence(collection: Collection, options: InputOptions) -> Evidence:
    if collection.has_cells:
        columns = zip(*(row for row in collection.values if isinstance(row, list)), strict=False)
        return Evidence.PROSE if any(map(is_prose, columns)) else Evidence.NONE
    strings = dict(_group_strings(collection.values, ()))
    if () in strings:
        strings[collection.name,] = strings.pop(())
    names = [name for keys in strings for name in (".".join(keys), *keys[-2:])]
    if contains_name(names, [LIST_INDEX.sub("", name) for name in get_text_names(options)]):
        return Evidence.TEXT_NAME
    if any(has_subject(name, TEXT_WORDS) for name in names):
        return Evidence.SIMILAR_NAME
    has_prose = any(is_prose(cells, MIN_SENTENCE_WORDS) for cells in strings.values())
    return Evidence.PROSE if has_prose else Evidence.NONE


def _group_strings(
    values: list[Any], keys: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Yield the strings within `values` by their keys, except those in arrays of several items."""
    if keys:
        values = [
            value[0]
            if isinstance(value, list) and len(value) == 1 and _is_scalar(value[0])
            else value
            for value in values
        ]
    if strings := [value for value in values if isinstance(value, str)]:
        yield keys, strings
    objects = (value for value in values if isinstance(value, dict))
    for key, members in group_by_key(objects).items():
        if (not keys and all(map(_is_scalar, members))) or not is_auxiliary(key):
            yield from _group_strings(members, (*keys, key))


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, list | dict)
