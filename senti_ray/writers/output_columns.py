"""An output's schema: chosen with its first files, and evolved by later files and models."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.readers.input_metadata import InputMetadata
from senti_ray.readers.shard_reader import ShardReader
from senti_ray.readers.shards import SHARD_BYTES, pack_shards, read_shards
from senti_ray.readers.source import Columns, choose_columns, replace_null_type, select_samples
from senti_ray.schema.columns import widen_schema
from senti_ray.schema.fields import find_field, find_spelling
from senti_ray.schema.options import InputOptions
from senti_ray.schema.scores import LANGUAGE_COLUMN, input_names
from senti_ray.writers.changes import InputChanges
from senti_ray.writers.manifest import (
    OVERWRITE_ADVICE,
    Manifest,
    ModelInfo,
    OutputSchema,
    ScoringConfig,
)
from senti_ray.writers.part_formats import (
    LABEL_COLUMN,
    PartFormat,
    convert_for_parquet,
    get_part_format,
    serialize_table,
)
from senti_ray.writers.partitions import can_partition
from senti_ray.writers.state import OutputState
from senti_ray.writers.stored_rows import read_column


def resolve_output_schema(
    state: OutputState,
    changes: InputChanges,
    metadata: InputMetadata,
    config: ScoringConfig,
    model: ModelInfo,
    options: InputOptions,
    rescores: bool,
) -> OutputSchema:
    """Return a schema that holds both the stored rows that stay and those of `metadata`.

    `rescores` says that the unchanged inputs are scored again if another model scored them.

    Raises:
        InputError: A column has conflicting types, or the output cannot hold it.
    """
    manifest = state.manifest
    stored = manifest.output_schema if manifest else None
    has_new_rows = any(ranges for _, ranges in metadata.readable.values())
    if manifest and (changes.unchanged_files or changes.retained_entries or not has_new_rows):
        columns = _evolve_columns(state, manifest, metadata, model, options)
        partition_columns = manifest.output_schema.partition_columns
    else:
        columns, partition_columns = _choose_columns(metadata, config, model, options), ()

    copied_ids = [*changes.retained_entries, *(() if rescores else changes.unchanged_files)]
    segments = (segment for key in copied_ids for segment in state.input_segments.get(key, ()))
    model_ids = {model.id, *(segment.model_id for segment in segments if segment)}
    score_schemas = {**(stored.score_schemas if stored else {}), model.id: model.score_schema}
    score_fields = _merge_score_schemas([s for key, s in score_schemas.items() if key in model_ids])
    part_format = get_part_format(config.format)
    kept_fields = _build_kept_fields(columns, stored, score_fields, part_format)
    kept_names = {field.name.lower() for field in kept_fields}
    schema = pa.schema([*kept_fields, *(f for f in score_fields if f.name not in kept_names)])

    output_names = dict(zip(columns.kept, schema.names, strict=False))
    input_keys = (output_names[name] for name in columns.partitions)
    partition_columns = partition_columns or tuple(
        key if _is_score_key(key, metadata, model) else next(input_keys)
        for key in config.partition_by
    )
    _check_partition_columns(partition_columns, schema)
    return OutputSchema(columns, schema, partition_columns, score_schemas)


def _is_score_key(key: str, metadata: InputMetadata, model: ModelInfo) -> bool:
    """Return whether the partition column `key` is a score, and not a column of the input."""
    if key == LANGUAGE_COLUMN and key in model.score_schema.names:
        return not any(find_field(sample.file.schema, key) for sample in select_samples(metadata))
    return key == LABEL_COLUMN


def _choose_columns(
    metadata: InputMetadata, config: ScoringConfig, model: ModelInfo, options: InputOptions
) -> Columns:
    keys = [key for key in config.partition_by if not _is_score_key(key, metadata, model)]
    return choose_columns(metadata, options, keep=config.keep, partitions=keys)


def _evolve_columns(
    state: OutputState,
    manifest: Manifest,
    metadata: InputMetadata,
    model: ModelInfo,
    options: InputOptions,
) -> Columns:
    columns, keeps_all = manifest.output_schema.columns, manifest.config.keep is None
    stored_fields = {field.name: field for field in columns.schema}
    files = [s.file for s in select_samples(metadata) if s.ranges] if metadata.readable else []
    if files and model.id != manifest.config.model and not options.text_columns:
        names = [find_spelling(columns.schema.names, name) or name for name in model.text_columns]
        if names and all(find_field(file.schema, name) for file in files for name in names):
            columns = replace(columns, text=tuple(names))

    incoming_schema = pa.schema(dict.fromkeys([*stored_fields, *columns.text], pa.null()))
    for file in files:
        reader = ShardReader(replace(columns, schema=incoming_schema), options, keeps_all)
        incoming_schema = widen_schema(incoming_schema, reader.get_file_schema(file), file.location)
    fields = []
    for field in incoming_schema:
        stored_field = stored_fields.get(field.name)
        if field.type == pa.null():
            fields.append(stored_field or replace_null_type(field))
        elif stored_field and stored_field.type != field.type:
            fields.append(_evolve_field(state, manifest, field, metadata))
        else:
            fields.append(stored_field or field)
    added_names = [field.name for field in fields if keeps_all and field.name not in stored_fields]
    return replace(columns, schema=pa.schema(fields), kept=(*columns.kept, *added_names))


def _evolve_field(
    state: OutputState, manifest: Manifest, new_field: pa.Field, metadata: InputMetadata
) -> pa.Field:
    """Widen a stored column for the new files. The type of a column of nulls does not count."""
    output_schema, part_format = manifest.output_schema, get_part_format(manifest.config.format)
    columns, name = output_schema.columns, new_field.name
    stored_field = columns.schema.field(name)
    layouts = [
        layout for layout in metadata.readable.values() if find_field(layout[0].schema, name)
    ]
    source = layouts[0][0].location
    output_name = dict(zip(columns.kept, output_schema.schema.names, strict=False)).get(name)
    files = state.list_data_files() if output_name else []
    chunks = (chunk for file in files for chunk in read_column(file, part_format, str(output_name)))
    try:
        [field] = widen_schema(pa.schema([stored_field]), pa.schema([new_field]), source)
    except InputError:
        shards = pack_shards(((file, r) for file, ranges in layouts for r in ranges), SHARD_BYTES)
        tables = (table for _, table in read_shards(shards, pa.schema([new_field])))
        if all(table[name].null_count == len(table) for table in tables):
            return stored_field
        if output_name in output_schema.partition_columns or any(map(len, chunks)):
            raise
        return stored_field.with_type(new_field.type)
    try:
        if part_format == "parquet" and pa.types.is_primitive(field.type) and field != stored_field:
            for chunk in chunks:
                chunk.cast(field.type)
    except pa.ArrowInvalid as error:
        template = "Column {!r} of {} holds {}, which the stored rows do not fit: {}. {}"
        raise InputError(
            Message(template, name, source, new_field.type, error, OVERWRITE_ADVICE)
        ) from None
    return field


def _merge_score_schemas(schemas: Sequence[pa.Schema]) -> list[pa.Field]:
    """Insert each new column after its predecessor. Labels of different types become text."""
    fields: list[pa.Field] = []
    for schema in schemas:
        index = -1
        for field in schema:
            names = [other.name for other in fields]
            if field.name in names:
                index = names.index(field.name)
                if fields[index].type != field.type:
                    fields[index] = field.with_type(pa.string())
            else:
                index += 1
                fields.insert(index, field)
    return fields


def _build_kept_fields(
    columns: Columns,
    stored: OutputSchema | None,
    score_fields: Sequence[pa.Field],
    part_format: PartFormat,
) -> list[pa.Field]:
    """A column keeps its output name, even if a later model has a score of that name."""
    stored_fields = dict(zip(stored.columns.kept, stored.schema, strict=False)) if stored else {}
    new_names = [name for name in columns.kept if name not in stored_fields]
    reserved_names = {field.name.lower() for field in score_fields}
    reserved_names |= {f.name.lower() for name, f in stored_fields.items() if f.name != name}
    output_names = {name: field.name for name, field in stored_fields.items()}
    output_names |= zip(new_names, input_names(new_names, reserved_names), strict=True)
    fields = []
    for name in columns.kept:
        field = columns.schema.field(name).with_name(output_names[name])
        table = pa.table([pa.nulls(1, field.type)], schema=pa.schema([field]))
        try:
            serialize_table(table, part_format, (), "")
        except pa.ArrowException as error:
            template = "Column {!r} cannot go into {}: {}. Leave it out with {keep}."
            raise InputError(Message(template, name, part_format, error)) from None
        if part_format == "parquet":
            [field] = convert_for_parquet(table).schema
        if stored and name in stored_fields and stored_fields[name].type == pa.string():
            is_json = pa.types.is_nested(stored.columns.schema.field(name).type)
            field = stored_fields[name] if is_json else field
        fields.append(field)
    return fields


def _check_partition_columns(keys: Sequence[str], schema: pa.Schema) -> None:
    for key in keys:
        parameter = Parameter("partition_by", key)
        if keys.count(key) > 1:
            raise InputError(Message("{partition_by} names {!r} twice.", key))
        if key not in schema.names:
            raise InputError(Message("{} names a score that this model does not have.", parameter))
        if not can_partition(data_type := schema.field(key).type):
            template = "{} holds {}, which cannot name a directory."
            raise InputError(Message(template, parameter, data_type))
