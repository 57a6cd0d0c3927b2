"""Whether two trials differ beyond the sampling error of their shared validation rows.

Each trial stores its objective with one block of validation rows left out at a time. All trials
use the same blocks, so the differences give the standard error of a paired comparison, for any
metric, without per-row data.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from senti_ray.evaluation.calibration import smooth_targets
from senti_ray.evaluation.metrics import MetricAccumulator
from senti_ray.schema.labels import Label

BLOCK_COUNT = 40
MAX_ROWS = 5000  # scored for each trial; the error is then scaled to all validation rows
FALSE_ALARM_RATE = 0.05


def compute_replicates(
    probabilities: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
    labels: Sequence[Label],
    metric: str,
    total_row_count: int,
) -> list[float]:
    """Return `metric` without each block, scaled from these rows to `total_row_count` rows.

    `probabilities` and `targets` are [rows, labels]. Rows with equal `groups` share a block.
    """
    blocks = np.unique(groups, return_inverse=True)[1] % BLOCK_COUNT
    masks = [blocks == block for block in np.unique(blocks)]
    if len(masks) < 2:
        return [0.0]
    if metric == "loss":
        log_probabilities = np.log(probabilities.clip(min=1e-12), dtype=float)
        losses = -(smooth_targets(targets, total_row_count) * log_probabilities).sum(axis=1)
        values = [losses[~mask].mean() for mask in masks]
    else:
        classes = targets.argmax(axis=1)
        values = [
            MetricAccumulator.from_predictions(
                probabilities[~mask], classes[~mask]
            ).compute_metrics(labels)[metric]
            or 0
            for mask in masks
        ]
    scale = math.sqrt(len(groups) / total_row_count)
    return [float(scale * value) for value in values]


def is_within_noise(
    difference: float, first: Sequence[float], second: Sequence[float], trial_count: int
) -> bool:
    """Test `difference` between two trials' objectives, given their `compute_replicates`.

    The winner is the best of `trial_count` trials, so the test has Bonferroni's correction for
    every pair of trials.
    """
    block_count = len(first)
    if block_count < 2 or len(second) != block_count:
        return True
    standard_error = math.sqrt((block_count - 1) * np.var(np.subtract(first, second)))
    tail_probability = FALSE_ALARM_RATE / (trial_count * (trial_count - 1))
    critical_value = stdtrit(block_count - 1, 1 - tail_probability)
    return bool(abs(difference) <= critical_value * standard_error)
