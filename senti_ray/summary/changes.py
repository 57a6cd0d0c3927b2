"""Detection of significant changes in recent periods.

A cell is only ever compared with cells that the same model scored, so a model change cannot
appear as a trend.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from senti_ray.summary.aggregation import GroupPeriodCounts
from senti_ray.summary.periods import UNDATED
from senti_ray.summary.scored import MEASURES
from senti_ray.summary.statistics import (
    compute_critical_z,
    compute_fisher_p_values,
    compute_newcombe_interval,
    compute_tarone_level,
)

# The probability of any false alarm in a summary is at most 0.05, the sum of these three.
GROUP_ALPHA, OVERALL_ALPHA, DRIFT_ALPHA = 0.035, 0.01, 0.005
RECENT_PERIOD_COUNT = 3
MIN_PERIOD_SIZE_RATIO = 0.1  # A period under this fraction of the median size is not counted.
MIN_RELIABLE_ROWS = 20
MIN_DRIFT = {"confidence": 0.05, "unknown_share": 0.02}
# A wave of reviews on one subject shifts both measures by itself.
MIN_DRIFT_DURING_CHANGE = {"confidence": np.inf, "unknown_share": 0.1}
MIN_MODEL_FRACTION = 0.1  # of a period's rows, for the model to count as in use


class Change(NamedTuple):
    cell_index: int
    baseline_row_count: int
    baseline: float
    value: float
    low: float  # `low` and `high` bound `value - baseline`.
    high: float


@dataclass(frozen=True)
class ShareTests:
    changes: list[Change]
    is_compared: np.ndarray  # bool [cells]: a change could have been detected


class NewGroup(NamedTuple):
    first_cell_index: int
    row_count: int
    complaint_count: int
    other_share: float | None  # of complaints, in the other groups' reviews of the same periods
    is_worse: bool


class ModelChange(NamedTuple):
    period: int
    previous_model_index: int
    model_index: int


def find_recent_cells(counts: GroupPeriodCounts) -> np.ndarray:
    """Return bool [cells]: whether each cell is in one of the last RECENT_PERIOD_COUNT periods.

    A period with a few stray rows, such as the start of a month or a mistyped year, is recent too,
    but does not displace another.
    """
    is_dated = counts.periods != UNDATED
    if not is_dated.any():
        return is_dated
    periods, indices = np.unique(counts.periods[is_dated], return_inverse=True)
    sizes = np.bincount(indices, counts.row_counts[is_dated])
    full_periods = periods[sizes >= MIN_PERIOD_SIZE_RATIO * np.median(sizes)]
    return is_dated & (counts.periods >= full_periods[-RECENT_PERIOD_COUNT:][0])


def compare_complaint_shares(counts: GroupPeriodCounts, alpha: float) -> ShareTests:
    """Test each recent cell's share of complaints against the earlier cells of its series.

    A cell with a significant change is left out of the baseline of later cells, so that a spike
    neither hides the next one nor makes a normal period look like an improvement.

    Args:
        counts: The counts, by model.
        alpha: The family-wise error rate.
    """
    observed = np.column_stack([counts.complaint_counts, counts.row_counts])
    baselines = counts.sum_earlier_periods(observed)
    candidates = np.flatnonzero(find_recent_cells(counts) & (baselines[:, 1] > 0))
    totals = counts.row_counts[candidates]
    min_p_values = np.minimum(
        compute_fisher_p_values(totals, totals, *baselines[candidates].T),
        compute_fisher_p_values(0 * totals, totals, *baselines[candidates].T),
    )
    level = compute_tarone_level(min_p_values, alpha)
    candidates = candidates[min_p_values <= level]

    changes: list[Change] = []
    is_changed = np.zeros(len(counts), bool)
    for period in np.unique(counts.periods[candidates]):
        baselines = counts.sum_earlier_periods(observed * ~is_changed[:, None])
        cells = candidates[counts.periods[candidates] == period]
        cells = cells[compute_fisher_p_values(*observed[cells].T, *baselines[cells].T) <= level]
        is_changed[cells] = True
        hits, totals = observed[cells].T
        baseline_hits, baseline_totals = baselines[cells].T
        bounds = compute_newcombe_interval(hits, totals, baseline_hits, baseline_totals, level)
        changes += _build_changes(
            cells, baseline_totals, baseline_hits / baseline_totals, hits / totals, *bounds
        )

    is_compared = is_changed.copy()
    is_compared[candidates] |= baselines[candidates, 1] >= MIN_RELIABLE_ROWS
    return ShareTests(_sort_changes(changes), is_compared)


def holds_within_groups(counts: GroupPeriodCounts, period: int, direction: float) -> bool:
    """Return whether the share of complaints moved in `direction` within the groups in `period`.

    This is the Cochran-Mantel-Haenszel test at 0.05. The share over all groups can also change
    merely because a group with more complaints has grown.
    """
    observed = np.column_stack([counts.complaint_counts, counts.row_counts]).astype(float)
    baselines = counts.sum_earlier_periods(observed)
    cells = (counts.periods == period) & (baselines[:, 1] > 0)
    hits, totals = observed[cells].T
    pooled_hits, pooled_totals = (observed + baselines)[cells].T
    pooled_shares = pooled_hits / pooled_totals
    population_corrections = (pooled_totals - totals) / (pooled_totals - 1)
    variance = (totals * pooled_shares * (1 - pooled_shares) * population_corrections).sum()
    excess = (hits - totals * pooled_shares).sum()
    return bool(np.sign(direction) * excess > compute_critical_z(0.05) * np.sqrt(variance))


def detect_drift(
    counts: GroupPeriodCounts, measure: str, share_changes: list[Change]
) -> list[Change]:
    """Return the recent cells in which the mean of `measure` differs from earlier cells.

    Complaints are compared with complaints and praise with praise, so a shift between the two is
    no drift. The baseline is the mean that earlier cells would have had with this cell's mix.
    """
    moments = counts.moments[:, :, MEASURES.index(measure)]  # [cells, polarities, MOMENT_COUNT]
    baseline_moments = counts.sum_earlier_periods(moments)
    is_usable = baseline_moments[..., 0] > 1
    sizes = (moments[..., 0] * is_usable).sum(axis=1)
    baseline_sizes = baseline_moments[..., 0].sum(axis=1)
    is_large = np.minimum(sizes, baseline_sizes) >= MIN_RELIABLE_ROWS
    cells = np.flatnonzero(find_recent_cells(counts) & is_large)

    count, total, squares = np.moveaxis(moments[cells], -1, 0)
    baseline_count, baseline_total, baseline_squares = np.moveaxis(baseline_moments[cells], -1, 0)
    weights = count * is_usable[cells] / sizes[cells, None]
    pooled_count = np.maximum(count + baseline_count, 2)
    pooled_mean = (total + baseline_total) / pooled_count
    # Both measures are skewed. Pooling the variance keeps a small cell from understating it.
    variance = (squares + baseline_squares - pooled_count * pooled_mean**2) / (pooled_count - 1)
    count, baseline_count = np.maximum(count, 1), np.maximum(baseline_count, 1)
    values = (weights * total / count).sum(axis=1)
    baselines = (weights * baseline_total / baseline_count).sum(axis=1)
    squared_errors = weights**2 * np.maximum(variance, 0) * (1 / count + 1 / baseline_count)
    z = compute_critical_z(DRIFT_ALPHA / len(MEASURES) / max(len(cells), 1))
    radii = z * np.sqrt(squared_errors.sum(axis=1))

    differences = values - baselines
    has_share_change = np.isin(cells, [change.cell_index for change in share_changes])
    min_drift = np.where(has_share_change, MIN_DRIFT_DURING_CHANGE[measure], MIN_DRIFT[measure])
    is_drift = np.abs(differences) > np.maximum(radii, min_drift - 1e-9)
    columns = (
        cells,
        baseline_sizes[cells].astype(int),
        baselines,
        values,
        differences - radii,
        differences + radii,
    )
    return _sort_changes(_build_changes(*(column[is_drift] for column in columns)))


def _build_changes(*columns: np.ndarray) -> list[Change]:
    return list(map(Change, *(column.tolist() for column in columns), strict=True))


def _sort_changes(changes: list[Change]) -> list[Change]:
    """Put increases before decreases, each sorted by the bound that is nearer to zero."""
    increases = [change for change in changes if change.value > change.baseline]
    decreases = [change for change in changes if change.value < change.baseline]
    increases.sort(key=lambda change: -change.low)
    decreases.sort(key=lambda change: change.high)
    return increases + decreases


def find_new_groups(counts: GroupPeriodCounts) -> list[NewGroup]:
    """Return the groups whose first review is in a recent period other than the very first.

    Each is compared with the other groups' reviews of the same periods and models.
    """
    is_dated = counts.periods != UNDATED
    first_periods = np.full(len(counts.keys), UNDATED)
    np.minimum.at(first_periods, counts.key_indices, counts.periods)
    is_first = counts.periods == first_periods[counts.key_indices]
    is_new = is_first & find_recent_cells(counts) & (counts.periods > first_periods.min())
    key_indices, first_indices = np.unique(counts.key_indices[is_new], return_index=True)
    first_cells = np.flatnonzero(is_new)[first_indices]

    overall, overall_indices = counts.pool(keys=True)
    columns = (
        counts.complaint_counts,
        counts.row_counts,
        overall.complaint_counts[overall_indices] - counts.complaint_counts,
        overall.row_counts[overall_indices] - counts.row_counts,
    )
    table = np.array([np.bincount(counts.key_indices, column * is_dated) for column in columns])
    table = table[:, key_indices].astype(np.int64)
    is_significant = compute_fisher_p_values(*table) * len(key_indices) <= GROUP_ALPHA

    new_groups = []
    for cell_index, column, significant in zip(first_cells, table.T, is_significant, strict=True):
        hits, total, other_hits, other_total = column.tolist()
        other_share = other_hits / other_total if other_total else None
        is_worse = bool(significant) and hits * other_total > other_hits * total
        new_groups.append(NewGroup(int(cell_index), total, hits, other_share, is_worse))
    return sorted(new_groups, key=lambda group: (not group.is_worse, -group.complaint_count))


def find_model_changes(counts: GroupPeriodCounts) -> list[ModelChange]:
    """Return each period in which a model is in use that was not in use in the period before."""
    overall, _ = counts.pool(keys=True)
    is_dated = overall.periods != UNDATED
    periods, period_indices = np.unique(overall.periods[is_dated], return_inverse=True)
    row_counts = np.zeros((len(periods), len(overall.models)))
    row_counts[period_indices, overall.model_indices[is_dated]] = overall.row_counts[is_dated]
    is_in_use = row_counts >= MIN_MODEL_FRACTION * row_counts.sum(axis=1, keepdims=True)
    return [
        ModelChange(int(periods[index + 1]), int(row_counts[index].argmax()), int(model_index))
        for index, model_index in np.argwhere(is_in_use[1:] & ~is_in_use[:-1])
    ]


def detect_new_model(counts: GroupPeriodCounts) -> np.ndarray:
    """Return whether most of each cell was scored by a model with few of its earlier reviews.

    `counts` must be by model. The result is bool [cells], with models pooled.
    """
    pooled, pooled_indices = counts.pool(models=True)
    earlier_rows = pooled.sum_earlier_periods(pooled.row_counts)[pooled_indices]
    same_model_rows = counts.sum_earlier_periods(counts.row_counts)
    is_new_model = same_model_rows < np.minimum(MIN_RELIABLE_ROWS, earlier_rows / 2)
    return 2 * np.bincount(pooled_indices, counts.row_counts * is_new_model) > pooled.row_counts
