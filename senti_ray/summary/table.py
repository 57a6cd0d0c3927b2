"""A summary as one flat table, for BI tools."""

import os
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq

from senti_ray.errors import InputError, Message
from senti_ray.schema.scores import get_probability_column_names, input_names
from senti_ray.storage.location import Location, PathLike
from senti_ray.summary.records import Record
from senti_ray.writers.part_formats import serialize_table

SIGNATURE_COLUMNS = ["period", "aspect", "rows"]
MAX_HEADER_BYTES = 1 << 16


def resolve_table_location(output: PathLike, scores: object) -> Location:
    """Validate `output` before any work, and create its parent directory.

    Raises:
        InputError: `output` is neither .parquet nor .csv, lies inside the input `scores`, or
            holds something other than a summary table.
    """
    location = Location.from_uri(output)
    if not location.name.lower().endswith((".parquet", ".csv")):
        raise InputError(Message("{output} must end in .parquet or .csv; got {}.", location))
    location = location.real()
    for path in scores if isinstance(scores, list | tuple) else [scores]:
        if isinstance(path, str | os.PathLike | Location) and Location.from_uri(path).real().holds(
            location
        ):
            template = "{} is part of the scores to summarize. Choose another {output}."
            raise InputError(Message(template, location))
    if location.is_directory() or (location.info().size and not _is_summary_table(location)):
        template = "{} exists, and is not a summary table. Choose another {output}."
        raise InputError(Message(template, location))
    location.parent.create_directory()
    return location


def _is_csv(location: Location) -> bool:
    return location.name.lower().endswith(".csv")


def _is_summary_table(location: Location) -> bool:
    with location.open() as file:
        if _is_csv(location):
            header = file.read(MAX_HEADER_BYTES).partition(b"\n")[0].decode(errors="replace")
            names = header.strip().replace('"', "").split(",")
        else:
            try:
                names = pq.read_schema(file).names
            except pa.ArrowInvalid:
                return False
    return names[-1:] == ["period_start"] and set(SIGNATURE_COLUMNS) <= set(names)


def write_summary_table(location: Location, summary: Record) -> None:
    """Write the flat table of `summary`, a result of `summarize`, to `location` atomically."""
    table = _build_table(summary)
    if _is_csv(location):
        location.write(serialize_table(table, "csv", (), ""))
    else:
        with location.writing() as file:
            pq.write_table(table, file)
    location.delete_temporary_files()


def _build_table(summary: Record) -> pa.Table:
    records = sorted(
        summary["groups"], key=lambda record: (record["key_values"], record["period"] or "")
    )
    columns = {
        "period": pa.array([record["period"] for record in records], pa.string()),
        "aspect": pa.nulls(len(records), pa.string()),  # Null denotes the whole review.
        "rows": [record["rows"] for record in records],
    }
    labels = summary["labels"]
    for label, probability_name in zip(labels, get_probability_column_names(labels), strict=True):
        name = probability_name.removeprefix("prob_")
        columns[f"count_{name}"] = [record["counts"][label] for record in records]
        columns[f"share_{name}"] = [record["shares"][label] for record in records]
        columns[f"low_{name}"] = [record["intervals"][label][0] for record in records]
        columns[f"high_{name}"] = [record["intervals"][label][1] for record in records]
    starts = (record["period_start"] for record in records)
    dates = [start and date.fromisoformat(start) for start in starts]
    columns["period_start"] = pa.array(dates, pa.date32())
    group_columns = {
        name: pa.array([record["key_values"][index] or None for record in records], pa.string())
        for index, name in enumerate(input_names(summary["by"], columns))
    }
    return pa.table(group_columns | columns)
