"""The self-contained HTML page about a sweep."""

from functools import partial
from typing import Any

from senti_ray.reports.page import plot_by_epoch, render_chart, write_page
from senti_ray.reports.verdicts import describe_ties
from senti_ray.storage.location import Location

METRIC_TITLES = {
    "smoothed_loss": "smoothed loss",
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "spearman": "Spearman",
}


def write_sweep_page(
    location: Location,
    rows: list[dict[str, Any]],
    curves: dict[int, list[float]],
    importances: dict[str, float],
    sweep: dict[str, Any],
) -> None:
    """Write the page.

    `rows` has every trial, best first, and `curves` the metric by epoch for each completed trial.
    `sweep` has `name`, `inputs`, `metric`, the searched `keys`, `min_speed`, `best_trial` and
    `tied_trials`.
    """
    metric_title = METRIC_TITLES[sweep["metric"]]
    completed_rows = [row for row in rows if row["trial"] in curves]
    plot_curves = partial(_plot_learning_curves, curves, sweep)
    plot_speeds = partial(_plot_speeds, completed_rows, sweep)
    y_label = f"validation {metric_title}"
    charts = {
        "Learning curves": render_chart(plot_curves, xlabel="epoch", ylabel=y_label),
        "Quality against speed": render_chart(
            plot_speeds, xlabel="reviews a second on one core", ylabel=y_label
        ),
    }
    if importances:
        charts["Importance"] = render_chart(partial(_plot_importances, importances))
    slow_trials = [
        row["trial"] for row in completed_rows if row["reviews_per_second"] < sweep["min_speed"]
    ]
    write_page(
        location,
        "sweep.html",
        rows=rows,
        charts=charts,
        sweep=sweep,
        metric_title=metric_title,
        slow_trials=slow_trials,
        ties=describe_ties(sweep),
    )


def _get_style(trial_number: int, sweep: dict[str, Any]) -> dict[str, Any]:
    if trial_number == sweep["best_trial"]:
        return {"label": "winner", "color": "C1", "zorder": 3}
    if trial_number == 0:
        return {"label": "first trial", "color": "C0", "zorder": 3}
    return {"color": "0.65"}


def _plot_learning_curves(curves: dict[int, list[float]], sweep: dict[str, Any], axes: Any) -> None:
    for trial_number, curve in curves.items():
        plot_by_epoch(axes, curve, **_get_style(trial_number, sweep))


def _plot_speeds(rows: list[dict[str, Any]], sweep: dict[str, Any], axes: Any) -> None:
    for row in rows:
        if (value := row[sweep["metric"]]) is not None:
            axes.scatter(row["reviews_per_second"], value, **_get_style(row["trial"], sweep))
    if sweep["min_speed"]:
        axes.axvline(sweep["min_speed"], linestyle=":", color="grey", label="minimum speed")
    axes.set_xlim(0, 1.05 * max(row["reviews_per_second"] for row in rows))
    axes.locator_params("x", nbins=5)


def _plot_importances(importances: dict[str, float], axes: Any) -> None:
    axes.barh([*importances][::-1], [*importances.values()][::-1])
