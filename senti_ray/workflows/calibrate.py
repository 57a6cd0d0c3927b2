"""Setting or moving a model's threshold, with no training."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.evaluation.metrics import MetricAccumulator
from senti_ray.evaluation.threshold_fitting import ThresholdTarget, fit_threshold
from senti_ray.execution.cluster import Device
from senti_ray.model.calibrated import describe_threshold, save_calibrated
from senti_ray.model.loading import format_model_argument, load, resolve_predictor
from senti_ray.model.predictor import Predictor
from senti_ray.progress import SILENT, Progress
from senti_ray.readers.listing import Inputs
from senti_ray.schema.options import InputOptions, LabelRules, parse_names
from senti_ray.settings.loading import flatten, load_settings
from senti_ray.storage.display_names import format_argument, format_inputs
from senti_ray.storage.location import Location, PathLike
from senti_ray.workflows.measurement import measure_inputs

SOURCE_KEY = "calibrated_from"  # in a model's `training`: the id of the model that was calibrated


def calibrate(
    model: Predictor | PathLike,
    inputs: Inputs,
    output: PathLike,
    *,
    settings: Mapping[str, Any] | None = None,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    label_map: LabelRules | None = None,
    encoding: str | None = None,
    max_bad_files: int = 0,
    device: Device = "auto",
    address: str | None = None,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Fit a threshold on the labelled rows of `inputs`, and save `model` with it in `output`.

    Args:
        output: A new or empty directory. `model` is not changed.
        settings: `threshold.label`, and `threshold.recall` or `threshold.precision`. Each defaults
            to that of the model's current threshold.

    Returns:
        The new `model` and its `model_id`, the `source` model, the `inputs`, the `threshold` with
        its interval, and the new model's metrics on the input as `validation`.

    Raises:
        InputError: An argument is invalid, or the rows cannot support the target.
    """
    source = resolve_predictor(model, progress=progress)
    target = _resolve_target(source, settings or {})
    directory = Location.from_uri(output)
    existing = _load_previous_output(directory, source)
    options = InputOptions(
        parse_names(text_column), label_column, label_map, encoding, max_bad_files=max_bad_files
    )
    measurement = measure_inputs(
        source, inputs, options, device, address, progress, keeps_scores=True
    )

    probabilities, classes = map(np.concatenate, zip(*measurement.totals.scored_rows, strict=True))
    threshold = fit_threshold(probabilities, classes, target)
    predicted = threshold.predicted(probabilities)
    all_rows = measurement.sum_groups()
    accumulator = replace(
        MetricAccumulator.from_predictions(probabilities, classes, predicted),
        unlabelled_count=all_rows.unlabelled_count,
        unscorable_count=all_rows.unscorable_count,
    )
    record = target.build_record(threshold, accumulator.confusion)
    if existing is None:
        training = source.training | {"threshold": record, SOURCE_KEY: source.id}
        save_calibrated(directory, replace(source, threshold=threshold, training=training))
    elif existing.training["threshold"] != record:
        raise _build_output_error(directory)
    return {
        "model": format_argument(output),
        "model_id": (existing or load(directory)).id,
        "source": {"model": format_model_argument(model), "model_id": source.id},
        "inputs": format_inputs(inputs),
        "threshold": record,
        "validation": accumulator.compute_metrics(source.labels)
        | measurement.describe_skipped_rows(),
    }


def _resolve_target(model: Predictor, settings: Mapping[str, Any]) -> ThresholdTarget:
    values = dict(flatten(settings))
    if other_keys := [key for key in values if not key.startswith("threshold.")]:
        raise InputError(
            f"calibrate takes only threshold.label, threshold.recall and threshold.precision; "
            f"got {other_keys[0]}."
        )
    if current := describe_threshold(model):
        values.setdefault("threshold.label", str(current["label"]))
        if not values.keys() & {"threshold.recall", "threshold.precision"}:
            values["threshold.recall"] = current["recall"]
            values["threshold.precision"] = current["precision"]
    target = ThresholdTarget.from_settings(load_settings(overrides=values).threshold, model.labels)
    if target is None:
        raise InputError(
            Message(
                "The model has no threshold to move. Give a target with {}, such as "
                "threshold.label={} and threshold.recall=0.9.",
                Parameter("settings"),
                model.labels[0],
            )
        )
    return target


def _load_previous_output(directory: Location, source: Predictor) -> Predictor | None:
    """Return the calibration of `source` that is in `directory`, so that a rerun succeeds."""
    is_file = directory.info().is_file
    if not is_file and all(name.startswith(".") for name in directory.names()):
        return None
    try:
        existing = load(directory)
    except InputError:
        raise _build_output_error(directory) from None
    if existing.training.get(SOURCE_KEY) != source.id:
        raise _build_output_error(directory)
    return existing


def _build_output_error(directory: Location) -> InputError:
    return InputError(
        Message(
            "{} already holds other files or another model. Choose an {output} that is new or "
            "empty.",
            directory,
        )
    )
