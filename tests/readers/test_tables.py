"""Delta and Iceberg tables as input."""

import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.manifest import DataFileContent
from pyiceberg.types import LongType, StringType

import senti_ray
from senti_ray import InputError
from senti_ray.readers import snapshots
from senti_ray.schema.options import InputOptions
from senti_ray.settings.schema import Settings
from senti_ray.storage.location import Location
from senti_ray.training.inputs import TrainingInput
from senti_ray.training.run_directory import RunDirectory
from tests.readers import lakes
from tests.readers.lakes import append_delta, arrow
from tests.readers.reading import read_rows
from tests.reviews import make_reviews

REVIEWS = make_reviews(300)
SHOPS = REVIEWS[:8].assign(
    shop=["a b", "x/%3A", None, "é=#?"] * 2, day=[datetime.date(2026, 1, 1 + n) for n in range(8)]
)
NAME = "iceberg://lake/db.reviews"


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    return lakes.create_catalog(tmp_path, monkeypatch)


def create_iceberg_table(catalog, rows, *partitions):
    table = catalog.create_table("db.reviews", rows.schema)
    for column in partitions:
        table.update_spec().add_identity(column).commit()
    table.append(rows)
    return table


def sort_by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


@pytest.mark.parametrize("mode", ["none", "name", "id"])
def test_delta_gives_its_current_rows_with_typed_partitions(tmp_path, mode):
    directory, rows = tmp_path / "my 100%25 table", arrow(SHOPS)
    rows = rows.append_column("about", [[{"tags": [{"n": n}]} for n in range(8)]])
    mapping = {"delta.columnMapping.mode": mode}
    write_deltalake(directory.as_uri(), rows, partition_by=["shop", "day"], configuration=mapping)
    DeltaTable(directory.as_uri()).delete("id = 0")
    assert sort_by_id(read_rows(directory)) == rows[1:].to_pylist()


def test_a_renamed_and_an_added_column_follow_the_log(tmp_path):
    append_delta(tmp_path, REVIEWS[:3], configuration={"delta.columnMapping.mode": "name"})
    [metadata] = lakes.read_delta_actions(tmp_path, "metaData")
    schema = json.loads(metadata["schemaString"])
    schema["fields"][1]["name"] = "body"
    schema["fields"][2]["metadata"] = {  # dropped, and added again under its name
        "delta.columnMapping.id": 4,
        "delta.columnMapping.physicalName": "col-new",
    }
    metadata["configuration"]["delta.columnMapping.maxColumnId"] = "4"
    lakes.commit_delta(tmp_path, {"metaData": metadata | {"schemaString": json.dumps(schema)}})
    assert read_rows(tmp_path) == [
        {"id": n, "body": REVIEWS.text[n], "label": None} for n in range(3)
    ]


def test_deletion_vectors_apply_across_shards(tmp_path):
    append_delta(tmp_path, REVIEWS, configuration={"delta.enableDeletionVectors": "true"})
    deleted = [0, *range(40, 200), 250]
    lakes.delete_by_vector(tmp_path, deleted)
    actual = [row["id"] for row in read_rows(tmp_path, shard_bytes=2000, workers=3)]
    assert actual == [n for n in range(300) if n not in deleted]


def test_a_feature_that_cannot_be_read_is_refused_by_name(tmp_path):
    append_delta(tmp_path, REVIEWS[:3])
    features = {"readerFeatures": ["timeMachine"], "writerFeatures": ["timeMachine"]}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, **features}
    lakes.commit_delta(tmp_path, {"protocol": protocol})
    with pytest.raises(InputError, match="timeMachine"):
        read_rows(tmp_path)


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    append_delta(tmp_path, REVIEWS[:3])
    monkeypatch.setattr(snapshots, "find_spec", lambda name: None)
    for table_name, extra in (tmp_path, "delta"), (NAME, "iceberg"):
        with pytest.raises(InputError, match=rf"senti-ray\[{extra}\]"):
            read_rows(table_name)


def test_an_interrupted_run_keeps_its_snapshot(tmp_path):
    table, run = (
        append_delta(tmp_path / "t", REVIEWS[:9]),
        RunDirectory(Location.from_uri(tmp_path / "r")),
    )
    settings = Settings()

    def get_identity():
        return TrainingInput.of({"training": table}, InputOptions(), run.location).identity(
            settings
        )

    run.begin(first := get_identity(), settings)
    append_delta(table, REVIEWS[9:])
    assert get_identity() == first
    assert first["snapshots"] == {str(table): 0}


def test_iceberg_follows_ids_through_evolution(catalog):
    rows = arrow(SHOPS).append_column("about", [[{"n": n, "old": "x"} for n in range(8)]])
    rows = rows.append_column(
        "counts", pa.array([[("a", 1)]] * 8, pa.map_(pa.string(), pa.int32()))
    )
    table = create_iceberg_table(
        catalog, rows.set_column(0, "id", rows["id"].cast("int32")), "shop"
    )
    with table.update_schema() as update:
        update.rename_column("text", "body").rename_column("about.n", "number")
        update.delete_column("label").delete_column("about.old").update_column("id", LongType())
    table.update_schema().add_column("label", StringType()).commit()
    table.delete("id = 1")
    actual = sort_by_id(read_rows(NAME))
    assert actual == sort_by_id(table.scan().to_arrow().to_pylist())
    assert (actual[1]["about"], actual[1]["label"], len(actual)) == ({"number": 2}, None, 7)


def test_iceberg_reads_imported_files_and_position_deletes(catalog, tmp_path):
    table = create_iceberg_table(catalog, arrow(REVIEWS[:10]))
    pq.write_table(arrow(REVIEWS[10:]), tmp_path / "imported.parquet")
    table.add_files([str(tmp_path / "imported.parquet")])
    table.update_schema().rename_column("text", "body").commit()
    lakes.delete_by_position(table, [0, 289])
    lakes.delete_by_position(table, list(range(50, 200)))
    actual = [row["body"] for row in read_rows(NAME, shard_bytes=2000, workers=2)]
    assert actual == REVIEWS.text.drop([10, 299, *range(60, 210)]).tolist()


def test_a_nested_columns_default_is_refused_and_not_read_as_null(catalog):
    table = create_iceberg_table(
        catalog, arrow(REVIEWS[:2]).append_column("about", [[{"n": 1}] * 2])
    )
    table.update_schema().add_column(("about", "m"), LongType(), default_value=7).commit()
    with pytest.raises(InputError, match=r"nested about\.m"):
        read_rows(NAME)


def test_equality_deletes_and_wrong_names_are_refused(catalog):
    table = create_iceberg_table(catalog, arrow(REVIEWS[:9]))
    lakes.delete_by_position(table, [0], DataFileContent.EQUALITY_DELETES)
    for name, message in {
        NAME: "equality deletes",
        "iceberg://lake/db.other": "does not exist",
        "iceberg://lake/reviews": "must look like",
        "iceberg://pond/db.reviews": "PYICEBERG_CATALOG__POND__URI",
    }.items():
        with pytest.raises(InputError, match=message):
            read_rows(name)


def test_evaluate_and_inspect_accept_a_table(catalog, model, tmp_path):
    create_iceberg_table(catalog, arrow(REVIEWS))
    expected = senti_ray.evaluate(model, REVIEWS)
    for table_name in NAME, append_delta(tmp_path / "delta", REVIEWS, partition_by="label"):
        assert senti_ray.evaluate(model, table_name)["accuracy"] == expected["accuracy"]
        assert senti_ray.inspect(table_name)["labels"] == REVIEWS.label.value_counts().to_dict()
