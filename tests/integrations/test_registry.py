import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from typer.testing import CliRunner

import senti_ray
from senti_ray import InputError, RetryableError
from senti_ray.cli.app import app
from senti_ray.model import persistence
from senti_ray.progress import Progress
from senti_ray.storage.location import Location
from senti_ray.workflows.setup import RunContext
from tests.manual import get_documented_commands
from tests.reviews import make_reviews, write

pytestmark = pytest.mark.slow
ONE_EPOCH = {"training.epochs": 1, "ngrams.order": 0, "ngrams.baselines": False}


def test_the_manual_promotes_and_rolls_back(model_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model_path, "runs/first")
    write(make_reviews(100, seed=1), tmp_path / "reviews.csv")
    write(make_reviews(100, seed=2), tmp_path / "held-out.csv")
    stdout = ""
    for line in get_documented_commands("promotion", "senti-ray"):
        result = CliRunner().invoke(app, shlex.split(line)[1:])
        assert result.exit_code == 0, result.output
        stdout += result.stdout
    assert "To roll back: senti-ray register models:/reviews/1 reviews --alias champion" in stdout
    first, second = (senti_ray.load(f"runs/{run}").id for run in ("first", "next"))
    assert set(pd.read_parquet("champion-scores").model_id) == {second}
    assert senti_ray.load("models:/reviews@champion").id == first
    assert senti_ray.load("models:/reviews/latest").id == second
    with pytest.raises(InputError, match="trained on the text"):
        senti_ray.evaluate("models:/reviews/2", write(make_reviews(1, seed=1), tmp_path / "a.csv"))
    page = (Path(__file__).parents[2] / "docs/promotion.md").read_text()
    exec(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[0])


def test_a_version_holds_only_the_files_of_the_model(
    model, model_path, name, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(model_path, tmp_path / "model"))
    for unrelated_file in "reviews.csv", "pyproject.toml", "uv.lock":
        Path(unrelated_file).touch()
    result = senti_ray.register(".", name)
    assert (result["model_id"], result["version"], result["new"]) == (model.id, 1, True)
    assert senti_ray.register(model, name) == result | {"new": False}

    directory = mlflow.artifacts.download_artifacts(result["uri"], dst_path=tmp_path / "saved")
    suffixes = {file.suffix for file in Path(directory).rglob("*")}
    assert suffixes == {"", ".json", ".safetensors", ".txt", ".yaml"}
    assert mlflow.pyfunc.load_model(directory).predict(["great"]).predicted_label[0] == "positive"


def test_a_deleted_experiment_is_replaced_and_stays_deleted(model, trained, name):
    client = mlflow.MlflowClient()
    client.delete_experiment(client.create_experiment(name))
    for new_model in model, trained:
        assert senti_ray.load(senti_ray.register(new_model, name)["uri"]).predict(["great"])
    assert client.get_experiment_by_name(name).lifecycle_stage == "deleted"
    replacement = client.get_experiment_by_name(f"{name}-2")
    assert len(client.search_runs([replacement.experiment_id])) == 2


def test_a_copied_version_loads(model, name):
    uri = senti_ray.register(model, name)["uri"]
    mlflow.MlflowClient().copy_model_version(uri, f"{name}-production")
    assert senti_ray.load(f"models:/{name}-production/1").id == model.id


@pytest.mark.parametrize("command", ["train", "distill"])
def test_a_resumed_run_keeps_its_version_and_needs_no_server(
    command, model, trained, name, tmp_path, monkeypatch, start_outage
):
    senti_ray.register(model, name, alias="champion")
    alias, source = f"models:/{name}@champion", write(make_reviews(250), tmp_path / "a.csv")
    teacher, budget = ([alias], {"budget": 300}) if command == "distill" else ([], {})

    def run():
        options = {"from_model": alias, "settings": ONE_EPOCH, **budget}
        return getattr(senti_ray, command)(*teacher, source, tmp_path / "run", **options)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(RunContext, "finish", lambda *_: 1 / 0)
        run()
    senti_ray.register(trained, name, alias="champion")
    shutil.rmtree(tmp_path / "cache")
    result = run()
    settings = senti_ray.load(tmp_path / "run").training["settings"]
    assert settings["training"]["start"] == f"models:/{name}/1"
    assert not teacher or result["teacher"]["id"] == model.id
    start_outage()
    assert run() == result


class FailBeforeCommit(Progress):
    def advance(self, stage, done, total):
        if done == total:
            raise ZeroDivisionError


@pytest.mark.parametrize("output", ["out", "out.parquet"])
def test_scoring_keeps_its_version_until_it_has_finished(output, model, trained, name, tmp_path):
    senti_ray.register(model, name, alias="champion")
    source = write(make_reviews(20), tmp_path / "a.csv")
    score = partial(senti_ray.score, f"models:/{name}@champion", source, tmp_path / output)
    with pytest.raises(ZeroDivisionError):
        score(progress=FailBeforeCommit())
    senti_ray.register(trained, name, alias="champion")
    assert score()["model_id"] == model.id
    with pytest.raises(InputError, match=r"overwrite|on_model_change"):
        score()
    assert score(overwrite=True)["model_id"] == senti_ray.load(trained).id


def test_a_corrupt_cache_entry_is_downloaded_again_and_a_corrupt_version_is_rejected(
    model, name, tmp_path
):
    uri = senti_ray.register(model, name)["uri"]
    (senti_ray.load(uri).folder / persistence.WEIGHTS).write(b"truncated")
    assert senti_ray.load(uri).predict(["great"]) == ["positive"]

    shutil.rmtree(tmp_path / "cache")
    (Location.from_uri(tmp_path) / persistence.WEIGHTS).write(b"truncated")
    client = mlflow.MlflowClient()
    run = client.get_model_version(name, "1").run_id
    client.log_artifact(run, tmp_path / persistence.WEIGHTS, "model/data/model")
    with pytest.raises(InputError, match=f"{uri} is (damaged|corrupt)"):
        senti_ray.load(uri)


def test_input_errors_are_distinguished_from_outages(
    model, name, tmp_path, monkeypatch, start_outage
):
    client = mlflow.MlflowClient()
    client.create_registered_model(name)
    client.create_model_version(name, "s3://bucket/other")
    for uri, message in [
        (f"models:/{name}", "must look like"),
        (f"models:/{name}@champion", "alias champion not found"),
        (f"models:/{name}/1", "not stored by"),
        ("models:/nothing/1", "not found"),
    ]:
        with pytest.raises(InputError, match=message):
            senti_ray.load(uri)
    for invalid_name, alias in ("a/b", None), (name, "latest"), (name, "a b"):
        with pytest.raises(InputError, match="must be"):
            senti_ray.register(model, invalid_name, alias=alias)
    assert len(client.search_model_versions(f"name = '{name}'")) == 1

    start_outage()
    with pytest.raises(RetryableError, match="unavailable") as outage:
        senti_ray.register(model, name)
    assert "secret" not in str(outage.value)
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    with pytest.raises(InputError, match="Set MLFLOW_TRACKING_URI"):
        senti_ray.load(f"models:/{name}/1")
