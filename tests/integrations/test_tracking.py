import os

import pytest
from mlflow import MlflowClient

import senti_ray
from senti_ray.integrations import run_logger
from senti_ray.progress import Progress
from senti_ray.settings.schema import Settings
from senti_ray.storage.location import Location
from senti_ray.training.run_directory import RunDirectory
from senti_ray.training.tracking import TrackedRun, open_tracker
from tests.execution.processes import wait_until
from tests.reviews import TINY, make_reviews, write

pytestmark = pytest.mark.slow
SETTINGS = TINY | {"ngrams.order": 0, "ngrams.baselines": False, "training.patience": 3}


class NoteRecorder(Progress, list):
    note = list.append


def get_runs(server, name):
    client = MlflowClient(server.url)
    experiment = client.get_experiment_by_name(name)
    return client.search_runs([experiment.experiment_id]) if experiment else []


def test_a_run_survives_an_outage_and_a_rerun_sends_it_once(
    server, name, tmp_path, monkeypatch, start_outage
):
    source, notes = write(make_reviews(100), tmp_path / "a.csv"), NoteRecorder()

    def train(uri):
        return senti_ray.train(
            source, tmp_path / name, settings=SETTINGS, mlflow=uri, progress=notes
        )

    start_outage()
    result = train(os.environ["MLFLOW_TRACKING_URI"])
    assert sum("unavailable" in note for note in notes) == 1
    assert "run the same command" in notes[-1]
    assert "secret" not in str(notes)

    assert train(server.url) == train(server.url) == result
    [run] = get_runs(server, name)
    assert (run.info.status, run.data.params["network.filters"]) == ("FINISHED", "16")
    assert run.data.tags["senti_ray_model_id"] == result["model_id"]
    assert run.data.metrics["model_accuracy"] == result["validation"]["accuracy"]
    losses = MlflowClient(server.url).get_metric_history(run.info.run_id, "training_loss")
    assert [loss.value for loss in losses] == [epoch["loss"] for epoch in result["history"]]


def test_an_unresponsive_server_does_not_block_training(server, name, tmp_path, monkeypatch):
    monkeypatch.setattr(run_logger, "CLOSE_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "86400")
    source, notes = write(make_reviews(100), tmp_path / "a.csv"), NoteRecorder()
    with server.suspend():
        senti_ray.train(
            source, tmp_path / name, settings=SETTINGS, mlflow=server.url, progress=notes
        )
    assert "run the same command" in notes[-1]
    wait_until(lambda: [run.info.status for run in get_runs(server, name)] == ["FINISHED"])


def test_the_log_catches_up_and_an_unfinished_run_ends_as_failed(
    server, name, tmp_path, monkeypatch
):
    monkeypatch.setattr(run_logger, "RETRY_INTERVAL_SECONDS", 0.1)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    run, notes = RunDirectory(Location.from_uri(tmp_path / name)), NoteRecorder()
    with open_tracker(server.url, run, {}, notes) as tracker:
        with server.suspend():
            tracker.log(TrackedRun.from_run(run, Settings(), []))
            wait_until(lambda: notes)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "60")
        wait_until(lambda: get_runs(server, name))
    assert [run.info.status for run in get_runs(server, name)] == ["FAILED"]


def test_a_student_logs_its_agreement(server, model, name, tmp_path):
    source = write(make_reviews(250), tmp_path / "a.csv")
    options = {"budget": 300, "settings": SETTINGS, "mlflow": server.url}
    result = senti_ray.distill(model, source, tmp_path / name, **options)
    [run] = get_runs(server, name)
    assert run.data.metrics["teacher_agreement"] == result["teacher"]["agreement"]
