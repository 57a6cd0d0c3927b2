"""Comparison of a phrase's frequency with the opposite polarity and with earlier periods."""

from typing import NamedTuple

import numpy as np

from senti_ray.summary.aggregation import GroupPeriodCounts
from senti_ray.summary.phrase_counts import POLARITY_COUNT, PhraseCounts
from senti_ray.summary.statistics import compute_fisher_p_values

PRIOR_ROWS = 20  # the weight of the rate over all groups in each group's rate
MIN_DISTINCTIVE_Z = 2
NEW_MIN_RATIO, NEW_ALPHA = 4, 0.002


class PhraseStatistics(NamedTuple):
    lifts: np.ndarray  # the phrase's rate in its polarity over its rate in the other, in its group
    is_distinctive: np.ndarray  # It is significantly rarer in the other polarity.
    is_new: np.ndarray  # It is significantly more frequent than in the group's earlier periods.


def compute_phrase_statistics(
    counts: GroupPeriodCounts, phrase_counts: PhraseCounts, entries: np.ndarray
) -> PhraseStatistics:
    """Return the statistics of the entries of `phrase_counts` at the indices `entries`.

    A product's name is as frequent in its praise as in its complaints, so its lift is 1.
    """
    cells, polarities, phrase_indices = phrase_counts.unravel_ids()
    row_counts, phrase_count = phrase_counts.row_counts, phrase_counts.phrase_count
    keys = counts.key_indices[cells]
    shape = len(counts.keys), POLARITY_COUNT, phrase_count
    ids = np.ravel_multi_index((keys, polarities, phrase_indices), shape)
    order = np.argsort(ids, stable=True)  # The periods of each id are now consecutive.
    sorted_ids = ids[order]
    prefix_sums = np.append(0, row_counts[order].cumsum())
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    first_positions = sorted_ids.searchsorted(ids[entries])
    earlier_counts = prefix_sums[positions[entries]] - prefix_sums[first_positions]

    totals = np.bincount(ids % (shape[1] * shape[2]), row_counts, shape[1] * shape[2])
    totals = totals.reshape(shape[1:])
    polarity_totals = counts.polarity_counts.sum(axis=0)
    prior_rates = (totals + 0.5) / (polarity_totals[:, None] + 1)
    prior_rates[polarity_totals < PRIOR_ROWS] /= 10  # So few reviews are no evidence against it.
    group_totals = counts.pool(periods=True)[0].polarity_counts
    keys, polarities, phrase_indices = keys[entries], polarities[entries], phrase_indices[entries]

    def count_in_group(polarities: np.ndarray) -> np.ndarray:
        query_ids = np.ravel_multi_index((keys, polarities, phrase_indices), shape)
        ends = sorted_ids.searchsorted(query_ids, "right")
        return prefix_sums[ends] - prefix_sums[sorted_ids.searchsorted(query_ids)]

    def estimate_rates(hits: np.ndarray, polarities: np.ndarray) -> np.ndarray:
        prior_hits = PRIOR_ROWS * prior_rates[polarities, phrase_indices]
        return (hits + prior_hits) / (group_totals[keys, polarities] + PRIOR_ROWS)

    opposites = 1 - polarities
    hits, opposite_hits = count_in_group(polarities), count_in_group(opposites)
    # Each count is moved by one standard error against the phrase.
    rates = estimate_rates(hits - np.sqrt(hits), polarities)
    opposite_rates = estimate_rates(opposite_hits + np.sqrt(opposite_hits), opposites)

    ratios = polarity_totals[opposites] / polarity_totals[polarities]
    group_ratios = group_totals[keys, opposites] / group_totals[keys, polarities]
    is_distinctive = polarity_totals[opposites] < PRIOR_ROWS
    is_distinctive |= _is_below_expected(opposite_hits, hits * group_ratios)
    is_distinctive |= _is_below_expected(
        totals[opposites, phrase_indices], totals[polarities, phrase_indices] * ratios
    )
    is_new = _detect_new_phrases(
        counts, cells[entries], polarities, row_counts[entries], earlier_counts
    )
    return PhraseStatistics(rates / opposite_rates, is_distinctive, is_new)


def _is_below_expected(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return observed < expected - MIN_DISTINCTIVE_Z * np.sqrt(expected)


def _detect_new_phrases(
    counts: GroupPeriodCounts,
    cells: np.ndarray,
    polarities: np.ndarray,
    row_counts: np.ndarray,
    earlier_counts: np.ndarray,
) -> np.ndarray:
    """Return whether each phrase is significantly more frequent than in earlier periods."""
    polarity_totals = counts.polarity_counts[cells, polarities]
    earlier_polarity_totals = counts.sum_earlier_periods(counts.polarity_counts)[cells, polarities]
    earlier_totals = counts.sum_earlier_periods(counts.row_counts)[cells]
    has_grown = (
        row_counts * earlier_polarity_totals >= NEW_MIN_RATIO * earlier_counts * polarity_totals
    )
    tested = np.flatnonzero(has_grown & (earlier_totals > 0))
    p_values = compute_fisher_p_values(
        row_counts[tested],
        counts.row_counts[cells[tested]],
        earlier_counts[tested],
        earlier_totals[tested],
    )
    is_new = np.zeros(len(cells), bool)
    is_new[tested] = p_values < NEW_ALPHA / len(counts.keys)
    return is_new
