"""Trials as Ray's documentation writes them: a TorchTrainer each, under ASHA.

python -m benchmarks.peers.ray_tune REVIEWS JSON_LIST_OF_SETTINGS

Each worker prepares its own data and then runs senti-ray's loop, so only the scheduling differs.
Two changes keep it from hanging: a trial holds no CPU, and the dashboard is on, since Ray Train
needs it to free a stopped trial's workers. Keep Ray on loopback first, as the tests do.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import ray
import ray.train
import ray.tune
from ray.train.torch import TorchTrainer
from ray.tune.integration.ray_train import TuneReportCallback
from ray.tune.schedulers import ASHAScheduler

from senti_ray.execution.trainer import OneMachineConfig
from senti_ray.schema.options import InputOptions
from senti_ray.settings.loading import load_settings
from senti_ray.storage.location import Location
from senti_ray.training.checkpoint import keep_freed_memory, train_with_checkpoints
from senti_ray.training.data import TrainingData
from senti_ray.training.history import select_best_epoch
from senti_ray.training.inputs import TrainingInput
from senti_ray.training.preparing import prepare
from senti_ray.training.run_directory import RunDirectory


def train_on_worker(config):
    keep_freed_memory()
    run, settings = (
        RunDirectory(Location.from_uri(config["directory"])),
        load_settings(None, None, config["set"]),
    )
    source = TrainingInput.of({"training": config["source"]}, InputOptions())
    data = TrainingData(run.prepared, settings)
    prepare(source, source.sources, data)
    for history in train_with_checkpoints(data, run):
        best = select_best_epoch(history, settings.training.metric)
        ray.train.report({"accuracy": best.validation["accuracy"]})


def run_trial(config):
    directory = Path(config["directory"], ray.tune.get_context().get_trial_id())
    directory.mkdir()
    TorchTrainer(
        train_on_worker,
        train_loop_config=config | {"directory": directory},
        torch_config=OneMachineConfig("gloo", store_directory=str(directory)),
        run_config=ray.train.RunConfig(
            directory.name, str(directory), callbacks=[TuneReportCallback()]
        ),
    ).fit()


def main(source, trials):
    ray.init("local", include_dashboard=True)
    with tempfile.TemporaryDirectory() as directory:
        space = {
            "source": source,
            "directory": directory,
            "set": ray.tune.grid_search(json.loads(trials)),
        }
        results = ray.tune.Tuner(
            ray.tune.with_resources(run_trial, {"memory": 1}),
            param_space=space,
            tune_config=ray.tune.TuneConfig(
                scheduler=ASHAScheduler(metric="accuracy", mode="max", reduction_factor=3),
                max_concurrent_trials=os.cpu_count(),
            ),
            run_config=ray.tune.RunConfig(storage_path=directory),
        ).fit()
    assert not results.errors


if __name__ == "__main__":
    main(*sys.argv[1:])
