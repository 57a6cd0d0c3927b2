"""`evaluate --against` a model in a real MLflow registry."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import senti_ray
from senti_ray.cli.app import app
from senti_ray.model.persistence import save
from senti_ray.model.threshold import Threshold
from senti_ray.storage.location import Location
from tests.reviews import make_reviews, write

pytestmark = pytest.mark.slow


def test_the_gate_compares_with_the_version_behind_an_alias(
    model, model_path, name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write(make_reviews(200, seed=5), tmp_path / "held-out.csv")
    save(Location.from_uri("candidate"), replace(model, threshold=Threshold(0, 1.1)))
    champion = f"models:/{name}@champion"

    def run_gate(candidate):
        arguments = [candidate, "held-out.csv", "--against", champion, "--report", "report.html"]
        result = CliRunner().invoke(app, ["evaluate", *arguments, "--json"])
        return result.exit_code, json.loads(result.stdout)["against"]

    senti_ray.register(model_path, name, alias="champion")
    exit_code, against = run_gate("candidate")
    assert (exit_code, against["model"], against["model_id"]) == (3, champion, model.id)
    assert "negative" in against["worse_labels"]
    assert champion in (tmp_path / "report.html").read_text()

    senti_ray.register("candidate", name, alias="champion")
    exit_code, against = run_gate(f"models:/{name}/1")
    assert (exit_code, against["better"]) == (0, True)
    assert against["model_id"] == senti_ray.load("candidate").id
