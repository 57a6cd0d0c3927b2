"""One trial, as Ray Tune runs it: a step is an epoch."""

import math
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from ray import tune

from senti_ray.errors import InputError
from senti_ray.execution.cluster import Cluster
from senti_ray.readers.source import Source
from senti_ray.training.checkpoint import keep_freed_memory, train_with_checkpoints
from senti_ray.training.data import TrainingData
from senti_ray.training.history import Epoch, is_finished, select_best_epoch
from senti_ray.training.inputs import TrainingInput
from senti_ray.training.prepared import Role
from senti_ray.training.preparing import prepare
from senti_ray.training.run_directory import RunDirectory
from senti_ray.tuning.trials import Sweep, Trial

POLL_SECONDS = 0.25


@dataclass(frozen=True)
class SweepPlan:
    """What all trials share."""

    sweep: Sweep
    inputs: TrainingInput
    sources: dict[Role, Source]
    workers: int  # of each trial
    gpu: bool
    gpu_share: float  # of a trial with one worker
    embedded: bool

    def get_max_concurrency(self, cluster: Cluster) -> int:
        """Return the trials to run at once: one above capacity makes an autoscaler add a node."""
        resources_per_trial = self.gpu_share if self.gpu and self.workers == 1 else self.workers
        capacity = min(
            cluster.get_total_resources("GPU" if self.gpu else "CPU") / resources_per_trial,
            cluster.get_total_resources("CPU"),
        )
        return max(1, int(capacity) + cluster.has_autoscaler())


class TrialRunner(tune.Trainable):
    def setup(self, config: dict[str, Any], plan: SweepPlan) -> None:
        keep_freed_memory()
        self._plan, self._epochs = plan, self._iterate_results(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self._epochs.close()
        self._epochs = self._iterate_results(config)
        return True

    def step(self) -> dict[str, Any]:
        try:
            return next(self._epochs)
        except InputError as error:  # Tune would start a new process, and try it again
            return {"done": True, "failure": str(error), "epoch": 0, "merit": -math.inf}

    def cleanup(self) -> None:
        self._epochs.close()

    def _iterate_results(self, config: dict[str, Any]) -> Generator[dict[str, Any]]:
        plan, values = self._plan, dict(config)
        trial = Trial(values.pop("trial"), values)
        data, folder = plan.sweep.data(trial), plan.sweep.folder(trial)
        prepare(plan.inputs, plan.sources, data)
        for make in data.missing().values():
            make()
        if plan.workers == 1:
            histories = train_with_checkpoints(
                data, folder, torch.device("cuda" if plan.gpu else "cpu")
            )
        else:
            histories = _train_on_workers(plan, folder, data)
        metric = plan.sweep.metric
        for history in histories:
            last = history[-1]
            yield {
                "epoch": last.epoch,
                "merit": select_best_epoch(history, metric).merit(metric)[0],
                "training_loss": last.loss,
                **{name: last.validation[name] for name in ("loss", "accuracy", "macro_f1")},
                "done": is_finished(history, data.settings.training),
            }


def _train_on_workers(
    plan: SweepPlan, folder: RunDirectory, data: TrainingData
) -> Generator[list[Epoch]]:
    """Ray Train would outlive a trial that Tune stops, so its workers are asked to end."""
    from senti_ray.execution.trainer import fit_on_workers

    folder.stop_marker.delete()
    reported_epochs = 0
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(fit_on_workers, folder, data, plan.workers, plan.gpu, plan.embedded)
        try:
            while not future.done():
                history = folder.read_status().history
                if len(history) > reported_epochs and not is_finished(
                    history, data.settings.training
                ):
                    reported_epochs = len(history)
                    yield history
                time.sleep(POLL_SECONDS)
            future.result()
            yield folder.read_status().history
        finally:
            folder.stop_marker.write(b"")
