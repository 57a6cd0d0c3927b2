"""A function's launches, recorded as a CUDA graph once for each shape of its arguments."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def round_up_size(size: int) -> int:
    """Round `size` up to one of four values per power of two, so that few graphs are needed."""
    unit = 1 << max(0, int(size - 1).bit_length() - 3)
    return -(-size // unit) * unit


class CudaGraphRunner:
    """The function's results must always have the same shapes. Each call overwrites the last's."""

    def __init__(self, function: Callable[..., tuple[Tensor, ...]], device: torch.device) -> None:
        self._function, self._device = function, device
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}
        self._results: tuple[Tensor, ...] = ()
        self._memory = torch.cuda.graph_pool_handle()  # shared, since one graph runs at a time

    def __call__(self, *arrays: np.ndarray) -> tuple[Tensor, ...]:
        shapes = tuple(array.shape for array in arrays)
        if shapes not in self._graphs:
            self._graphs[shapes] = self._capture_graph(arrays)
        graph, arguments = self._graphs[shapes]
        for argument, array in zip(arguments, arrays, strict=True):
            argument.copy_(torch.from_numpy(array).pin_memory(), non_blocking=True)
        graph.replay()
        return self._results

    def _capture_graph(
        self, arrays: tuple[np.ndarray, ...]
    ) -> tuple[torch.cuda.CUDAGraph, list[Tensor]]:
        arguments = [torch.tensor(array, device=self._device) for array in arrays]
        warm_up_results = self._function(*arguments)  # compiling and planning cannot be recorded
        self._results = self._results or warm_up_results
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._memory, capture_error_mode="thread_local"):
            for output, result in zip(self._results, self._function(*arguments), strict=True):
                output.copy_(result)
        return graph, arguments
