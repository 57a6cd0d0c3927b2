"""The records of a summary's changes, new groups, model changes and uncompared cells."""

import numpy as np

from senti_ray.summary import changes
from senti_ray.summary.aggregation import GroupPeriodCounts
from senti_ray.summary.periods import UNDATED, Calendar
from senti_ray.summary.records import DECIMAL_PLACES, Record, identify_cell
from senti_ray.summary.scored import MEASURES


def build_comparisons(counts: GroupPeriodCounts, calendar: Calendar) -> Record:
    """Return the summary's keys that compare periods. `counts` must be by model."""
    tests = changes.compare_complaint_shares(counts, changes.GROUP_ALPHA)
    new_groups = changes.find_new_groups(counts)
    pooled_counts, pooled_indices = counts.pool(models=True)
    return {
        "moved": [_build_change_record(counts, change, calendar) for change in tests.changes],
        "moved_overall": _build_overall_change_records(counts, calendar),
        "drift": [
            {"measure": measure, **_build_change_record(counts, change, calendar)}
            for measure in MEASURES
            for change in changes.detect_drift(counts, measure, tests.changes)
        ],
        "new_groups": [_build_new_group_record(counts, group, calendar) for group in new_groups],
        "compared": len(np.unique(pooled_indices[tests.is_compared])),
        "not_compared": [
            identify_cell(pooled_counts, cell_index, calendar)
            | {
                "reason": reason,
                "rows": int(pooled_counts.row_counts[cell_index]),
                "complaining": float(
                    pooled_counts.complaint_counts[cell_index]
                    / pooled_counts.row_counts[cell_index]
                ),
            }
            for cell_index, reason in _find_uncompared_cells(counts, tests, new_groups)
        ],
        "model_changes": [
            {
                "period": calendar.format_period(change.period),
                "before": counts.models[change.previous_model_index].as_py(),
                "now": counts.models[change.model_index].as_py(),
            }
            for change in changes.find_model_changes(counts)
        ],
    }


def _build_change_record(
    counts: GroupPeriodCounts, change: changes.Change, calendar: Calendar
) -> Record:
    return identify_cell(counts, change.cell_index, calendar) | {
        "model": counts.models[counts.model_indices[change.cell_index]].as_py(),
        "rows": int(counts.row_counts[change.cell_index]),
        "rows_before": change.baseline_row_count,
        "before": round(change.baseline, DECIMAL_PLACES),
        "now": round(change.value, DECIMAL_PLACES),
        "change": round(change.value - change.baseline, DECIMAL_PLACES),
        "interval": [round(change.low, DECIMAL_PLACES), round(change.high, DECIMAL_PLACES)],
    }


def _build_overall_change_records(counts: GroupPeriodCounts, calendar: Calendar) -> list[Record]:
    if len(counts.keys) == 1:
        return []
    overall_counts, _ = counts.pool(keys=True)
    records = []
    for change in changes.compare_complaint_shares(overall_counts, changes.OVERALL_ALPHA).changes:
        record = _build_change_record(overall_counts, change, calendar)
        period = overall_counts.periods[change.cell_index]
        record["within_groups"] = changes.holds_within_groups(counts, period, record["change"])
        records.append(record)
    return records


def _build_new_group_record(
    counts: GroupPeriodCounts, group: changes.NewGroup, calendar: Calendar
) -> Record:
    return identify_cell(counts, group.first_cell_index, calendar) | {
        "rows": group.row_count,
        "complaining": group.complaint_count / group.row_count,
        "others": group.other_share,
        "worse": group.is_worse,
    }


def _find_uncompared_cells(
    counts: GroupPeriodCounts, tests: changes.ShareTests, new_groups: list[changes.NewGroup]
) -> list[tuple[int, str]]:
    """Return the index, with models pooled, and the reason, for each cell without a valid test.

    The cells with the most complaints come first. The very first period is not listed, because
    nothing precedes it, and nor is a new group.
    """
    pooled, pooled_indices = counts.pool(models=True)
    compared_rows = np.bincount(pooled_indices, counts.row_counts * tests.is_compared)
    is_listed = 2 * compared_rows < pooled.row_counts
    is_listed[pooled_indices[[change.cell_index for change in tests.changes]]] = False
    new_key_indices = counts.key_indices[[group.first_cell_index for group in new_groups]]
    is_listed &= ~np.isin(pooled.key_indices, new_key_indices)
    is_recent = changes.find_recent_cells(pooled)
    is_listed &= is_recent & (pooled.periods > pooled.periods.min())

    dated_cells = np.flatnonzero(pooled.periods != UNDATED)
    last_cells = dated_cells[np.diff(pooled.key_indices[dated_cells], append=-1) != 0]
    is_listed[last_cells[~is_recent[last_cells]]] = True

    is_undated_group = ~np.isin(pooled.key_indices, pooled.key_indices[dated_cells])
    if len(dated_cells):
        is_listed |= is_undated_group

    earlier_rows = pooled.sum_earlier_periods(pooled.row_counts)
    mask_by_reason = {
        "no_dates": is_undated_group,
        "no_recent_reviews": ~is_recent,
        "model_changed": changes.detect_new_model(counts),
        "too_few_earlier_reviews": earlier_rows < changes.MIN_RELIABLE_ROWS,
    }
    reasons = np.select(list(mask_by_reason.values()), list(mask_by_reason), "too_few_reviews")
    cell_indices = np.flatnonzero(is_listed)
    order = np.lexsort([-pooled.row_counts[cell_indices], -pooled.complaint_counts[cell_indices]])
    return [(index, str(reasons[index])) for index in cell_indices[order].tolist()]
