"""Printing an evaluation, with its comparison and its minimums."""

import re
from typing import Any

from senti_ray.cli.results.models import print_metrics
from senti_ray.reports.verdicts import (
    describe_comparison,
    describe_minimum,
    describe_threshold_result,
)
from senti_ray.summary.excerpts import to_plain_text

MAX_EXAMPLES, MAX_EXAMPLE_CHARACTERS = 5, 100
ESCAPED_WHITESPACE = re.compile(r"\\[nrt]")  # as `format_result` writes it


def print_evaluation(result: dict[str, Any]) -> None:
    print(f"Model                {result['model']} ({result['model_id']})")
    print(f"Input                {', '.join(result['inputs'])}")
    print_metrics(result)
    if threshold := result.get("threshold"):
        print(describe_threshold_result(threshold))
    if against := result.get("against"):
        _print_comparison_table(against, " / ".join(result.get("by_columns", [])))
        _print_disagreements(against)
        print(describe_comparison(against))
    for check in result.get("minimums", []):
        print(describe_minimum(check))


def _print_comparison_table(against: dict[str, Any], group_column: str) -> None:
    rows = [("Accuracy", against, against["accuracy"])]
    for label, entry in against["f1"].items():
        rows.append((f"F1 of {label}", entry, entry["f1"]))
    for label, entry in against["classes"].items():
        rows.append((f"Recall of {label}", entry, entry["accuracy"]))
    for name, entry in against.get("by", {}).items():
        rows.append((f"Accuracy, {group_column}: {name or '(no value)'}", entry, entry["accuracy"]))
    width = max(len(row[0]) for row in rows)
    print(f"\nAgainst {against['model']} ({against['model_id']})")
    print(f"  {'':{width}}{'Rows':>11}{'This':>9}{'Other':>9}{'Points':>9}  Interval")
    for name, entry, baseline_value in rows:
        print(f"  {name:{width}}{_format_comparison(entry, baseline_value)}")


def _format_comparison(entry: dict[str, Any], baseline_value: float) -> str:
    difference = entry["difference"]
    lower, upper = entry["interval"]
    verdict = "worse" if upper < 0 else "better" if lower > 0 else ""
    return (
        f"{entry['rows']:11,}{abs(baseline_value + difference):9.2%}{baseline_value:9.2%}"
        f"{100 * difference:+9.2f}  {100 * lower:+.2f} to {100 * upper:+.2f}  {verdict}"
    ).rstrip()


def _print_disagreements(against: dict[str, Any]) -> None:
    print(
        f"They disagree on {against['disagreeing_rows']:,} rows. Only this model is correct on "
        f"{against['gained_rows']:,}, and only the other on {against['lost_rows']:,}."
    )
    regressions = [row for row in against["disagreements"] if row["other"] == row["label"]]
    for row in regressions[:MAX_EXAMPLES]:
        text = to_plain_text(ESCAPED_WHITESPACE.sub(" ", row["text"]))[:MAX_EXAMPLE_CHARACTERS]
        print(f"  {row['predicted']}, not {row['label']}: {text}")
