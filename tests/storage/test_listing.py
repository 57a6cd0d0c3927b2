import os

import pytest

from senti_ray import InputError
from senti_ray.readers.listing import list_inputs
from senti_ray.storage.location import Location
from tests.readers.reading import write_file


@pytest.fixture
def directory(tmp_path, monkeypatch):
    names = "day-10.csv day-2.csv _SUCCESS .hidden.csv _tmp/x.csv a/b/c.csv a/d.tsv [old]/e.csv"
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def list_paths(inputs, output=None):
    return [os.path.relpath(file.location.path) for file in list_inputs(inputs, output)]


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (".", "[old]/e.csv a/b/c.csv a/d.tsv day-2.csv day-10.csv"),
        ("*.csv", "day-2.csv day-10.csv"),
        ("a/**/*.csv", "a/b/c.csv"),
        ("a/**", "a/b/c.csv a/d.tsv"),
        ("[old]", "[old]/e.csv"),
        ("[old]/*.csv", "[old]/e.csv"),
        (["day-10.csv", "*.csv", "./day-2.csv"], "day-10.csv day-2.csv"),
    ],
)
def test_files_come_once_and_in_a_stable_order(directory, inputs, expected):
    assert list_paths(inputs) == expected.split()


def test_a_link_or_a_uri_does_not_double_a_file(directory):
    (directory / "latest.csv").symlink_to("day-10.csv")
    assert list_paths(["day-10.csv", "latest.csv", (directory / "day-10.csv").as_uri()]) == [
        "day-10.csv"
    ]


def test_the_output_is_never_input(directory):
    assert list_paths("a", Location.from_uri("a/b")) == ["a/d.tsv"]
    with pytest.raises(InputError, match="inside the output"):
        list_paths("a/d.tsv", Location.from_uri("a"))


@pytest.mark.parametrize("missing", ["nothing.csv", "*.parquet", "no/such/*", "day-2.csv/x"])
def test_what_is_missing_is_named(directory, missing):
    with pytest.raises(InputError, match="does not exist") as error:
        list_paths(["day-2.csv", missing])
    assert missing in str(error.value)


def test_a_partition_may_start_with_an_underscore(directory):
    (
        write_file(directory, "p/_day=1/a.csv", ""),
        write_file(directory, "p/_temporary/day=1/a.csv", ""),
    )
    assert list_paths("p") == ["p/_day=1/a.csv"]


@pytest.mark.parametrize(
    "argument", ["lake", "lake/t", "lake/t/data/day=1", "lake/*/*/*/*.parquet"]
)
@pytest.mark.parametrize(
    ("log", "table_format"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/a", "Hudi"),
        ("metadata/1.metadata.json", "Iceberg"),
    ],
)
def test_a_tables_files_are_not_read_as_plain_parquet(directory, argument, log, table_format):
    write_file(directory, "lake/t/data/day=1/a.parquet", "")
    assert list_paths(argument) == ["lake/t/data/day=1/a.parquet"]
    write_file(directory, f"lake/t/{log}", "")
    with pytest.raises(InputError, match=f"lake/t/? .*is (not )?an? {table_format} table"):
        list_paths(argument)


def test_a_directory_called_metadata_makes_no_table(directory):
    write_file(directory, "t/a.parquet", ""), write_file(directory, "t/metadata/shops.json", "")
    assert list_paths("t/*.parquet") == ["t/a.parquet"]


@pytest.mark.parametrize("name", ["my reviews", "[x]", "at=10%3A00", "why?", "no#1", "100%"])
def test_a_uri_may_be_typed_or_escaped(directory, name):
    path = write_file(directory, f"{name}/a.csv", "")
    assert list_paths(f"file://{path}") == list_paths(path.as_uri()) == [f"{name}/a.csv"]


def test_a_uri_may_be_a_glob(directory):
    assert (
        list_paths(f"file://{directory}/day-?.csv")
        == list_paths(f"file://{directory}/*-[2].csv")
        == ["day-2.csv"]
    )
