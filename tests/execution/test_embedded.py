"""Whole commands that start their own Ray, and are killed."""

import json
import os
import socket
import subprocess
import sys

import psutil
import pytest
import torch

import senti_ray
from senti_ray.readers import shards
from tests.execution.processes import (
    command,
    get_listening_addresses,
    kill,
    started,
    wait_until,
    workers,
)
from tests.reviews import TINY, make_reviews, read_directory, write

pytestmark = pytest.mark.slow
SETTINGS = [f"--set={key}={value}" for key, value in TINY.items()]


def test_scoring_survives_a_killed_worker_and_a_killed_job(model_path, tmp_path, monkeypatch):
    source, out = tmp_path / "a.csv", tmp_path / "out"
    write(make_reviews(30_000, longest=300), source)
    monkeypatch.setattr(shards, "SHARD_BYTES", 100_000)
    total = senti_ray.score(model_path, source, tmp_path / "expected", workers=1)["parts"]
    score = command("score", model_path, source, "--output", out)

    def count_parts():
        return len(list(out.glob("part-*")))

    with started([*score, "--workers=2"]) as job:
        wait_until(lambda: count_parts() > 5)
        ray, scorers = job.children(recursive=True), workers(job, "ray::Map")
        job.kill()
        assert not psutil.wait_procs(scorers, timeout=120)[1]
        kill(ray)  # two of Ray's agents would wait a minute more
    done = count_parts()
    assert done < total
    assert not (out / "_SUCCESS").exists()

    with started(score) as job:
        wait_until(lambda: count_parts() > done + 5)
        kill(wait_until(lambda: workers(job, "ray::Map"))[:1])
        assert count_parts() < total
        assert job.wait(180) == 0
    assert read_directory(out) == read_directory(tmp_path / "expected")
    subprocess.run([*score, "--workers=1"], check=True)
    assert read_directory(out) == read_directory(tmp_path / "expected")


@pytest.mark.long
def test_training_stays_on_loopback_and_survives_a_killed_worker_and_job(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")  # the command must set it
    source, run = write(make_reviews(3000), tmp_path / "a.csv"), tmp_path / "run"
    longer = ["--set=training.epochs=12", "--set=training.patience=12"]
    train = command("train", source, "--output", run, *SETTINGS, *longer)
    with started([*train, "--workers=2"]) as job:
        wait_until(lambda: (run / "checkpoint.pt").exists())
        first, *_ = wait_until(lambda: json.loads((run / ".status.json").read_text())[0])
        assert get_listening_addresses(job) == {"127.0.0.1"}
        train_workers = workers(job, "ray::RayTrainWorker")
        kill(train_workers[:1])
        assert not psutil.wait_procs(train_workers, timeout=60)[1]
        checkpoint_mtime = (run / "checkpoint.pt").stat().st_mtime_ns
        wait_until(lambda: (run / "checkpoint.pt").stat().st_mtime_ns > checkpoint_mtime)
    assert not (run / "model").exists()

    subprocess.run([*train, "--workers=1"], check=True, timeout=300)
    metrics = json.loads((run / "metrics.json").read_text())
    assert [epoch["epoch"] for epoch in metrics["history"]] == list(range(1, 13))
    assert metrics["history"][0] == first
    assert senti_ray.load(run).predict(["the film was not dull"]) == ["positive"]


@pytest.mark.long
def test_nothing_hangs_on_one_cpu_beside_a_gpu_that_pytorch_cannot_use(tmp_path):
    source = write(make_reviews(600), tmp_path / "a.csv")
    unusable = int(not torch.backends.cuda.is_built())
    program = f"""
import ray, senti_ray
ray.init("local", num_cpus=1, num_gpus={unusable}, include_dashboard=False)
senti_ray.train("a.csv", "run", settings={TINY | {"vectors.source": "word2vec"}})
print(senti_ray.score("run", "a.csv", "out")["scored"])
"""
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=source.parent, timeout=300
    )
    assert output.split()[-1] == b"600"


def test_more_workers_than_cores_is_refused(model_path, tmp_path):
    source, too_many = write(make_reviews(9), tmp_path / "a.csv"), os.cpu_count() + 1
    score = command(
        "score", model_path, source, "--output", tmp_path / "out", "--workers", too_many
    )
    result = subprocess.run(score, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2
    assert f"Error: {too_many} worker(s) need a usable CPU each" in result.stderr


def test_an_address_with_no_cluster_is_refused(model_path, tmp_path):
    source = write(make_reviews(9), tmp_path / "a.csv")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(senti_ray.InputError, match=f"Cannot join the Ray cluster at {address}"):
            senti_ray.score(model_path, source, tmp_path / "out", address=address)
