import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from mlflow import MlflowClient

import senti_ray
from senti_ray import InputError, RetryableError
from senti_ray.model.loading import load_trained
from senti_ray.serving import model_watcher
from senti_ray.serving.loopback import find_free_port
from senti_ray.serving.model_watcher import ModelWatcher
from tests.execution.processes import command, started, wait_until
from tests.integrations.http_stub import Response, serve_http

pytestmark = pytest.mark.slow


@pytest.fixture
def watcher(model, name):
    senti_ray.register(model, name, alias="champion")
    return ModelWatcher(f"models:/{name}@champion")


def poll(watcher, count=1):
    """Return the ids of the deployed models and the types of the reported errors."""
    deployed, errors = [], []
    for _ in range(count):
        watcher.poll(deployed.append, errors.append)
    return [model.model_id for model in deployed], [type(error) for error in errors]


def test_an_alias_is_followed_after_an_outage_and_a_foreign_version(
    watcher, server, model, trained, name, monkeypatch, start_outage
):
    client = MlflowClient()
    second = senti_ray.register(trained, name)
    client.create_model_version(name, "s3://bucket/other")
    assert poll(watcher) == ([], [])

    start_outage()
    assert poll(watcher, 3) == ([], [RetryableError])
    assert load_trained(*watcher.initial_model).id == model.id  # as a restarted replica does
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
    client.set_registered_model_alias(name, "champion", "3")
    assert poll(watcher, 3) == ([], [InputError])
    client.set_registered_model_alias(name, "champion", "2")
    assert poll(watcher, 3) == ([second["model_id"]], [])
    client.set_registered_model_alias(name, "champion", "1")
    assert poll(watcher) == ([model.id], [])


@pytest.mark.parametrize(
    ("path", "failure", "error_type"),
    [
        ("download-uri", Response(403, b"Forbidden"), InputError),
        ("weights.safetensors", None, RetryableError),
        ("weights.safetensors", Response(200, b"truncated"), InputError),
    ],
)
def test_a_failed_download_is_retried(
    watcher, server, trained, name, monkeypatch, path, failure, error_type
):
    second = senti_ray.register(trained, name, alias="champion")
    is_failing = True

    def proxy(request):
        if is_failing and path in request.path:
            return failure
        response = httpx.get(
            server.url + request.path, params=request.parameters, trust_env=False, timeout=180
        )
        return Response(response.status_code, response.content)

    with serve_http(proxy) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        assert poll(watcher) == ([], [error_type])
        is_failing = False
        assert poll(watcher) == ([second["model_id"]], [])


def test_a_dropped_connection_to_the_artifact_store_is_an_outage(watcher, name, monkeypatch):
    client = MlflowClient()
    client.create_model_version(name, "s3://bucket/model", tags={"senti_ray_model_id": "a" * 16})
    client.set_registered_model_alias(name, "champion", "2")
    with serve_http(lambda request: None) as url:
        monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        assert poll(watcher) == ([], [RetryableError])


def test_a_failed_deployment_is_retried_with_backoff(model, model_path, trained, tmp_path):
    link = tmp_path / "current"
    link.symlink_to(shutil.copytree(model_path, tmp_path / "first"))
    watcher = ModelWatcher(str(link))
    link.unlink()
    link.symlink_to(trained)
    attempt_indices, errors = [], []

    def fail_to_deploy(pinned_model):
        attempt_indices.append(index)
        raise RetryableError("The model did not start.")

    for index in range(200):  # noqa: B007
        watcher.poll(fail_to_deploy, errors.append)
    assert attempt_indices == [0, 1, 3, 7, 15, 31, 63, 63 + model_watcher.MAX_BACKOFF_POLLS, 183]
    assert len(errors) == 1
    link.unlink()
    link.symlink_to(tmp_path / "first")
    assert poll(watcher, 3) == ([model.id], [])


@pytest.mark.long
def test_a_server_follows_its_alias_through_an_outage_with_no_failed_request(
    server, model, trained, name, tmp_path, monkeypatch
):
    senti_ray.register(model, name, alias="champion")
    second = senti_ray.register(trained, name)
    port, log, model_ids, is_finished = find_free_port(), tmp_path / "log", [], threading.Event()

    def send_requests():
        with httpx.Client(timeout=60, trust_env=False) as http:
            while not is_finished.wait(0.02):
                response = http.post(f"http://127.0.0.1:{port}/v1/predict", json={"text": "great"})
                model_ids.append(response.raise_for_status().json()["model"])

    serve = command("serve", f"models:/{name}@champion", "--port", port)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "3")
    with (
        log.open("w") as file,
        started(serve, stderr=file) as process,
        ThreadPoolExecutor() as pool,
    ):
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "60")
        wait_until(lambda: "Serving" in log.read_text() or process.poll())
        requests = pool.submit(send_requests)
        try:
            with server.suspend():
                wait_until(lambda: "MLflow is unavailable" in log.read_text())
            senti_ray.register(second["uri"], name, alias="champion")
            wait_until(lambda: model_ids[-20:] == [second["model_id"]] * 20 or requests.done())
        finally:
            is_finished.set()
        requests.result()
    assert (model_ids[0], model_ids[-1]) == (model.id, second["model_id"])
