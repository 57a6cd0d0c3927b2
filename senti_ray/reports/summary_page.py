"""The self-contained HTML report of `summarize`."""

from senti_ray.reports.page import write_page
from senti_ray.reports.summary_charts import MAX_LABELS, SummaryCharts
from senti_ray.storage.location import Location
from senti_ray.summary import formatting
from senti_ray.summary.excerpts import compile_phrase_pattern
from senti_ray.summary.formatting import Record, SummaryFormatter

MAX_TABLE_ROWS, MAX_DETAILED_GROUPS = 300, 30


def write_summary_page(location: Location, summary: Record) -> None:
    """Write the report of `summary`, a result of `summarize`, to `location`."""
    formatter = SummaryFormatter(summary)
    record_by_key: dict[str | None, Record] = {}
    if summary["by"] or formatter.dated_records[None]:
        for group in summary["groups"]:
            record_by_key.setdefault(group["key"], group)
    omitted_keys = list(record_by_key)[MAX_DETAILED_GROUPS:]
    write_page(
        location,
        "summary.html",
        summary=summary,
        charts=SummaryCharts(formatter).render(),
        formatter=formatter,
        formatting=formatting,
        split_at_phrase=_split_at_phrase,
        labels=summary["labels"][:MAX_LABELS],
        omitted_labels=summary["labels"][MAX_LABELS:],
        table_rows=summary["groups"][:MAX_TABLE_ROWS],
        detailed_groups=list(record_by_key.values())[:MAX_DETAILED_GROUPS],
        omitted_names=[formatter.names[key] for key in omitted_keys],
    )


def _split_at_phrase(example: str, phrase: str) -> tuple[str, str, str]:
    """Return the text before `phrase`, its match, and the text after it."""
    if match := compile_phrase_pattern(phrase).search(example):
        return example[: match.start()], match[0], example[match.end() :]
    return example, "", ""
