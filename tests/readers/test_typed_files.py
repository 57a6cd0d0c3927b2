"""Parquet and Arrow files, as pandas, Spark and Hive write them."""

import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from senti_ray import InputError
from tests.readers.reading import read_rows, write_file

TABLE = pa.table({"text": [f"review {number}" for number in range(50)], "stars": range(50)})


def write_arrow(path, new, **options):
    with new(path, TABLE.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(TABLE, 7)
    return path


@pytest.mark.parametrize("name", ["a.arrow", "a.feather", "000000_0"])
@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_files_and_streams_are_read(tmp_path, name, new):
    path = write_arrow(tmp_path / name, new, compression="zstd")
    assert read_rows(path, 100, 3) == TABLE.to_pylist()
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged or truncated"):
        read_rows(path)


def test_the_sidecar_files_of_a_saved_dataset_are_skipped(tmp_path):
    write_arrow(tmp_path / "data-00000-of-00001.arrow", pa.ipc.new_stream)
    write_file(tmp_path, "state.json", '{"_split": null}')
    assert read_rows(tmp_path) == TABLE.to_pylist()


def test_parquet_needs_no_extension(tmp_path):
    pq.write_table(TABLE, tmp_path / "000000_0")
    assert read_rows(tmp_path) == TABLE.to_pylist()


def test_a_named_range_index_is_a_column(tmp_path):
    frame = TABLE.to_pandas().set_axis(pd.RangeIndex(501, 601, 2, name="review_id"))
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=20)
    result = read_rows(tmp_path / "a.parquet", 100, 3)
    assert [row["review_id"] for row in result] == list(range(501, 601, 2))
    pq.write_table(pq.read_table(tmp_path / "a.parquet")[10:], tmp_path / "cut.parquet")
    assert read_rows(tmp_path / "cut.parquet") == TABLE[10:].to_pylist()


def test_sparks_timestamps_keep_their_year(tmp_path):
    table = pa.table({"text": ["a"], "until": [datetime.datetime(9999, 12, 31)]})
    pq.write_table(table, tmp_path / "a.parquet", flavor="spark", store_schema=False)
    assert pq.read_metadata(tmp_path / "a.parquet").schema[1].physical_type == "INT96"
    assert read_rows(tmp_path) == table.to_pylist()
