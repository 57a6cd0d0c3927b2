"""Converting the manifests and part metadata of earlier formats to the current ones, at load.

Parts of earlier formats stay in an output until their rows change. What their metadata lacks is
in the manifest's `legacy` record: their `model`, its `labels`, and the `parts` of formats 1 and 2.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from senti_ray.schema.scores import input_names
from senti_ray.storage.fingerprints import Fingerprint
from senti_ray.storage.location import Location
from senti_ray.writers import stored_rows
from senti_ray.writers.manifest import (
    InputRange,
    Manifest,
    ModelInfo,
    OutputSchema,
    decode_range,
    encode_schema,
)
from senti_ray.writers.part_formats import LABEL_COLUMN, convert_for_parquet, get_part_format

OUTDATED_VERSION = ""  # matches no part, so a file with this version is written again
UNKNOWN_RANGE_ID = ""  # of a segment whose rows cannot be attributed to their inputs


def is_incremental(record: dict[str, Any]) -> bool:
    """Return whether a manifest lists only the files that are new since the previous manifest."""
    return record["format_version"] < 3


def merge_incremental_manifests(
    records: Mapping[str, dict[str, Any]], corrupt_files: Container[Fingerprint]
) -> dict[str, Any]:
    """Convert all the manifests of formats 1 and 2, by file name, to one of format 3."""
    file_indices, parts, legacy_parts = dict[Fingerprint, int](), list[Any](), []
    for name, record in records.items():
        files = [Fingerprint(*values) for values in record["files"]]
        for file in files:
            if file not in corrupt_files:
                file_indices.setdefault(file, len(file_indices))
        for shard in record["shards"]:
            pairs = [(files[i], values) for i, *values in shard if files[i] in file_indices]
            parts.append([len(parts), name, [[file_indices[f], *values] for f, values in pairs]])
            ranges = [InputRange(file[:3], decode_range(*values)) for file, values in pairs]
            row_count = sum(row_range.rows for _, row_range in ranges)
            is_exact = not any(row_range.is_estimate for _, row_range in ranges)
            segments = [[r.id, r.row_range.rows, r.row_range.rows, None] for r in ranges]
            legacy_parts.append([name, row_count, segments if is_exact else None])
    return next(iter(records.values())) | {
        "format_version": 3,
        "sequence": len(records) - 1,
        "removed": None,
        "base": None,
        "mounts": {},
        "tables": {},
        "partition_columns": next(iter(records.values())).get("partition_columns", []),
        "files": [file[:3] for file in file_indices],
        "seen": [],
        "parts": parts,
        "legacy_parts": legacy_parts,
    }


def upgrade_manifest(record: dict[str, Any]) -> dict[str, Any]:
    """Convert format 3 to format 4, but for what `add_labels` and `add_output_schema` supply."""
    last_seen = dict(record["seen"])
    table_names = {i: name for name, table in record["tables"].items() for i in table["files"]}
    model_id, empty_schema = record["job"]["model"], encode_schema(pa.schema([]))
    return record | {
        "on_model_change": None,
        "output_schema": empty_schema,
        "output_partition_columns": [],
        "models": [[model_id, empty_schema]],
        "tables": {
            name: {"snapshot": table["snapshot"], "columns": table["columns"]}
            for name, table in record["tables"].items()
        },
        "inputs": [
            [file, last_seen.get(index, file), table_names.get(index)]
            for index, file in enumerate(record["files"])
        ],
        "legacy": {"model": model_id, "labels": None, "parts": record.get("legacy_parts", [])},
    }


def add_labels(manifest: Manifest, model: ModelInfo) -> Manifest:
    """Record the labels by whose position earlier parts count rows, if `model` scored them."""
    if manifest.stored_name or not manifest.legacy or manifest.config.model != model.id:
        return manifest
    labels = stored_rows.format_labels(model.labels)
    return replace(manifest, legacy=manifest.legacy | {"labels": labels})


def add_output_schema(manifest: Manifest, model: ModelInfo, files: Sequence[Location]) -> Manifest:
    """Take a migrated manifest's score columns from `files`, its output's files that have rows."""
    if manifest.stored_name:
        return manifest
    columns, part_format = manifest.output_schema.columns, get_part_format(manifest.config.format)
    score_schema = model.score_schema
    if files and manifest.config.model != model.id:
        label_field = score_schema.field(LABEL_COLUMN)
        stored_schema = stored_rows.read_schema(files[0], part_format)
        if part_format == "parquet" and LABEL_COLUMN in stored_schema.names:
            label_field = pa.field(LABEL_COLUMN, stored_schema.field(LABEL_COLUMN).type)
        *float_names, _, _ = stored_schema.names[stored_schema.names.index("confidence") :]
        float_fields = [pa.field(name, pa.float32()) for name in float_names]
        score_schema = pa.schema([label_field, *float_fields, *list(score_schema)[-2:]])
    names = dict(zip(columns.kept, input_names(columns.kept, score_schema.names), strict=True))
    kept_fields = [columns.schema.field(name).with_name(names[name]) for name in names]
    schema = pa.schema([*kept_fields, *score_schema])
    if part_format == "parquet":
        schema = convert_for_parquet(schema.empty_table()).schema
    input_keys = (names[name] for name in columns.partitions)
    keys = (k if k == LABEL_COLUMN else next(input_keys) for k in manifest.config.partition_by)
    score_schemas = {manifest.config.model: score_schema}
    return replace(
        manifest, output_schema=OutputSchema(columns, schema, tuple(keys), score_schemas)
    )


def upgrade_part_record(record: dict[str, Any], manifest: Manifest) -> dict[str, Any]:
    """Convert the metadata of a part file to the current format, if it has an earlier one."""
    if "schema" in record:
        return record
    legacy = manifest.legacy or {"model": "", "labels": None, "parts": []}
    row_count, version, segments = record["rows"], record["manifest"], record.get("pieces")
    if segments is None:
        planned = legacy["parts"][record["shard"] :][:1]
        if planned and planned[0][:2] == [version, record.get("planned", row_count)]:
            segments = planned[0][2]
        else:  # it may hold rows of a file that was later found to be corrupt
            version = OUTDATED_VERSION
    if segments is None:
        segments = [[UNKNOWN_RANGE_ID, row_count, record.get("total", row_count), None]]
    label_counts = dict(zip(legacy["labels"] or (), record["labels"], strict=False))
    return {"total": row_count, "protected": {}, **record} | {
        "manifest": version if label_counts else OUTDATED_VERSION,
        "schema": "",
        "pieces": [[*segment, legacy["model"], {}] for segment in segments],
        "labels": label_counts,
    }


def get_joined_part_records(receipt: dict[str, Any], manifest: Manifest) -> list[dict[str, Any]]:
    """Return the metadata of the parts in a single file, which formats 1 and 2 did not store."""
    if "parts" in receipt:
        return receipt["parts"]
    parts = manifest.legacy["parts"] if manifest.legacy else []
    versions = {version for version, _, _ in parts}
    if not versions <= set(receipt["manifests"]) or any(part[2] is None for part in parts):
        return []
    no_counts = {"labels": [], "errors": {}, "unknown_share_sum": 0}
    return [
        {"manifest": version, "shard": index, "rows": row_count, **no_counts}
        for index, (version, row_count, _) in enumerate(parts)
    ]
