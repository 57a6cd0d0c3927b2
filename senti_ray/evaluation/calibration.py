"""Fitting the softmax temperature, and the weight of the n-gram term relative to the network."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

FACTOR_BOUNDS = 0.05, 4


def smooth_targets(targets: np.ndarray, row_count: int) -> np.ndarray:
    """Apply label smoothing with the weight of one row, for a sample of `row_count` rows.

    Without it, a small sample with no errors would be fitted with probabilities of 0 and 1.
    """
    smoothing = _get_smoothing(row_count)
    return (1 - smoothing) * targets + smoothing / targets.shape[1]


def _get_smoothing(row_count: int) -> float:
    return 1 / (row_count + 2)


def fit_blend(terms: Sequence[np.ndarray], targets: np.ndarray) -> tuple[list[float], float]:
    """Return the factors on `terms` whose sum minimizes the smoothed cross-entropy, and that loss.

    Each term is logits [rows, labels], and `targets` is probabilities of the same shape. A penalty
    on the variance of the log factors keeps a small sample from disabling a term.
    """
    logits = np.stack(terms, axis=-1)
    row_count = len(targets)
    smoothed_targets = smooth_targets(targets, row_count)

    def compute_loss(log_factors: np.ndarray) -> float:
        log_probabilities = log_softmax(logits @ np.exp(log_factors), axis=1)
        cross_entropy = -(smoothed_targets * log_probabilities).sum() / row_count
        return cross_entropy + _get_smoothing(row_count) * log_factors.var()

    bounds = [np.log(FACTOR_BOUNDS)] * len(terms)
    solution = minimize(compute_loss, np.full(len(terms), -0.5), bounds=bounds)
    return np.exp(solution.x).tolist(), float(solution.fun)
