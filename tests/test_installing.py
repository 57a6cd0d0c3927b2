"""The committed tree, installed afresh. These take minutes, and `make test-install` runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from senti_ray.serving.loopback import find_free_port
from tests.execution.processes import start_ray_head, started
from tests.reviews import make_reviews, write

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def outside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    write(make_reviews(600), tmp_path / "a.csv")
    run("git", "clone", "--quiet", ROOT, "clone")


def run(*command, **options):
    return subprocess.check_output(command, text=True, timeout=1800, **options)


def installed(requirement):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "-qc", ROOT / "requirements.lock", requirement)
    return Path("venv/bin").absolute()


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_package_trains_scores_and_serves(form):
    if form == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "./clone")
    command = installed(next(Path().glob("*.whl"), f"git+{ROOT.as_uri()}")) / "senti-ray"
    run(command, "train", "a.csv", "--output", "run", "--preset", "quick", "--workers", "1")
    assert "600 rows" in run(command, "score", "run", "a.csv", "--output", "out")
    port = find_free_port()
    with started([command, "serve", "run", "--port", str(port)], stderr=subprocess.PIPE) as server:
        assert any(b"Serving" in line for line in server.stderr)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
            assert "<textarea" in http.get("/").text
            [answer] = http.post("/v1/predict", json={"text": "great"}).json()["predictions"]
    assert answer["label"] == "positive"


def test_every_job_runs_on_a_cluster_that_has_only_ray(tmp_path):
    programs = installed("ray[default]")
    environment = {"PATH": f"{programs}:{os.environ['PATH']}"}
    source, trained, tuned = (tmp_path / name for name in ("a.csv", "run", "sweep"))
    with start_ray_head({"num-cpus": 2}, environment, programs / "ray") as head:
        submit = [programs / "ray", "job", "submit", "--address", head.jobs]
        submit += ["--runtime-env", "jobs/runtime-env.yaml", "--", "python"]
        for job in (
            ["jobs/train.py", source, "--output", trained],
            ["jobs/tune.py", source, "--output", tuned, "--trials", "2"],
            ["jobs/evaluate.py", tuned, source],
            ["jobs/score.py", trained, source, "--output", tmp_path / "out"],
        ):
            log = run(*submit, *job, cwd="clone").splitlines()
            summary = json.loads([line for line in log if line.startswith("{")][-1])
            assert summary["status"] == "succeeded"
    assert summary["scored"] == 600
