"""Exact (Clopper-Pearson) confidence intervals of a proportion."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

TAIL_PROBABILITY = 0.025  # on each side of a 95% interval


def compute_lower_bound(success_count: ArrayLike, total_count: ArrayLike) -> np.ndarray:
    """Return the lower end of the 95% interval, elementwise."""
    successes = np.asarray(success_count, float)
    failures = np.asarray(total_count, float) - successes
    return np.where(successes > 0, betaincinv(successes, failures + 1, TAIL_PROBABILITY), 0.0)


def compute_interval(success_count: int, total_count: int) -> list[float]:
    """Return the 95% interval as [lower, upper]."""
    lower = compute_lower_bound(success_count, total_count)
    upper = 1 - compute_lower_bound(total_count - success_count, total_count)
    return [float(lower), float(upper)]
