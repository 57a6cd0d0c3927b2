"""The manifest: everything that an output is to hold. A job that changes it writes the next one."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from senti_ray.errors import Message, Parameter
from senti_ray.readers.protocol import RowRange
from senti_ray.readers.source import Columns
from senti_ray.schema.labels import Label
from senti_ray.storage.fingerprints import Fingerprint
from senti_ray.storage.markers import MANIFEST_PREFIX
from senti_ray.storage.versioned_json import hash_json
from senti_ray.writers.part_formats import Format

MANIFEST_VERSION = 4
RECORD_VERSION = 1  # of an output's other JSON files
STORED_ESTIMATE_STOP = -1
OVERWRITE_ADVICE = Message(
    "Choose another {output}, or score everything again with {}.", Parameter("overwrite", True)
)

Removed = Literal["keep", "drop"]
OnModelChange = Literal["keep", "rescore"]
type InputId = str | tuple[str, int, int]  # a hash; before format 4, the name, size and mtime


class ScoringConfig(BaseModel):
    """The options that determine the parts' content. The field names are stored."""

    model_config = ConfigDict(frozen=True)

    model: str
    engine: str
    text_column: tuple[str, ...]
    keep: tuple[str, ...] | None
    encoding: str | None
    format: Format = "parquet"
    exact_csv: bool = False
    partition_by: tuple[str, ...] = ()

    def to_record(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class ModelInfo(NamedTuple):
    id: str
    labels: list[Label]
    score_schema: pa.Schema  # the columns that it adds
    text_columns: tuple[str, ...]  # those that it was trained on


class InputEntry(NamedTuple):
    """An input whose rows are in the output. Its id stays when it is touched or renamed."""

    fingerprint: Fingerprint  # as last listed
    table: str | None = None
    # The rows of the last two are retained. An unlisted file may still exist, and keeps its name.
    status: Literal["listed", "unlisted", "deleted"] = "listed"


class TableEntry(NamedTuple):
    snapshot: int | None
    columns: dict[str, str]  # each column's identity, by name


class InputRange(NamedTuple):
    """Rows of one input that are scored together and stay in one part."""

    input_id: InputId
    row_range: RowRange

    @property
    def id(self) -> str:
        return hash_json([self.input_id, *encode_range(self.row_range)[:2]])


class Part(NamedTuple):
    version: str  # stored in the part's files; it changes whenever their content must
    ranges: list[InputRange]


@dataclass(frozen=True)
class OutputSchema:
    columns: Columns  # those that are read from the input
    schema: pa.Schema  # `columns.kept` under their output names, then the score columns
    partition_columns: tuple[str, ...]
    score_schemas: Mapping[str, pa.Schema]  # by model id, in the order of adoption


@dataclass(frozen=True)
class Manifest:
    """Two manifests are equal if they describe the same output."""

    config: ScoringConfig
    output_schema: OutputSchema
    inputs: Mapping[InputId, InputEntry]
    parts: Mapping[int, Part]  # by index, ascending
    tables: Mapping[str, TableEntry]
    removed: Removed | None
    on_model_change: OnModelChange | None
    legacy: dict[str, Any] | None  # what parts from before format 4 do not record; see migrations
    sequence: int = field(compare=False)
    mounts: Mapping[str, str] = field(compare=False)  # see storage/mounts.py
    table_version: int | None = field(compare=False)  # of an output table, when this was planned
    stored_name: str | None = field(default=None, compare=False)  # None if new or migrated

    @cached_property
    def name(self) -> str:
        return self.stored_name or get_manifest_name(self.record)

    @cached_property
    def record(self) -> dict[str, Any]:
        output_schema, columns = self.output_schema, self.output_schema.columns
        input_indices = {input_id: index for index, input_id in enumerate(self.inputs)}

        def encode_ranges(part: Part) -> list[list[int]]:
            return [[input_indices[key], *encode_range(rows)] for key, rows in part.ranges]

        return {
            "format_version": MANIFEST_VERSION,
            "sequence": self.sequence,
            "job": self.config.to_record(),
            "removed": self.removed,
            "on_model_change": self.on_model_change,
            "base": self.table_version,
            "mounts": self.mounts,
            "text_columns": columns.text,
            "kept_columns": columns.kept,
            "partition_columns": columns.partitions,
            "arrow_schema": encode_schema(columns.schema),
            "output_schema": encode_schema(output_schema.schema),
            "output_partition_columns": output_schema.partition_columns,
            "models": [[key, encode_schema(s)] for key, s in output_schema.score_schemas.items()],
            "tables": {name: table._asdict() for name, table in self.tables.items()},
            "inputs": [[input_id, *entry] for input_id, entry in self.inputs.items()],
            "parts": [[i, part.version, encode_ranges(part)] for i, part in self.parts.items()],
            "legacy": self.legacy,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], stored_name: str | None) -> Manifest:
        inputs: dict[InputId, InputEntry] = {
            key if isinstance(key, str) else tuple(key): InputEntry(Fingerprint(*values), *rest)
            for key, values, *rest in record["inputs"]
        }
        input_ids = list(inputs)

        def decode_ranges(records: list[list[Any]]) -> list[InputRange]:
            return [InputRange(input_ids[i], decode_range(*values)) for i, *values in records]

        columns = Columns(
            _decode_schema(record["arrow_schema"]),
            tuple(record["text_columns"]),
            kept=tuple(record["kept_columns"]),
            partitions=tuple(record["partition_columns"]),
        )
        return cls(
            config=ScoringConfig(**record["job"]),
            output_schema=OutputSchema(
                columns,
                _decode_schema(record["output_schema"]),
                tuple(record["output_partition_columns"]),
                {model_id: _decode_schema(schema) for model_id, schema in record["models"]},
            ),
            inputs=inputs,
            parts={i: Part(version, decode_ranges(rows)) for i, version, rows in record["parts"]},
            tables={name: TableEntry(**table) for name, table in record["tables"].items()},
            removed=record["removed"],
            on_model_change=record["on_model_change"],
            legacy=record["legacy"],
            sequence=record["sequence"],
            mounts=record["mounts"],
            table_version=record["base"],
            stored_name=stored_name,
        )


def get_manifest_name(record: dict[str, Any]) -> str:
    return f"{MANIFEST_PREFIX}{record['sequence']:06d}-{hash_json(record)}.json"


def encode_range(row_range: RowRange) -> tuple[int, int, int, int, bool]:
    stop = STORED_ESTIMATE_STOP if row_range.is_estimate else row_range.stop
    return row_range.start, stop, row_range.rows, row_range.size, row_range.seekable


def decode_range(start: int, stop: int, row_count: int, size: int, seekable: bool) -> RowRange:
    if stop == STORED_ESTIMATE_STOP:
        return RowRange.estimate(row_count, size)
    return RowRange(start, stop, row_count, size, seekable)


def encode_schema(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def _decode_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
