"""The minimum metric values of `evaluate`, overall and for each group."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from senti_ray.errors import InputError, Message
from senti_ray.schema.columns import format_names
from senti_ray.schema.labels import Label, get_label_key, get_label_positions

type MinimumRules = str | Sequence[str] | Mapping[str, float]

OVERALL_METRICS = ("accuracy", "macro_f1", "spearman")
LABEL_METRICS = ("precision", "recall", "f1")
MIN_GROUP_ROWS = 30  # in the metric's denominator


@dataclass(frozen=True)
class Minimum:
    name: str  # such as recall.unhappy
    metric: str
    label_index: int | None
    value: float

    def check(self, metrics: dict[str, Any]) -> dict[str, Any]:
        """Test `metrics` and each of its `by` groups that has MIN_GROUP_ROWS rows.

        An overall metric that is undefined, such as the recall of a label with no rows, fails.
        """
        failed_groups, skipped_groups = {}, []
        for group, group_metrics in metrics.get("by", {}).items():
            if self._count_rows(group_metrics) < MIN_GROUP_ROWS:
                skipped_groups.append(group)
            elif not self._is_met(group_metrics):
                failed_groups[group] = self._get_value(group_metrics)
        return {
            "metric": self.name,
            "minimum": self.value,
            "value": self._get_value(metrics),
            "met": self._is_met(metrics) and not failed_groups,
            "failed_groups": failed_groups,
            "skipped_groups": skipped_groups,
        }

    def _get_value(self, metrics: dict[str, Any]) -> float | None:
        value = metrics[self.metric]
        return value if self.label_index is None else value[self.label_index]

    def _is_met(self, metrics: dict[str, Any]) -> bool:
        value = self._get_value(metrics)
        return value is not None and value >= self.value

    def _count_rows(self, metrics: dict[str, Any]) -> int:
        confusion = np.array(metrics["confusion"])
        true_counts, predicted_counts = confusion.sum(axis=1), confusion.sum(axis=0)
        if self.metric == "spearman" and np.count_nonzero(true_counts) < 2:
            return 0
        if self.label_index is None:
            return metrics["rows"]
        counts = predicted_counts if self.metric == "precision" else true_counts
        return int(counts[self.label_index])


def parse_minimums(rules: MinimumRules | None, labels: Sequence[Label]) -> list[Minimum]:
    """Parse `METRIC=VALUE` strings, or a mapping. Raise InputError for an invalid entry."""
    if isinstance(rules, Mapping):
        rules = [f"{name}={value}" for name, value in rules.items()]
    elif isinstance(rules, str):
        rules = [rules]
    return [_parse_minimum(rule, labels) for rule in rules or []]


def _parse_minimum(rule: str, labels: Sequence[Label]) -> Minimum:
    name, _, value_text = map(str.strip, rule.rpartition("="))
    metric, _, label = name.partition(".")
    metric = metric.lower()
    if metric not in (LABEL_METRICS if label else OVERALL_METRICS):
        metric_names = [*OVERALL_METRICS, *(f"{name}.LABEL" for name in LABEL_METRICS)]
        raise InputError(
            Message(
                "{min} takes METRIC=VALUE, such as macro_f1=0.8; got {!r}. The metrics are {}.",
                rule,
                ", ".join(metric_names),
            )
        )
    keys = list(map(get_label_key, labels))
    if label and get_label_key(label) not in keys:
        raise InputError(
            Message(
                "{min} names the label {!r}, and the labels are {}.", label, format_names(labels)
            )
        )
    if metric == "spearman" and get_label_positions(labels) is None:
        raise InputError(
            Message(
                "{min} spearman needs ordered labels, and the labels are {}.", format_names(labels)
            )
        )
    value = _parse_fraction(value_text)
    if not 0 <= value <= 1:
        raise InputError(
            Message("{min} {} must be a number from 0 to 1; got {!r}.", name, value_text)
        )
    return Minimum(name, metric, keys.index(get_label_key(label)) if label else None, value)


def _parse_fraction(text: str) -> float:
    """Parse `0.85` or `85%`. Return NaN for anything else."""
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan
