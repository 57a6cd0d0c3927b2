"""Scoring labelled input with one or two models, for `evaluate` and `calibrate`."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.evaluation.groups import check_group_count
from senti_ray.evaluation.metrics import MetricAccumulator
from senti_ray.evaluation.sinks import EvaluationSink, EvaluationTotals, PairedScoring
from senti_ray.evaluation.translation import LabelTranslation
from senti_ray.execution.cluster import Device
from senti_ray.execution.executor import ShardFunction
from senti_ray.execution.placement import Placement
from senti_ray.model.predictor import Predictor
from senti_ray.model.scoring import Scoring
from senti_ray.model.trained_texts import TrainedTexts
from senti_ray.progress import Progress
from senti_ray.readers.listing import Inputs, list_inputs
from senti_ray.readers.shard_reader import ShardReader
from senti_ray.readers.shards import read_shards
from senti_ray.readers.source import Source, open_files
from senti_ray.schema.columns import TEXT_TYPES, encode_distinct_values, format_names
from senti_ray.schema.fields import find_value_field
from senti_ray.schema.labels import (
    MAX_LABELS,
    LabelMap,
    LabelMatcher,
    format_dropped_note,
    is_missing_label,
)
from senti_ray.schema.options import InputOptions
from senti_ray.text.languages import format_language
from senti_ray.workflows.notes import report_source_notes


@dataclass(frozen=True)
class Baseline:
    model: Predictor
    translation: LabelTranslation


@dataclass(frozen=True)
class Measurement:
    totals: EvaluationTotals
    group_columns: tuple[str, ...]

    def sum_groups(self) -> MetricAccumulator:
        return reduce(add, self.totals.groups.values())

    def describe_skipped_rows(self) -> dict[str, Any]:
        """Return the result keys that count rows which were not measured, or were unsupported."""
        totals = self.totals
        return {
            "copied_rows": totals.copy_count,
            "dropped_rows": totals.dropped_counts.total(),
            "dropped_labels": dict(totals.dropped_counts.most_common(MAX_LABELS)),
            "unsupported_languages": dict(totals.unsupported_languages.most_common()),
        }


def measure_inputs(
    model: Predictor,
    inputs: Inputs,
    options: InputOptions,
    device: Device,
    address: str | None,
    progress: Progress,
    *,
    baseline: Baseline | None = None,
    with_copies: bool = False,
    keeps_scores: bool = False,
) -> Measurement:
    """Score the labelled rows of `inputs`. Raise InputError if no row can be measured."""
    label_map = LabelMap.parse(options.label_map)
    models = [model, baseline.model] if baseline else [model]
    slowest_model = min(models, key=lambda predictor: predictor.shard_size_factor)  # gets the GPUs
    options = replace(
        options, trained_on=model.text_columns, shard_size_factor=slowest_model.shard_size_factor
    )
    source, baseline_columns = _open_source(inputs, options, baseline, progress)
    for note in dict.fromkeys(note for predictor in models for note in predictor.notes):
        progress.note(note)

    if not options.label_map:
        label_map = _get_training_label_map(model, source, progress)
    trained_texts = [
        (texts, columns)
        for predictor, columns in zip(models, (source.columns.text, baseline_columns), strict=False)
        if not with_copies and (texts := TrainedTexts.of(predictor))
    ]
    sink = EvaluationSink(
        model.labels, source.columns, label_map.keeping(model.labels), trained_texts, keeps_scores
    )
    reader = ShardReader(source.columns, options)
    totals = EvaluationTotals()
    placement = Placement.from_options(slowest_model, None, device, address, None)
    with placement.ready(slowest_model, source.shards, None, progress) as (mapper, placed_model):
        measure_shards: ShardFunction[EvaluationTotals] = Scoring(reader, placed_model, sink)
        if baseline:
            is_candidate_placed = slowest_model is model
            pair = (placed_model, baseline.model) if is_candidate_placed else (model, placed_model)
            measure_shards = PairedScoring(
                reader, *pair, baseline_columns, baseline.translation, sink
            )
        for shard_totals in mapper.map(measure_shards, source.shards):
            totals.add(shard_totals)
            check_group_count(len(totals.groups), source.columns.groups)
            progress.advance("Evaluating", totals.row_count, source.rows)

    subject = "one of the models" if baseline else "the model"
    if not any(group.row_count for group in totals.groups.values()):
        raise _build_no_rows_error(totals, source, subject, can_count_copies=not keeps_scores)
    if totals.copy_count:
        progress.note(f"Skipped {totals.copy_count:,} row(s) whose text {subject} was trained on.")
    if totals.dropped_counts:
        progress.note(format_dropped_note(totals.dropped_counts))
    return Measurement(totals, source.columns.groups)


def _open_source(
    inputs: Inputs, options: InputOptions, baseline: Baseline | None, progress: Progress
) -> tuple[Source, tuple[str, ...]]:
    """Return the source, and the baseline's text columns: those of its training, if present."""
    files = list_inputs(inputs)
    source = open_files(files, options, labelled=True)
    report_source_notes([source], progress)
    if not baseline or options.text_columns:
        return source, source.columns.text
    fields = [
        find_value_field(source.files[0].schema, name) for name in baseline.model.text_columns
    ]
    columns = tuple(field.name for field in fields if field and field.type in TEXT_TYPES)
    if not columns or len(columns) < len(fields) or columns == source.columns.text:
        return source, source.columns.text
    progress.note(Message("{against} reads {}, as it did in training.", format_names(columns)))
    return open_files(files, options, labelled=True, keep=columns), columns


def _get_training_label_map(model: Predictor, source: Source, progress: Progress) -> LabelMap:
    """Return the map stored in the model, unless the input already has the model's labels.

    A map such as `1,2=0 4,5=1` would corrupt labels that it has already translated.
    """
    label_map = LabelMap(model.training.get("label_map", {}))
    if label_map.changes_scale(model.labels):
        matcher, columns = LabelMatcher(model.labels), source.columns
        tables = (table for _, table in read_shards(source.shards, columns.schema))
        values = (
            value for table in tables for value in encode_distinct_values(table[columns.label])[0]
        )
        if all(not value or is_missing_label(value) or matcher.find_key(value) for value in values):
            return LabelMap()
    if label_map.targets:
        progress.note("Labels are translated as they were in training.")
    return label_map


def _build_no_rows_error(
    totals: EvaluationTotals, source: Source, subject: str, can_count_copies: bool
) -> InputError:
    if totals.copy_count:
        message = (
            f"{subject.capitalize()} was trained on the text of all {totals.copy_count:,} labelled "
            "row(s), so none is held out. Use other reviews."
        )
        if can_count_copies:
            message += Message(" To measure these anyway, pass {}.", Parameter("with_copies", True))
        return InputError(message)
    message = f"No row has both usable text and a label. {source.columns}"
    if totals.dropped_counts:
        message += f" {format_dropped_note(totals.dropped_counts)}"
    if totals.unsupported_languages:
        languages = ", ".join(map(format_language, totals.unsupported_languages))
        message += f" The model does not support these languages: {languages}."
    return InputError(message)
