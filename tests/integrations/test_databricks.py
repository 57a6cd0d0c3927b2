import mlflow
import pytest

import senti_ray
from senti_ray import InputError
from senti_ray.integrations.experiments import get_or_create_experiment
from senti_ray.integrations.mlflow_client import open_client
from senti_ray.model.loading import load_trained
from tests.integrations.databricks_mock import USER_NAME, Workspace
from tests.integrations.http_stub import serve_http
from tests.reviews import TINY, make_reviews, write

pytestmark = pytest.mark.slow
NAME = "main.sentiment.reviews"


@pytest.fixture
def workspace(server, monkeypatch):
    workspace = Workspace(server.url)
    # MLflow caches its client of the Databricks SDK, whose host would be an earlier test's.
    mlflow.utils.rest_utils.get_workspace_client.cache_clear()
    with serve_http(workspace.handle_request) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
        monkeypatch.setenv("DATABRICKS_HOST", url)
        monkeypatch.setenv("DATABRICKS_AUTH_TYPE", "pat")
        monkeypatch.setenv("DATABRICKS_TOKEN", "test")
        yield workspace


def test_promotion_and_rollback_in_unity_catalog(workspace, model, trained):
    first = senti_ray.register(model, NAME, alias="Champion")
    workspace.can_create_models = False
    second = senti_ray.register(trained, NAME, alias="Champion")
    assert (second["uri"], second["previous"]) == (f"models:/{NAME}/2", 1)
    assert load_trained(f"models:/{NAME}@champion", model.id).id == model.id
    assert senti_ray.load(f"models:/{NAME}@champion").id == second["model_id"]

    rollback = senti_ray.register(first["uri"], NAME.upper(), alias="champion")
    assert (rollback["version"], rollback["new"], rollback["previous"]) == (1, False, 2)
    assert senti_ray.load(f"models:/{NAME}/latest").id == second["model_id"]

    pyfunc_model = mlflow.pyfunc.load_model(f"models:/{NAME}@champion")
    assert pyfunc_model.metadata.get_input_schema().input_names() == ["text"]
    assert pyfunc_model.predict(["great"]).predicted_label.tolist() == ["positive"]


def test_a_version_whose_upload_was_interrupted_is_ignored(workspace, model):
    senti_ray.register(model, NAME)
    [version] = workspace.versions[NAME]
    version["status"] = "PENDING_REGISTRATION"
    workspace.versions[NAME].append(version | {"version": "2"})
    with pytest.raises(InputError, match="has no versions"):
        senti_ray.load(f"models:/{NAME}/latest")
    assert senti_ray.register(model, NAME)["version"] == 3
    assert not senti_ray.register(model, NAME)["new"]  # version 3 is on the second page


def test_a_name_needs_three_levels_and_a_new_model_needs_the_privilege(workspace, model):
    with pytest.raises(InputError, match=r"CATALOG\.SCHEMA\.MODEL.*'reviews'"):
        senti_ray.register(model, "reviews")
    workspace.can_create_models = False
    with pytest.raises(InputError, match="CREATE MODEL"):
        senti_ray.register(model, NAME)


def test_a_run_is_logged_in_the_users_home_directory(workspace, server, name, tmp_path):
    source = write(make_reviews(100), tmp_path / "a.csv")
    settings = TINY | {"training.epochs": 1, "ngrams.order": 0, "ngrams.baselines": False}
    result = senti_ray.train(source, tmp_path / name, settings=settings, mlflow="databricks")
    client = mlflow.MlflowClient(server.url)
    experiment = client.get_experiment_by_name(f"/Users/{USER_NAME}/senti-ray-{name}")
    [run] = client.search_runs([experiment.experiment_id])
    assert run.data.tags["senti_ray_model_id"] == result["model_id"]


def test_the_environment_selects_the_experiment(workspace, name, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", f"/Workspace/Shared/{name}")
    with open_client(None) as client:
        experiment_id = get_or_create_experiment(client, "unused")
        assert get_or_create_experiment(client, "unused") == experiment_id
        assert client.get_experiment(experiment_id).name == f"/Shared/{name}"
