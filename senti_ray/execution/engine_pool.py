"""Engines in actors, one for each GPU. CPU tasks read, tokenise and write, and send only ids."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import ray

from senti_ray.engines.factory import Engine
from senti_ray.errors import UnusableGpuError
from senti_ray.execution.cluster import translate_worker_errors
from senti_ray.execution.executor import TASK_RETRIES
from senti_ray.model.predictor import Predictor

MAX_CONCURRENT_CALLS = 8  # on threads, so that one call's copies overlap another's kernel


class EngineActor:
    def __init__(self, model: Predictor) -> None:
        self._engine: Engine | UnusableGpuError
        try:
            self._engine = model.build_engine()
        except UnusableGpuError as error:  # raised here, it would only say that the actor died
            self._engine = error

    def get_error(self) -> UnusableGpuError | None:
        return self._engine if isinstance(self._engine, UnusableGpuError) else None

    def logits(self, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        if isinstance(self._engine, UnusableGpuError):
            raise self._engine
        return compute_logits_within_memory(
            self._engine, ids.copy(), offsets.copy()
        )  # Ray's are read-only


def compute_logits_within_memory(
    engine: Engine, ids: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    import torch

    try:
        return engine.logits(ids, offsets)
    except torch.OutOfMemoryError:
        if len(offsets) <= 2:
            raise
    halves = offsets[: len(offsets) // 2 + 1], offsets[len(offsets) // 2 :]
    return np.concatenate(
        [compute_logits_within_memory(engine, ids[h[0] : h[-1]], h - h[0]) for h in halves]
    )


@dataclass(frozen=True)
class EnginePool:
    actors: list[Any]

    def logits(self, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        with translate_worker_errors():
            return ray.get(random.choice(self.actors).logits.remote(ids, offsets)).copy()


@contextmanager
def start_engine_actors(model: Predictor, count: int, gpus_each: int = 1) -> Iterator[Predictor]:
    """Yield `model` with its engine in `count` actors. They reserve no CPU, so tasks can run."""
    options = {"max_restarts": TASK_RETRIES, "max_task_retries": TASK_RETRIES}
    actor = ray.remote(
        num_cpus=0, num_gpus=gpus_each, max_concurrency=MAX_CONCURRENT_CALLS, **options
    )(EngineActor)
    model_ref = ray.put(model)  # an actor that restarts needs this reference again
    actors = [actor.remote(model_ref) for _ in range(count)]
    try:
        with translate_worker_errors():
            errors = ray.get([handle.get_error.remote() for handle in actors])
        for error in filter(None, errors):
            raise error
        yield replace(model, engine_override=EnginePool(actors))
    finally:
        for handle in actors:
            ray.kill(handle)
