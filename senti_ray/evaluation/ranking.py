"""Precision-recall curves from histograms that add up across shards."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from senti_ray.schema.labels import UNLABELLED

BIN_COUNT, MAX_LOGIT = 1000, 16


@dataclass(frozen=True)
class ScoreHistogram:
    # int64 [label, 2, bins by descending log-odds]: all rows, then the rows that have the label
    counts: np.ndarray

    @classmethod
    def from_predictions(cls, probabilities: np.ndarray, classes: np.ndarray) -> ScoreHistogram:
        """`probabilities` [rows, labels] is NaN if unscorable. `classes` may be UNLABELLED."""
        is_counted = (classes != UNLABELLED) & ~np.isnan(probabilities[:, 0])
        positions = (0.5 - logit(probabilities[is_counted].T) / (2 * MAX_LOGIT)) * BIN_COUNT
        bin_indices = positions.clip(0, BIN_COUNT - 1).astype(int)
        true_classes = classes[is_counted]
        counts = [
            [
                np.bincount(bins, minlength=BIN_COUNT),
                np.bincount(bins[true_classes == label_index], minlength=BIN_COUNT),
            ]
            for label_index, bins in enumerate(bin_indices)
        ]
        return cls(np.array(counts))

    @classmethod
    def empty(cls) -> ScoreHistogram:
        """Return the identity for `+`. It broadcasts to any label count."""
        return cls(np.zeros((1, 2, BIN_COUNT), np.int64))

    def __add__(self, other: ScoreHistogram) -> ScoreHistogram:
        return ScoreHistogram(self.counts + other.counts)

    def compute_curve(self, label_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return recall and precision at each bin that has a row of the label."""
        flagged_counts, true_positives = self.counts[label_index].cumsum(axis=1)
        has_label = self.counts[label_index, 1] > 0
        recall = true_positives[has_label] / true_positives[-1]
        return recall, true_positives[has_label] / flagged_counts[has_label]

    def compute_average_precisions(self) -> list[float | None]:
        """Return one value for each label, or None for a label with no rows."""
        curves = map(self.compute_curve, range(len(self.counts)))
        return [
            float(np.diff(recall, prepend=0) @ precision) if len(recall) else None
            for recall, precision in curves
        ]
