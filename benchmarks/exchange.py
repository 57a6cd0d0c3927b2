"""A training step's gradient exchange: beside DistributedDataParallel, and for many workers."""

import os
import tempfile
import time
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from benchmarks.corpora import prepare_training_data
from benchmarks.measurement import print_result
from senti_ray.networks.network import NetworkInput
from senti_ray.settings.loading import with_values
from senti_ray.training.checkpoint import CPU, keep_freed_memory, limit_to_one_thread
from senti_ray.training.data import TrainingData
from senti_ray.training.learner import LocalBatch, TrainStep
from senti_ray.training.plan import plan_epoch
from senti_ray.training.worker_group import WorkerGroup

ROWS, STEPS = 64, 60
SETTINGS = {"vectors.source": "learned", "ngrams.order": 0, "ngrams.baselines": False}


def iterate_local_batches(data, workers):
    """Yield one worker's part of the first batches, after one for warm-up."""
    sizes = {"batch_size": ROWS, "batch_tokens": data.settings.training.batch_tokens}
    scaled = {f"training.{key}": size * workers.size for key, size in sizes.items()}
    settings = with_values(data.settings, scaled).training
    split = data.prepared.split(settings)
    batches = plan_epoch(split.training, split.reviews.lengths, settings, 1)
    for batch in [batches[0], *batches[:STEPS]]:
        local_rows = batch[workers.local_rows]
        yield LocalBatch(
            *split.reviews.take(local_rows, settings.max_length),
            split.targets[local_rows],
            len(batch),
        )


def time_step_ms(learner, steps):
    times = []
    for batch in steps:
        start_time = time.perf_counter()
        learner.step(batch, 0.001)
        times.append(time.perf_counter() - start_time)
    return np.mean(times[1:]) * 1e3


class ReducedNetwork(torch.nn.Module):
    """Our network, with the embedding as a parameter that DistributedDataParallel reduces."""

    def __init__(self, network):
        super().__init__()
        self.network = network.requires_grad_(True)

    def forward(self, words, ids, lengths):
        return self.network(NetworkInput(self.network.embedding(words), ids, lengths))


class DdpTrainStep(TrainStep):
    """The same kernels and the same update, and no dropout. Only the exchange is PyTorch's."""

    def wrap(self, sparse):
        self.network.embedding.sparse = sparse
        self.wrapped = DistributedDataParallel(
            ReducedNetwork(self.network), gradient_as_bucket_view=True
        )
        return self

    def step(self, batch, learning_rate):
        ids, lengths, targets, _ = self._pad_batch(batch, np.zeros(len(batch.targets), int))
        words, compact_ids = np.unique(ids, return_inverse=True)
        self.wrapped.zero_grad()
        logits = self.wrapped(*map(torch.from_numpy, (words, compact_ids, lengths)))
        torch.nn.functional.cross_entropy(logits, torch.from_numpy(targets)).backward()
        rows = self.embedding.grad
        if rows.is_sparse:
            used_words, rows = rows.coalesce().indices()[0], rows.coalesce().values()
        else:
            used_words = rows.any(dim=1).nonzero().flatten()
            rows = rows[used_words]
        flat = torch.cat([rows.flatten(), *(weight.grad.flatten() for weight in self.dense)])
        self._apply_gradient(used_words, flat, learning_rate)


def compare_on_worker(rank, data, store_uri):
    keep_freed_memory()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", store_uri, rank=rank, world_size=2)
    workers = WorkerGroup.get_current()
    learners = {
        "senti-ray": TrainStep(data, workers, CPU),
        "DDP": DdpTrainStep(data, workers, CPU).wrap(sparse=False),
        "DDP, sparse embedding": DdpTrainStep(data, workers, CPU).wrap(sparse=True),
    }
    with limit_to_one_thread():
        for name, learner in learners.items():
            milliseconds = min(
                time_step_ms(learner, iterate_local_batches(data, workers)) for _ in range(2)
            )
            if rank == 0:
                print_result(f"two workers, {name}", step_ms=milliseconds)
    dist.destroy_process_group()


@dataclass(frozen=True)
class UnconnectedGroup(WorkerGroup):
    def sum_in_place(self, tensor):
        return tensor


def measure_gradient_exchange(reviews: str):
    """Time steps of 64 reviews a worker, with two processes on this machine over gloo.

    For many workers, one core does the work of one of them, and nothing is sent.
    """
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as directory:
        data: TrainingData = prepare_training_data(reviews, directory, SETTINGS)
        torch.multiprocessing.spawn(
            compare_on_worker, (data, f"file://{directory}/meeting"), nprocs=2
        )
        for size in (1, 8, 64):
            workers = UnconnectedGroup(0, size)
            with limit_to_one_thread():
                milliseconds = time_step_ms(
                    TrainStep(data, workers, CPU), iterate_local_batches(data, workers)
                )
            print_result(f"one of {size} worker(s), with nothing sent", step_ms=milliseconds)
