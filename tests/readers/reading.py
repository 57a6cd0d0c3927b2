"""Writing fixture files, and reading them as the workflows do."""

from unittest import mock

from senti_ray.readers import shards
from senti_ray.readers.listing import list_inputs
from senti_ray.readers.source import open_files
from senti_ray.schema.columns import join_text_columns
from senti_ray.schema.options import InputOptions


def read_rows(inputs, shard_bytes=1 << 20, workers=1, **options):
    with mock.patch.object(shards, "SHARD_BYTES", shard_bytes):
        source = open_files(list_inputs(inputs), InputOptions(**options), keep=None)
    tables = {
        shard.number: table
        for task in shards.group_into_tasks(source.shards, workers)
        for shard, table in shards.read_shards(task, source.columns.schema)
    }
    return [row for number in sorted(tables) for row in tables[number].to_pylist()]


def write_file(directory, name, content):
    (directory / name).parent.mkdir(parents=True, exist_ok=True)
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


def read_labelled_rows(inputs, shard_bytes=1 << 20, **options):
    """Each row's text and label, as `train` finds them."""
    with mock.patch.object(shards, "SHARD_BYTES", shard_bytes):
        source = open_files(list_inputs(inputs), InputOptions(**options), labelled=True)
    columns, rows = source.columns, []
    for _, table in shards.read_shards(source.shards, columns.schema):
        texts = [
            text.decode().strip() for text in join_text_columns(table, columns.text).to_pylist()
        ]
        rows += zip(texts, table[columns.label].to_pylist(), strict=True)
    return rows
