"""A model's scores for a batch of rows, and their output columns."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.schema.labels import Label, are_numbers, get_label_key
from senti_ray.text.languages import LANGUAGE_CODES, UNIDENTIFIED
from senti_ray.text.tokenizer import FAULT_MESSAGES

LANGUAGE_COLUMN = "language"
# The values of the `language` column, by language id.
LANGUAGE_VALUES = [None if code in ("", UNIDENTIFIED) else code for code in LANGUAGE_CODES]


@dataclass(frozen=True)
class Scores:
    probabilities: np.ndarray  # float32 [rows, labels]; NaN where there is a fault
    faults: np.ndarray  # int8 [rows], keys of text.tokenizer.FAULT_MESSAGES
    unknown_share: np.ndarray  # float32 [rows]
    predicted: np.ndarray  # int [rows], label indices; undefined where there is a fault
    # These two are None for a model that does not detect languages.
    language_ids: np.ndarray | None = None  # int8 [rows], indices into LANGUAGE_CODES
    is_unsupported: np.ndarray | None = None  # bool [rows]
    # False for a model that records no languages. It also scores the unsupported rows.
    has_language_column: bool = False

    @property
    def confidence(self) -> np.ndarray:
        return get_confidence(self.predicted, self.probabilities)

    def count_unsupported_languages(self) -> dict[str, int]:
        """Return the number of rows in each unsupported language, by language code.

        It counts rejected rows, and also the rows that a model with no recorded languages scores.
        """
        if self.language_ids is None or self.is_unsupported is None:
            return {}
        counts = np.bincount(self.language_ids[self.is_unsupported])
        return {LANGUAGE_CODES[index]: int(counts[index]) for index in np.flatnonzero(counts)}


def get_confidence(predicted: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return each row's probability of its predicted label."""
    return probabilities[np.arange(len(predicted)), predicted]


def get_probability_column_names(labels: Sequence[Label]) -> list[str]:
    """Return the `prob_<label>` column names, in lower-case ASCII.

    If a name would be empty or ambiguous, every name also gets its label's index.
    """
    suffixes = []
    for label in labels:
        key = re.sub(r"^-(?=[0-9])", "minus_", get_label_key(label))
        letters = unicodedata.normalize("NFKD", key).encode("ascii", "ignore").decode().lower()
        suffixes.append(re.sub(r"[^a-z0-9]+", "_", letters).strip("_"))
    if not all(suffixes) or len(set(suffixes)) < len(suffixes):
        suffixes = [f"{index}_{suffix}".rstrip("_") for index, suffix in enumerate(suffixes)]
    return [f"prob_{suffix}" for suffix in suffixes]


def build_score_columns(
    scores: Scores, labels: Sequence[Label], model_id: str
) -> dict[str, pa.Array]:
    """Return the columns that scoring adds, in output order."""
    probabilities, has_fault = scores.probabilities, scores.faults != 0
    numeric_columns = {"confidence": scores.confidence}
    numeric_columns.update(zip(get_probability_column_names(labels), probabilities.T, strict=True))
    if are_numbers(labels):
        expected = (probabilities * np.array(labels, float)).sum(axis=1)
        numeric_columns["expected_label"] = expected.astype(np.float32)
    numeric_columns["unknown_share"] = scores.unknown_share

    language_values, fault_messages = _get_lookup_arrays()
    columns = {"predicted_label": pa.array(labels).take(pa.array(scores.predicted, mask=has_fault))}
    columns |= {name: pa.array(values, mask=has_fault) for name, values in numeric_columns.items()}
    if scores.has_language_column:
        columns[LANGUAGE_COLUMN] = language_values.take(scores.language_ids)
    columns["model_id"] = pa.repeat(model_id, len(has_fault))
    columns["error"] = fault_messages.take(scores.faults)
    return columns


@cache
def _get_lookup_arrays() -> tuple[pa.Array, pa.Array]:
    """These are built on first use, because `pyarrow.array` imports pandas."""
    return pa.array(LANGUAGE_VALUES, pa.string()), pa.array(FAULT_MESSAGES.values(), pa.string())


def input_names(columns: Sequence[str], added: Collection[str]) -> list[str]:
    """Return the names of `columns`, with `input_` before any that collides with `added`."""
    used_names = {*added, *map(str.lower, columns)}
    names = []
    for name in columns:
        if name.lower() in added:
            while name.lower() in used_names:
                name = f"input_{name}"
            used_names.add(name.lower())
        names.append(name)
    return names


def append_score_columns(
    table: pa.Table,
    scores: Scores,
    labels: Sequence[Label],
    model_id: str,
    problems: pa.ChunkedArray | None,
) -> pa.Table:
    """Return `table` followed by the score columns.

    `problems` holds the reader's error for each row, which takes precedence in the `error` column.
    """
    added = build_score_columns(scores, labels, model_id)
    if problems:
        added["error"] = pc.coalesce(problems, added["error"])
    names = input_names(table.column_names, added)
    fields = [*map(pa.Field.with_name, table.schema, names, strict=True)]
    fields += [pa.field(name, column.type) for name, column in added.items()]
    return pa.table([*table.columns, *added.values()], schema=pa.schema(fields))


def build_scored_schema(
    kept: pa.Schema, labels: Sequence[Label], has_language_column: bool = False
) -> pa.Schema:
    """Return the schema that `append_score_columns` gives a table with the schema `kept`."""
    scores = Scores(
        probabilities=np.empty((0, len(labels)), np.float32),
        faults=np.empty(0, np.int8),
        unknown_share=np.empty(0, np.float32),
        predicted=np.empty(0, int),
        language_ids=np.empty(0, np.int8),
        has_language_column=has_language_column,
    )
    return append_score_columns(kept.empty_table(), scores, labels, "", None).schema
