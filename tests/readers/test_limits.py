"""Time grows linearly with the columns, and the memory of a shard is bounded."""

import json

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from senti_ray.readers import json_rows, shards
from senti_ray.readers.listing import list_inputs
from senti_ray.readers.source import open_files
from senti_ray.schema import fields
from senti_ray.schema.options import InputOptions
from tests.readers.reading import read_rows, write_file

LARGE_TEXT = "good " * 400_000


def test_names_are_normalized_a_constant_number_of_times_for_each_column(tmp_path, monkeypatch):
    column_count = 500
    for name in ("Column {}", "column_{}"):
        header = ",".join(["text", *map(name.format, range(column_count))])
        write_file(tmp_path, f"{name[0]}{len(name)}.csv", f"{header}\ngood{',1' * column_count}\n")
    calls = []
    normalize = fields.normalize_name
    monkeypatch.setattr(
        fields, "normalize_name", lambda name: calls.append(name) or normalize(name)
    )
    rows = read_rows(tmp_path)
    assert [len(row) for row in rows] == [column_count + 1] * 2
    assert column_count < len(calls) < 20 * column_count


@pytest.mark.parametrize("short_count", [0, 3000])
@pytest.mark.parametrize("layout", ["one group", "later group", "nested", "arrow"])
def test_repeated_large_texts_are_read_in_bounded_memory(tmp_path, layout, short_count):
    indices = pa.array([0] * short_count + [1] * 100, pa.int32())
    texts = pa.DictionaryArray.from_arrays(indices, ["short", LARGE_TEXT])
    table = pa.table({"text": texts})
    if layout == "nested":
        table = pa.table({"data": pa.StructArray.from_arrays([texts], ["text"])})
    path = tmp_path / "a"
    if layout == "arrow":
        pyarrow.feather.write_feather(table, path)
    else:
        with pq.ParquetWriter(path, table.schema, store_schema=False) as writer:
            if layout == "later group":
                writer.write_table(pa.table({"text": pa.array(["short"]).dictionary_encode()}))
            writer.write_table(table)
    initial_bytes = pa.total_allocated_bytes()
    source = open_files(list_inputs(path), InputOptions())
    row_count = 0
    for _, shard_table in shards.read_shards(source.shards, source.columns.schema):
        row_count += len(shard_table)
        assert shard_table.nbytes < 2 * shards.SHARD_BYTES
        assert pa.total_allocated_bytes() - initial_bytes < 6 * shards.SHARD_BYTES
    assert row_count == len(table) + (layout == "later group")


@pytest.mark.parametrize("as_array", [False, True])
def test_json_types_do_not_depend_on_block_boundaries(tmp_path, monkeypatch, as_array):
    monkeypatch.setattr(json_rows, "BLOCK_BYTES", 100)
    monkeypatch.setattr(json_rows, "FIRST_BLOCK_BYTES", 100)
    rows = [{"id": 2**60 + n, "text": '}, {"id": 1', "more": [{"id": n}] * 2} for n in range(30)]
    rows.append({"id": 0.5, "text": "last", "more": None})
    content = json.dumps(rows) if as_array else "\n".join(map(json.dumps, rows))
    expected = [row | {"id": str(row["id"])} for row in rows]
    assert read_rows(write_file(tmp_path, "a.json", content)) == expected


def test_a_malformed_row_in_an_array_keeps_its_index(tmp_path):
    rows = [f'{{"id": {index}, "text": "a ] b"}}' for index in range(2000)]
    rows[1500] = '{"id": 1500, text: [1, {"a": "}"}]}'
    result = read_rows(write_file(tmp_path, "a.json", f"[{', '.join(rows)}]"))
    assert [row["id"] for row in result] == [*range(1500), None, *range(1501, 2000)]
