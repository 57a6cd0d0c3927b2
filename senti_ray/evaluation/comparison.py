"""Paired comparison of a candidate model with a baseline on the same rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from senti_ray.evaluation.proportions import TAIL_PROBABILITY
from senti_ray.schema.labels import Label


@dataclass(frozen=True)
class ContingencyTable:
    """Joint counts of the two models' predictions, which add up across shards."""

    # int64 [label, the row has the label, the candidate predicts it, the baseline predicts it]
    counts: np.ndarray

    @classmethod
    def from_predictions(
        cls, classes: np.ndarray, candidate: np.ndarray, baseline: np.ndarray, label_count: int
    ) -> ContingencyTable:
        """Count the true and the two predicted label indices, each int [rows]."""
        counts = np.zeros((label_count, 8), np.int64)
        # A row counts once for each distinct label among its three. All others are in cell 0.
        for label, is_distinct in (
            (classes, slice(None)),
            (candidate, candidate != classes),
            (baseline, (baseline != classes) & (baseline != candidate)),
        ):
            cells = 8 * label + 4 * (classes == label) + 2 * (candidate == label)
            cells += baseline == label
            counts += np.bincount(cells[is_distinct], minlength=counts.size).reshape(-1, 8)
        counts[:, 0] = len(classes) - counts.sum(axis=1)
        return cls(counts.reshape(label_count, 2, 2, 2))

    def __add__(self, other: ContingencyTable) -> ContingencyTable:
        return ContingencyTable(self.counts + other.counts)

    def count_disagreements(self) -> int:
        """Return the number of rows on which the models predict different labels."""
        return int(self.counts[:, :, 1, 0].sum())

    def compare_accuracy(self) -> dict[str, Any]:
        """Return `compare_proportions` on all rows."""
        return compare_proportions(self.counts[:, 1].sum(axis=0))

    def compare_recalls(self, labels: Sequence[Label]) -> dict[str, dict[str, Any]]:
        """Return `compare_proportions` on the rows of each label that has any."""
        return {
            label: compare_proportions(counts[1])
            for label, counts in self._get_label_counts(labels).items()
        }

    def compare_f1_scores(self, labels: Sequence[Label]) -> dict[str, dict[str, Any]]:
        """Return `compare_f1` for each label that has rows, with Bonferroni's correction."""
        label_counts = self._get_label_counts(labels)
        return {
            label: compare_f1(counts, TAIL_PROBABILITY / len(label_counts))
            for label, counts in label_counts.items()
        }

    def compare_models(self, labels: Sequence[Label]) -> dict[str, Any]:
        """Return the accuracy comparison, with `f1`, and a verdict that covers both.

        The accuracy test and the F1 tests together each have a false alarm rate of 2.5%, so a
        candidate that equals the baseline is `worse` with a probability of at most 5%.
        """
        accuracy = self.compare_accuracy()
        f1_scores = self.compare_f1_scores(labels)
        worse_labels = [label for label, result in f1_scores.items() if result["worse"]]
        return accuracy | {
            "worse": accuracy["worse"] or bool(worse_labels),
            "better": accuracy["better"] and not worse_labels,
            "worse_labels": worse_labels,
            "f1": f1_scores,
        }

    def _get_label_counts(self, labels: Sequence[Label]) -> dict[str, np.ndarray]:
        pairs = zip(labels, self.counts, strict=True)
        return {str(label): counts for label, counts in pairs if counts[1].any()}


def compare_proportions(counts: np.ndarray) -> dict[str, Any]:
    """Return the candidate's accuracy minus the baseline's, with a 95% interval.

    `counts` is int [the candidate is correct, the baseline is correct]. The interval is Bonett and
    Price's: Wald's, after adding one row to each discordant cell. Without those rows, a few
    disagreements in one direction would give an interval of zero width.
    """
    row_count, gained, lost = int(counts.sum()), int(counts[1, 0]), int(counts[0, 1])
    gain_rate = (gained + 1) / (row_count + 2)
    loss_rate = (lost + 1) / (row_count + 2)
    center = gain_rate - loss_rate
    standard_error = math.sqrt((gain_rate + loss_rate - center**2) / (row_count + 2))
    return {
        "rows": row_count,
        "accuracy": int(counts[:, 1].sum()) / row_count,  # of the baseline
        "gained_rows": gained,
        "lost_rows": lost,
        "difference": (gained - lost) / row_count,
        **_build_verdict(center, standard_error, TAIL_PROBABILITY),
    }


def compare_f1(counts: np.ndarray, tail_probability: float) -> dict[str, Any]:
    """Return one label's F1 for the candidate minus the baseline's, with an interval.

    `counts` is int [the row has the label, the candidate predicts it, the baseline predicts it].
    The interval is the delta method's, after adding one row to each discordant cell as
    `compare_proportions` does. It has `tail_probability` on each side.
    """
    is_true, candidate, baseline = np.indices((2, 2, 2), sparse=True)
    adjusted_counts = counts + (candidate != baseline)

    def compute_f1(cell_counts: np.ndarray, predicted: np.ndarray) -> tuple[float, np.ndarray]:
        """Return F1, and its derivative with respect to each cell's count."""
        numerators, denominators = 2 * is_true * predicted, is_true + predicted
        denominator = (cell_counts * denominators).sum()
        f1 = float((cell_counts * numerators).sum() / denominator)
        return f1, (numerators - f1 * denominators) / denominator

    candidate_f1, baseline_f1 = compute_f1(counts, candidate)[0], compute_f1(counts, baseline)[0]
    candidate_center, candidate_gradient = compute_f1(adjusted_counts, candidate)
    baseline_center, baseline_gradient = compute_f1(adjusted_counts, baseline)
    variance = (adjusted_counts * (candidate_gradient - baseline_gradient) ** 2).sum()
    return {
        "rows": int(counts[1].sum()),
        "f1": baseline_f1,
        "difference": candidate_f1 - baseline_f1,
        **_build_verdict(candidate_center - baseline_center, math.sqrt(variance), tail_probability),
    }


def _build_verdict(center: float, standard_error: float, tail_probability: float) -> dict[str, Any]:
    margin = -float(ndtri(tail_probability)) * standard_error
    return {
        "interval": [max(center - margin, -1.0), min(center + margin, 1.0)],
        "worse": center + margin < 0,
        "better": center - margin > 0,
    }
