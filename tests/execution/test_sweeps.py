import json

import pandas as pd
import pytest
import ray
from mlflow import MlflowClient

import senti_ray
from senti_ray import InputError
from senti_ray.serving.loopback import find_free_port
from tests.execution.processes import command, started, wait_until
from tests.reviews import TINY, make_reviews, write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]
SETTINGS = TINY | {"training.epochs": 4, "training.patience": 4, "ngrams.order": 0}
RATES = {"training.learning_rate": {"grid": [1e30, 1e-6, 2e-6]}}  # one diverges, two learn nothing


@pytest.fixture
def source(tmp_path):
    return write(make_reviews(300, longest=4), tmp_path / "a.csv")


def test_a_sweep_continues_after_failed_and_stopped_trials(source, tmp_path):
    run, store = tmp_path / "run", f"sqlite:///{tmp_path}/mlflow.db"
    options = {
        "settings": SETTINGS,
        "space": RATES | {"text.min_count": [3]},
        "search": "grid",
        "asha": True,
    }
    with pytest.raises(InputError, match="No trial scores"):
        senti_ray.tune(source, run, **options, mlflow=store, min_speed=1e12)
    result = senti_ray.tune(source, run, **options, mlflow=store)
    table = pd.read_parquet(run / "trials.parquet").set_index("trial").sort_index()
    assert table.state[[0, 1, 3]].tolist() == ["finished", "failed", "stopped"]
    assert "diverged" in table.error[1]
    assert (result["best_trial"], result["trials"], table.epochs[3] < 4) == (0, 4, True)
    assert table.reviews_per_second[0] > 0
    trials = [json.loads(file.read_text())["trial"] for file in run.glob("trials/*/trial.json")]
    assert {trial["number"] for trial in trials if trial["replicates"]} == {0, 2, 3}
    assert set(result["tied_trials"]) <= {2, 3}
    assert len(list(run.glob("prepared/*"))) == 2
    checkpoints = list(run.glob("trials/0000[23]/checkpoint.pt"))  # of one shape, and both outdone
    assert len(checkpoints) == (table.reviews_per_second[3] > table.reviews_per_second[0])
    assert "Leaderboard" in (run / "sweep.html").read_text()
    assert len(list(run.glob("tune/*/*/events.out.tfevents*"))) == 4
    client = MlflowClient(store)
    logged = client.search_runs(client.get_experiment_by_name("run").experiment_id)
    assert max(entry.data.metrics.get("epoch", 0) for entry in logged) == len(logged) == 4
    assert sorted(entry.info.status for entry in logged) == ["FAILED", *["FINISHED"] * 3]
    tagged = [entry for entry in logged if "senti_ray_model_id" in entry.data.tags]
    assert [entry.info.run_name for entry in tagged] == ["trial-0"]

    assert not list(run.rglob("*.arrow"))
    assert senti_ray.tune(source, run, **options)["model_id"] == result["model_id"]
    again = senti_ray.train(source, tmp_path / "again", config=run / "best.yaml")
    assert again["model_id"] == result["model_id"]


@pytest.mark.long
def test_a_stopped_trial_of_two_workers_frees_them_while_mlflow_is_down(
    source, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    space, unreachable_uri = (
        {"training.learning_rate": [1e-6]},
        f"http://127.0.0.1:{find_free_port()}",
    )
    senti_ray.tune(
        source, tmp_path / "run", settings=SETTINGS, space=space, workers=2, mlflow=unreachable_uri
    )
    assert pd.read_parquet(tmp_path / "run/trials.parquet").state.tolist() == [
        "finished",
        "stopped",
    ]
    wait_until(lambda: ray.available_resources().get("CPU") == 2)
    with pytest.raises(InputError, match="cluster has 2"):
        senti_ray.tune(source, tmp_path / "more", workers=3)


@pytest.mark.long
def test_a_killed_sweep_keeps_its_finished_trials(head, source, tmp_path):
    run, space = tmp_path / "run", tmp_path / "space.yaml"
    space.write_text("network.filters: {grid: [8, 9, 10, 11]}")
    settings = [f"--set={key}={value}" for key, value in SETTINGS.items()]
    tune = command(
        "tune", source, "--output", run, "--space", space, "--address", head.address, *settings
    )

    def read_finished_trials():
        trials = (json.loads(file.read_text())["trial"] for file in run.glob("trials/*/trial.json"))
        return {
            trial["number"]: trial["history"] for trial in trials if trial["state"] == "finished"
        }

    with started(tune):
        before = wait_until(read_finished_trials)
    assert len(read_finished_trials()) < 5
    assert (
        senti_ray.tune(source, run, settings=SETTINGS, space=space)["trials"]
        == len(read_finished_trials())
        == 5
    )
    assert read_finished_trials().items() >= before.items()


def test_if_every_trial_fails_the_first_cause_is_given(source, tmp_path):
    with pytest.raises(InputError, match=r"Every trial failed.*diverged"):
        senti_ray.tune(
            source, tmp_path / "run", settings=SETTINGS | {"training.learning_rate": 1e30}, trials=1
        )
