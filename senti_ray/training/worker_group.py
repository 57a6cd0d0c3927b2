"""Collective operations of data-parallel workers. With no process group, the group has one worker.

Only tensors are sent. The ports of gloo and NCCL have no authentication, so a worker must never
unpickle what it receives, as the `*_object` collectives of PyTorch do.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import ArrayLike
from torch import Tensor


@dataclass(frozen=True)
class WorkerGroup:
    rank: int = 0
    size: int = 1

    @classmethod
    def get_current(cls) -> WorkerGroup:
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    @property
    def local_rows(self) -> slice:
        """This worker's rows of a batch."""
        return slice(self.rank, None, self.size)

    def sum_in_place(self, tensor: Tensor) -> Tensor:
        """Replace `tensor` with its sum over all workers, and return it."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def sum_values(self, values: ArrayLike) -> np.ndarray:
        """Return the float64 sum of `values` over all workers. Each must pass the same shape."""
        is_nccl = self.size > 1 and dist.get_backend() == dist.Backend.NCCL
        tensor = torch.tensor(np.asarray(values, np.float64), device="cuda" if is_nccl else "cpu")
        return self.sum_in_place(tensor).cpu().numpy()

    def broadcast_values(self, values: ArrayLike) -> np.ndarray:
        """Return the `values` of rank 0 as float64. Each worker must pass the same shape."""
        return self.sum_values(np.where(self.rank == 0, values, 0))

    def wait_for_all(self) -> None:
        """Block until every worker has called this."""
        self.sum_values(0)
