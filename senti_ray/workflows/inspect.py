"""Describing how an input will be read, without Ray."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from senti_ray.errors import InputError, Message
from senti_ray.progress import SILENT, Progress
from senti_ray.readers.input_metadata import read_input_metadata
from senti_ray.readers.listing import Inputs, list_inputs
from senti_ray.readers.review_directories import remove_sidecar_files
from senti_ray.readers.shards import read_shards
from senti_ray.readers.source import build_source, choose_columns, select_samples
from senti_ray.schema.column_inference import find_label_column
from senti_ray.schema.columns import join_text_columns
from senti_ray.schema.labels import (
    MAX_LABELS,
    LabelMap,
    choose_class_names,
    format_dropped_note,
    get_label_key,
)
from senti_ray.schema.options import InputOptions, LabelRules
from senti_ray.schema.stray_labels import check_stray_labels
from senti_ray.text.alphabet import get_current_alphabet
from senti_ray.text.tokenizer import Tokenizer

PERCENTILES = {"least": 0, "median": 50, "95th percentile": 95, "most": 100}


def inspect(
    inputs: Inputs,
    *,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    label_map: LabelRules | None = None,
    group_column: str | None = None,
    encoding: str | None = None,
    max_bad_files: int = 0,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Read every row of `inputs`, and describe how the other commands will read them.

    Args:
        inputs: Files, directories, globs, URIs, tables or a table in memory.
        text_column: The text column, or several to join. By default it is inferred.
        label_column: The label column. By default it is inferred.
        label_map: Rules that merge or drop labels, such as `"1,2=negative 4,5=positive"`.
        group_column: The column whose groups a training split keeps together.
        encoding: The encoding of text files that have no byte-order mark. The default is UTF-8.
        max_bad_files: The number of unreadable files to skip.
        progress: Receives the number of shards read.

    Returns:
        The formats, columns, row counts, label counts, lengths in tokens, duplicates and notes.

    Raises:
        InputError: The input is unreadable, or has no text column.
    """
    mapping = LabelMap.parse(label_map)
    options = InputOptions.from_training_arguments(
        text_column, label_column, label_map, group_column, encoding, max_bad_files
    )
    metadata = read_input_metadata(remove_sidecar_files(list_inputs(inputs)), options)
    full_schema = choose_columns(metadata, options, for_split=True, keep=None).schema
    notes: list[str] = []
    try:
        find_label_column(select_samples(metadata)[0], options)
    except InputError as error:
        if label_column:
            raise
        notes.append(Message("To train or evaluate: {}", error))
    source = build_source(metadata, options, labelled=not notes, for_split=True)
    columns = source.columns

    tokenizer = Tokenizer(get_current_alphabet(), [])
    value_counts = Counter[str]()
    dropped_counts = Counter[str]()
    lengths = []
    fingerprints = []
    for index, (_, table) in enumerate(read_shards(source.shards, columns.schema)):
        if index:
            progress.advance("Reading shards", index + 1, len(source.shards))
        encoded = tokenizer.encode(join_text_columns(table, columns.text).combine_chunks())
        is_valid = encoded.faults == 0
        lengths.append(np.diff(encoded.offsets)[is_valid].astype(np.int32))
        fingerprints.append(encoded.fingerprints[is_valid])
        if columns.label and len(value_counts) <= 10 * MAX_LABELS:
            value_counts += mapping.count_labels(table[columns.label], is_valid)
            dropped_counts += mapping.count_dropped(table[columns.label], is_valid)
    if dropped_counts:
        notes.append(format_dropped_note(dropped_counts))
    label_counts, label_notes = _merge_labels(value_counts, str(columns.label), bool(label_map))
    token_counts = np.concatenate(lengths)
    valid_count = len(token_counts)
    unlabelled_count = valid_count - label_counts.total() - dropped_counts.total()
    percentiles = PERCENTILES if valid_count else {}
    return {
        "formats": dict(Counter(file.format for file in source.files)),
        "columns": {field.name: str(field.type) for field in full_schema},
        "chosen": str(columns),
        "rows": source.rows,
        "unscorable_rows": source.rows - valid_count,
        "labels": dict(sorted(label_counts.items())),
        "unlabelled_rows": unlabelled_count if label_counts else None,
        "tokens": {name: int(np.percentile(token_counts, q)) for name, q in percentiles.items()},
        "duplicates": valid_count - len(np.unique(np.concatenate(fingerprints))),
        "notes": source.notes() + notes + label_notes,
    }


def _merge_labels(
    value_counts: Counter[str], column: str, has_label_map: bool
) -> tuple[Counter[str], list[str]]:
    """Return the row count of each label, and notes on what would make training fail."""
    names = choose_class_names(value_counts, merges_decorated=not has_label_map)
    label_counts = Counter[str]()
    for value, row_count in value_counts.items():
        label_counts[names[get_label_key(value)]] += row_count
    if len(label_counts) > MAX_LABELS:
        return Counter(), [f"Column {column!r} has over {MAX_LABELS:,} values, like an id."]
    try:
        if label_counts and not has_label_map:
            check_stray_labels(label_counts, column)
    except InputError as error:
        return label_counts, [Message("To train: {}", error)]
    return label_counts, []
