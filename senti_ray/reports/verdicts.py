"""Sentences about gates, thresholds and sweeps, shared by the terminal and the pages."""

from typing import Any

from senti_ray.text.languages import format_language

MAX_LISTED_ITEMS = 10


def describe_comparison(against: dict[str, Any]) -> str:
    """Return the verdict on the `against` entry of an evaluation, with its reasons."""
    if not against["worse"]:
        verdict = "better" if against["better"] else "neither better nor worse"
        return f"This model is {verdict} beyond noise."
    reasons = []
    if against["interval"][1] < 0:
        reasons.append("Its accuracy is lower.")
    if against["worse_labels"]:
        reasons.append(f"Its F1 is lower for: {_join_items(against['worse_labels'])}.")
    if against["lacks_languages"]:
        reasons.append(
            f"It rejects {against['rejected_rows']:,} rows in a language that the other supports."
        )
    return " ".join([*reasons, "This model is worse beyond noise."])


def describe_minimum(check: dict[str, Any]) -> str:
    """Return the outcome of one entry of an evaluation's `minimums`."""
    outcome = "met" if check["met"] else "not met"
    value = "undefined" if check["value"] is None else f"{check['value']:.4f}"
    text = f"Minimum {check['metric']}={check['minimum']:g} is {outcome}: {value} on all rows."
    if failed_groups := check["failed_groups"]:
        groups = [
            f"{_format_group(name)} ({value or 0:.4f})" for name, value in failed_groups.items()
        ]
        text += f" It is below the minimum in: {_join_items(groups)}."
    if skipped_groups := check["skipped_groups"]:
        groups = list(map(_format_group, skipped_groups))
        text += f" Not checked, with too few rows: {_join_items(groups)}."
    return text


def describe_threshold_result(threshold: dict[str, Any]) -> str:
    """Return the rule of a result's `threshold`, and whether the measured rows meet its target."""
    text = (
        f"The model predicts {threshold['label']} from a probability of "
        f"{threshold['probability']:.4g}."
    )
    metric = "precision" if threshold["recall"] is None else "recall"
    if threshold[metric] is None:
        return text
    target = f"Its {metric} target of {100 * threshold[metric]:g}%"
    if "interval" not in threshold:  # stored by an older release
        return f"{text} {target} was fitted with no margin. Run calibrate to refit it."
    if threshold["value"] is None:
        return f"{text} {target} cannot be checked: there are no rows to count."
    lower, upper = threshold["interval"]
    outcome = "met"
    if not threshold["met"]:
        outcome = "missed, beyond noise" if upper < threshold[metric] else "missed, within noise"
    return (
        f"{text} {target} is {outcome}: {threshold['value']:.1%} of {threshold['rows']:,} rows "
        f"(95% interval {lower:.1%} to {upper:.1%})."
    )


def describe_languages(row_counts: dict[str, int]) -> str:
    """Return a sentence for an evaluation's `unsupported_languages`."""
    languages = [f"{format_language(code)} {count:,}" for code, count in row_counts.items()]
    return (
        f"{sum(row_counts.values()):,} row(s) are in a language that the model does not support: "
        f"{_join_items(languages)}."
    )


def describe_ties(sweep: dict[str, Any]) -> str | None:
    """Return a sentence on the trials that a sweep's result cannot distinguish from its winner."""
    tied_trials = sweep.get("tied_trials")
    if not tied_trials:
        return None
    return (
        f"The validation rows cannot tell the winner apart from {len(tied_trials)} other "
        f"trial(s): {_join_items(sorted(tied_trials))}. Their differences are within noise, so "
        "more validation rows are needed to rank them."
    )


def _format_group(name: str) -> str:
    return name or "(no value)"


def _join_items(items: list[Any]) -> str:
    text = ", ".join(map(str, items[:MAX_LISTED_ITEMS]))
    omitted_count = len(items) - MAX_LISTED_ITEMS
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text
