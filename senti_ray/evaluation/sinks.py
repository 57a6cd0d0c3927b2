"""The sinks of `evaluate` and `calibrate`, which reduce scored shards to mergeable results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from senti_ray.evaluation.comparison import ContingencyTable
from senti_ray.evaluation.groups import split_rows_by_group
from senti_ray.evaluation.metrics import MetricAccumulator
from senti_ray.evaluation.mistakes import (
    Disagreement,
    Mistake,
    find_disagreements,
    find_mistakes,
    select_top_disagreements,
    select_top_mistakes,
)
from senti_ray.evaluation.ranking import ScoreHistogram
from senti_ray.evaluation.translation import LabelTranslation
from senti_ray.model.predictor import Predictor
from senti_ray.model.trained_texts import TrainedTexts
from senti_ray.readers.shard_reader import ShardReader
from senti_ray.readers.shards import Shard
from senti_ray.readers.source import Columns
from senti_ray.schema.columns import join_text_columns
from senti_ray.schema.labels import UNLABELLED, Label, LabelMap
from senti_ray.schema.scores import Scores


@dataclass
class EvaluationTotals:
    """The results of one or more shards. Without group columns, the only group name is ""."""

    groups: dict[str, MetricAccumulator] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)
    histogram: ScoreHistogram = field(default_factory=ScoreHistogram.empty)
    dropped_counts: Counter[str] = field(default_factory=Counter)  # by the label map
    unsupported_languages: Counter[str] = field(default_factory=Counter)
    copy_count: int = 0  # rows whose text a model was trained on
    row_count: int = 0
    # With a baseline model:
    contingency_tables: dict[str, ContingencyTable] = field(default_factory=dict)
    disagreements: list[Disagreement] = field(default_factory=list)
    rejected_count: int = 0  # labelled rows in a language that only the baseline supports
    # With `keeps_scores`: the probabilities and classes of each shard's measured rows.
    scored_rows: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    def add(self, other: EvaluationTotals) -> None:
        _add_by_group(self.groups, other.groups)
        self.mistakes = select_top_mistakes(self.mistakes + other.mistakes)
        self.histogram += other.histogram
        self.dropped_counts += other.dropped_counts
        self.unsupported_languages += other.unsupported_languages
        self.copy_count += other.copy_count
        self.row_count += other.row_count
        _add_by_group(self.contingency_tables, other.contingency_tables)
        self.disagreements = select_top_disagreements(self.disagreements + other.disagreements)
        self.rejected_count += other.rejected_count
        self.scored_rows += other.scored_rows


def _add_by_group(totals: dict[str, Any], increments: dict[str, Any]) -> None:
    for name, counts in increments.items():
        totals[name] = totals[name] + counts if name in totals else counts


@dataclass(frozen=True)
class EvaluationSink:
    labels: list[Label]
    columns: Columns
    label_map: LabelMap
    trained_texts: list[tuple[TrainedTexts, tuple[str, ...]]]  # each with its model's text columns
    keeps_scores: bool = False

    def take(
        self, shard: Shard, table: pa.Table, scores: Scores, baseline: Scores | None = None
    ) -> EvaluationTotals:
        """Measure one shard. With `baseline`, a row counts only if both models scored it."""
        label_column = table[self.columns.label]
        texts = join_text_columns(table, self.columns.text)
        classes = self.label_map.encode_classes(label_column, self.labels)
        is_copy = self._find_copies(table) & (classes != UNLABELLED)
        is_dropped = self.label_map.find_dropped_rows(label_column)
        held_out_classes = np.where(is_copy, UNLABELLED, classes)
        is_labelled = held_out_classes != UNLABELLED
        totals = EvaluationTotals(
            dropped_counts=self.label_map.count_dropped(label_column, is_dropped),
            unsupported_languages=Counter(scores.count_unsupported_languages()),
            copy_count=int(is_copy.sum()),
            row_count=len(table),
        )
        if baseline:
            totals.rejected_count = int(np.sum(is_labelled & _find_rejected(scores, baseline)))
            scores = _mask_unscored_rows(scores, baseline)

        probabilities, predicted = scores.probabilities, scores.predicted
        is_measured = is_labelled & (scores.faults == 0)
        counted_rows = np.flatnonzero(~is_copy & ~is_dropped)
        for name, rows in split_rows_by_group(table, self.columns.groups, counted_rows).items():
            totals.groups[name] = MetricAccumulator.from_predictions(
                probabilities[rows], classes[rows], predicted[rows]
            )
            if baseline:
                rows = rows[is_measured[rows]]
                totals.contingency_tables[name] = ContingencyTable.from_predictions(
                    classes[rows], predicted[rows], baseline.predicted[rows], len(self.labels)
                )
        totals.mistakes = find_mistakes(probabilities, held_out_classes, texts.take, predicted)
        totals.histogram = ScoreHistogram.from_predictions(probabilities, held_out_classes)
        if baseline:
            totals.disagreements = find_disagreements(held_out_classes, scores, baseline, texts)
        if self.keeps_scores:
            totals.scored_rows = [(probabilities[is_measured], classes[is_measured])]
        return totals

    def _find_copies(self, table: pa.Table) -> np.ndarray:
        is_copy = np.zeros(len(table), bool)
        for trained_texts, columns in self.trained_texts:
            is_copy |= trained_texts.holds(join_text_columns(table, columns).combine_chunks())
        return is_copy


def _find_rejected(candidate: Scores, baseline: Scores) -> np.ndarray:
    """Return bool [rows]: whether only the baseline supports the row's language."""
    if not baseline.has_language_column or candidate.is_unsupported is None:
        return np.zeros(len(candidate.faults), bool)
    return candidate.is_unsupported & (candidate.faults != 0) & (baseline.faults == 0)


def _mask_unscored_rows(candidate: Scores, baseline: Scores) -> Scores:
    faults = np.maximum(candidate.faults, baseline.faults)
    probabilities = np.where(faults[:, None] == 0, candidate.probabilities, np.nan)
    return replace(candidate, probabilities=probabilities, faults=faults)


@dataclass(frozen=True)
class PairedScoring:
    """Scores each shard with two models, so that the input is read once."""

    reader: ShardReader
    candidate: Predictor
    baseline: Predictor
    baseline_columns: tuple[str, ...]
    translation: LabelTranslation
    sink: EvaluationSink

    def __call__(self, shards: Sequence[Shard]) -> Iterator[EvaluationTotals]:
        for shard, table in zip(shards, self.reader.tables(shards), strict=True):
            texts = join_text_columns(table, self.reader.columns.text).combine_chunks()
            baseline_texts = join_text_columns(table, self.baseline_columns).combine_chunks()
            scores = self.candidate.scores(texts)
            baseline = self.translation.translate_scores(self.baseline.scores(baseline_texts))
            yield self.sink.take(shard, table, scores, baseline)
