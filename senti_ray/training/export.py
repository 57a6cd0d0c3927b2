"""Exporting a run's best epoch as a model directory, with its metrics and report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from senti_ray.engines.factory import select_cpu_engine
from senti_ray.errors import InputError
from senti_ray.evaluation.metrics import MetricAccumulator, add_majority_accuracy
from senti_ray.evaluation.mistakes import find_mistakes
from senti_ray.evaluation.ranking import ScoreHistogram
from senti_ray.evaluation.threshold_fitting import ThresholdTarget, fit_threshold
from senti_ray.model import persistence
from senti_ray.model.threshold import Threshold
from senti_ray.model.trained import Model
from senti_ray.model.trained_texts import save_trained_texts
from senti_ray.reports.model_page import write_model_page
from senti_ray.training.data import TrainingData
from senti_ray.training.history import Epoch, select_best_epoch
from senti_ray.training.languages import record_languages
from senti_ray.training.prepared import Split
from senti_ray.training.run_directory import RunDirectory

MAX_MEASURED_TOKENS = 10_000_000  # of validation text that the driver scores
THRESHOLD_SAMPLE_FACTOR = 10  # the sample has this many times the rows that a target requires


def export_model(
    run: RunDirectory,
    history: list[Epoch],
    weights: dict[str, np.ndarray],
    data: TrainingData,
    text_columns: Sequence[str],
    compare_with_teacher: Callable[[Model], dict[str, Any]] | None = None,
    input_names: Mapping[str, list[str]] | None = None,
) -> None:
    """Write the model, `report.html` and `metrics.json`, which marks `run` as finished.

    `weights` are those of the best epoch in `history`. Raises InputError if the validation rows
    do not support the threshold's target.
    """
    settings, prepared = data.settings, data.prepared
    epoch = select_best_epoch(history, settings.training.metric)
    split = prepared.split(settings.training)
    reviews = split.reviews
    model = record_languages(_build_model(epoch, weights, data, text_columns), split, data.start)
    target = ThresholdTarget.from_settings(settings.threshold, model.labels)
    rows = _sample_validation_rows(split, target)
    probabilities = model.probabilities(*reviews.take(rows))
    classes = reviews.classes[rows]

    histogram = ScoreHistogram.from_predictions(probabilities, classes)
    validation = add_majority_accuracy(epoch.validation)
    validation["average_precision"] = histogram.compute_average_precisions()
    training_classes = reviews.classes[split.training]
    unknown_shares = reviews.table["unknown_share"].to_numpy()[split.validation]
    summary: dict[str, Any] = {
        "best_epoch": epoch.epoch,
        "validation": validation,
        "baselines": data.baselines(),
        "classes": np.bincount(training_classes, minlength=len(model.labels)).tolist(),
        "unknown_share": float(unknown_shares.mean()),
        "languages": list(model.languages or ()),
        "history": [asdict(entry) for entry in history],
    }
    if target:
        threshold = _fit_run_threshold(probabilities, classes, target)
        model = replace(model, threshold=threshold)
        predicted = model.predicted(probabilities)
        accumulator = MetricAccumulator.from_predictions(probabilities, classes, predicted)
        validation |= accumulator.compute_metrics(model.labels)
        summary["threshold"] = target.build_record(threshold, accumulator.confusion)

    label_map = prepared.summary().get("label_map", {})
    training = {**summary, "settings": settings.model_dump(), "label_map": label_map}
    persistence.save(run.model, replace(model, training=training))
    fingerprints = reviews.table["fingerprint"].to_numpy()[split.training]
    save_trained_texts(run.model, fingerprints, data.start)

    def get_excerpts(indices: np.ndarray) -> pa.Array:
        return pa.array([reviews.table["excerpt"][row] for row in rows[indices]], pa.string())

    mistakes = find_mistakes(probabilities, classes, get_excerpts, model.predicted(probabilities))
    saved_model = persistence.load(run.model)
    if compare_with_teacher:
        summary["teacher"] = compare_with_teacher(saved_model)
    summary |= input_names or {}
    page_result = validation | summary | {"model": run.location.name}
    write_model_page(run.report, saved_model, page_result, histogram, mistakes)
    run.close(summary)


def _sample_validation_rows(split: Split, target: ThresholdTarget | None) -> np.ndarray:
    token_count = MAX_MEASURED_TOKENS
    if target:
        label_row_count = np.sum(split.reviews.classes[split.validation] == target.label_index)
        fraction = THRESHOLD_SAMPLE_FACTOR * target.min_label_rows / max(label_row_count, 1)
        total_tokens = split.reviews.lengths[split.validation].sum()
        token_count = max(token_count, int(fraction * total_tokens))
    return split.reviews.sample(split.validation, token_count, 0)


def _fit_run_threshold(
    probabilities: np.ndarray, classes: np.ndarray, target: ThresholdTarget
) -> Threshold:
    try:
        return fit_threshold(probabilities, classes, target)
    except InputError as error:
        raise InputError(
            f"{error} The trained weights are kept: run the command again with another target."
        ) from None


def _build_model(
    epoch: Epoch, weights: dict[str, np.ndarray], data: TrainingData, text_columns: Sequence[str]
) -> Model:
    ngram_term, factors = data.term(), epoch.factors
    return Model(
        id="",  # assigned when the model is saved
        labels=data.prepared.summary()["labels"],
        engine=select_cpu_engine(data.settings.network),
        network=data.settings.network,
        temperature=1 / factors[0],
        text_columns=tuple(text_columns),
        tokenizer=data.prepared.tokenizer(),
        weights=weights,
        ngrams=ngram_term and ngram_term.times(factors[1] / factors[0]),
    )
