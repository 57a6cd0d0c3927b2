"""Compiled float32 loops for training on a CPU. table_lstm.py has the formula."""

from typing import Any

import numpy as np
import torch
from numba import float32, njit, uint64
from torch import Tensor

from senti_ray.networks.tanh import TANH_LIMIT, TANH_P, TANH_Q

LIMIT, P0, P1, P2, Q0, Q1, HALF, ONE = map(np.float32, (TANH_LIMIT, *TANH_P, *TANH_Q, 0.5, 1))

# Indices are uint64, which spares Numba's test for a negative one, so that the loops vectorise.
compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@compiled
def _tanh(x: Any) -> Any:
    x = max(min(x, LIMIT), -LIMIT)
    square = x * x
    return x * ((square * P2 + P1) * square + P0) / ((square + Q1) * square + Q0)


@compiled
def _forward(table: np.ndarray, ids: np.ndarray, recurrent: np.ndarray, *saved: np.ndarray) -> None:
    gates, cells, states = saved
    hidden = uint64(len(recurrent))
    forget, cell, output = hidden, hidden + hidden, hidden + hidden + hidden
    slopes = np.full(4 * len(recurrent), HALF)
    slopes[cell:output] = ONE
    for t in range(len(ids)):
        np.dot(states[t], recurrent, gates[t])
        for b in range(ids.shape[1]):
            word = uint64(ids[t, b])
            for j in range(output + hidden):
                x = (gates[t, b, j] + table[word, j]) * slopes[j]
                gates[t, b, j] = _tanh(x) * slopes[j] + (ONE - slopes[j])
            for j in range(hidden):
                c = gates[t, b, forget + j] * cells[t, b, j]
                cells[t + 1, b, j] = c + gates[t, b, j] * gates[t, b, cell + j]
            for j in range(hidden):
                states[t + 1, b, j] = gates[t, b, output + j] * _tanh(cells[t + 1, b, j])


@compiled
def _backward(
    d_states: np.ndarray,
    d_table: np.ndarray,
    ids: np.ndarray,
    weights: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Overwrite `gates` with their gradient, and add it to `d_table`."""
    reviews, hidden = ids.shape[1], uint64(cells.shape[2])
    forget, cell, output = hidden, hidden + hidden, hidden + hidden + hidden
    d_state, d_cell = np.zeros_like(cells[0]), np.zeros_like(cells[0])
    d = np.empty((4, cells.shape[2]), float32)
    flat = d.reshape(-1)
    for t in range(len(ids) - 1, -1, -1):
        for b in range(reviews):
            for j in range(hidden):
                o, tanh_cell = gates[t, b, output + j], _tanh(cells[t + 1, b, j])
                dh = d_state[b, j] + d_states[t, b, j]
                d_cell[b, j] += dh * o * (ONE - tanh_cell * tanh_cell)
                d[3, j] = dh * tanh_cell * o * (ONE - o)
            for j in range(hidden):
                i, g = gates[t, b, j], gates[t, b, cell + j]
                d[0, j] = d_cell[b, j] * g * i * (ONE - i)
                d[2, j] = d_cell[b, j] * i * (ONE - g * g)
            for j in range(hidden):
                f = gates[t, b, forget + j]
                d_cell[b, j] *= f
                d[1, j] = d_cell[b, j] * cells[t, b, j] * (ONE - f)
            word = uint64(ids[t, b])
            for j in range(output + hidden):
                gates[t, b, j] = flat[j]
                d_table[word, j] += flat[j]
        np.dot(gates[t], weights, d_state)


def forward(table: Tensor, ids: Tensor, weights: Tensor, cells: Tensor, states: Tensor) -> Tensor:
    gates = table.new_empty(*ids.shape, table.shape[1])
    _forward(*_to_arrays(table, ids, weights.T, gates, cells, states))
    return gates


def backward(
    d_states: Tensor, d_table: Tensor, ids: Tensor, weights: Tensor, gates: Tensor, cells: Tensor
) -> Tensor:
    _backward(*_to_arrays(d_states, d_table, ids, weights, gates, cells))
    return gates


@compiled
def _find_peak_steps(scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    peaks, peak_steps = scores[0].copy(), np.zeros(scores.shape[1:], np.int32)
    for t in range(1, len(scores)):
        for b in range(len(lengths)):
            if t < lengths[b]:
                for f in range(scores.shape[2]):
                    peak_steps[b, f] = t if scores[t, b, f] > peaks[b, f] else peak_steps[b, f]
                    peaks[b, f] = max(peaks[b, f], scores[t, b, f])
    return peak_steps


def find_peak_steps(scores: Tensor, lengths: Tensor) -> Tensor:
    """Return the first step of each maximum of `scores` [steps, reviews, filters]."""
    return torch.from_numpy(_find_peak_steps(*_to_arrays(scores, lengths))).long()


def _to_arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
