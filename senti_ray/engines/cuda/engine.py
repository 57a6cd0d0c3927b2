"""The GPU engine: lays out the weights for one tile shape, and launches the kernel."""

import queue
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from senti_ray.engines.cpu.kernel import compute_head_logits
from senti_ray.engines.cuda.kernel import pool_filters
from senti_ray.engines.cuda.ngrams import CudaNgrams
from senti_ray.engines.quantising import QuantisedNetwork, pad_to_multiple
from senti_ray.text.ngrams import NgramTerm

COMPILER_OPTIONS = {"num_stages": 1, "enable_fp_fusion": False}
WORKING_BYTES = 32 << 10  # of shared memory, for the states and for weights that are streamed
STREAM_COUNT = 4  # so that one call's copies and longest review overlap another's kernel


class Tile(NamedTuple):
    """The work of one Triton program. Every tile gives the same bits."""

    unit_count: int  # the side of a square block of weights; at least 32, for the 8-bit product
    review_count: int
    warp_count: int


def get_kernel_constants(
    network: QuantisedNetwork, tile: Tile, shared_bytes: int
) -> dict[str, int]:
    """Return the kernel's constants, for a GPU that gives a program `shared_bytes` of memory."""
    filter_count, width, hidden_size = network.taps.shape
    hidden_blocks = -(-hidden_size // tile.unit_count)
    filter_blocks = -(-filter_count // tile.unit_count)
    weight_blocks = (4 * hidden_blocks + filter_blocks * width) * hidden_blocks
    return {
        "HIDDEN": hidden_blocks,
        "FILTERS": filter_blocks,
        "WIDTH": width,
        "RESIDENT": min(weight_blocks, (shared_bytes - WORKING_BYTES) // tile.unit_count**2),
        "UNITS": tile.unit_count,
        "REVIEWS": tile.review_count,
    }


def _split_into_blocks(array: np.ndarray, unit_count: int, *axes: int) -> np.ndarray:
    """Pad each of `axes`, and split it into [blocks, unit_count]."""
    array = pad_to_multiple(array, unit_count, *axes)
    shape: list[int] = []
    for axis, size in enumerate(array.shape):
        shape += [size // unit_count, unit_count] if axis in axes else [size]
    return array.reshape(shape)


class CudaEngine:
    """Threads may share it. Under Triton's interpreter, `device` is the CPU."""

    def __init__(
        self,
        network: QuantisedNetwork,
        ngrams: NgramTerm | None,
        device: torch.device,
        tile: Tile,
        shared_bytes: int,
    ) -> None:
        self.tile = tile
        self._device = device
        self._constants = get_kernel_constants(network, tile, shared_bytes)
        units = tile.unit_count
        recurrent = _split_into_blocks(network.recurrent, units, 1, 2).transpose(1, 0, 3, 2, 4)
        taps = _split_into_blocks(network.taps, units, 0, 2).transpose(0, 2, 3, 1, 4)
        self._weights = [
            self._copy_to_device(_split_into_blocks(network.table, units, 2).swapaxes(1, 2)),
            self._copy_to_device(_split_into_blocks(network.gate_scales, units, 1).swapaxes(0, 1)),
            self._copy_to_device(np.concatenate([recurrent.ravel(), taps.ravel()])),
        ]
        self._head_layers = (
            np.zeros(len(network.taps), np.int32),  # the states have no zero point on a GPU
            network.conv_scales,
            network.conv_bias,
            network.head,
            network.head_bias,
        )
        self._ngrams = ngrams and CudaNgrams(ngrams, device)
        self._streams = queue.SimpleQueue[Any]()
        for _ in range(STREAM_COUNT):
            self._streams.put(torch.cuda.Stream(device) if device.type == "cuda" else None)

    def logits(self, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        logits = np.full((len(offsets) - 1, len(self._head_layers[-1])), np.nan)
        if not len(ids):
            return logits
        with self._borrow_stream():
            order, inputs = self.prepare_inputs(ids, offsets)
            maxima = self.run_kernel(*inputs)
            ngram_logits: np.ndarray | int = 0
            if self._ngrams:
                ngram_logits = self._ngrams.logits(inputs[0], self._copy_to_device(offsets))
            host_maxima = maxima[: len(order)].cpu().numpy()
        logits[order] = compute_head_logits(host_maxima, *self._head_layers)
        return logits + ngram_logits

    def prepare_inputs(
        self, ids: np.ndarray, offsets: np.ndarray
    ) -> tuple[np.ndarray, list[Tensor]]:
        """Return the order of the non-empty reviews, and the arguments of `run_kernel` for it.

        Reviews of similar length share a tile, and the longest start first, so that they overlap
        with the others.
        """
        lengths = np.diff(offsets).astype(np.int32)
        order = np.argsort(-lengths)[: np.count_nonzero(lengths)]
        starts = pad_to_multiple(offsets[order], self.tile.review_count, 0)
        lengths = pad_to_multiple(lengths[order], self.tile.review_count, 0)
        return order, [self._copy_to_device(array) for array in (ids, starts, lengths)]

    def run_kernel(self, ids: Tensor, starts: Tensor, lengths: Tensor) -> Tensor:
        """Return each filter's maximum sum: int32 [reviews, filters], both padded to tiles."""
        maxima = ids.new_empty(len(starts), self._constants["FILTERS"] * self.tile.unit_count)
        launch = pool_filters[(len(starts) // self.tile.review_count,)]
        options = {**self._constants, **COMPILER_OPTIONS, "num_warps": self.tile.warp_count}
        launch(ids, starts, lengths, *self._weights, maxima, **options)
        return maxima

    def _copy_to_device(self, array: np.ndarray) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self._device)

    @contextmanager
    def _borrow_stream(self) -> Iterator[None]:
        stream = self._streams.get()
        try:
            with torch.cuda.stream(stream):
                yield
        finally:
            self._streams.put(stream)
