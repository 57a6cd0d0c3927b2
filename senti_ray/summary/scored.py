"""Scoring output as an input: each review's group, period, label, text and model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.errors import InputError
from senti_ray.readers.input_metadata import read_input_metadata
from senti_ray.readers.listing import InputItem
from senti_ray.readers.protocol import InputFile
from senti_ray.readers.shard_reader import ShardReader
from senti_ray.readers.shards import Shard
from senti_ray.readers.source import Columns, Source, require_column, select_samples
from senti_ray.schema.column_inference import (
    Sample,
    find_group_columns,
    find_named_column,
    find_text_columns,
)
from senti_ray.schema.columns import join_text_columns
from senti_ray.schema.fields import find_value_field
from senti_ray.schema.options import InputOptions
from senti_ray.summary.periods import UNDATED, Calendar
from senti_ray.writers.output_info import OutputInfo, read_output_info

LABEL_COLUMN, MODEL_COLUMN, ERROR_COLUMN = "predicted_label", "model_id", "error"
MEASURES = ("confidence", "unknown_share")
KEY_SEPARATOR = "\x1f"  # joins the values of the group columns in a key
DEFAULT_CALENDAR = Calendar("month", "ymd")


@dataclass(frozen=True)
class ScoredInput:
    """The columns of a scoring output that a summary reads, and how to interpret them."""

    columns: Columns
    options: InputOptions
    date_column: str | None
    probability_columns: list[str]
    output_info: OutputInfo | None
    calendar: Calendar = DEFAULT_CALENDAR

    def read_columns(self, shards: Sequence[Shard], names: Sequence[str]) -> Iterator[pa.Table]:
        """Yield a table of the columns `names` for each shard."""
        schema = pa.schema(field for field in self.columns.schema if field.name in names)
        return ShardReader(replace(self.columns, schema=schema), self.options).tables(shards)

    def read_reviews(self, shards: Sequence[Shard]) -> Iterator[pa.Table]:
        """Yield a table of key, period, label, text, model, error and MEASURES for each shard.

        A row without a score has a null label. Any other row has a null error.
        """
        for table in self.read_columns(shards, self.columns.schema.names):
            labels = _replace_empty_with_null(table[LABEL_COLUMN])
            errors = _replace_empty_with_null(table[ERROR_COLUMN])
            yield pa.table(
                {
                    "key": self._build_keys(table),
                    "period": self._assign_periods(table),
                    "label": labels,
                    "text": self.get_texts(table),
                    "model": _replace_empty_with_null(table[MODEL_COLUMN]),
                    "error": pc.if_else(labels.is_null(), errors, None),
                    **{name: _parse_measure(table[name], name) for name in MEASURES},
                }
            )

    def get_texts(self, table: pa.Table) -> pa.ChunkedArray:
        if not self.columns.text:
            return pa.nulls(len(table), pa.binary())
        return join_text_columns(table, self.columns.text)

    def _assign_periods(self, table: pa.Table) -> np.ndarray:
        if not self.date_column:
            return np.full(len(table), UNDATED, np.int32)
        return self.calendar.assign_periods(table[self.date_column])

    def _build_keys(self, table: pa.Table) -> pa.ChunkedArray:
        if not self.columns.groups:
            return pa.nulls(len(table), pa.string())
        values = (
            pc.utf8_trim_whitespace(
                pc.replace_substring(table[name].fill_null(""), KEY_SEPARATOR, " ")
            )
            for name in self.columns.groups
        )
        return pc.binary_join_element_wise(*values, KEY_SEPARATOR)


def _replace_empty_with_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """CSV stores a null as an empty string."""
    return pc.if_else(pc.equal(column, ""), None, column)


def _parse_measure(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    if column.type == pa.string():
        column = _replace_empty_with_null(column)
    try:
        values = column.cast(pa.float64())
    except pa.ArrowInvalid as error:
        raise InputError(f"Column {name!r} has a value that is not a number: {error}") from None
    return pc.if_else(pc.is_finite(values), values, None)


def open_scores(
    listed_files: Sequence[InputItem], options: InputOptions, over: str | None
) -> tuple[ScoredInput, list[Shard]]:
    """Read the metadata of a scoring output, and resolve its columns.

    Args:
        listed_files: The output's files.
        options: The requested group and text columns.
        over: The requested date column.

    Raises:
        InputError: The output is incomplete, has no scores, or lacks a requested column.
    """
    output_info = read_output_info(listed_files)
    metadata = read_input_metadata(listed_files, options)
    file_samples = select_samples(metadata)
    sample = file_samples[0]
    files = [file_sample.file for file_sample in file_samples]
    for file in files:
        if LABEL_COLUMN not in file.schema.names:
            raise InputError(
                f"{file.location} holds no scores: it has no column {LABEL_COLUMN!r}. Pass the "
                "output of `senti-ray score`."
            )
    group_columns = find_group_columns(sample, options, for_split=False)
    date_column = over and find_named_column(sample, over, "over")
    text_columns = _find_text_columns(sample, options, output_info)
    role_by_column = dict.fromkeys(group_columns, "group")
    role_by_column |= {date_column: "date"} if date_column else {}
    role_by_column |= dict.fromkeys(text_columns, "text")
    for name, role in role_by_column.items():
        for file in files:
            require_column(file, name, role, f"{sample.file.location} has")

    types = dict.fromkeys(text_columns, pa.binary())
    types |= {name: _select_read_type(files, name) for name in (*MEASURES, date_column) if name}
    types |= dict.fromkeys([LABEL_COLUMN, MODEL_COLUMN, ERROR_COLUMN, *group_columns], pa.string())
    columns = Columns(pa.schema(types), text_columns, groups=group_columns)
    source = Source.of(metadata, columns, options)
    probability_columns = _find_probability_columns(files)
    scored = ScoredInput(source.columns, options, date_column, probability_columns, output_info)
    return scored, source.shards


def _find_probability_columns(files: list[InputFile]) -> list[str]:
    """Return those that follow `confidence`. An input column may also start with `prob_`."""
    probability_columns: list[str] = []
    for names in dict.fromkeys(tuple(file.schema.names) for file in files):
        if "confidence" in names:
            following_names = names[names.index("confidence") + 1 :]
            probability_columns += takewhile(lambda name: name.startswith("prob_"), following_names)
    return list(dict.fromkeys(probability_columns))


def _select_read_type(files: list[InputFile], name: str) -> pa.DataType:
    """Return the stored type of a measure or temporal column if all files agree, or else string."""
    fields = (find_value_field(file.schema, name) for file in files)
    data_type, *other_types = {field.type if field else None for field in fields}
    if other_types or not data_type:
        return pa.string()
    is_temporal = pa.types.is_timestamp(data_type) or pa.types.is_date(data_type)
    return data_type if is_temporal or name in MEASURES else pa.string()


def _find_text_columns(
    sample: Sample, options: InputOptions, output_info: OutputInfo | None
) -> tuple[str, ...]:
    """Return the columns that were scored, if the output retains them."""
    if options.text_columns:
        return find_text_columns(sample, options)
    if output_info:
        schema = sample.file.schema
        return tuple(name for name in output_info.text_columns if find_value_field(schema, name))
    try:
        return tuple(name for name in find_text_columns(sample, options) if name != ERROR_COLUMN)
    except InputError:
        return ()
