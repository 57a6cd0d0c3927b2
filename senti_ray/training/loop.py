"""The training loop. Every worker runs it, and all take the same steps and decisions."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from senti_ray.engines.factory import Engine, build_engine, gpu_engine, select_cpu_engine, softmax
from senti_ray.errors import InputError
from senti_ray.evaluation.calibration import fit_blend
from senti_ray.evaluation.metrics import MetricAccumulator
from senti_ray.settings.schema import NetworkSettings
from senti_ray.text.ngrams import NgramTerm
from senti_ray.training.data import TrainingData
from senti_ray.training.history import LOSS, Epoch, Status, is_finished, select_best_epoch
from senti_ray.training.learner import LocalBatch, TrainStep
from senti_ray.training.plan import compute_class_weights, plan_epoch
from senti_ray.training.worker_group import WorkerGroup

STATUS_SECONDS = 1.0
CHECKPOINT_SECONDS = 300.0  # between checkpoints within an epoch
CHECKPOINT_STEPS = 100  # between checks of whether a checkpoint is due
SHARPENING = 2  # multiplier on the pseudo-label logits in self-training (softmax temperature 0.5)
SCORING_BATCH_ROWS = 8192


class Trainer:
    def __init__(
        self,
        data: TrainingData,
        device: torch.device,
        report_status: Callable[[Status], None] | None = None,
    ) -> None:
        self.settings = data.settings
        self.workers = WorkerGroup.get_current()
        self.report_status = report_status if self.workers.rank == 0 else None
        self.labels = data.prepared.summary()["labels"]
        self.split = data.prepared.split(self.settings.training)
        self.term = data.term()
        self.learner = TrainStep(data, self.workers, device)
        self.history: list[Epoch] = []
        self.best_weights: dict[str, np.ndarray] = {}
        self.step, self.loss = 0, 0.0  # of the current epoch

    @property
    def best(self) -> Epoch:
        return select_best_epoch(self.history, self.settings.training.metric)

    def run(self) -> Iterator[Epoch | None]:
        """Train, and yield whenever a checkpoint is due: a finished epoch, or None within one."""
        while not is_finished(self.history, self.settings.training):
            start_time = time.monotonic()
            epoch_number = len(self.history) + 1
            yield from self._train_epoch(epoch_number)
            weights = self.learner.get_averaged_weights()
            if not all(np.isfinite(array).all() for array in weights.values()):
                raise InputError(
                    f"Training diverged in epoch {epoch_number}. Lower training.learning_rate."
                )
            factors, metrics = self._validate_weights(weights)
            epoch = Epoch(epoch_number, self.loss, factors, metrics, time.monotonic() - start_time)
            self.history.append(epoch)
            if self.best is epoch:
                self.best_weights = weights
            self.step, self.loss = 0, 0.0
            yield epoch

    def _train_epoch(self, epoch_number: int) -> Iterator[None]:
        reviews, rows, settings = self.split.reviews, self.split.training, self.settings.training
        targets, unlabelled = self.split.targets, self.split.unlabelled
        weights = compute_class_weights(reviews.classes[rows], len(self.labels), settings)
        if len(unlabelled) and epoch_number >= (settings.self_training or np.inf):
            rows = np.append(rows, unlabelled)
            targets = targets.taught(unlabelled, self._predict_pseudo_labels(unlabelled))
        batches = plan_epoch(rows, reviews.lengths, settings, epoch_number)
        learning_rate = settings.learning_rate * settings.learning_rate_decay ** (epoch_number - 1)
        loss = torch.zeros((), dtype=torch.float64, device=self.learner.device)
        status_time, checkpoint_time = 0.0, time.monotonic()
        for batch in batches[self.step :]:
            if self.report_status and time.monotonic() - status_time > STATUS_SECONDS:
                self.report_status(Status(self.history, self.step, len(batches)))
                status_time = time.monotonic()
            local_rows = batch[self.workers.local_rows]
            ids, offsets = reviews.take(local_rows, settings.max_length)
            local_batch = LocalBatch(ids, offsets, targets[local_rows] * weights, len(batch))
            loss += self.learner.step(local_batch, learning_rate)
            self.step += 1
            if self.step % CHECKPOINT_STEPS == 0 or self.step == len(batches):
                self.loss += self.workers.sum_values(loss.item()).item() / len(rows)
                loss.zero_()
                elapsed_seconds = self.workers.broadcast_values(time.monotonic() - checkpoint_time)
                if elapsed_seconds > CHECKPOINT_SECONDS and self.step < len(batches):
                    yield None
                    checkpoint_time = time.monotonic()

    def _compute_logits(self, weights: dict[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
        """Return [terms, rows, labels]: the network's logits, then any n-gram term's."""
        on_gpu = self.learner.device.type == "cuda"
        scorers = build_scorers(self.settings.network, weights, self.term, on_gpu)
        logits = np.zeros((len(scorers), len(rows), len(self.labels)))
        local_indices = np.arange(len(rows))[self.workers.local_rows]
        for start in range(0, len(local_indices), SCORING_BATCH_ROWS):
            indices = local_indices[start : start + SCORING_BATCH_ROWS]
            ids, offsets = self.split.reviews.take(rows[indices])
            logits[:, indices] = [scorer.logits(ids, offsets) for scorer in scorers]
        return self.workers.sum_values(logits)

    def _predict_pseudo_labels(self, rows: np.ndarray) -> np.ndarray:
        factors = [SHARPENING * factor for factor in self.best.factors]
        return blend_logits(self._compute_logits(self.best_weights, rows), factors)

    def _validate_weights(
        self, weights: dict[str, np.ndarray]
    ) -> tuple[list[float], dict[str, Any]]:
        """Return the fitted factor of each term's logits, and the validation metrics."""
        rows = self.split.validation
        logits = self._compute_logits(weights, rows)
        classes = self.split.reviews.classes[rows]
        factors, loss = fit_blend(list(logits), self.split.targets[rows])
        # The optimizer's result can differ between processors, and all workers must agree.
        *factors, loss = self.workers.broadcast_values([*factors, loss]).tolist()
        metrics = MetricAccumulator.from_predictions(
            blend_logits(logits, factors), classes
        ).compute_metrics(self.labels)
        network_accuracy = float(np.mean(logits[0].argmax(axis=1) == classes))
        return factors, {**metrics, LOSS: loss, "network_accuracy": network_accuracy}


def build_scorers(
    network_settings: NetworkSettings,
    weights: dict[str, np.ndarray],
    term: NgramTerm | None,
    on_gpu: bool = False,
) -> list[Engine]:
    """Return the engine that will score with `weights`, then the n-gram term if there is one."""
    engine = gpu_engine(network_settings) if on_gpu else select_cpu_engine(network_settings)
    return [build_engine(engine, network_settings, weights), *filter(None, [term])]


def blend_logits(logits: np.ndarray, factors: list[float]) -> np.ndarray:
    """Return the probabilities of the weighted sum of `logits` [terms, rows, labels]."""
    return softmax(np.tensordot(factors, logits, 1), 1)
