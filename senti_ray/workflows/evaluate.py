"""Evaluating a model on labelled input, alone or against a baseline."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

from senti_ray.errors import InputError, Message
from senti_ray.evaluation.groups import get_group_sort_key
from senti_ray.evaluation.minimums import MinimumRules, parse_minimums
from senti_ray.evaluation.sinks import EvaluationTotals
from senti_ray.evaluation.threshold_fitting import measure_threshold
from senti_ray.evaluation.translation import LabelTranslation
from senti_ray.execution.cluster import Device
from senti_ray.model.calibrated import describe_threshold
from senti_ray.model.loading import format_model_argument, resolve_predictor
from senti_ray.model.predictor import Predictor
from senti_ray.progress import SILENT, Progress
from senti_ray.readers.listing import Inputs
from senti_ray.reports.model_page import write_model_page
from senti_ray.reports.page import resolve_report_location
from senti_ray.schema.labels import Label
from senti_ray.schema.options import InputOptions, LabelRules, parse_names
from senti_ray.storage.display_names import format_inputs
from senti_ray.storage.location import PathLike
from senti_ray.workflows.measurement import Baseline, measure_inputs

MAX_REJECTED_FRACTION = 0.01  # of the labelled rows; language detection errs on up to 0.5%


def evaluate(
    model: Predictor | PathLike,
    inputs: Inputs,
    *,
    against: Predictor | PathLike | None = None,
    against_map: LabelRules | None = None,
    min: MinimumRules | None = None,
    by: str | Sequence[str] | None = None,
    with_copies: bool = False,
    report: PathLike | None = None,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    label_map: LabelRules | None = None,
    encoding: str | None = None,
    max_bad_files: int = 0,
    device: Device = "auto",
    address: str | None = None,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Measure `model` on the held-out rows of `inputs` that have a label and usable text.

    Args:
        against: A baseline model. Only rows that both models score, and that neither was trained
            on, are then counted.
        against_map: Translates the baseline's labels to those of `model`.
        min: Minimum metric values, such as `{"recall.unhappy": 0.85}` or `"macro_f1=0.8"`.
        by: Columns whose values also get their own metrics.
        with_copies: Whether to count rows whose text a model was trained on.
        report: The path of an HTML report to write.

    Returns:
        The metrics that docs/training.md lists. `passed` is false if the model is worse than
        `against` or misses a minimum. Neither raises an error.

    Raises:
        InputError: An argument is invalid, or no row can be measured.
    """
    predictor = resolve_predictor(model, progress=progress)
    labels = predictor.labels
    minimums = parse_minimums(min, labels)
    baseline = _load_baseline(against, against_map, labels, progress)
    options = InputOptions(
        text_columns=parse_names(text_column),
        label_column=label_column,
        label_map=label_map,
        encoding=encoding,
        group_columns=parse_names(by),
        max_bad_files=max_bad_files,
    )
    report_file = resolve_report_location(report) if report else None
    measurement = measure_inputs(
        predictor,
        inputs,
        options,
        device,
        address,
        progress,
        baseline=baseline,
        with_copies=with_copies,
    )

    totals, accumulator = measurement.totals, measurement.sum_groups()
    result: dict[str, Any] = {
        "model": format_model_argument(model),
        "model_id": predictor.id,
        "inputs": format_inputs(inputs),
        **accumulator.compute_metrics(labels),
        "average_precision": totals.histogram.compute_average_precisions(),
        **measurement.describe_skipped_rows(),
    }
    if threshold := describe_threshold(predictor):
        result["threshold"] = measure_threshold(threshold, labels, accumulator.confusion)
    if by:
        result["by_columns"] = list(measurement.group_columns)
        result["by"] = {
            name: totals.groups[name].compute_metrics(labels)
            for name in sorted(totals.groups, key=get_group_sort_key)
            if totals.groups[name].row_count
        }
    if baseline:
        result["against"] = {
            "model": format_model_argument(against),
            "model_id": baseline.model.id,
            **_compare_with_baseline(totals, labels, list(result.get("by", []))),
        }
    if minimums:
        result["minimums"] = [minimum.check(result) for minimum in minimums]
    is_worse = baseline is not None and result["against"]["worse"]
    result["passed"] = not is_worse and all(check["met"] for check in result.get("minimums", []))
    if report_file:
        write_model_page(report_file, predictor, result, totals.histogram, totals.mistakes)
    return result


def _load_baseline(
    against: Predictor | PathLike | None,
    against_map: LabelRules | None,
    labels: Sequence[Label],
    progress: Progress,
) -> Baseline | None:
    if against is None:
        if against_map:
            raise InputError(
                Message("{against_map} translates the labels of {against}, which is not given.")
            )
        return None
    model = resolve_predictor(against, progress=progress)
    return Baseline(model, LabelTranslation.from_rules(model.labels, labels, against_map))


def _compare_with_baseline(
    totals: EvaluationTotals, labels: Sequence[Label], group_names: list[str]
) -> dict[str, Any]:
    table = reduce(add, totals.contingency_tables.values())
    comparison = table.compare_models(labels)
    labelled_count = comparison["rows"] + totals.rejected_count
    lacks_languages = totals.rejected_count > MAX_REJECTED_FRACTION * labelled_count
    if lacks_languages:
        comparison |= {"worse": True, "better": False}
    comparison |= {
        "rejected_rows": totals.rejected_count,
        "lacks_languages": lacks_languages,
        "classes": table.compare_recalls(labels),
        "disagreeing_rows": table.count_disagreements(),
        "disagreements": [example.to_record(labels) for example in totals.disagreements],
    }
    if group_names:
        tables = totals.contingency_tables
        comparison["by"] = {name: tables[name].compare_accuracy() for name in group_names}
    return comparison
