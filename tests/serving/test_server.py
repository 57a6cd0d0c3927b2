"""A real `senti-ray serve`. A test that leaves it changed gets its own, and the last stops it."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pandas as pd
import psutil
import pytest

import senti_ray
from senti_ray.serving.tasks import WORKER_COMMAND
from tests.execution.processes import (
    get_listening_addresses,
    kill,
    read_descendants,
    wait_until,
    workers,
)
from tests.manual import get_documented_commands
from tests.reviews import AWKWARD, make_reviews, write
from tests.serving.servers import list_uploaded_files, run_server, start_incomplete_request

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_path):
    with run_server(tmp_path_factory.mktemp("served"), model_path) as server:
        yield server


@pytest.fixture
def dedicated_server(tmp_path, model_path):
    with run_server(tmp_path, model_path) as server:
        yield server


def post_texts(server, texts):
    response = server.http.post("/v1/predict", content=json.dumps({"texts": texts}))
    assert response.status_code == 200, response.text
    return response.json()


def test_requests_of_any_size_get_the_models_own_probabilities(server, model):
    batches = [[text] for text in make_reviews(100).text] + [
        AWKWARD,
        list(make_reviews(2048).text),
        [],
    ]
    with ThreadPoolExecutor(16) as pool:
        for texts, response in zip(
            batches, pool.map(lambda batch: post_texts(server, batch), batches), strict=True
        ):
            actual = [[*p["probabilities"].values()] for p in response["predictions"]]
            assert (response["model"], actual) == (model.id, model.predict_proba(texts).tolist())
    [prediction] = post_texts(server, ["great zanzibar"])["predictions"]
    assert prediction["unknown_share"] == 0.5
    assert server.http.get("/v1/model").json()["labels"] == model.labels
    assert server.http.post("/v1/predict", json={"text": "great"}).json() == post_texts(
        server, ["great"]
    )


def test_a_file_error_in_a_job_names_the_requests_own_field(server):
    source = server.root / "ambiguous.csv"
    source.write_text("comment,review\nBad,Fine\n")
    request = {"input": str(source), "output": str(server.root / "ambiguous")}
    path = f"/v1/jobs/{server.http.post('/v1/jobs', json=request).json()['id']}"
    wait_until(lambda: server.http.get(path).json()["state"] not in ("pending", "running"))
    job = server.http.get(path).json()
    assert job["state"] == "failed"
    assert " text_column" in job["error"]


def test_every_port_is_on_loopback_and_none_is_shared(server, model_path):
    server.http.get("/metrics").raise_for_status()  # This opens the ports between replicas.
    assert get_listening_addresses(server.process) == {"127.0.0.1"}
    with pytest.raises(senti_ray.InputError, match="Cannot listen"):
        senti_ray.serve(model_path, port=server.port)


def test_a_bad_text_or_request_fails_alone(server):
    actual = post_texts(server, [None, " ", "\ud83d", "great"])["predictions"]
    assert [(p["label"], bool(p["error"])) for p in actual] == [(None, True)] * 3 + [
        ("positive", False)
    ]
    bodies = [
        "{",
        "[" * 99_999,
        b"\xff",
        '{"texts": [1]}',
        '{"\\ud83d": 1}',
        json.dumps({"texts": [""] * 2049}),
    ]
    assert {server.http.post("/v1/predict", content=body).status_code for body in bodies} == {422}
    start_incomplete_request(server, "/v1/predict").close()
    with start_incomplete_request(server, "/v1/predict", 200 << 20) as client:
        assert b"413" in client.recv(99)
    with suppress(httpx.WriteError, httpx.ReadError):  # The server may disconnect first.
        assert (
            server.http.post("/v1/predict", content=iter([b" " * (1 << 20)] * 9)).status_code == 413
        )
    assert server.http.post("/v1/predict", content=iter([b'{"text":', b'"a"}'])).status_code == 200


def test_metrics_count_labels_and_hold_no_text(server):
    post_texts(server, ["great zanzibar"])
    server.http.post("/v1/predict", content="{")
    text = server.http.get("/metrics").text
    for expected in (
        'rows_total{label="positive"',
        'route="/v1/predict",status="422"',
        "predict_seconds_bucket",
        "unknown_share_total",
    ):
        assert expected in text
    assert "zanzibar" not in text + server.log.read_text()


def test_schemathesis_finds_no_server_error(server, tmp_path):
    program = Path(sys.executable).with_name("schemathesis")
    options = [
        "--checks=not_a_server_error,response_schema_conformance",
        "--max-examples=15",
        "--seed=1",
        "--exclude-path=/v1/score",  # each file starts a process
    ]
    result = subprocess.run(
        [program, "run", f"{server.url}/openapi.json", *options],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_requests_in_the_manual_succeed(server):
    write(make_reviews(9), server.root / "new/a.csv")
    write(make_reviews(9), server.root / "reviews.csv")
    response = {}
    for line in get_documented_commands("serving", "curl"):
        line = line.replace("8000", str(server.port)).replace("/data", str(server.root))
        line = line.replace("/ID", f"/{response.get('id')}")
        stdout = subprocess.check_output(f"{line} -sSf --noproxy '*'", shell=True, cwd=server.root)
        response = json.loads(stdout or "{}")
    assert len(pd.read_csv(server.root / "scores.csv").predicted_label) == 9
    wait_until(lambda: server.http.get(f"/v1/jobs/{response['id']}").json()["state"] == "cancelled")


@pytest.mark.long
def test_a_job_can_be_cancelled_resumed_and_outlives_its_replica(server, model):
    reviews, output = make_reviews(500), server.root / "${HOME} $(out)"
    request = {
        "input": str(write(reviews, server.root / "a.csv")),
        "output": str(output),
        "keep": ["id"],
    }
    path = f"/v1/jobs/{server.http.post('/v1/jobs', json=request).json()['id']}"

    def get_state():
        with suppress(httpx.TransportError):  # while the only replica is dead
            job = server.http.get(path)
            assert not job.is_success or job.json()["state"] != "failed", job.text
            return job.is_success and job.json()["state"]

    wait_until(lambda: get_state() == "running")
    server.http.delete(path)
    wait_until(lambda: get_state() == "cancelled")
    assert path.endswith(server.http.post("/v1/jobs", json=request).json()["id"])
    wait_until(lambda: get_state() == "running")
    kill(workers(server.process, "ray::ServeRepl"))
    wait_until(lambda: get_state() == "succeeded")
    assert server.http.get(path).json()["summary"]["rows"] == 500
    assert pd.read_parquet(output).predicted_label.tolist() == model.predict(reviews.text)
    assert server.http.post("/v1/jobs", json=request | {"output": "/tmp"}).status_code == 403


def test_a_new_model_takes_over_with_no_failed_request_and_a_broken_one_does_not(
    dedicated_server, model, trained
):
    server = dedicated_server

    def replace_link(directory):
        (server.root / "next").symlink_to(directory)
        os.replace(server.root / "next", server.link)

    corrupt_model = shutil.copytree(trained / "model", server.root / "broken")
    (corrupt_model / "weights.safetensors").write_text("cut")
    replace_link(corrupt_model)
    wait_until(
        lambda: post_texts(server, ["a"])["model"] == model.id and "stays" in server.log.read_text()
    )
    replace_link(trained)
    wait_until(lambda: post_texts(server, ["a"]) and "Now serving" in server.log.read_text())
    assert post_texts(server, ["a"])["model"] == senti_ray.load(trained).id
    assert f'model="{senti_ray.load(trained).id}"' in server.http.get("/metrics").text


def test_an_interrupt_ends_every_process_and_deletes_a_partial_upload(server):
    source = write(make_reviews(500), server.root / "a.csv")
    request = {"input": str(source), "output": str(server.root / "last")}
    server.http.post("/v1/jobs", json=request).raise_for_status()

    def find_job_processes():
        commands = read_descendants(server.process, psutil.Process.cmdline)
        return [process for process, words in commands.items() if WORKER_COMMAND[-1] in words]

    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    for process in wait_until(find_job_processes):
        process.suspend()  # The job can then end only by being killed, however long the test waits.
    with start_incomplete_request(server, "/v1/score"):
        wait_until(lambda: list_uploaded_files(server))
        processes = [server.process, *server.process.children(recursive=True)]
        server.process.send_signal(signal.SIGINT)
        try:
            wait_until(lambda: not any(map(is_running, processes)))
        finally:
            kill(processes)
        wait_until(lambda: not any(server.uploads.iterdir()))
