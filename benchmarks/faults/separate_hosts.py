"""Every kind of job on a cluster of separate hosts, and then again with network faults."""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow.parquet as pq
import yaml
from pyarrow import fs
from typer import Argument, Option

import senti_ray
from benchmarks.faults.host_cluster import HostCluster
from benchmarks.faults.hosts import (
    INSIDE,
    ROOT,
    enter_namespaces,
    get_unsupported_reason,
    wait_until,
)
from benchmarks.measurement import print_result
from senti_ray.storage import local_cache
from tests.reviews import TINY, make_reviews

MODEL = ROOT / "tests/data/run-v1/model"
SETTINGS = TINY | {"training.start": "scratch", "training.patience": 99, "ngrams.order": 0}
SETTINGS |= {"ngrams.baselines": False, "training.batch_size": 32}
EPOCHS, DELAY_MS = 10, 40
SMALL_SHARDS = (
    "from senti_ray.readers import shards; shards.SHARD_BYTES = 50_000; "
    "from senti_ray.cli.job import main; main('score')"
)
SHORT_HEALTH_CHECKS = {
    "RAY_health_check_period_ms": "200",
    "RAY_health_check_timeout_ms": "2000",
    "RAY_health_check_failure_threshold": "3",
}


def format_assignments(**training):
    settings = SETTINGS | {f"training.{key}": value for key, value in training.items()}
    return [f"--set={key}={value}" for key, value in settings.items()]


def get_losses(metrics):
    return [epoch["loss"] for epoch in metrics["history"]]


class Checks:
    """Each public method is one. What it returns is printed."""

    def __init__(self, cluster, epochs):
        self._cluster, self._epochs = cluster, epochs
        self._reviews = make_reviews(12_000, seed=1, longest=100)
        labelled = make_reviews(100 * epochs).to_csv(index=False).encode()
        Path("/tmp/labelled.csv").write_bytes(labelled)
        cluster.get_location("labelled.csv").write(labelled)
        cluster.get_location("new.csv").write(self._reviews.to_csv(index=False).encode())
        for file in MODEL.iterdir():
            cluster.get_location(f"model/{file.name}").write(file.read_bytes())

    def _submit_scoring(self, output):
        model, source, output = map(self._cluster.uri, ("model", "new.csv", output))
        return self._cluster.submit("-c", SMALL_SHARDS, model, source, "--output", output)

    def _count_parts(self, output):
        return sum(name.startswith("part-") for name in self._cluster.get_location(output).names())

    def _start_scoring(self, output):
        job = self._submit_scoring(output)
        job.wait_until(lambda: self._count_parts(output) > 5, "the first parts")
        return job

    def _check_scores(self, job, output):
        summary, directory = job.result(), self._cluster.get_location(output)
        scored = pq.read_table(directory.path, filesystem=directory.filesystem)
        np.testing.assert_array_equal(scored["id"].cast("int64"), self._reviews.id)
        expected = senti_ray.load(MODEL).predict_proba(self._reviews.text)
        np.testing.assert_array_equal(scored["prob_positive"], expected[:, 1])
        return f"{len(scored):,} rows, each once; {summary['rows_this_run']:,} in the last job"

    def _submit_learning(self, command, output, *options):
        source, output = map(self._cluster.uri, ("labelled.csv", output))
        return self._cluster.submit(
            ROOT / f"jobs/{command}.py", source, "--output", output, *options
        )

    def _submit_training(self, output):
        return self._submit_learning(
            "train", output, "--workers=2", *format_assignments(epochs=self._epochs)
        )

    def _start_training(self, output):
        job = self._submit_training(output)
        job.wait_until(
            self._cluster.get_location(f"{output}/checkpoint.pt").exists, "the first epoch"
        )
        return job

    @cached_property
    def _undisturbed_losses(self):
        settings = SETTINGS | {"training.epochs": self._epochs}
        return get_losses(senti_ray.train("/tmp/labelled.csv", "/tmp/calm", settings=settings))

    def _check_losses(self, job, output):
        expected = self._undisturbed_losses
        job.result()
        results = get_losses(
            json.loads(self._cluster.get_location(f"{output}/metrics.json").read())
        )
        np.testing.assert_allclose(results, expected, rtol=0.01)
        gap = np.max(np.abs(np.divide(results, expected) - 1))
        return f"{len(results)} epochs' losses within {gap:.1e} of one process's"

    def token(self):
        other_environment = os.environ | {"RAY_AUTH_TOKEN": "another"}
        listing = ["ray", "job", "list", "--address", self._cluster.dashboard]
        assert subprocess.run(listing, env=other_environment, capture_output=True).returncode
        return "another token is refused"

    def private_disk(self):
        job = self._cluster.submit(
            ROOT / "jobs/score.py", "base", self._cluster.uri("new.csv"), "--output", "/tmp/out"
        )
        summary = job.summary()
        assert summary["exit"] == 2, job.log
        return summary["error"]

    def train(self):
        return self._check_losses(self._submit_training("run"), "run")

    def tune(self):
        """From a model whose URI has the credentials, with two hosts for each trial."""
        start = "--from", self._cluster.uri("model")
        options = "--trials=2", "--workers=2", "--set=training.epochs=2"
        summary = self._submit_learning("tune", "sweep", *start, *options).result()
        return f"{summary['trials']} trials, accuracy {summary['validation']['accuracy']:.1%}"

    def distill(self):
        teacher, source, output = map(self._cluster.uri, ("model", "new.csv", "student"))
        options = "--output", output, "--budget=2000", *format_assignments()
        summary = self._cluster.submit(ROOT / "jobs/distill.py", teacher, source, *options).result()
        assert summary["validation"]["accuracy"] > 0.9
        return f"accuracy {summary['validation']['accuracy']:.1%}"

    def score(self):
        """As the manual has it, with the code uploaded."""
        model, source, output = map(self._cluster.uri, ("model", "new.csv", "scores"))
        job = self._cluster.submit("jobs/score.py", model, source, "--output", output, upload=True)
        return self._check_scores(job, "scores")

    def serve(self):
        cluster, config = self._cluster, yaml.safe_load((ROOT / "serve/config.yaml").read_text())
        config["applications"][0]["args"] |= {
            "model": cluster.uri("model"),
            "jobs_roots": [cluster.uri("")],
        }
        Path("/tmp/serve.yaml").write_text(yaml.safe_dump(config))
        quiet = {"check": True, "capture_output": True}
        subprocess.run(["serve", "deploy", "-a", cluster.dashboard, "/tmp/serve.yaml"], **quiet)

        def ask(path, body=None, token=os.environ["SENTI_RAY_TOKEN"]):
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            url, body = f"http://{cluster.head.address}:8000{path}", body and json.dumps(body)
            request = urllib.request.Request(url, body and body.encode(), headers)
            try:
                return json.load(urllib.request.urlopen(request, timeout=60))
            except urllib.error.HTTPError as error:
                return {"refused": error.code}

        def is_up():
            with suppress(OSError):
                return "refused" not in ask("/v1/model")

        wait_until(is_up, "the server")
        health = f"http://{cluster.head.address}:8000/-/healthz"  # KubeRay's probe has no token
        assert b"success" in urllib.request.urlopen(health).read()
        texts = {"texts": ["the film was great"]}
        assert ask("/v1/predict", texts)["predictions"][0]["label"] == "positive"
        assert ask("/v1/predict", texts, token="another") == {"refused": 401}
        order = {
            "input": str(cluster.get_location("new.csv")),
            "output": str(cluster.get_location("served")),
        }
        job = f"/v1/jobs/{ask('/v1/jobs', order)['id']}"
        wait_until(lambda: ask(job)["state"] not in ("pending", "running"), "the bulk job")
        assert ask(job)["state"] == "succeeded", ask(job)
        assert ask(job)["summary"]["rows"] == len(self._reviews)
        subprocess.run(["serve", "shutdown", "--yes", "-a", cluster.dashboard], **quiet)
        return "it predicts, refuses another token, and runs a bulk job"

    def score_cut_off(self):
        job = self._start_scoring("cut")
        return self._check_with_node_cut_off(job, self._check_scores, "cut")

    def train_cut_off(self):
        job = self._start_training("cut-run")
        return self._check_with_node_cut_off(job, self._check_losses, "cut-run")

    def _check_with_node_cut_off(self, job, check, output):
        node = self._cluster.nodes[0]
        with node.cut_off():
            results = check(job, output)
        assert f"{node.address} has left the cluster" in job.log, job.log
        self._cluster.lost.append(node)
        return results

    def score_cut_off_briefly(self):
        """For longer than a request to the store is tried, and not for so long that Ray notices."""
        job = self._start_scoring("blip")
        with self._cluster.nodes[0].cut_off():
            time.sleep(45)
        return self._check_scores(job, "blip")

    def score_delayed(self):
        job = self._start_scoring("slow")
        with self._cluster.nodes[0].delayed(DELAY_MS):
            return self._check_scores(job, "slow")

    def train_delayed(self):
        job = self._start_training("slow-run")
        with self._cluster.nodes[0].delayed(DELAY_MS):
            return self._check_losses(job, "slow-run")

    def score_head_restarted(self):
        self._restart_head_during(self._start_scoring("again"))
        return self._check_scores(self._submit_scoring("again"), "again")

    def train_head_restarted(self):
        self._restart_head_during(self._start_training("again-run"))
        return self._check_losses(self._submit_training("again-run"), "again-run")

    def _restart_head_during(self, job):
        """Ray's client would follow the lost job's log for ever, but its status tells."""
        self._cluster.restart_head()
        job.process.kill()
        status_command = ["ray", "job", "status", "--address", self._cluster.dashboard, job.name]
        answer = subprocess.run(status_command, capture_output=True, text=True, timeout=120)
        assert answer.returncode, answer.stdout
        assert "does not exist" in answer.stderr, answer.stderr

    def leftovers(self):
        bucket = self._cluster.get_location("")
        listed = bucket.filesystem.get_file_info(fs.FileSelector(bucket.path, recursive=True))
        files = [info.path for info in listed if info.is_file]
        secret = self._cluster.secret.encode()
        for path in files:
            content = bucket.filesystem.open_input_file(path).read()
            assert secret not in content, path
            assert secret.hex().encode() not in content, path  # as Ray Tune writes a pickle
        for host in self._cluster.head, *self._cluster.nodes:
            assert not list(host.disk.glob(f"{local_cache.PREFIX}*")), host.name
        return f"no secret in {len(files):,} objects, and no copy of a corpus on a node"


CHECK_NAMES = [name for name in vars(Checks) if not name.startswith("_")]


def run_checks(
    names: Annotated[list[str] | None, Argument(help=", ".join(CHECK_NAMES))] = None,
    short: Annotated[bool, Option(help="Few epochs, and short health check timeouts.")] = False,
):
    """This needs Linux namespaces and SeaweedFS's `weed`; for delays, also VDE's wirefilter."""
    if INSIDE not in os.environ and (reason := get_unsupported_reason("weed")):
        sys.exit(f"The hosts cannot be made: {reason}.")
    enter_namespaces()
    cluster = HostCluster(**SHORT_HEALTH_CHECKS if short else {})
    checks = Checks(cluster, 3 if short else EPOCHS)
    for name in names or CHECK_NAMES:
        cluster.replace_lost()
        started = time.monotonic()
        results = getattr(checks, name)()
        print_result(name, result=results, seconds=time.monotonic() - started)
