"""Confidence intervals and exact tests for proportions, vectorized over arrays of counts."""

import math
from statistics import NormalDist

import numpy as np

TAIL_TOLERANCE = 1e-12


def compute_critical_z(alpha: float) -> float:
    """Return the normal quantile of a two-sided test at the significance level `alpha`."""
    return -NormalDist().inv_cdf(alpha / 2)


def compute_wilson_interval(
    hits: np.ndarray, totals: np.ndarray, alpha: float = 0.05
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds of Wilson's interval for `hits / totals`."""
    z = compute_critical_z(alpha)
    proportions = hits / totals
    center = (hits + z * z / 2) / (totals + z * z)
    radius = z / (totals + z * z) * np.sqrt(proportions * (totals - hits) + z * z / 4)
    return np.clip(center - radius, 0, proportions), np.clip(center + radius, proportions, 1)


def compute_newcombe_interval(
    hits: np.ndarray,
    totals: np.ndarray,
    baseline_hits: np.ndarray,
    baseline_totals: np.ndarray,
    alpha: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds of Newcombe's interval for a proportion minus its baseline."""
    proportions = hits / totals
    baselines = baseline_hits / baseline_totals
    low, high = compute_wilson_interval(hits, totals, alpha)
    baseline_low, baseline_high = compute_wilson_interval(baseline_hits, baseline_totals, alpha)
    differences = proportions - baselines
    return (
        differences - np.hypot(proportions - low, baseline_high - baselines),
        differences + np.hypot(high - proportions, baselines - baseline_low),
    )


def compute_fisher_p_values(
    hits: np.ndarray, totals: np.ndarray, baseline_hits: np.ndarray, baseline_totals: np.ndarray
) -> np.ndarray:
    """Return the two-sided p-value of Fisher's exact test: twice the tail that was observed.

    All arguments are int [tests]. The hypergeometric tail is summed here because importing
    `scipy.stats` takes longer than summarizing a small input.
    """
    table = np.array([hits, totals - hits, baseline_hits, baseline_totals - baseline_hits], float)
    is_decrease = table[0] * table[3] < table[1] * table[2]
    table[:, is_decrease] = table[[1, 0, 3, 2]][:, is_decrease]
    a, b, c, d = table
    log_margins = sum(map(_compute_log_factorial, (a + b, c + d, a + c, b + d)))
    log_cells = sum(map(_compute_log_factorial, (a, b, c, d, a + b + c + d)))
    terms = np.exp(log_margins - log_cells)
    tails = terms.copy()
    active = np.arange(len(tails))
    step = 0
    while len(active):
        a, b, c, d = table[:, active]
        terms = terms * (b - step) * (c - step) / ((a + step + 1) * (d + step + 1))
        tails[active] += terms
        is_active = terms > TAIL_TOLERANCE * tails[active]
        active, terms = active[is_active], terms[is_active]
        step += 1
    return np.minimum(2 * tails, 1)


def _compute_log_factorial(counts: np.ndarray) -> np.ndarray:
    distinct_counts, indices = np.unique(counts, return_inverse=True)
    return np.array([math.lgamma(count + 1) for count in distinct_counts.tolist()])[indices]


def compute_tarone_level(min_p_values: np.ndarray, alpha: float) -> float:
    """Return the level for each test that keeps the family-wise error rate within `alpha`.

    This is Tarone's form of the Bonferroni correction. A test whose smallest attainable p-value,
    in `min_p_values`, exceeds the level cannot reject, so it does not count.
    """
    test_counts = np.arange(1, len(min_p_values) + 2)
    attainable_counts = np.sort(min_p_values).searchsorted(alpha / test_counts, "right")
    return alpha / test_counts[np.argmax(attainable_counts <= test_counts)].item()
