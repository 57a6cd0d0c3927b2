"""Whole commands on a real GPU, each in its own process."""

import subprocess
import sys

import pytest

import senti_ray
from tests.reviews import TINY, make_reviews, read_directory, write

pytestmark = [pytest.mark.slow, pytest.mark.gpu]
SETTINGS = [f"--set={name}={value}" for name, value in TINY.items()]


def run_cli(*arguments):
    command = [sys.executable, "-m", "senti_ray", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("options", [[], ["--address", "local"]], ids=["threads", "actors"])
def test_a_gpu_writes_the_bytes_that_cpus_do(model_path, tmp_path, options):
    source = write(make_reviews(3000), tmp_path / "a.parquet")
    senti_ray.score(model_path, source, tmp_path / "cpu", device="cpu")
    notes = run_cli(
        "score", model_path, source, "--output", tmp_path / "gpu", "--device=cuda", *options
    )
    assert "with the engine cuda" in notes
    assert read_directory(tmp_path / "gpu") == read_directory(tmp_path / "cpu")


@pytest.mark.parametrize("command", [["train"], ["tune", "--trials=4"]], ids=["train", "tune"])
def test_a_model_that_a_gpu_trained_scores_on_a_cpu(tmp_path, command):
    source = write(make_reviews(1000), tmp_path / "a.csv")
    run_cli(*command, source, "--output", tmp_path / "run", "--device=cuda", *SETTINGS)
    held_out = write(make_reviews(300, seed=1), tmp_path / "b.csv")
    assert senti_ray.evaluate(tmp_path / "run", held_out)["accuracy"] > 0.9
