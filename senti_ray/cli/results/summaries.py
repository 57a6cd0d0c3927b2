"""Terminal output of `summarize`."""

from rich.console import Console
from rich.table import Column, Table

from senti_ray.summary.excerpts import to_plain_text
from senti_ray.summary.formatting import (
    Record,
    SummaryFormatter,
    format_count,
    format_interval,
    format_list,
    format_period,
    format_share,
)

MAX_ROWS, MAX_PHRASES, MAX_LABELS = 20, 3, 5
LOG_WIDTH = 140
TITLE_WIDTH = 8


def print_summary(summary: Record) -> None:
    """Print the alerts, the table of groups, and the phrases of a result of `summarize`."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = LOG_WIDTH
    formatter = SummaryFormatter(summary)
    console.print(formatter.format_headline(), *formatter.format_notes(), sep="\n", soft_wrap=True)
    if summary["over"]:
        console.print("", *_format_changes(formatter), sep="\n", soft_wrap=True)
    console.print("", _build_group_table(formatter), sep="")
    console.print(*_format_table_omissions(formatter), sep="", end="", soft_wrap=True)
    for polarity_name in "complaints", "praise":
        if phrases := summary["overall"][polarity_name]:
            console.print("", _build_phrase_table(polarity_name, phrases), sep="")


def _format_changes(formatter: SummaryFormatter) -> list[str]:
    lines = [no_change] if (no_change := formatter.format_no_change()) else []
    for alert in formatter.build_alerts():
        name = formatter.names[alert.key]
        line = f"{alert.title:{TITLE_WIDTH}}{name}, {alert.text} {_format_phrases(alert.phrases)}"
        lines.append(line.rstrip())
        if alert.follow_up:
            lines.append(" " * TITLE_WIDTH + alert.follow_up)
    lines += [f"{'Drift':{TITLE_WIDTH}}{drift}" for drift in formatter.format_drifts()]
    return [*lines, *formatter.format_omissions()]


def _format_phrases(phrases: list[Record]) -> str:
    return ", ".join(
        f"{phrase['phrase']} ({phrase['rows']:,}{', new' * phrase['new']}"
        f"{', repeated text' * phrase['repeated']})"
        for phrase in phrases[:MAX_PHRASES]
    )


def _build_group_table(formatter: SummaryFormatter) -> Table:
    summary = formatter.summary
    groups = summary["groups"][:MAX_ROWS]
    table = Table(box=None, pad_edge=False)
    columns = []

    def add_column(title: str, cells: list[str], is_text: bool = False) -> None:
        justify = "left" if is_text else "right"
        table.add_column(title, justify=justify, no_wrap=not is_text, overflow="fold")  # type: ignore[arg-type]
        columns.append(cells)

    if summary["by"]:
        names = [formatter.names[group["key"]] for group in groups]
        add_column(to_plain_text(" / ".join(summary["by"])), names, is_text=True)
    if summary["over"]:
        add_column("Period", list(map(format_period, groups)))
    add_column("Reviews", [f"{group['rows']:,}" for group in groups])
    if summary["negative"]:
        add_column(formatter.complaint_name, list(map(_format_complaint_share, groups)))
    for label in summary["labels"][:MAX_LABELS]:
        if [label] != summary["negative"]:
            shares = [format_share(group["shares"][label]) for group in groups]
            add_column(to_plain_text(label), shares)
    complaints = [_format_phrases(group["complaints"]) for group in groups]
    if any(complaints):
        add_column("Complaints", complaints, is_text=True)
    for row in zip(*columns, strict=True):
        table.add_row(*row)
    return table


def _format_complaint_share(group: Record) -> str:
    return (
        f"{format_share(group['complaining'])} ({format_interval(group['complaining_interval'])})"
    )


def _format_table_omissions(formatter: SummaryFormatter) -> list[str]:
    summary, lines = formatter.summary, []
    if omitted_groups := summary["groups"][MAX_ROWS:]:
        shown_keys = {group["key"] for group in summary["groups"][:MAX_ROWS]}
        omitted_keys = dict.fromkeys(group["key"] for group in omitted_groups)
        names = [formatter.names[key] for key in omitted_keys if key not in shown_keys]
        lines.append(f"--json has {format_count(len(omitted_groups), 'more row')}.")
        lines.append(f" Groups not shown: {format_list(names)}.\n" if names else "\n")
    if omitted_labels := summary["labels"][MAX_LABELS:]:
        lines.append(f"Labels not shown: {format_list(map(to_plain_text, omitted_labels))}.\n")
    return lines


def _build_phrase_table(polarity_name: str, phrases: list[Record]) -> Table:
    table = Table(
        polarity_name.capitalize(),
        Column("Reviews", justify="right"),
        Column("For example", ratio=1),
        box=None,
        pad_edge=False,
    )
    for phrase in phrases:
        title = f"(repeated text) {phrase['phrase']}" if phrase["repeated"] else phrase["phrase"]
        table.add_row(title, f"{phrase['rows']:,}", phrase["examples"][0])
    return table
