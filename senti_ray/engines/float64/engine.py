"""networks/network.py's other kinds, with the first layer multiplied out into a table."""

from collections.abc import Callable, Mapping

import numpy as np

from senti_ray.engines.cpu.packing import copy_aligned
from senti_ray.engines.float64 import loops
from senti_ray.engines.float64.product import COLUMNS
from senti_ray.engines.quantising import pad_to_multiple
from senti_ray.settings.schema import NetworkSettings

type Weights = Mapping[str, np.ndarray]
type Summariser = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of ids and offsets

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
}


class Float64Engine:
    def __init__(self, network_settings: NetworkSettings, weights: Weights) -> None:
        weights = {name: array.astype(np.float64) for name, array in weights.items()}
        build_summariser = {"mlp": _build_mlp, "cnn": _build_cnn}.get(
            network_settings.kind, _build_recurrent
        )
        self._summarise = build_summariser(network_settings, weights)
        self._head, self._bias = weights["head.weight"].T, weights["head.bias"]

    def logits(self, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        has_tokens = np.diff(offsets) > 0
        logits = np.full((len(has_tokens), len(self._bias)), np.nan)
        logits[has_tokens] = self._summarise(ids, np.unique(offsets)) @ self._head + self._bias
        return logits


def _build_mlp(network_settings: NetworkSettings, weights: Weights) -> Summariser:
    vectors = weights["embedding.weight"].astype(np.float32)  # lossless, and halves the reads

    def summarise(ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        summary = loops.sum_vectors(ids, offsets, vectors) / np.diff(offsets)[:, None]
        for layer in range(network_settings.depth):
            summary = summary @ weights[f"layers.{layer}.weight"].T
            summary = ACTIVATIONS[network_settings.activation](
                summary + weights[f"layers.{layer}.bias"]
            )
        return summary

    return summarise


def _build_cnn(network_settings: NetworkSettings, weights: Weights) -> Summariser:
    taps = weights["conv.weight"].transpose(1, 2, 0)[:, ::-1]  # [inputs, newest first, filters]
    table, bias = np.tensordot(weights["embedding.weight"], taps, 1), weights["conv.bias"]
    activate = ACTIVATIONS[network_settings.activation]
    return lambda ids, offsets: activate(loops.pool_filters(ids, offsets, table) + bias)


def _build_recurrent(network_settings: NetworkSettings, weights: Weights) -> Summariser:
    forward = _build_direction("onward", network_settings, weights)
    if network_settings.kind != "bilstm":
        return forward
    backward = _build_direction("back", network_settings, weights)

    def summarise(ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        backward_states = backward(ids[::-1].copy(), len(ids) - offsets[::-1])[::-1]
        return np.hstack([forward(ids, offsets), backward_states])

    return summarise


def _build_direction(name: str, network_settings: NetworkSettings, weights: Weights) -> Summariser:
    signs = np.array([-1, -1, -2] if network_settings.kind == "gru" else [-1, -1, -2, -1])[:, None]

    def split_by_gate(part: str) -> np.ndarray:
        """Return [inputs, gates, units], with the units padded to whole tiles."""
        weight = weights[f"{name}.{part}_l0"].T.reshape(
            -1, len(signs), network_settings.hidden_size
        )
        return pad_to_multiple(weight * signs, COLUMNS, 2)

    table = np.tensordot(
        weights["embedding.weight"], split_by_gate("weight_ih"), 1
    ) + split_by_gate("bias_ih")
    if network_settings.kind == "gru":  # the token's term of the candidate state is a fourth gate
        table = np.insert(table, 2, 0, axis=1)
    table[:, : len(signs)] += split_by_gate("bias_hh")
    recurrent = split_by_gate("weight_hh").reshape(
        network_settings.hidden_size, len(signs), -1, COLUMNS
    )
    table, tiles = copy_aligned(table), copy_aligned(recurrent.transpose(1, 2, 0, 3))

    def summarise(ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return loops.compute_last_states(ids, offsets, np.argsort(-np.diff(offsets)), table, tiles)

    return summarise
