"""Nights against moto's S3 server on loopback."""

import gzip
import time

import pytest

import senti_ray
from senti_ray import InputError, RetryableError
from senti_ray.storage.location import Location
from tests.readers.reading import read_rows
from tests.storage.test_s3 import server, store  # noqa: F401
from tests.writers.nights import make_day_reviews

pytestmark = pytest.mark.slow


def test_a_delta_table_follows_the_files_of_a_bucket(store, model):  # noqa: F811
    def score(inputs="in"):
        options = {"format": "delta", "partition_by": "label", "removed": "drop"}
        return senti_ray.score(model, store.uri(inputs), store.uri("my out"), **options)

    for index in range(3):
        store.put(f"in/{index}.csv", make_day_reviews(index).to_csv(index=False))
    score()
    time.sleep(1)  # S3 tells times to the second
    store.put("in/0.csv", make_day_reviews(0).to_csv(index=False))
    store.put("in/1.csv", make_day_reviews(1).to_csv(index=False).replace("edition0", "edition1"))
    with pytest.raises(InputError, match=r"2\.csv, which is not in this input"):
        score("in/[01].csv")
    (Location.from_uri(store.uri("in")) / "2.csv").delete()
    assert score()["rows_this_run"] == 10
    texts = [row["text"] for row in read_rows(store.uri("my out"))]
    assert sorted(text[-2] for text in texts) == ["0"] * 10 + ["1"] * 10


def test_renamed_and_compressed_objects_double_no_row(store, model):  # noqa: F811
    def score():
        return senti_ray.score(model, store.uri("in"), store.uri("out"), removed="keep")

    read_directory = [make_day_reviews(index).to_csv(index=False).encode() for index in range(3)]
    for index, content in enumerate(read_directory):
        store.put(f"in/{index}.csv", content)
    score()
    for index in range(3):
        (Location.from_uri(store.uri("in")) / f"{index}.csv").delete()
    store.put("in/done/first.csv", read_directory[0])
    store.put("in/1.csv.gz", gzip.compress(read_directory[1]))
    result = score()
    assert (result["rows"], result["rows_this_run"], result["retained_files"]) == (30, 10, 1)
    assert len({row["id"] for row in read_rows(store.uri("out"))}) == 30


def test_a_put_of_a_superseded_job_is_not_left_under_success(store, model, monkeypatch):  # noqa: F811
    def score():
        return senti_ray.score(model, store.uri("in"), store.uri("out"), workers=1)

    def write_after_a_newer_job(location, *arguments):
        if location.name.startswith("part-"):
            monkeypatch.setattr(Location, "write", write)
            store.put("in/0.csv", make_day_reviews(0, 4).to_csv(index=False))
            score()
        write(location, *arguments)

    store.put("in/0.csv", make_day_reviews(0).to_csv(index=False))
    write = Location.write
    monkeypatch.setattr(Location, "write", write_after_a_newer_job)
    with pytest.raises(RetryableError, match="superseded"):
        score()
    assert "_SUCCESS" not in Location.from_uri(store.uri("out")).names()
    assert score()["rows"] == len(read_rows(store.uri("out"))) == 4
