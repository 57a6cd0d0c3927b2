"""Scoring validation rows from a trial's checkpoint, on the driver. This imports PyTorch."""

import time

import numpy as np

from senti_ray.engines.factory import Engine
from senti_ray.storage.location import Location
from senti_ray.training.checkpoint import limit_to_one_thread, read_best
from senti_ray.training.data import TrainingData
from senti_ray.training.history import select_best_epoch
from senti_ray.training.loop import blend_logits, build_scorers
from senti_ray.tuning.jackknife import MAX_ROWS, compute_replicates

TIMED_TOKENS, TIMING_REPEATS = 100_000, 5


def measure_speed(data: TrainingData, checkpoint: Location) -> float:
    """Return reviews per second on one core of this machine, starting from token ids."""
    split = data.prepared.split(data.settings.training)
    engines = _load_checkpoint(data, checkpoint)[0]
    rows = split.reviews.sample(split.validation, TIMED_TOKENS, 0)
    batch = split.reviews.take(rows)
    durations = []
    with limit_to_one_thread():
        for _ in range(TIMING_REPEATS):
            start_time = time.thread_time()
            for engine in engines:
                engine.logits(*batch)
            durations.append(time.thread_time() - start_time)
    return len(rows) / min(durations)


def measure_replicates(data: TrainingData, checkpoint: Location) -> list[float]:
    """Return the trial's jackknife replicates, on the same rows for every trial."""
    split = data.prepared.split(data.settings.training)
    engines, factors = _load_checkpoint(data, checkpoint)
    rows = np.random.default_rng(0).permutation(split.validation)[:MAX_ROWS]
    batch = split.reviews.take(rows)
    logits = np.array([engine.logits(*batch) for engine in engines])
    return compute_replicates(
        blend_logits(logits, factors),
        split.targets[rows],
        split.reviews.table["group"].to_numpy()[rows],
        data.prepared.summary()["labels"],
        data.settings.training.metric,
        len(split.validation),
    )


def _load_checkpoint(data: TrainingData, checkpoint: Location) -> tuple[list[Engine], list[float]]:
    """Return the engines of the best epoch, and the factors on their logits."""
    history, weights = read_best(checkpoint)
    factors = select_best_epoch(history, data.settings.training.metric).factors
    return build_scorers(data.settings.network, weights, data.term()), factors
