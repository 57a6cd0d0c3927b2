"""The `summarize` workflow: which group is getting worse, and why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.execution.cluster import check_request
from senti_ray.execution.executor import Mapper, ShardFunction, open_mapper
from senti_ray.progress import SILENT, Progress
from senti_ray.readers.listing import Inputs, list_inputs
from senti_ray.readers.shards import Shard
from senti_ray.reports.page import resolve_report_location
from senti_ray.reports.summary_page import write_summary_page
from senti_ray.schema.options import InputOptions, parse_names
from senti_ray.storage.location import PathLike
from senti_ray.summary import passes
from senti_ray.summary.aggregation import GroupPeriodCounts, merge_count_tables
from senti_ray.summary.assembly import assemble_summary, validate_has_scores
from senti_ray.summary.dates import DATE_ORDERS, PERIODS, DateOrder, Period
from senti_ray.summary.periods import DateProfile
from senti_ray.summary.phrase_counts import RowLocation, merge_phrase_counts
from senti_ray.summary.phrase_ranking import (
    SummaryLevel,
    select_candidate_phrases,
    select_phrases_by_level,
)
from senti_ray.summary.polarity import assign_polarities, infer_labels
from senti_ray.summary.records import Record, RecordBuilder
from senti_ray.summary.scored import ScoredInput, open_scores
from senti_ray.summary.table import resolve_table_location, write_summary_table


def summarize(
    scores: Inputs,
    *,
    by: str | Sequence[str] | None = None,
    over: str | None = None,
    period: Period = "month",
    date_order: DateOrder | None = None,
    negative: str | Sequence[str] | None = None,
    positive: str | Sequence[str] | None = None,
    report: PathLike | None = None,
    output: PathLike | None = None,
    text_column: str | Sequence[str] | None = None,
    workers: int | None = None,
    address: str | None = None,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Summarize scored reviews: label shares, changes and phrases, by group and period.

    Args:
        scores: The output of `score`, as paths or as an in-memory table.
        by: The columns to group by.
        over: The date column.
        period: The length of the periods of `over`.
        date_order: The order in dates such as 01/02/2024. Default: the only valid one.
        negative: The labels that are complaints. Default: the lower half of the scale.
        positive: The labels that are praise. Default: the upper half of the scale.
        report: An HTML file to write.
        output: A .parquet or .csv file to write, with one row for each group and period.
        text_column: The columns with the text. Default: those that were scored.
        workers: The number of CPUs to use. Default: all.
        address: The address of a Ray cluster.
        progress: Receives progress updates.

    Returns:
        The summary, with the keys that docs/summaries.md lists.

    Raises:
        InputError: An argument is invalid, or `scores` is incomplete or has no scored review.
    """
    check_request(workers, "cpu")
    _validate_choice("period", period, PERIODS)
    if date_order is not None:
        _validate_choice("date_order", date_order, DATE_ORDERS)
    page_location = resolve_report_location(report) if report else None
    table_location = resolve_table_location(output, scores) if output else None
    options = InputOptions(parse_names(text_column), group_columns=parse_names(by))
    scored, shards = open_scores(list_inputs(scores), options, over)

    with open_mapper(shards, address, progress, workers) as mapper:
        if mapper.cluster:
            mapper.cluster.require_shared(None, [file.location for file, _ in shards[0].spans[:1]])
        runner = StageRunner(mapper, shards, progress)
        date_profile = _profile_dates(runner, scored)
        if scored.date_column:
            calendar = date_profile.infer_calendar(scored.date_column, period, date_order)
            scored = replace(scored, calendar=calendar)

        count_table, sample = _count_labels(runner, scored)
        validate_has_scores(count_table)
        predicted_labels = count_table["label"].unique().drop_null().to_pylist()
        labels = infer_labels(predicted_labels, scored.probability_columns)
        polarities = assign_polarities(labels, parse_names(negative), parse_names(positive))
        counts = GroupPeriodCounts.from_table(count_table, labels, polarities)
        records_by_level = _build_records(runner, scored, counts, sample)

    summary = assemble_summary(scored, count_table, counts, records_by_level, date_profile)
    if table_location:
        write_summary_table(table_location, summary)
    if page_location:
        write_summary_page(page_location, summary)
    return summary


def _validate_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        template = "{} must be one of {}; got {!r}."
        raise InputError(Message(template, Parameter(name), ", ".join(choices), value))


@dataclass(frozen=True)
class StageRunner:
    """Maps a function over the shards, and reports its progress."""

    mapper: Mapper
    shards: Sequence[Shard]
    progress: Progress

    def run_stage[Result](self, name: str, function: ShardFunction[Result]) -> Iterator[Result]:
        for done_count, result in enumerate(self.mapper.map(function, self.shards), start=1):
            yield result
            self.progress.advance(name, done_count, len(self.shards))


def _profile_dates(runner: StageRunner, scored: ScoredInput) -> DateProfile:
    profile = DateProfile()
    if scored.date_column:
        for result in runner.run_stage("Reading dates", partial(passes.profile_dates, scored)):
            profile.merge(result)
    return profile


def _count_labels(runner: StageRunner, scored: ScoredInput) -> tuple[pa.Table, pa.Table]:
    """Return the count table of all rows, and a sample of the reviews."""
    total_row_count = sum(shard.rows for shard in runner.shards)
    count_labels = partial(passes.count_labels, scored, total_row_count)
    count_tables: list[pa.Table] = []
    sample_by_shard = {}
    for result in runner.run_stage("Counting labels", count_labels):
        sample_by_shard[result.shard_index] = result.sample
        count_tables.append(result.count_table)
        # Merging only when the pending tables match the total's size keeps the work linear.
        if sum(map(len, count_tables[1:])) >= len(count_tables[0]):
            count_tables = [merge_count_tables(count_tables)]
    sample = pa.concat_tables(sample_by_shard[index] for index in sorted(sample_by_shard))
    return merge_count_tables(count_tables), sample


def _build_records(
    runner: StageRunner, scored: ScoredInput, counts: GroupPeriodCounts, sample: pa.Table
) -> list[list[Record]]:
    """Return the records, with their phrases, by group and period, by period, and in total."""
    pooled_counts, _ = counts.pool(models=True)
    phrases = select_candidate_phrases(sample, pooled_counts)
    count_phrases = partial(passes.count_phrases, scored, pooled_counts, phrases)
    phrase_counts = merge_phrase_counts(runner.run_stage("Counting phrases", count_phrases))
    levels = list(select_phrases_by_level(counts, phrase_counts, phrases))
    builder = RecordBuilder(scored.calendar, phrases.texts, _fetch_examples(runner, scored, levels))
    return [builder.build_records(level) for level in levels]


def _fetch_examples(
    runner: StageRunner, scored: ScoredInput, levels: list[SummaryLevel]
) -> dict[RowLocation, str]:
    locations = {location for level in levels for location in level.iterate_example_locations()}
    rows_by_shard = defaultdict(list)
    for shard_index, row_index in sorted(locations):
        rows_by_shard[shard_index].append(row_index)
    shards = [shard for shard in runner.shards if shard.number in rows_by_shard]
    fetch_texts = partial(passes.fetch_texts, scored, dict(rows_by_shard))
    texts: dict[RowLocation, str] = {}
    for shard_texts in replace(runner, shards=shards).run_stage("Fetching examples", fetch_texts):
        texts |= shard_texts
    return texts
