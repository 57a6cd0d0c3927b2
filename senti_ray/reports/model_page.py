"""The self-contained HTML report about a model."""

from functools import partial
from typing import Any

from senti_ray.evaluation.mistakes import Mistake
from senti_ray.evaluation.ranking import ScoreHistogram
from senti_ray.model.predictor import Predictor
from senti_ray.reports import verdicts
from senti_ray.reports.page import plot_by_epoch, render_chart, write_page
from senti_ray.storage.location import Location

MAX_MATRIX_LABELS, MAX_CURVES = 30, 5
MAX_LEGEND_CHARACTERS = 24


def write_model_page(
    location: Location,
    model: Predictor,
    result: dict[str, Any],
    histogram: ScoreHistogram,
    mistakes: list[Mistake],
) -> None:
    """Write the report for `result`: that of `evaluate`, or a run's merged with its validation."""
    plot_curves = partial(_plot_precision_recall, model, result, histogram)
    plot_reliability = partial(_plot_reliability, result["reliability"])
    charts = {
        "Precision and recall": render_chart(plot_curves, xlabel="recall", ylabel="precision"),
        "Reliability": render_chart(plot_reliability, xlabel="confidence", ylabel="accuracy"),
    }
    if history := model.training.get("history"):
        charts["Loss"] = render_chart(partial(_plot_losses, history), xlabel="epoch")
        plot_accuracies = partial(_plot_accuracies, history)
        charts["Validation accuracy"] = render_chart(plot_accuracies, xlabel="epoch", ylabel="%")
    write_page(
        location,
        "model.html",
        model=model,
        result=result,
        mistakes=mistakes,
        charts=charts,
        verdicts=verdicts,
        show_matrix=len(model.labels) <= MAX_MATRIX_LABELS,
    )


def _plot_precision_recall(
    model: Predictor, result: dict[str, Any], histogram: ScoreHistogram, axes: Any
) -> None:
    """Plot the threshold's label, or else the rarest labels, with the model's operating points."""
    row_counts = {index: sum(row) for index, row in enumerate(result["confusion"]) if any(row)}
    label_indices = sorted(row_counts, key=row_counts.__getitem__)[:MAX_CURVES]
    if model.threshold:
        label_indices = [model.threshold.label]
    for index in label_indices:
        name = str(model.labels[index])
        if len(name) > MAX_LEGEND_CHARACTERS:
            name = f"{name[: MAX_LEGEND_CHARACTERS // 2]}…{name[-MAX_LEGEND_CHARACTERS // 2 :]}"
        [line] = axes.plot(*histogram.compute_curve(index), label=name)
        operating_point = result["recall"][index], result["precision"][index]
        if None not in operating_point:
            axes.plot(*operating_point, "o", color=line.get_color())


def _plot_reliability(bins: list[dict[str, Any]], axes: Any) -> None:
    confidences = [entry["confidence"] for entry in bins]
    diagonal = [min(confidences), 1]
    axes.plot(diagonal, diagonal, ":", color="grey", label="perfect")
    axes.plot(confidences, [entry["accuracy"] for entry in bins], marker="o", label="model")


def _plot_losses(history: list[dict[str, Any]], axes: Any) -> None:
    plot_by_epoch(axes, [epoch["loss"] for epoch in history], label="training, with dropout")
    plot_by_epoch(axes, [epoch["validation"]["loss"] for epoch in history], label="validation")


def _plot_accuracies(history: list[dict[str, Any]], axes: Any) -> None:
    for key, label in ("network_accuracy", "network alone"), ("accuracy", "model"):
        plot_by_epoch(axes, [100 * epoch["validation"][key] for epoch in history], label=label)
