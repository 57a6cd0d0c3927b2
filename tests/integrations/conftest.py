import pytest

from senti_ray.serving.loopback import find_free_port
from tests.mlflow_server import mlflow_server


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "180")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="package")
def shared_server(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("mlflow")) as server:
        yield server


@pytest.fixture(autouse=True)
def server(shared_server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_server.url)
    return shared_server


@pytest.fixture
def name(tmp_path):
    """A name for a registered model that no other test uses."""
    return tmp_path.name


@pytest.fixture
def start_outage(monkeypatch):
    """A function that points MLFLOW_TRACKING_URI to a closed port."""
    address = f"http://user:secret@127.0.0.1:{find_free_port()}"
    return lambda: monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
