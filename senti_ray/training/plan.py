"""Batches and class weights, neither of which depends on the number of workers."""

import numpy as np

from senti_ray.networks.batches import split_into_batches
from senti_ray.settings.schema import TrainingSettings

LENGTH_JITTER = 0.05  # so that the batches differ in each epoch


def batch_size(settings: TrainingSettings, rows: int) -> int:
    return settings.batch_size or min(64, max(4, rows // 100))


def plan_epoch(
    rows: np.ndarray, lengths: np.ndarray, settings: TrainingSettings, epoch: int
) -> list[np.ndarray]:
    """Return shuffled batches of reviews of similar length, which hold each of `rows` once."""
    random = np.random.default_rng([settings.seed, epoch])
    lengths = lengths.clip(max=settings.max_length)
    jitter = random.uniform(1 - LENGTH_JITTER, 1 + LENGTH_JITTER, len(rows))
    order = rows[np.argsort(lengths[rows] * jitter)]
    batches = split_into_batches(
        order, lengths, batch_size(settings, len(rows)), settings.batch_tokens
    )
    return [batches[index] for index in random.permutation(len(batches))]


def compute_class_weights(
    classes: np.ndarray, labels: int, settings: TrainingSettings
) -> np.ndarray:
    """Return float32 weights [labels] whose mean over the rows is 1."""
    weights = np.bincount(classes, minlength=labels).clip(min=1) ** -settings.class_balance
    return (weights / weights[classes].mean()).astype(np.float32)
