"""Grouping rows by the values of the `by` columns."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.errors import InputError, Message
from senti_ray.schema.columns import encode_distinct_values, format_names
from senti_ray.schema.labels import NUMBER

MAX_GROUPS = 10_000
GROUP_SEPARATOR = " / "
DIGITS = re.compile("([0-9]{1,18})")


def get_group_names(table: pa.Table, columns: Sequence[str]) -> pa.ChunkedArray:
    """Return each row's group name: its trimmed values in `columns`, joined."""
    values = (pc.utf8_trim_whitespace(table[name].fill_null("")) for name in columns)
    return pc.binary_join_element_wise(*values, GROUP_SEPARATOR)


def split_rows_by_group(
    table: pa.Table, columns: Sequence[str], row_indices: np.ndarray
) -> dict[str, np.ndarray]:
    """Partition `row_indices` by group name. With no `columns`, the only name is ""."""
    if not columns:
        return {"": row_indices}
    names, group_indices = encode_distinct_values(get_group_names(table, columns))
    check_group_count(len(names), columns)
    group_indices = group_indices[row_indices]
    sorted_rows = row_indices[np.argsort(group_indices, stable=True)]
    partitions = np.split(sorted_rows, np.bincount(group_indices).cumsum()[:-1])
    return {name or "": rows for name, rows in zip(names, partitions, strict=False)}


def check_group_count(group_count: int, columns: Sequence[str]) -> None:
    """Raise InputError if there are more than MAX_GROUPS groups."""
    if group_count > MAX_GROUPS:
        raise InputError(
            Message(
                "{by} {} has over {:,} values, which is the limit.",
                format_names(columns),
                MAX_GROUPS,
            )
        )


def get_group_sort_key(name: str) -> tuple[list[list[str | float]], str]:
    """Return a key for natural order: -1, 2, 10, then `shop 2` and `Shop 10`."""
    return [_get_value_sort_key(value) for value in name.split(GROUP_SEPARATOR)], name


def _get_value_sort_key(value: str) -> list[str | float]:
    """Return text and numbers in alternation, so that any two keys are comparable."""
    if NUMBER.fullmatch(value):
        return ["", float(value.replace(",", "."))]
    parts = DIGITS.split(value.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
