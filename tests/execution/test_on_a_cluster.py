import os
import re
import signal
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import ray
import torch

import senti_ray
from senti_ray import InputError, RetryableError
from senti_ray.execution import engine_pool, executor
from senti_ray.execution.cluster import Cluster
from senti_ray.execution.engine_pool import compute_logits_within_memory, start_engine_actors
from senti_ray.execution.executor import TASK_RETRIES, Mapper
from senti_ray.model import trained
from senti_ray.model.trained import GPU_BYTES
from senti_ray.readers.shards import Shard
from tests.reviews import TINY, make_reviews, read_directory, write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster", "small_shards")]


def test_two_workers_follow_one_workers_loss_curve(tmp_path):
    """Batches are of 7 rows and the last has one, so the workers' shares differ, down to none."""
    source = write(make_reviews(701).sort_values("label"), tmp_path / "a.csv")
    held_out = write(make_reviews(101, seed=1), tmp_path / "b.csv")
    options = {
        "validation": held_out,
        "settings": TINY | {"training.epochs": 7, "training.patience": 7},
    }
    one, two = (senti_ray.train(source, tmp_path / f"{n}", workers=n, **options) for n in (1, 2))
    curves = [[epoch["loss"] for epoch in run["history"]] for run in (one, two)]
    np.testing.assert_allclose(*curves, rtol=0.01)
    assert curves[0][-1] < curves[0][0] / 2
    assert two["validation"]["rows"] == 101
    evaluated = senti_ray.evaluate(tmp_path / "2", held_out)
    assert evaluated["loss"] == pytest.approx(two["validation"]["loss"])
    assert senti_ray.train(source, tmp_path / "2", **options) == two
    with pytest.raises(InputError, match=r"training\.seed"):
        senti_ray.train(
            source,
            tmp_path / "2",
            validation=held_out,
            settings=options["settings"] | {"training.seed": 1},
        )


@pytest.mark.long
def test_a_student_is_taught_and_trained_on_the_cluster(model, tmp_path):
    source = write(make_reviews(500).drop(columns="label"), tmp_path / "a.parquet")
    settings = TINY | {"training.batch_size": 32}
    interrupt_handler = signal.getsignal(signal.SIGINT)
    result = senti_ray.distill(model, source, tmp_path / "run", budget=2000, settings=settings)
    assert signal.getsignal(signal.SIGINT) is interrupt_handler
    assert result["validation"]["accuracy"] > 0.9


def test_any_number_of_workers_writes_the_same_bytes(model, tmp_path):
    reviews = make_reviews(1500)
    write(reviews[:1000], tmp_path / "in/a.parquet")
    write(reviews[1000:], tmp_path / "in/b.jsonl")
    for workers in (1, 2, None):
        senti_ray.score(model, tmp_path / "in", tmp_path / f"{workers}", workers=workers)
    assert (
        read_directory(tmp_path / "1")
        == read_directory(tmp_path / "2")
        == read_directory(tmp_path / "None")
    )
    scored = pd.read_parquet(tmp_path / "2")
    assert scored.id.tolist() == reviews.id.tolist()
    np.testing.assert_array_equal(scored.prob_positive, model.predict_proba(reviews.text)[:, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"workers": 3}, "cluster has 2"), ({"device": "cuda"}, "GPU each.*cluster has 0")],
)
def test_a_request_above_the_clusters_resources_is_refused(model, tmp_path, options, message):
    source = write(make_reviews(50), tmp_path / "a.csv")
    with pytest.raises(InputError, match=message):
        senti_ray.score(model, source, tmp_path / "out", **options)
    with pytest.raises(InputError, match=message):
        senti_ray.train(source, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.long
def test_engines_in_actors_write_the_same_bytes_even_if_one_dies(model, tmp_path):
    source = write(make_reviews(1500), tmp_path / "a.parquet")
    senti_ray.score(model, source, tmp_path / "plain")
    with start_engine_actors(model, 2, gpus_each=0) as remote:
        remote.predict(["warm"])
        ray.kill(remote.engine_override.actors[0], no_restart=False)
        senti_ray.score(remote, source, tmp_path / "staged")
    assert read_directory(tmp_path / "staged") == read_directory(tmp_path / "plain")


@pytest.fixture
def shown_a_gpu(monkeypatch):
    """The cluster shows one GPU, and the CPU engine stands in for it. Gives the engines it ran."""
    engines = []

    def on_cpus(model, gpu_count):
        assert gpu_count == 1
        engines.append(model.engine)
        return nullcontext(replace(model, engine="cpu"))

    for method in ("get_available_resources", "get_total_resources", "has_gpus"):
        monkeypatch.setattr(Cluster, method, lambda _, kind="GPU": 1 if kind == "GPU" else 2)
    monkeypatch.setattr(engine_pool, "start_engine_actors", on_cpus)
    monkeypatch.setattr(trained, "GPU_BYTES", 10_000)
    return engines


@pytest.mark.parametrize(
    ("rows", "options", "engines"),
    [
        (500, {}, ["cuda"]),
        (20, {}, []),
        (20, {"device": "cuda"}, ["cuda"]),
        (500, {"device": "cpu"}, []),
        (500, {"engine": "reference"}, []),
    ],
)
def test_a_gpu_is_taken_unasked_only_where_it_gives_the_same_scores_faster(
    model, tmp_path, shown_a_gpu, rows, options, engines
):
    source = write(make_reviews(rows), tmp_path / "a.csv")
    assert senti_ray.score(model, source, tmp_path / "out", **options)["scored"] == rows
    assert shown_a_gpu == engines


def test_no_gpu_is_taken_unasked_for_what_has_not_been_measured(
    model, cluster, shown_a_gpu, monkeypatch, tmp_path
):
    monkeypatch.setattr(trained, "GPU_BYTES", GPU_BYTES)
    senti_ray.score(model, write(make_reviews(500), tmp_path / "a.csv"), tmp_path / "out")
    assert shown_a_gpu == []
    assert not cluster.trains_on_gpus("auto", 1)


def test_an_output_moves_between_the_kernels_but_keeps_the_reference(model, tmp_path, shown_a_gpu):
    for name, options in {
        "a": ({"device": "cuda"}, {"engine": "reference-cuda"}),
        "b": ({"device": "cpu"}, {}),
    }.items():
        write(make_reviews(20), tmp_path / f"in/{name}.csv")
        for output, chosen in zip(("kernels", "reference"), options, strict=True):
            senti_ray.score(model, tmp_path / "in", tmp_path / output, **chosen)
    assert shown_a_gpu == ["cuda", "reference-cuda", "reference-cuda"]
    assert len(pd.read_parquet(tmp_path / "kernels")) == 40


def test_a_broken_gpu_stops_only_a_job_that_asked_for_it(model, tmp_path, shown_a_gpu, monkeypatch):
    def start_without_gpu(model, gpu_count):
        return start_engine_actors(replace(model, engine="cuda"), gpu_count, gpus_each=0)

    if torch.cuda.is_available():
        pytest.skip("needs a machine with no GPU")
    monkeypatch.setattr(engine_pool, "start_engine_actors", start_without_gpu)
    source = write(make_reviews(500), tmp_path / "a.csv")
    assert senti_ray.score(model, source, tmp_path / "auto")["scored"] == 500
    with pytest.raises(InputError, match=r"^The GPU cannot be used: .* Use .*device.*cpu'?\.$"):
        senti_ray.score(model, source, tmp_path / "asked", device="cuda")


def test_a_job_says_that_it_waits_for_busy_gpus(shown_a_gpu, monkeypatch):
    notes = []
    monkeypatch.setattr(Cluster, "get_available_resources", lambda *_: 0)
    Cluster(False, SimpleNamespace(note=notes.append)).require(1, "GPU")
    assert notes == ["Waiting for 1 GPU(s) that other work holds."]


def test_a_batch_too_large_for_memory_is_halved_and_loses_no_row():
    def logits(ids, offsets):
        if len(ids) > 9:
            raise torch.OutOfMemoryError
        return np.add.reduceat(ids, offsets[:-1])

    ids, offsets = np.arange(45), np.arange(10).cumsum()
    results = compute_logits_within_memory(SimpleNamespace(logits=logits), ids, offsets)
    np.testing.assert_array_equal(results, np.add.reduceat(ids, offsets[:-1]))


def test_an_input_error_in_a_worker_reaches_the_driver_unchanged(model, tmp_path):
    source = write(make_reviews(500).replace({"positive": "fine"}), tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"^The model does not know the label\(s\) 'fine'"):
        senti_ray.evaluate(model, source)


def test_an_error_that_cannot_be_pickled_arrives_with_its_traceback(cluster):
    def process_shards(shards):
        class LocalError(Exception):
            pass

        raise LocalError("the true cause")

    with pytest.raises(RuntimeError, match=r"(?s)in process_shards.*the true cause"):
        list(Mapper(cluster).map(process_shards, [Shard(0, ())]))


def test_a_task_that_cannot_start_reports_its_cause_and_not_a_dead_worker(cluster, monkeypatch):
    class NotInstalled:
        def __reduce__(self):
            return import_module, ("absent_on_the_node",)

    missing_module = NotInstalled()
    for name in "_run_task", "_fetch_function":
        monkeypatch.setattr(executor, name, lambda *_: missing_module)
    with pytest.raises(RetryableError, match="No module named 'absent_on_the_node'") as failure:
        list(Mapper(cluster).map(list, [Shard(0, ())]))
    assert not re.search("memory|died", str(failure.value))


def test_an_engine_that_fails_in_its_actor_gives_its_traceback(cluster):
    def logits(ids, offsets):
        raise ValueError("the true cause")

    actor = ray.remote(num_cpus=0)(engine_pool.EngineActor)
    engine = SimpleNamespace(logits=logits)
    pool = engine_pool.EnginePool([actor.remote(SimpleNamespace(build_engine=lambda: engine))])
    with pytest.raises(RetryableError, match=r"(?s)failed: ValueError: the true cause.*in logits"):
        list(Mapper(cluster).map(lambda _: [pool.logits(np.ones(1), np.ones(2))], [Shard(0, ())]))


@pytest.mark.long
def test_a_shard_that_always_kills_its_worker_is_named_and_the_others_are_done(cluster, tmp_path):
    def process_shards(shards):
        for shard in shards:
            if shard.number == 0:
                (tmp_path / str(os.getpid())).touch()
                os._exit(1)
            yield shard.number

    done = []
    with pytest.raises(RetryableError, match=r"on shard 0, .* worker died"):
        done.extend(
            Mapper(cluster).map(process_shards, [Shard(number, ()) for number in range(13)])
        )
    assert sorted(done) == list(range(1, 13))
    assert (
        len(read_directory(tmp_path)) == 2 * (TASK_RETRIES + 1) + 1
    )  # with its neighbour, then alone


def test_storage_that_workers_cannot_see_is_refused_before_the_work(model, tmp_path):
    source = write(make_reviews(50), tmp_path / "a.csv")
    descriptor = os.open(tmp_path, os.O_RDONLY)
    private = f"/proc/self/fd/{descriptor}"  # this directory, for this process alone
    for paths in (source, f"{private}/out"), (f"{private}/a.csv", tmp_path / "out"):
        with pytest.raises(InputError, match="cannot see /proc/self"):
            senti_ray.score(model, *paths)
    os.close(descriptor)
    assert list(tmp_path.iterdir()) == [source]
