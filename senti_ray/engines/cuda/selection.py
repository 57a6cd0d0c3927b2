"""Selecting the fastest tile on this GPU, and checking that it gives the CPU engine's bits."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from senti_ray.engines.cpu.engine import CpuEngine
from senti_ray.engines.cuda.engine import CudaEngine, Tile
from senti_ray.engines.quantising import QuantisedNetwork
from senti_ray.errors import UnusableGpuError
from senti_ray.text.ngrams import NgramTerm

# Each candidate takes seconds to compile, so there are only two for each width.
NARROW_TILES = Tile(32, 16, 1), Tile(32, 16, 4)
WIDE_TILES = Tile(64, 16, 4), Tile(64, 16, 8)
SAMPLE_ID_COUNT = 256
CHECKED_LENGTHS = np.arange(64)
TIMED_LENGTHS = np.arange(8192) // 32 + 1  # a full batch of Predictor.scores

_fastest_tiles: dict[tuple[int, ...], Tile] = {}  # by shape, as training rebuilds it every epoch


def list_candidate_tiles(network: QuantisedNetwork) -> tuple[Tile, ...]:
    is_narrow = network.taps.shape[2] <= NARROW_TILES[0].unit_count
    return NARROW_TILES if is_narrow else WIDE_TILES


def build_cuda_engine(network: QuantisedNetwork, ngrams: NgramTerm | None) -> CudaEngine:
    """Return an engine on this process's GPU.

    Raises:
        UnusableGpuError: The kernel cannot run, or its logits differ from the CPU engine's.
    """
    sample_network = replace(network, table=network.table[:SAMPLE_ID_COUNT])
    reviews = _make_random_reviews(CHECKED_LENGTHS, len(sample_network.table))
    expected = CpuEngine(sample_network).logits(*reviews)
    if ngrams:
        expected += ngrams.logits(*reviews)
    try:
        device = torch.device("cuda", torch.cuda.current_device())
        properties: Any = torch.cuda.get_device_properties(device)
        shared_bytes = properties.shared_memory_per_block_optin
        tile = _select_tile(sample_network, device, shared_bytes)
        engine = CudaEngine(network, ngrams, device, tile, shared_bytes)
        actual = engine.logits(*reviews)
    except Exception as error:  # of the driver, PyTorch, Triton or the C compiler that it needs
        raise UnusableGpuError(error) from error
    if not np.array_equal(actual, expected, equal_nan=True):
        raise UnusableGpuError("its scores differ from the CPU engine's")
    return engine


def _select_tile(network: QuantisedNetwork, device: torch.device, shared_bytes: int) -> Tile:
    shape = network.taps.shape
    if shape not in _fastest_tiles:
        reviews = _make_random_reviews(TIMED_LENGTHS, len(network.table))
        tiles = list_candidate_tiles(network)
        engines = [CudaEngine(network, None, device, tile, shared_bytes) for tile in tiles]
        _fastest_tiles[shape] = min(engines, key=lambda engine: time_kernel(engine, *reviews)).tile
    return _fastest_tiles[shape]


def time_kernel(engine: CudaEngine, ids: np.ndarray, offsets: np.ndarray) -> float:
    """Return the least seconds of five launches, of which the first may compile the kernel."""
    _, inputs = engine.prepare_inputs(ids, offsets)
    durations = []
    for _ in range(5):
        start_time = time.perf_counter()
        engine.run_kernel(*inputs)
        torch.cuda.current_stream().synchronize()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def _make_random_reviews(lengths: np.ndarray, id_count: int) -> tuple[np.ndarray, np.ndarray]:
    ids = np.random.default_rng(0).integers(id_count, size=lengths.sum(), dtype=np.int32)
    return ids, np.append(0, lengths.cumsum())
