"""Each loop takes ragged reviews, none of them empty, and returns a summary vector of each.

A `table` holds what each token adds: its word vector times the first layer's weights. Numba
invalidates its cache only when this file changes, and not when product.py does.
"""

import math

import numpy as np
from numba import int64, njit

from senti_ray.engines.float64.product import COLUMNS, ROWS, multiply_tile

LIMIT = 40.0  # of an exponent; a sigmoid is within 1e-17 of its end there
ROUNDER = 1.5 * 2**52  # adding this leaves the nearest integer in a float64's low bits
LOG2_E = math.log2(math.e)
SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(11, -1, -1))  # of 2**x
REVIEWS = 2 * ROWS  # that advance together, so that they share each load of the weights

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "nnan", "nsz"})


@compiled
def _exponentiate(values: np.ndarray) -> None:
    """Apply exp in place, to within 1e-14. The library's exp would prevent vectorization."""
    for index in range(len(values)):
        exponent = min(max(values[index], -LIMIT), LIMIT) * LOG2_E
        rounded = exponent + ROUNDER
        fraction, power = exponent - (rounded - ROUNDER), 0.0
        for coefficient in SERIES:
            power = power * fraction + coefficient
        exponent_bits = np.float64(rounded).view(np.int64)
        values[index] = power * np.int64(exponent_bits + 1023 << 52).view(np.float64)


@compiled
def sum_vectors(ids: np.ndarray, offsets: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(offsets) - 1, vectors.shape[1]))
    for review, total in enumerate(sums):
        for token in ids[offsets[review] : offsets[review + 1]]:
            vector = vectors[token]
            for index in range(len(total)):
                total[index] += vector[index]
    return sums


@compiled
def pool_filters(ids: np.ndarray, offsets: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return each filter's maximum. `table` is [ids, taps with the newest first, filters]."""
    _, width, filters = table.shape
    summaries, scores = np.full((len(offsets) - 1, filters), -np.inf), np.empty(filters)
    for review, peak in enumerate(summaries):
        tokens = ids[offsets[review] : offsets[review + 1]]
        for end in range(len(tokens)):
            scores[:] = 0
            for tap in range(min(width, end + 1)):
                entry = table[tokens[end - tap], tap]
                for index in range(filters):
                    scores[index] += entry[index]
            for index in range(filters):
                peak[index] = max(peak[index], scores[index])
    return summaries


@compiled
def _step_lstm(gates: np.ndarray, cells: np.ndarray, states: np.ndarray) -> None:
    """The states and each row of `gates` are [reviews, units], flat."""
    size = len(states)
    input_gate, forget_gate, candidate, output_gate = gates[0], gates[1], gates[2], gates[3]
    for gate in input_gate, forget_gate, candidate, output_gate:
        _exponentiate(gate[:size])
    for index in range(size):  # the sum of two fractions, with one division
        forget_divisor, divisor = (
            1 + forget_gate[index],
            (1 + input_gate[index]) * (1 + candidate[index]),
        )
        cells[index] = (cells[index] * divisor + (1 - candidate[index]) * forget_divisor) / (
            forget_divisor * divisor
        )
        states[index] = -2 * cells[index]
    _exponentiate(states)
    for index in range(size):
        states[index] = (1 - states[index]) / ((1 + states[index]) * (1 + output_gate[index]))


@compiled
def _step_gru(gates: np.ndarray, states: np.ndarray) -> None:
    """The new state has two terms: the old one's, which the reset gate scales, and the token's."""
    size = len(states)
    reset, update, scaled, new = gates[0], gates[1], gates[2], gates[3]
    _exponentiate(reset[:size])
    _exponentiate(update[:size])
    for index in range(size):
        new[index] += scaled[index] / (1 + reset[index])
    _exponentiate(new[:size])
    for index in range(size):
        candidate_state = (1 - new[index]) / (1 + new[index])
        states[index] = candidate_state + (states[index] - candidate_state) / (1 + update[index])


@compiled
def _compute_gates(
    gates: np.ndarray,
    entries: np.ndarray,
    states: np.ndarray,
    weights: np.ndarray,
    active_count: int,
) -> None:
    """gates = the table's entries + states @ weights. A gate that has no weights gets its entry."""
    weighted_gate_count, tiles, hidden, _ = weights.shape
    stride = 8 * COLUMNS * tiles
    for gate in range(len(gates)):
        inputs = hidden if gate < weighted_gate_count else 0
        for tile in range(tiles):
            block = int64(weights.ctypes.data) + (gate * tiles + tile) * weights.strides[1]
            column = 8 * COLUMNS * tile
            for row in range(0, active_count, ROWS):
                out = int64(gates.ctypes.data) + gate * gates.strides[0] + row * stride + column
                source = int64(states.ctypes.data) + row * stride
                rows = int64(entries.ctypes.data) + 8 * row
                multiply_tile(out, source, block, rows, gate * stride + column, stride, inputs)


@compiled
def compute_last_states(
    ids: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,  # the reviews, longest first
    table: np.ndarray,  # [ids, 4, units]
    recurrent: np.ndarray,  # [an LSTM's 4 gates or a GRU's 3, tiles of units, hidden, COLUMNS]
) -> np.ndarray:
    """Return each review's last hidden state, [reviews, hidden].

    The weights are premultiplied: by -1 for a sigmoid, 1 / (1 + e), and by -2 for a tanh,
    (1 - e) / (1 + e).
    """
    hidden, units = recurrent.shape[2], table.shape[2]
    summaries, gates = np.empty((len(order), hidden)), np.empty((4, REVIEWS * units))
    starts, ends = offsets[:-1], offsets[1:]
    entries = np.full(REVIEWS, int64(table.ctypes.data))  # the address of each review's token
    for first in range(0, len(order), REVIEWS):
        reviews = order[first : first + REVIEWS]
        active_count = len(reviews)
        states, cells = np.zeros(REVIEWS * units), np.zeros(REVIEWS * units)
        for step in range(ends[reviews[0]] - starts[reviews[0]]):
            while starts[reviews[active_count - 1]] + step >= ends[reviews[active_count - 1]]:
                active_count -= 1
            for slot in range(active_count):
                token = ids[starts[reviews[slot]] + step]
                entries[slot] = int64(table.ctypes.data) + token * table.strides[0]
            _compute_gates(gates, entries, states, recurrent, active_count)
            if len(recurrent) == 4:
                _step_lstm(gates, cells, states[: active_count * units])
            else:
                _step_gru(gates, states[: active_count * units])
        for slot, review in enumerate(reviews):
            for index in range(hidden):
                summaries[review, index] = states[slot * units + index]
    return summaries
