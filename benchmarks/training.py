"""The time and memory of `train` and `tune`."""

import json
import os
import shutil
import tempfile
import time
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd

import senti_ray
from benchmarks.corpora import tokenize_finished_run, write_split
from benchmarks.measurement import print_result, time_call, time_module
from benchmarks.peers.torch_training import train_plain_epochs
from senti_ray.execution.cluster import connect
from senti_ray.execution.trainer import fit_on_workers
from senti_ray.progress import Progress
from senti_ray.settings.loading import with_values
from senti_ray.storage.location import Location
from senti_ray.training.data import TrainingData
from senti_ray.training.run_directory import RunDirectory

SWEEP_SETTINGS = {
    "training.epochs": 4,
    "training.patience": 4,
    "training.batch_size": 128,
    "vectors.source": "learned",
    "ngrams.order": 0,
    "ngrams.baselines": False,
}
SWEEP_GRID = {
    "network.hidden_size": [32, 64, 128],
    "training.learning_rate": [0.001, 0.003, 0.01],
    "training.word_dropout": [0.05, 0.2],
    "training.embedding_dropout": [0.2, 0.5],
}


def print_time_to_accuracy(name, epochs, target_accuracy):
    """`epochs` yields (seconds, accuracy), and is read until one reaches `target_accuracy`."""
    totals = accumulate(epochs, lambda total, epoch: (total[0] + epoch[0], epoch[1]))
    for epoch_count, (seconds, accuracy) in enumerate(totals, 1):
        if accuracy >= target_accuracy:
            print_result(name, accuracy=accuracy, epochs=epoch_count, seconds=seconds)
            return
    print_result(f"{name}, not reached", accuracy=accuracy, seconds=seconds)


def measure_time_to_accuracy(run: Path, accuracy: float = 0.9, epochs: int = 3):
    """Time the network alone to a validation accuracy, beside a plain PyTorch loop.

    RUN is a finished run from scratch. Both sides use its corpus, word vectors, settings and
    batches, and all of this machine's cores.
    """
    data = tokenize_finished_run(run)
    print_time_to_accuracy("plain PyTorch", train_plain_epochs(data), accuracy)
    data = TrainingData(data.prepared, with_values(data.settings, {"training.epochs": epochs}))
    with connect(None):
        for worker_count in (os.cpu_count(), 1):
            with tempfile.TemporaryDirectory() as directory:
                new_run = RunDirectory(Location.from_uri(directory))
                seconds = time_call(fit_on_workers, new_run, data, worker_count, False, True)
                history = new_run.read_status().history
            results = [(epoch.seconds, epoch.validation["network_accuracy"]) for epoch in history]
            name = f"senti-ray, {worker_count} worker(s)"
            print_time_to_accuracy(name, results, accuracy)
            print_result(name, overhead_seconds=seconds - sum(epoch.seconds for epoch in history))


def splice_reviews(reviews, row_count):
    """Return about `row_count` distinct rows, each the halves of two reviews with one label."""
    generator = np.random.default_rng(0)
    rows = []
    for label, texts in reviews.groupby("label").text:
        pairs = generator.choice(texts.to_numpy(), (row_count * len(texts) // len(reviews), 2))
        for first, second in pairs:
            rows.append((first[: len(first) // 2] + second[len(second) // 2 :], label))
    return pd.DataFrame(rows, columns=["text", "label"]).sample(frac=1, random_state=0)


def measure_training_scale(reviews: Path, rows: int = 10_000):
    """Measure one epoch on two workers, on `--rows` rows and on ten times as many."""
    for row_count in rows, 10 * rows:
        with tempfile.TemporaryDirectory() as directory:
            source = Path(directory, "a.parquet")
            splice_reviews(pd.read_parquet(reviews), row_count).to_parquet(source)
            options = "--output", Path(directory, "run"), "--set=training.epochs=1", "--workers=2"
            usage = time_module("senti_ray", "train", source, *options, watch="ray::RayTrainW")
        print_result("train", rows=row_count, **usage._asdict())


class TrialClock(Progress):
    """Records the seconds from its creation to the end of each trial."""

    def __init__(self):
        self.start_time = time.perf_counter()
        self.end_seconds = {}

    def table(self, rows):
        for row in rows:
            if row["state"] != "running":
                self.end_seconds.setdefault(row["trial"], time.perf_counter() - self.start_time)


def time_sweep(source, run, **options):
    """Return the seconds of a new sweep, and its trials with the column `end_seconds`."""
    shutil.rmtree(run, ignore_errors=True)
    clock = TrialClock()
    options |= {"space": SWEEP_GRID, "settings": SWEEP_SETTINGS, "metric": "accuracy"}
    senti_ray.tune(source, run, progress=clock, **options)
    seconds = time.perf_counter() - clock.start_time
    trials = pd.read_parquet(run / "trials.parquet").sort_values("trial")
    return seconds, trials.assign(end_seconds=trials.trial.map(clock.end_seconds))


def measure_sweeps(data: Path, runs: Path, sentences: int = 10**6):
    """Time `tune` beside a TorchTrainer for each trial, and beside a grid.

    DATA is as for `accuracy`. The phrases are split by sentence, and `--sentences` limits them.
    """
    runs = runs.resolve()
    runs.mkdir(exist_ok=True)
    training, test, _ = write_split("sentences", data, runs)
    frame = pd.read_parquet(training)
    frame = frame[frame.SentenceId.isin(frame.SentenceId.unique()[:sentences])]
    source = runs / "sweep.parquet"
    frame.to_parquet(source)

    seconds, trials = time_sweep(source, runs / "sweep", trials=16)
    print_result("16 trials", phrases=len(frame), seconds=seconds, epochs=trials.epochs.sum())
    settings = [SWEEP_SETTINGS | row for row in trials[list(SWEEP_GRID)].to_dict("records")]
    peer_seconds = time_module("benchmarks.peers.ray_tune", source, json.dumps(settings)).seconds
    print_result("a TorchTrainer each", seconds=peer_seconds, speedup=peer_seconds / seconds)

    grid_seconds, grid = time_sweep(source, runs / "grid", search="grid")
    best_accuracy = grid.accuracy.max()
    print_result("grid", seconds=grid_seconds, best=best_accuracy, first=grid.accuracy.iloc[0])
    seconds = trials[trials.accuracy >= best_accuracy - 0.003].end_seconds.min()
    print_result("within 0.3 points of it", seconds=seconds, speedup=grid_seconds / seconds)

    shutil.rmtree(runs / "first", ignore_errors=True)
    first_settings = SWEEP_SETTINGS | {"training.metric": "accuracy"}
    senti_ray.train(source, runs / "first", settings=first_settings)
    for name in "first", "sweep":
        accuracy = senti_ray.evaluate(runs / name, test)["accuracy"]
        print_result(f"{name}, on unseen sentences", accuracy=accuracy)
