"""Columns and their nested fields by name, such as `content.label` or `result[0].choices`.

A list with no index stands for its only value.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.errors import InputError

LIST_INDEX = re.compile(r"\[([0-9]{1,9})\]")
LIST_TYPES = pa.ListType, pa.LargeListType, pa.FixedSizeListType


class Field(NamedTuple):
    """A column, or a path into a nested column."""

    name: str  # as the file spells it
    steps: tuple[str | int | None, ...]  # keys and list indices; None selects every item
    type: pa.DataType

    @property
    def column(self) -> str:
        return str(self.steps[0])

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(step for step in self.steps if isinstance(step, str))


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    """Return `name` in lower case, without whitespace, dots, dashes and underscores."""
    return re.sub(r"[\s_.\-]", "", name.casefold())


def find_spelling(names: Sequence[str], name: str) -> str | None:
    """Return `name` if it is in `names`, else its only other spelling there, else None."""
    return _select_spelling(_group_spellings(names), name)


def _group_spellings(names: Iterable[str]) -> dict[str, list[str]]:
    spellings = defaultdict(list)
    for name in names:
        spellings[normalize_name(name)].append(name)
    return spellings


def _select_spelling(spellings: dict[str, list[str]], name: str) -> str | None:
    matches = spellings.get(normalize_name(name), [])
    if name in matches:
        return name
    return matches[0] if len(matches) == 1 else None


def iterate_leaves(
    fields: Iterable[pa.Field], parents: tuple[str | None, ...] = ()
) -> Iterator[Field]:
    """Yield every field within `fields` that is neither a struct nor a list."""
    for field in fields:
        steps = (*parents, field.name)
        data_type = field.type
        while isinstance(data_type, LIST_TYPES):
            steps = (*steps, None)
            data_type = data_type.value_type
        if pa.types.is_struct(data_type):
            yield from iterate_leaves(data_type, steps)
        else:
            yield Field(".".join(step for step in steps if step is not None), steps, data_type)


class FieldIndex:
    """Finds the fields of one schema by name, each in constant time."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema

    def find(self, name: str, unwrap_lists: bool = False) -> Field | None:
        """Return the column `name`, or else the leaf with that dotted name, in any spelling.

        With `unwrap_lists`, a column of lists gives the field of their items.
        """
        column: str | None = name
        if self._schema.get_field_index(name) < 0:
            column = _select_spelling(self._column_spellings, name)
        if column is None:
            return self._find_leaf(name) if "." in name or "[" in name else None
        field = Field(column, (column,), self._schema.field(column).type)
        if unwrap_lists and isinstance(field.type, LIST_TYPES):
            return self._find_leaf(name) or field
        return field

    @cached_property
    def _column_spellings(self) -> dict[str, list[str]]:
        return _group_spellings(self._schema.names)

    @cached_property
    def _leaves(self) -> dict[str, Field]:
        return {leaf.name: leaf for leaf in iterate_leaves(self._schema)}

    @cached_property
    def _leaf_spellings(self) -> dict[str, list[str]]:
        return _group_spellings(self._leaves)

    def _find_leaf(self, name: str) -> Field | None:
        if (spelling := _select_spelling(self._leaf_spellings, name)) is not None:
            return self._leaves[spelling]
        if (spelling := _select_spelling(self._leaf_spellings, LIST_INDEX.sub("", name))) is None:
            return None
        # An index applies to the first list after the keys that precede it.
        indices_by_prefix = defaultdict(list)
        for match in LIST_INDEX.finditer(name):
            prefix = normalize_name(LIST_INDEX.sub("", name[: match.start()]))
            indices_by_prefix[prefix].append(int(match[1]))
        leaf = self._leaves[spelling]
        steps = list(leaf.steps)
        prefix = ""
        for position, step in enumerate(steps):
            if step is not None:
                prefix += normalize_name(str(step))
            elif indices_by_prefix[prefix]:
                steps[position] = indices_by_prefix[prefix].pop(0)
        return None if any(indices_by_prefix.values()) else Field(name, tuple(steps), leaf.type)


def find_field(schema: pa.Schema, name: str) -> Field | None:
    """Return the column `name`, or else the leaf with that dotted name, in any spelling."""
    return FieldIndex(schema).find(name)


def find_value_field(schema: pa.Schema, name: str) -> Field | None:
    """As `find_field`, but a column of lists gives the field of their items."""
    return FieldIndex(schema).find(name, unwrap_lists=True)


def extract_all_values(table: pa.Table, field: Field) -> tuple[pa.Array, np.ndarray]:
    """Return the non-null values of `field`, and int64 [values]: the row index of each."""
    values = table[field.column].combine_chunks()
    row_indices = np.arange(len(table))
    for step in field.steps[1:]:
        if isinstance(step, str):
            values = pc.struct_field(values, [step])
            continue
        if step is not None:
            values = pc.list_slice(values, step, step + 1, return_fixed_size_list=False)
        row_indices = row_indices.repeat(pc.list_value_length(values).fill_null(0).to_numpy())
        values = values.flatten()
    is_valid = values.is_valid()
    return values.filter(is_valid), row_indices[is_valid.to_numpy(zero_copy_only=False)]


def extract_column(table: pa.Table, field: Field, file_name: object) -> pa.Array | pa.ChunkedArray:
    """Return one value of `field` for each row. Raise InputError if a row has different values."""
    if len(field.steps) == 1:
        return table[field.column]
    values, row_indices = extract_all_values(table, field)
    repeats = np.flatnonzero(np.diff(row_indices) == 0)
    if len(repeats) and not values.take(repeats).equals(values.take(repeats + 1)):
        parts = (f".{step}" if isinstance(step, str) else f"[{step or 0}]" for step in field.steps)
        raise InputError(
            f"A row of {file_name} has several different values in {field.name!r}. To read the "
            f"first of each row, name the column {''.join(parts)[1:]!r}."
        )
    value_indices = np.full(len(table), -1)
    value_indices[row_indices] = np.arange(len(row_indices))
    return values.take(pa.array(value_indices, mask=value_indices < 0))
