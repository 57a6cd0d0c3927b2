"""Training checkpoints, from which any number of workers can resume."""

import ctypes
import io
import json
import platform
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from senti_ray.storage.location import Location
from senti_ray.training.data import TrainingData
from senti_ray.training.history import Epoch, Status, is_finished
from senti_ray.training.loop import Trainer
from senti_ray.training.run_directory import RunDirectory

CPU = torch.device("cpu")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # mallopt parameters, from glibc's malloc.h


def train_with_checkpoints(
    data: TrainingData, run: RunDirectory, device: torch.device = CPU
) -> Generator[list[Epoch]]:
    """Train or resume `run`, and yield the history after each checkpointed epoch, at least once."""
    with limit_to_one_thread():
        loop = Trainer(data, device, run.write_status)
        if run.checkpoint.exists():
            restore(loop, run.checkpoint.read())
        loop.workers.wait_for_all()  # all must read it before rank 0 writes it
        finished = is_finished(loop.history, loop.settings.training)
        for epoch in loop.history[-1:] if finished else loop.run():
            if loop.workers.rank == 0:
                run.checkpoint.write(snapshot(loop))
                run.write_status(Status(loop.history))
            if epoch:
                yield loop.history


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit PyTorch and BLAS to one thread: steps are small, and results stay reproducible."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # fading gradients otherwise slow a CPU's LSTM severalfold
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def keep_freed_memory() -> None:
    """Stop glibc from returning freed buffers to the system. Call it only in a worker process.

    Page faults on those buffers would otherwise take a sixth of each step.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 1 << 30)


def snapshot(loop: Trainer) -> bytes:
    state = {
        "learner": loop.learner.state(),
        "epoch": (loop.step, loop.loss),
        "history": json.dumps(loop.history, default=asdict),
        "best": {name: torch.from_numpy(array) for name, array in loop.best_weights.items()},
    }
    torch.save(state, buffer := io.BytesIO())
    return buffer.getvalue()


def restore(loop: Trainer, content: bytes) -> None:
    state = _load_state(content)
    loop.learner.restore(state["learner"])
    loop.step, loop.loss = state["epoch"]
    loop.history, loop.best_weights = _parse_history(state)


def read_best(checkpoint: Location) -> tuple[list[Epoch], dict[str, np.ndarray]]:
    """Return the history in `checkpoint`, and the weights of its best epoch."""
    return _parse_history(_load_state(checkpoint.read()))


def _load_state(content: bytes) -> dict[str, Any]:
    return torch.load(io.BytesIO(content), "cpu", weights_only=True)


def _parse_history(state: dict[str, Any]) -> tuple[list[Epoch], dict[str, np.ndarray]]:
    history = [Epoch(**epoch) for epoch in json.loads(state["history"])]
    return history, {name: tensor.numpy() for name, tensor in state["best"].items()}
