"""The training loop on Ray Train's workers."""

import logging
import os
import signal
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray
import ray.train
import torch
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from senti_ray.errors import InputError
from senti_ray.execution.cluster import Cluster, environment, translate_worker_errors
from senti_ray.execution.ray_private import is_startup_timeout
from senti_ray.progress import SILENT, Progress
from senti_ray.training.checkpoint import keep_freed_memory, train_with_checkpoints
from senti_ray.training.data import TrainingData
from senti_ray.training.run_directory import RunDirectory
from senti_ray.training.worker_group import WorkerGroup

MAX_RESTARTS = 3
STORAGE_DIRECTORY = "ray-train"
POLLING = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25"}  # a report waits for a poll; 2 s by default


def fit_on_workers(
    run: RunDirectory,
    data: TrainingData,
    workers: int,
    gpu: bool,
    embedded: bool,
    progress: Progress = SILENT,
) -> None:
    """Train from the checkpoint of `run`, if it has one. Restarted workers also resume there."""
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    failed_starts = 0
    with environment(POLLING), translate_worker_errors(ray.train.TrainingFailedError):
        while True:
            try:
                input_error = _run_trainer(run, data, workers, gpu, embedded)
                break
            except ray.train.ControllerError as error:
                failed_starts += not is_startup_timeout(error)
                if failed_starts > MAX_RESTARTS:
                    raise
            workers = _select_retry_worker_count(Cluster(embedded, progress), workers, gpu)
    (run.location / STORAGE_DIRECTORY).delete()
    if input_error:
        raise input_error


def _select_retry_worker_count(cluster: Cluster, workers: int, gpu: bool) -> int:
    """Return fewer workers if a lost node will not be replaced. The steps stay the same."""
    resource = "GPU" if gpu else "CPU"
    total_count = cluster.get_total_resources(resource)
    if 0 < total_count < workers and not cluster.has_autoscaler():
        cluster.progress.note(f"Going on with {total_count} {resource} worker(s).")
        return total_count
    cluster.progress.note(
        f"The workers have not started. They need {workers} {resource}(s), and the cluster has "
        f"{total_count}, with {cluster.get_available_resources(resource)} free. Trying again."
    )
    return workers


def _run_trainer(
    run: RunDirectory, data: TrainingData, workers: int, gpu: bool, embedded: bool
) -> InputError | None:
    # By default, Ray Train tries for ever, and in silence, to start workers that cannot be had.
    failures = ray.train.FailureConfig(max_failures=MAX_RESTARTS, controller_failure_limit=0)
    backend = "nccl" if gpu else "gloo"
    with tempfile.TemporaryDirectory() as scratch:
        torch_config = (
            OneMachineConfig(backend, store_directory=scratch)
            if embedded
            else SeveralHostsConfig(backend)
        )
        trainer = TorchTrainer(
            _train_on_worker,
            train_loop_config={"run": run, "data": data},
            torch_config=torch_config,
            scaling_config=ray.train.ScalingConfig(num_workers=workers, use_gpu=gpu),
            run_config=ray.train.RunConfig(
                name=STORAGE_DIRECTORY,
                storage_path=run.location.path,
                storage_filesystem=run.location.filesystem,
                failure_config=failures,
            ),
        )
        with _restore_interrupt_handler():
            return trainer.fit().return_value


@contextmanager
def _restore_interrupt_handler() -> Iterator[None]:
    """Ray Train leaves its SIGINT handler installed, so a later Ctrl-C would start a new Ray."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)


def _train_on_worker(config: dict[str, Any]) -> InputError | None:
    """Return an InputError instead of raising it, which would make Ray Train restart workers."""
    keep_freed_memory()
    run: RunDirectory = config["run"]

    try:
        for *_, epoch in train_with_checkpoints(config["data"], run, get_device()):
            accuracy = epoch.validation["accuracy"]
            ray.train.report({"epoch": epoch.epoch, "loss": epoch.loss, "accuracy": accuracy})
            if WorkerGroup.get_current().broadcast_values(run.stop_marker.exists()):
                break
    except InputError as error:
        return error
    return None


@dataclass
class SeveralHostsConfig(TorchConfig):
    """Gloo would listen wherever the host's name leads, which on Debian is 127.0.1.1."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SeveralHostsBackend


class _SeveralHostsBackend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        worker_group.execute(_bind_gloo_to_node_interface)
        super().on_start(worker_group, backend_config)


def _bind_gloo_to_node_interface() -> None:
    node_address = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if node_address in (entry.address for entry in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)


@dataclass
class OneMachineConfig(TorchConfig):
    """Rendezvous through a file, since PyTorch's TCP store listens on every interface."""

    store_directory: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _OneMachineBackend


class _OneMachineBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: OneMachineConfig) -> None:
        store_uri = Path(backend_config.store_directory, uuid.uuid4().hex).as_uri()
        size, backend = len(worker_group), backend_config.backend
        joined = [
            worker_group.execute_single_async(
                rank, _join_process_group, backend, store_uri, rank, size
            )
            for rank in range(size)
        ]
        ray.get(joined)


def _join_process_group(backend: str, store_uri: str, rank: int, size: int) -> None:
    torch.distributed.init_process_group(backend, store_uri, rank=rank, world_size=size)
