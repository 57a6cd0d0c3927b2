"""Against moto's S3 server on loopback."""

import pickle
import tempfile
import threading
import time
import uuid
from types import SimpleNamespace

import boto3
import pandas as pd
import pyarrow as pa
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

import senti_ray
from senti_ray.progress import Progress
from senti_ray.readers.listing import list_inputs
from senti_ray.storage import local_cache
from senti_ray.storage.location import Location
from senti_ray.storage.versioned_json import write_record
from senti_ray.training import prepared
from senti_ray.training.prepared import TokenizedCorpus
from tests.reviews import TINY, make_reviews, write

pytestmark = pytest.mark.slow


class RecordingStore:
    """moto, which records each request, and refuses those for which `fails` is true."""

    def __init__(self):
        self.app, self.requests = DomainDispatcherApplication(create_backend_app), []
        self.fails = lambda: False

    def __call__(self, request, respond):
        self.requests.append(request["PATH_INFO"])
        if not self.fails():
            return self.app(request, respond)
        respond("503 Slow Down", [])
        return [b"<Error><Code>SlowDown</Code></Error>"]


@pytest.fixture
def server():
    server = make_server("127.0.0.1", 0, RecordingStore(), threaded=True)
    threading.Thread(target=server.serve_forever).start()
    yield server
    server.shutdown()


@pytest.fixture
def store(server):
    address, bucket = f"127.0.0.1:{server.port}", uuid.uuid4().hex
    keys = {"aws_access_key_id": "key", "aws_secret_access_key": "hidden"}
    client = boto3.client("s3", "us-east-1", endpoint_url=f"http://{address}", **keys)
    client.create_bucket(Bucket=bucket)
    options = f"endpoint_override={address}&scheme=http&region=us-east-1"
    return SimpleNamespace(
        uri=lambda path: f"s3://key:hidden@{bucket}/{path}?{options}",
        put=lambda path, body: client.put_object(Bucket=bucket, Key=path, Body=body),
    )


def test_inputs_runs_and_scores_live_in_a_bucket(store, small_shards):
    reviews = make_reviews(200)
    store.put("in/a.parquet", reviews[:150].to_parquet())
    store.put("in/b.csv", reviews[150:].astype({"id": str})[["text", "label"]].to_csv(index=False))
    senti_ray.train(store.uri("in"), store.uri("run"), settings=TINY)
    runs = [
        senti_ray.score(store.uri("run"), store.uri("in/*"), store.uri("out")) for _ in range(2)
    ]
    assert [run["rows_this_run"] for run in runs] == [200, 0]
    out = Location.from_uri(store.uri("out"))
    assert (
        pd.read_parquet(out.path, filesystem=out.filesystem).text.tolist() == reviews.text.tolist()
    )
    assert not any(b"hidden" in (out / name).read() for name in out.names())
    senti_ray.score(store.uri("run"), store.uri("in"), store.uri("one.csv"))
    assert len(pd.read_csv(Location.from_uri(store.uri("one.csv")).open())) == 200


def test_a_store_that_fails_for_a_moment_costs_no_row(store, server, model, small_shards):
    reviews = make_reviews(300)
    store.put("in/a.parquet", reviews.to_parquet())
    server.app.fails = lambda: len(server.app.requests) % 5 < 2
    senti_ray.score(model, store.uri("in"), store.uri("out"))
    out = pickle.loads(pickle.dumps(Location.from_uri(store.uri("out"))))  # as a worker gets it
    deadline = time.monotonic() + 4
    server.app.fails = lambda: time.monotonic() < deadline
    assert pd.read_parquet(out.path, filesystem=out.filesystem).id.tolist() == list(range(300))


def test_many_files_are_listed_by_the_page_and_planned_with_no_call_each(store, server, model):
    class StopAfterPlanning(Progress):
        def advance(self, *arguments):
            raise KeyboardInterrupt

    for index in range(1010):
        store.put(f"in/{index}.csv", "text\nfine\n")
    server.app.requests.clear()
    with pytest.raises(KeyboardInterrupt):
        senti_ray.score(model, store.uri("in"), store.uri("out"), progress=StopAfterPlanning())
    assert len({path for path in server.app.requests if path.endswith(".csv")}) < 40
    assert [file.location.name for file in list_inputs(store.uri("in"))] == [
        f"{n}.csv" for n in range(1010)
    ]


def test_a_key_is_named_as_the_store_shows_it(store):
    keys = ["at=10%3A00/my file.csv", "at=11:00/[x].csv", "day-1.csv"]
    for key in keys:
        store.put(key, b"")
    for typed, key in zip(["at=10%3A00", "at=11%3A00/[x].csv", "day-?.csv"], keys, strict=True):
        [file] = list_inputs(store.uri(typed))
        assert file.name.endswith(key)
    assert Location.from_uri(store.uri("new/at=10%3A00")).name == "at=10%3A00"


def test_credentials_open_a_starting_model_or_vectors_and_are_never_stored_or_printed(
    store, model_path, tmp_path
):
    for file in model_path.iterdir():
        store.put(f"model/{file.name}", file.read_bytes())
    store.put("words.txt", "great 1 0\nawful -1 0\nnot 0 1\n")
    source, notes = write(make_reviews(200), tmp_path / "a.csv"), []
    progress = SimpleNamespace(note=notes.append, advance=lambda *_: None)
    starts = {"training.start": store.uri("model"), "vectors.source": store.uri("words.txt")}
    for key, uri in starts.items():
        settings = {key: uri, "training.epochs": 1}
        result = senti_ray.train(source, tmp_path / key, settings=settings, progress=progress)
        assert uri.replace("key:hidden@", "") in (tmp_path / key / "settings.yaml").read_text()
        renewed = settings | {key: uri.replace("hidden", "renewed")}
        assert senti_ray.train(source, tmp_path / key, settings=renewed) == result
    assert "3 of" in str(notes)
    assert "hidden@" not in str(notes)
    assert not any(
        b"hidden@" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()
    )


@pytest.mark.parametrize("replacement", [b"[1]", b"[1, 2, 3, 4]"])
def test_an_object_that_is_replaced_while_it_is_read_is_read_completely(store, server, replacement):
    store.put("status", b"[1, 2]")
    status = Location.from_uri(store.uri("status"))

    def replace_after_first_request():
        if len(server.app.requests) == 2:
            store.put("status", replacement)

    server.app.requests.clear()
    server.app.fails = replace_after_first_request
    assert status.read() == replacement


def test_a_machine_downloads_a_corpus_once_and_keeps_no_copy(store, server, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    corpus = TokenizedCorpus(Location.from_uri(store.uri("prepared")))
    write_record(corpus.folder / prepared.SUMMARY, {"format_version": 1})
    for ids in [1, 2], [3]:  # a corpus, and then its replacement
        corpus.write_shard("training", 0, pa.record_batch({"ids": ids}))
        corpus.finish({"training": 1})
        downloads = []
        for _ in range(3):
            server.app.requests.clear()
            local_cache._map_files.cache_clear()  # as in another process
            assert corpus.read("training")[0]["ids"].to_pylist() == ids
            downloads.append(any(path.endswith(".arrow") for path in server.app.requests))
        assert downloads == [True, False, False]
    assert list(tmp_path.iterdir())
    corpus.delete_shards()
    assert not list(tmp_path.iterdir())
