"""Printing a model's metrics, a run, a calibration and a registration."""

import shlex
from typing import Any

from senti_ray.reports.verdicts import describe_languages, describe_threshold_result, describe_ties
from senti_ray.text.languages import format_language

MAX_LISTED_LABELS = 20
METRIC_TITLES = {
    "macro_f1": "Macro F1",
    "spearman": "Spearman",
    "mean_absolute_error": "Mean absolute error",
    "calibration_error": "Calibration error",
}


def print_metrics(metrics: dict[str, Any]) -> None:
    print(f"Accuracy             {metrics['accuracy']:.2%} on {metrics['rows']:,} rows")
    print(f"Majority label only  {metrics['majority_accuracy']:.2%}")
    for key, title in METRIC_TITLES.items():
        if metrics[key] is not None:
            print(f"{title:21}{metrics[key]:.4f}")
    for index, label in enumerate(metrics["labels"]):
        recall, precision = metrics["recall"][index], metrics["precision"][index]
        if recall is not None:
            row_count = sum(metrics["confusion"][index])
            detail = "never predicted" if precision is None else f"precision {precision:.2%}"
            print(f"{f'Recall of {label} ':21}{recall:.2%} of {row_count:,}; {detail}")
    _print_skipped_rows(metrics)
    if "by" in metrics:
        print(f"By {' / '.join(metrics['by_columns'])}")
    for name, group in metrics.get("by", {}).items():
        print(
            f"  {name or '(no value)'}: accuracy {group['accuracy']:.2%}, "
            f"macro F1 {group['macro_f1']:.4f}, on {group['rows']:,} rows"
        )


def _print_skipped_rows(metrics: dict[str, Any]) -> None:
    if metrics["unlabelled_rows"] or metrics["unscorable_rows"]:
        print(
            f"Skipped              {metrics['unlabelled_rows']:,} with no label, "
            f"{metrics['unscorable_rows']:,} with no usable text"
        )
    if metrics.get("copied_rows"):
        print(f"Not held out         {metrics['copied_rows']:,} whose text was in training")
    if metrics.get("dropped_rows"):
        labels = ", ".join(map(repr, list(metrics["dropped_labels"])[:MAX_LISTED_LABELS]))
        print(f"Dropped              {metrics['dropped_rows']:,} with the label(s) {labels}")
    if metrics.get("unsupported_languages"):
        print(describe_languages(metrics["unsupported_languages"]))


def print_run(run: dict[str, Any]) -> None:
    if "best_trial" in run:
        print(f"Trial {run['best_trial']} of {run['trials']} won: see best.yaml and sweep.html.")
    if ties := describe_ties(run):
        print(ties)
    print(f"Model {run['model_id']} is in {run['model']}, beside report.html")
    if languages := run.get("languages"):
        print(f"Languages            {', '.join(map(format_language, languages))}")
    input_names = run.get("validation_inputs") or run.get("inputs")
    origin = f" of {', '.join(input_names)}" if input_names else ""
    print(f"Epoch {run['best_epoch']}, on the validation rows{origin}:")
    print_metrics(run["validation"])
    if threshold := run.get("threshold"):
        print(describe_threshold_result(threshold))
    if (teacher := run.get("teacher")) and teacher["rows"]:
        print(
            f"It agrees with its teacher, {teacher['name']}, on {teacher['agreement']:.2%} of "
            f"{teacher['rows']:,} held-out reviews, and is {teacher['times_as_fast']:,.1f} times "
            "as fast on one core."
        )


def print_calibration(result: dict[str, Any]) -> None:
    source = result["source"]
    print(f"Model {result['model_id']} is in {result['model']}")
    print(f"It is {source['model']} ({source['model_id']}) with a new threshold.")
    print(f"On {', '.join(result['inputs'])}:")
    print_metrics(result["validation"])
    print(describe_threshold_result(result["threshold"]))


def print_registration(result: dict[str, Any]) -> None:
    name, alias, previous = result["name"], result["alias"], result["previous"]
    print(f"Model {result['model_id']} is {'now' if result['new'] else 'already'} {result['uri']}")
    if alias:
        print(f"models:/{name}@{alias} points to it.")
    if previous not in (None, result["version"]):
        command = ["senti-ray", "register", f"models:/{name}/{previous}", name, "--alias", alias]
        print(f"To roll back: {shlex.join(command)}")
