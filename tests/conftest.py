import os
import secrets
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import senti_ray
from senti_ray.readers import shards
from tests.reviews import TINY, make_reviews, write

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, report_multiple_bugs=False
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` runs two processes, with like shares. One has all that share a cluster."""
    for item in items:
        is_first = item.path.parent.name in ("execution", "engines", "tests")
        item.add_marker(pytest.mark.xdist_group("first" if is_first else "second"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


def pytest_configure(config):
    """Keep Ray, and the AWS client inside pyarrow, from contacting anything but this machine.

    Ray reads some of this when it is imported, so a fixture would be too late.
    """
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    config.add_cleanup(folder.cleanup)
    home = Path(folder.name)
    # Without this file, `ray start` asks cloud metadata addresses where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    for name in "RAY_ADDRESS", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "XDG_CACHE_HOME":
        os.environ.pop(name, None)
    os.environ.update(
        HOME=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="file:///dev/null",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_MODEL_CATALOG_URI="",
        AWS_EC2_METADATA_DISABLED="true",
    )


@pytest.fixture(scope="session")
def model_path():
    """A tiny model, trained on tests.reviews and saved in format 1. Never regenerate it."""
    return Path(__file__).parent / "data/run-v1/model"


@pytest.fixture(scope="session")
def model(model_path):
    return senti_ray.load(model_path)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A run by today's code."""
    folder = tmp_path_factory.mktemp("trained")
    senti_ray.train(write(make_reviews(1000), folder / "a.csv"), folder / "run", settings=TINY)
    return folder / "run"


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 4000)
