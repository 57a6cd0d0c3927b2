"""jobs/, through a real `ray job submit`."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.execution.processes import RAY
from tests.manual import get_documented_commands
from tests.reviews import make_reviews, write

pytestmark = pytest.mark.slow


def submit_job(head, script, *arguments):
    options = ["--address", head.jobs, "--working-dir", Path(__file__).parents[2]]
    command = [RAY, "job", "submit", *options, "--", sys.executable, script, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=400)


def parse_summary(result):
    return json.loads([line for line in result.stdout.splitlines() if line.startswith("{")][-1])


@pytest.mark.long
def test_the_manuals_jobs_train_evaluate_and_score(head, tmp_path):
    reviews = make_reviews(300, seed=1)
    write(make_reviews(600), tmp_path / "reviews.csv")
    write(reviews, tmp_path / "new/a.parquet")
    results = {}
    for line in get_documented_commands("clusters", "ray job submit"):
        result = submit_job(
            head, *line.replace("/shared", str(tmp_path)).split(" -- python ")[1].split()
        )
        assert result.returncode == 0, result.stdout
        results[parse_summary(result)["command"]] = parse_summary(result)
    expected = {"status": "succeeded", "rows": 300, "unknown_words_flagged": False}
    assert results["score"].items() >= expected.items()
    accuracy = (pd.read_parquet(tmp_path / "scores").predicted_label == reviews.label).mean()
    assert accuracy == results["evaluate"]["accuracy"] > 0.95


@pytest.mark.parametrize("script", ["tune", "score"])
def test_output_that_ray_would_delete_is_refused(head, model_path, tmp_path, script):
    inputs = [model_path] * (script == "score") + [write(make_reviews(9), tmp_path / "a.csv")]
    result = submit_job(head, f"jobs/{script}.py", *inputs, "--output", "results")
    assert result.returncode != 0
    assert "inside the job's uploaded working directory" in parse_summary(result)["error"]
