"""Metrics from counts that add up across shards, so that evaluation takes constant memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from senti_ray.schema.labels import UNLABELLED, Label, get_label_positions
from senti_ray.schema.scores import get_confidence

CALIBRATION_BINS = 15


@dataclass(frozen=True)
class MetricAccumulator:
    confusion: np.ndarray  # int64 [true label, predicted label]
    bins: np.ndarray  # float64 [3, confidence bins]: row count, confidence sum, correct count
    loss_sum: float
    unlabelled_count: int
    unscorable_count: int

    @classmethod
    def from_predictions(
        cls, probabilities: np.ndarray, classes: np.ndarray, predicted: np.ndarray | None = None
    ) -> MetricAccumulator:
        """Count some rows.

        `probabilities` [rows, labels] is NaN if unscorable, `classes` [rows] may be UNLABELLED,
        and `predicted` [rows] defaults to the most probable label.
        """
        label_count = probabilities.shape[1]
        is_labelled = classes != UNLABELLED
        is_scored = ~np.isnan(probabilities[:, 0])
        is_counted = is_labelled & is_scored
        if predicted is None:
            predicted = probabilities.argmax(axis=1)
        probabilities = probabilities[is_counted]
        classes, predicted = classes[is_counted], predicted[is_counted]

        confusion = np.bincount(classes * label_count + predicted, minlength=label_count**2)
        confidence = get_confidence(predicted, probabilities)
        bin_indices = np.ceil(confidence * CALIBRATION_BINS).clip(min=1).astype(int) - 1
        bins = [
            np.bincount(bin_indices, weights, CALIBRATION_BINS)
            for weights in (None, confidence, predicted == classes)
        ]
        likelihoods = get_confidence(classes, probabilities).clip(min=1e-12)
        return cls(
            confusion=confusion.reshape(label_count, label_count),
            bins=np.array(bins),
            loss_sum=float(-np.log(likelihoods, dtype=float).sum()),
            unlabelled_count=int(np.sum(~is_labelled)),
            unscorable_count=int(np.sum(is_labelled & ~is_scored)),
        )

    def __add__(self, other: MetricAccumulator) -> MetricAccumulator:
        return MetricAccumulator(
            self.confusion + other.confusion,
            self.bins + other.bins,
            self.loss_sum + other.loss_sum,
            self.unlabelled_count + other.unlabelled_count,
            self.unscorable_count + other.unscorable_count,
        )

    @property
    def row_count(self) -> int:
        return int(self.confusion.sum())

    def compute_metrics(self, labels: Sequence[Label]) -> dict[str, Any]:
        """Return the metrics that docs/training.md lists. There must be at least one row."""
        confusion, row_count = self.confusion, self.row_count
        true_counts, predicted_counts = confusion.sum(axis=1), confusion.sum(axis=0)
        correct_counts = confusion.diagonal()
        f1_denominators = true_counts + predicted_counts
        # One false positive of a label with no true row would add an F1 of 0 to the mean.
        has_rows = true_counts > 0
        spearman = mean_absolute_error = None
        if (positions := get_label_positions(labels)) is not None:
            spearman = _compute_spearman(confusion)
            distances = np.abs(positions[:, None] - positions)
            mean_absolute_error = float((confusion * distances).sum() / row_count)
        return {
            "rows": row_count,
            "accuracy": float(correct_counts.sum() / row_count),
            "majority_accuracy": float(true_counts.max() / row_count),
            "macro_f1": float(np.mean(2 * correct_counts[has_rows] / f1_denominators[has_rows])),
            "spearman": spearman,
            "mean_absolute_error": mean_absolute_error,
            "calibration_error": float(np.abs(self.bins[1] - self.bins[2]).sum() / row_count),
            "loss": self.loss_sum / row_count,
            "unlabelled_rows": self.unlabelled_count,
            "unscorable_rows": self.unscorable_count,
            "labels": list(labels),
            "precision": _divide_or_none(correct_counts, predicted_counts),
            "recall": _divide_or_none(correct_counts, true_counts),
            "f1": _divide_or_none(2 * correct_counts, f1_denominators),
            "confusion": confusion.tolist(),
            "reliability": [
                {"rows": int(count), "confidence": confidence / count, "accuracy": correct / count}
                for count, confidence, correct in self.bins.T.tolist()
                if count
            ],
        }


def add_majority_accuracy(metrics: dict[str, Any]) -> dict[str, Any]:
    """Return `metrics` with `majority_accuracy`, which older runs did not store."""
    return metrics | {"majority_accuracy": max(map(sum, metrics["confusion"])) / metrics["rows"]}


def _divide_or_none(numerators: np.ndarray, denominators: np.ndarray) -> list[float | None]:
    pairs = zip(numerators.tolist(), denominators.tolist(), strict=True)
    return [numerator / denominator if denominator else None for numerator, denominator in pairs]


def _compute_spearman(confusion: np.ndarray) -> float | None:
    """Tied rows get their mean rank. Return None if the truth or the prediction is constant."""
    marginals = confusion.sum(axis=1), confusion.sum(axis=0)
    ranks = [np.cumsum(counts) - counts / 2 - confusion.sum() / 2 for counts in marginals]
    norm = np.sqrt((marginals[0] @ ranks[0] ** 2) * (marginals[1] @ ranks[1] ** 2))
    return float(ranks[0] @ confusion @ ranks[1] / norm) if norm else None
