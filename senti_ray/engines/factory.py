"""The engines by name. Each is imported only when chosen, so that CPU scoring needs no PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol, get_args

import numpy as np

from senti_ray.engines.quantising import quantise_network
from senti_ray.errors import InputError
from senti_ray.settings.schema import NetworkSettings
from senti_ray.text.ngrams import NgramTerm

EngineName = Literal["cpu", "cuda", "reference", "reference-cuda"]
MAX_GPU_HIDDEN_SIZE, MAX_GPU_TAPS = (
    256,
    2048,
)  # the kernel is unrolled, and past these compiles for minutes
MAX_TABLE_COLUMNS = (
    2048  # past these, a table of float64 for 30,000 words takes over half a gigabyte
)


class Engine(Protocol):
    def logits(self, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """int32 [tokens] and int64 [reviews + 1] to float64 [reviews, labels]; NaN if no tokens."""
        ...


def select_cpu_engine(network_settings: NetworkSettings) -> EngineName:
    return (
        "cpu"
        if network_settings.has_fast_engine or _has_float64_loops(network_settings)
        else "reference"
    )


def _has_float64_loops(network_settings: NetworkSettings) -> bool:
    gates, taps = (
        4 * network_settings.hidden_size,
        network_settings.filters * len(network_settings.widths) * max(network_settings.widths),
    )
    columns = {"lstm": gates, "gru": gates, "bilstm": 2 * gates, "cnn": taps}.get(
        network_settings.kind
    )
    fits = columns is not None and columns <= MAX_TABLE_COLUMNS and network_settings.depth == 1
    return fits or network_settings.kind == "mlp"


def gpu_engine(network_settings: NetworkSettings) -> EngineName:
    fits = (
        network_settings.hidden_size <= MAX_GPU_HIDDEN_SIZE
        and network_settings.filters * sum(network_settings.widths) <= MAX_GPU_TAPS
    )
    return "cuda" if network_settings.has_fast_engine and fits else "reference-cuda"


def check_engine(name: str, network_settings: NetworkSettings) -> None:
    if name not in get_args(EngineName):
        raise InputError(f"There is no engine {name!r}. Choose from {get_args(EngineName)}.")
    if name == "cpu" and select_cpu_engine(network_settings) != name:
        raise InputError(
            f"The cpu engine cannot run this {network_settings.kind} network. "
            "Use the reference engine."
        )
    if name == "cuda" and not network_settings.has_fast_engine:
        raise InputError("The cuda engine runs only an lstm-cnn of depth 1 with relu.")
    if name == "cuda" and gpu_engine(network_settings) != name:
        raise InputError(
            f"The cuda engine runs up to {MAX_GPU_HIDDEN_SIZE} hidden units, and "
            f"{MAX_GPU_TAPS:,} filters times their width."
        )


def get_engine_notes(network_settings: NetworkSettings) -> list[str]:
    if select_cpu_engine(network_settings) == "cpu":
        return []
    return [
        "This network scores on PyTorch, many times slower: the fast engine runs an lstm-cnn of "
        "depth 1 with relu."
    ]


@dataclass(frozen=True)
class EngineWithNgrams:
    network: Engine
    ngrams: NgramTerm

    def logits(self, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return self.network.logits(ids, offsets) + self.ngrams.logits(ids, offsets)


def build_engine(
    name: EngineName,
    network_settings: NetworkSettings,
    weights: Mapping[str, np.ndarray],
    ngrams: NgramTerm | None = None,
) -> Engine:
    """Return the engine `name`. Its logits are the network's plus those of `ngrams`."""
    engine: Engine
    if name == "cuda":
        from senti_ray.engines.cuda.selection import build_cuda_engine

        return build_cuda_engine(quantise_network(weights), ngrams)
    if name == "cpu" and network_settings.has_fast_engine:
        from senti_ray.engines.cpu.engine import CpuEngine

        engine = CpuEngine(quantise_network(weights))
    elif name == "cpu":
        from senti_ray.engines.float64.engine import Float64Engine

        engine = Float64Engine(network_settings, weights)
    else:
        from senti_ray.engines.reference import ReferenceEngine

        engine = ReferenceEngine(
            network_settings, weights, "cuda" if name == "reference-cuda" else "cpu"
        )
    return EngineWithNgrams(engine, ngrams) if ngrams else engine


def softmax(logits: np.ndarray, temperature: float) -> np.ndarray:
    """Return float32 probabilities for `logits` [reviews, labels]."""
    odds = np.exp((logits - logits.max(axis=1, keepdims=True)) / temperature)
    return (odds / odds.sum(axis=1, keepdims=True)).astype(np.float32)
