"""Assembly of the summary that `summarize` returns."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from senti_ray.errors import InputError, Message
from senti_ray.schema.columns import format_names
from senti_ray.summary.aggregation import GroupPeriodCounts
from senti_ray.summary.changes import MIN_RELIABLE_ROWS
from senti_ray.summary.comparisons import build_comparisons
from senti_ray.summary.formatting import format_count, format_list
from senti_ray.summary.periods import UNDATED, DateProfile
from senti_ray.summary.polarity import COMPLAINT, PRAISE
from senti_ray.summary.records import Record, format_key
from senti_ray.summary.scored import ScoredInput
from senti_ray.summary.statistics import compute_wilson_interval
from senti_ray.text.languages import format_language

MAX_LISTED_ERRORS = 5


def validate_has_scores(count_table: pa.Table) -> None:
    """Raise InputError, with the most frequent errors, if no row of `count_table` has a label."""
    if count_table["label"].null_count < len(count_table):
        return
    reasons = [
        f" {format_count(record['rows'], 'row')}: {record['error']}."
        for record in _count_errors(count_table)[:MAX_LISTED_ERRORS]
        if record["error"]
    ]
    raise InputError("No review there has a score." + "".join(reasons))


def assemble_summary(
    scored: ScoredInput,
    count_table: pa.Table,
    counts: GroupPeriodCounts,
    records_by_level: list[list[Record]],
    date_profile: DateProfile,
) -> Record:
    """Return the summary that docs/summaries.md describes.

    Args:
        scored: The input.
        count_table: The counts of all rows, with or without a score.
        counts: The counts of the scored rows, by model.
        records_by_level: The records by group and period, by period, and in total.
        date_profile: The profile of the date column.
    """
    group_records, period_records, [overall] = records_by_level
    comparisons = build_comparisons(counts, scored.calendar)
    errors = _count_errors(count_table)
    polarity_by_label = dict(zip(counts.labels, counts.label_polarities, strict=True))
    undated_row_count = int(counts.row_counts[counts.periods == UNDATED].sum())
    return {
        "by": list(scored.columns.groups),
        "over": scored.date_column,
        "period": scored.calendar.period if scored.date_column else None,
        "labels": counts.labels,
        "negative": [label for label in counts.labels if polarity_by_label[label] == COMPLAINT],
        "positive": [label for label in counts.labels if polarity_by_label[label] == PRAISE],
        "models": counts.models.drop_null().to_pylist(),
        "rows": overall["rows"],
        "unscored_rows": sum(record["rows"] for record in errors),
        "undated_rows": undated_row_count if scored.date_column else 0,
        "unscored": errors,
        "unscored_groups": _count_unscored_by_group(count_table) if scored.columns.groups else [],
        "overall": overall,
        "periods": period_records if scored.date_column else [],
        "groups": _rank_groups(group_records, counts.pool(models=True)[0], comparisons["moved"]),
        **comparisons,
        "notes": list(_generate_notes(scored, counts, date_profile, comparisons["model_changes"])),
    }


def _rank_groups(
    records: list[Record], counts: GroupPeriodCounts, moves: list[Record]
) -> list[Record]:
    """Sort by period, latest first, and then by the lower bound of the share of complaints.

    A small cell comes last unless it has a significant change.
    """
    lower_bounds, _ = compute_wilson_interval(counts.complaint_counts, counts.row_counts)
    moved_cells = {(move["key"], move["period"]) for move in moves}
    has_moved = np.array([(record["key"], record["period"]) in moved_cells for record in records])
    is_small = (counts.row_counts < MIN_RELIABLE_ROWS) & ~has_moved
    is_undated = counts.periods == UNDATED
    order = np.lexsort([-counts.row_counts, -lower_bounds, -counts.periods, is_undated, is_small])
    return [records[index] for index in order]


def _count_errors(count_table: pa.Table) -> list[Record]:
    unscored = count_table.filter(count_table["label"].is_null())
    totals = _sum_rows(unscored, "error")
    ordered = sorted(totals.items(), key=lambda item: (-item[1], item[0] or ""))
    return [{"error": error, "rows": row_count} for error, row_count in ordered]


def _count_unscored_by_group(count_table: pa.Table) -> list[Record]:
    totals = _sum_rows(count_table, "key")
    unscored_totals = _sum_rows(count_table.filter(count_table["label"].is_null()), "key")
    records = [
        {"key": format_key(key), "rows": row_count, "share": row_count / totals[key]}
        for key, row_count in unscored_totals.items()
    ]
    return sorted(records, key=lambda record: (-record["rows"], record["key"]))


def _sum_rows(count_table: pa.Table, column: str) -> Counter[str | None]:
    totals = count_table.group_by(column).aggregate([("rows", "sum")]).to_pydict()
    return Counter(dict(zip(totals[column], totals["rows_sum"], strict=True)))


def _generate_notes(
    scored: ScoredInput,
    counts: GroupPeriodCounts,
    date_profile: DateProfile,
    model_changes: list[Record],
) -> Iterator[str]:
    if not scored.columns.text:
        yield Message(
            "There are no phrases, because the scores lack the text. Add it to {keep} when scoring."
        )
    if row_counts := scored.output_info and scored.output_info.unsupported_languages:
        languages = [
            f"{row_count:,} in {format_language(code)}"
            for code, row_count in Counter(row_counts).most_common()
        ]
        yield (
            "The shares, changes and phrases include rows that the model cannot read: "
            f"{format_list(languages)}. Score again with base or a newly trained model, which "
            "leaves such rows out."
        )
    if COMPLAINT not in counts.label_polarities:
        template = "Set {negative} to those of the labels {} that are complaints."
        yield Message(template, format_names(counts.labels))
    if len(counts.models) > 1 and not model_changes:
        yield (
            f"{len(counts.models)} models gave these scores, so groups or periods may differ only "
            "because of the model."
        )
    if example := date_profile.invalid_example:
        row_count = date_profile.malformed_row_count + date_profile.yearless_row_count
        yield (
            f"A relative or unreadable date, such as {example!r}, leaves "
            f"{format_count(row_count, 'row')} without a period."
        )
    period = scored.calendar.period
    if scored.date_column and period != "day" and len(set(counts.periods) - {UNDATED}) == 1:
        yield Message("Every date is in one {}. To see changes, choose a shorter {period}.", period)
