"""The labels of scored reviews, and their polarity: complaint, praise or neither."""

from collections.abc import Sequence

import numpy as np

from senti_ray.errors import InputError, Message
from senti_ray.schema.columns import format_names
from senti_ray.schema.labels import get_label_key, get_label_positions
from senti_ray.schema.scores import get_probability_column_names

COMPLAINT, PRAISE, NEITHER = 0, 1, 2
POLARITY_NAMES = {COMPLAINT: "complaints", PRAISE: "praise"}
CONVENTIONAL_LABELS = {
    COMPLAINT: {"negative", "neg", "bad", "poor", "false", "no", "not recommended", "dissatisfied"},
    PRAISE: {"positive", "pos", "good", "excellent", "true", "yes", "recommended", "satisfied"},
}


def infer_labels(predicted_labels: Sequence[str], probability_columns: Sequence[str]) -> list[str]:
    """Return the model's labels in its order.

    A label that is not among `predicted_labels` is recovered from its probability column's name.
    """
    by_column = {get_probability_column_names([label])[0]: label for label in predicted_labels}
    if len(by_column) == len(predicted_labels) and by_column.keys() <= set(probability_columns):
        return [by_column.get(name, _parse_label(name)) for name in probability_columns]
    positions = get_label_positions(predicted_labels)
    order = np.argsort(predicted_labels if positions is None else positions)
    return [predicted_labels[index] for index in order]


def _parse_label(probability_column: str) -> str:
    name = probability_column.removeprefix("prob_").replace("minus_", "-")
    is_number = name.replace("_", "").lstrip("-").isdigit()
    return name.replace("_", "." if is_number else " ")


def assign_polarities(
    labels: list[str], negative: Sequence[str], positive: Sequence[str]
) -> np.ndarray:
    """Return the polarity of each label, as int [labels].

    If only one of `negative` and `positive` is given, all other labels get the opposite polarity.
    If neither is, the polarity follows from the labels' names or their position on a scale.

    Raises:
        InputError: `negative` or `positive` names an unknown label, or both name the same one.
    """
    keys = list(map(get_label_key, labels))
    if unknown := [name for name in (*negative, *positive) if get_label_key(name) not in keys]:
        raise InputError(
            f"No review has the label {format_names(unknown)}. They have {format_names(labels)}."
        )
    named = {
        COMPLAINT: set(map(get_label_key, negative)),
        PRAISE: set(map(get_label_key, positive)),
    }
    if conflicts := named[COMPLAINT] & named[PRAISE]:
        template = "The label {!r} cannot be in both {negative} and {positive}."
        raise InputError(Message(template, min(conflicts)))
    if negative and positive:
        return _look_up_polarities(keys, named, NEITHER)
    if negative or positive:
        return _look_up_polarities(keys, named, PRAISE if negative else COMPLAINT)
    # After a model change, the labels can be the union of a numeric scale and a named one.
    is_number = np.array([key.lstrip("-").replace(".", "").isdigit() for key in keys])
    polarities = np.empty(len(labels), int)
    for indices in map(np.flatnonzero, (is_number, ~is_number)):
        if len(indices):
            polarities[indices] = _infer_polarities([labels[index] for index in indices])
    return polarities


def _infer_polarities(labels: list[str]) -> np.ndarray:
    keys = list(map(get_label_key, labels))
    positions = get_label_positions(labels)
    if positions is None or "negative" in keys or "positive" in keys:
        keys = [key.removeprefix("very ") for key in keys]
        return _look_up_polarities(keys, CONVENTIONAL_LABELS, NEITHER)
    midpoint = (positions.min() + positions.max()) / 2
    return np.select([positions < midpoint, positions > midpoint], [COMPLAINT, PRAISE], NEITHER)


def _look_up_polarities(keys: list[str], named: dict[int, set[str]], default: int) -> np.ndarray:
    polarity_by_key = {key: polarity for polarity, names in named.items() for key in names}
    return np.array([polarity_by_key.get(key, default) for key in keys])
