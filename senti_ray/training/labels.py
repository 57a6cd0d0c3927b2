"""Choosing a model's labels from the values in its training input."""

import re
from collections import Counter

import pyarrow as pa

from senti_ray.errors import InputError, Message
from senti_ray.readers.source import Source
from senti_ray.schema.columns import format_names
from senti_ray.schema.labels import (
    MAX_LABELS,
    NUMBER,
    Label,
    LabelMap,
    choose_class_names,
    get_label_key,
    get_label_rank,
)
from senti_ray.schema.stray_labels import check_stray_labels


def choose_labels(counts: Counter[str], source: Source, label_map: LabelMap) -> list[Label]:
    """Return the sorted labels, in the label column's type.

    `counts` has the row count of each value after `label_map`. Raises InputError if there are
    fewer than two classes, if the column looks like an id, or if it has stray values. A user's map
    defines the classes, so its targets are neither merged nor checked for stray values.
    """
    column = str(source.columns.label)
    is_user_map = label_map.drops_others
    if 2 * len(counts) > max(counts.total(), 4 * MAX_LABELS):  # too many to merge into classes
        _check_class_count(counts, column)
    names = choose_class_names(counts, merges_decorated=not is_user_map)
    class_counts: Counter[str] = Counter()
    for value, count in counts.items():
        class_counts[names[get_label_key(value)]] += count
    if not is_user_map:
        check_stray_labels(class_counts, column)
    _check_class_count(class_counts, column)

    # Delimited text and label maps have no types, so there the values decide the type.
    data_types = [] if is_user_map else _get_column_types(source, column)
    names_by_key = {get_label_key(name): name for name in class_counts}
    keys = list(names_by_key)
    if all(map(NUMBER.fullmatch, keys)) and pa.string() not in data_types:
        has_fractions = any(re.search("[.,]", name) for name in class_counts)
        is_float = has_fractions or any(map(pa.types.is_floating, data_types))
        return sorted(map(float if is_float else int, keys))
    if pa.bool_() in data_types and set(keys) == {"false", "true"}:
        return [False, True]
    return [names_by_key[key] for key in sorted(keys, key=lambda key: (get_label_rank(key), key))]


def _check_class_count(class_counts: Counter[str], column: str) -> None:
    names = list(class_counts)
    if len(names) < 2:
        content = f"only one class, {format_names(names)}" if names else "no labels"
        raise InputError(
            Message(
                "Among the rows with text, column {!r} has {}. Training needs at least two "
                "classes: check the file, {label_column} and {label_map}.",
                column,
                content,
            )
        )
    row_count = class_counts.total()
    if len(names) > min(MAX_LABELS, max(20, row_count // 2)):
        raise InputError(
            Message(
                "Column {!r} has {:,} different values in {:,} rows, such as {}. "
                "That looks like an id: choose another {label_column}.",
                column,
                len(names),
                row_count,
                format_names(names[:3]),
            )
        )


def _get_column_types(source: Source, column: str) -> list[pa.DataType]:
    schemas = [file.schema for file in source.files if file.typed and column not in file.partitions]
    return [schema.field(column).type for schema in schemas if column in schema.names]
