"""Fitting a threshold whose recall or precision target holds on new rows.

A threshold is accepted if the lower end of the 95% interval of its metric reaches the target.
The one-sided 97.5% leaves room for the sampling error of the new rows: a new sample of the same
size then meets the target with a probability of about Phi(1.96 / sqrt(2)) = 92%.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from senti_ray.errors import InputError
from senti_ray.evaluation.proportions import (
    TAIL_PROBABILITY,
    compute_interval,
    compute_lower_bound,
)
from senti_ray.model.threshold import Threshold
from senti_ray.schema.labels import Label, get_label_key
from senti_ray.settings.schema import ThresholdSettings

MAX_ROW_MULTIPLIER = 100  # the largest growth of the input that an error message suggests


@dataclass(frozen=True)
class ThresholdTarget:
    """The recall or precision that one label must reach."""

    label: Label
    label_index: int
    metric: Literal["recall", "precision"]
    value: float

    @classmethod
    def from_settings(
        cls, settings: ThresholdSettings, labels: Sequence[Label]
    ) -> ThresholdTarget | None:
        """Return None if no threshold is requested. Raise InputError for an unknown label."""
        if settings.label is None:
            return None
        keys = [get_label_key(label) for label in labels]
        if get_label_key(settings.label) not in keys:
            known_labels = ", ".join(map(str, labels))
            raise InputError(
                f"threshold.label is {settings.label!r}, and the labels are {known_labels}."
            )
        index = keys.index(get_label_key(settings.label))
        if settings.recall is not None:
            return cls(labels[index], index, "recall", settings.recall)
        assert settings.precision is not None
        return cls(labels[index], index, "precision", settings.precision)

    def __str__(self) -> str:
        return f"threshold.{self.metric}={self.value:g}"

    @property
    def min_label_rows(self) -> int:
        """The fewest rows of the label that can support the target, if none is misclassified."""
        if self.value >= 1:
            raise InputError(
                f"No number of rows can guarantee {self} on new rows. Use a value below 1."
            )
        return math.ceil(math.log(TAIL_PROBABILITY) / math.log(self.value))

    def check_row_count(self, classes: np.ndarray) -> None:
        """Raise InputError if `classes`, int [rows], has fewer than `min_label_rows` rows."""
        label_row_count = int(np.sum(classes == self.label_index))
        if label_row_count >= self.min_label_rows:
            return
        message = (
            f"{self} needs at least {self.min_label_rows:,} held-out rows labelled "
            f"{self.label!r}, and there are {label_row_count:,}."
        )
        if label_row_count:
            required_rows = math.ceil(len(classes) * self.min_label_rows / label_row_count)
            max_target = _round_down(compute_lower_bound(label_row_count, label_row_count))
            message += (
                f" That is about {required_rows:,} held-out rows instead of {len(classes):,}."
                f" These rows support a target of at most {max_target}."
            )
        raise InputError(message)

    def count_outcomes(self, confusion: np.ndarray) -> tuple[int, int]:
        """Return the metric's numerator and denominator, from `confusion` [true, predicted]."""
        index = self.label_index
        rows = confusion[index] if self.metric == "recall" else confusion[:, index]
        return int(confusion[index, index]), int(rows.sum())

    def measure(self, confusion: np.ndarray) -> dict[str, Any]:
        """Return the metric's `value`, its `rows`, its 95% `interval`, and whether it is `met`."""
        success_count, row_count = self.count_outcomes(confusion)
        value = success_count / row_count if row_count else None
        return {
            "value": value,
            "rows": row_count,
            "interval": compute_interval(success_count, row_count),
            "met": None if value is None else value >= self.value,
        }

    def build_record(self, threshold: Threshold, confusion: np.ndarray) -> dict[str, Any]:
        """Return the `threshold` entry of a result, measured on the rows of `confusion`."""
        return {
            "label": self.label,
            "recall": None,
            "precision": None,
            self.metric: self.value,
            "probability": threshold.probability,
            **self.measure(confusion),
        }


def fit_threshold(
    probabilities: np.ndarray, classes: np.ndarray, target: ThresholdTarget
) -> Threshold:
    """Return the highest threshold with the target recall, or the lowest with the precision.

    `probabilities` is float [rows, labels] and `classes` is int [rows]. The threshold lies half
    way between the probabilities of two rows. Raises InputError if none supports the target.
    """
    target.check_row_count(classes)
    scores = probabilities[:, target.label_index].astype(float)
    levels, level_indices = np.unique(scores, return_inverse=True)
    label_counts = np.bincount(level_indices, classes == target.label_index)

    # A candidate is a level that has a row of the label. Counts are of rows at or above it.
    candidates = np.flatnonzero(label_counts)
    true_positives = label_counts[::-1].cumsum()[::-1][candidates]
    if target.metric == "recall":
        lower_bounds = compute_lower_bound(true_positives, true_positives[0])
        selected = candidates[lower_bounds >= target.value - 1e-12][-1]
    else:
        flagged_counts = np.bincount(level_indices)[::-1].cumsum()[::-1][candidates]
        is_supported = compute_lower_bound(true_positives, flagged_counts) >= target.value
        if not is_supported.any():
            raise _build_precision_error(target, true_positives, flagged_counts, len(classes))
        selected = candidates[is_supported][0]
    next_level = levels[selected - 1] if selected else 0
    return Threshold(target.label_index, float(levels[selected] + next_level) / 2)


def measure_threshold(
    description: dict[str, Any], labels: Sequence[Label], confusion: np.ndarray
) -> dict[str, Any]:
    """Add `ThresholdTarget.measure` to a threshold's `description`, if it has a target."""
    if description["recall"] is None and description["precision"] is None:
        return description
    settings = ThresholdSettings(
        label=str(description["label"]),
        recall=description["recall"],
        precision=description["precision"],
    )
    target = ThresholdTarget.from_settings(settings, labels)
    assert target is not None
    return description | target.measure(confusion)


def _build_precision_error(
    target: ThresholdTarget, true_positives: np.ndarray, flagged_counts: np.ndarray, row_count: int
) -> InputError:
    max_target = _round_down(compute_lower_bound(true_positives, flagged_counts).max())
    message = (
        f"The {row_count:,} held-out rows support a precision of at most {max_target} for "
        f"{target.label!r}, and not {target}."
    )
    for multiplier in np.geomspace(1.1, MAX_ROW_MULTIPLIER, 50):
        lower_bounds = compute_lower_bound(multiplier * true_positives, multiplier * flagged_counts)
        if lower_bounds.max() >= target.value:
            required_rows = math.ceil(multiplier * row_count)
            return InputError(
                f"{message} That target needs at least {required_rows:,} held-out rows, or a "
                "better model."
            )
    return InputError(f"{message} That target needs a better model.")


def _round_down(fraction: np.ndarray) -> float:
    return math.floor(100 * fraction) / 100
