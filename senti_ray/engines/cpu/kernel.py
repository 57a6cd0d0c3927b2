"""The loop over time. The formula stands in engines/lowering.py.

A few reviews advance together, each in a slot, so that they share each load of the weights. When
one ends, the next takes its slot: nothing is sorted or padded, and no review touches another.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import int64, njit

from senti_ray.engines.cpu.cell import copy_state, emit_state, prefetch, update_cell
from senti_ray.engines.cpu.packing import CACHE_LINE
from senti_ray.engines.cpu.product import TARGET, build_multiply_intrinsic
from senti_ray.engines.quantising import GROUP

ROWS, COLUMNS, ZERO = TARGET.rows, TARGET.columns, TARGET.zero
SLOTS = ROWS * -(-6 // ROWS)  # whole tiles; more reviews would evict the weights from the cache
TILES, GATE_BYTES = 4 * GROUP // COLUMNS, 4 * GROUP * 4  # for the four gates of a group of units
MIN_SUM, NO_REVIEW = np.iinfo(np.int32).min, -1

multiply_tile, multiply_row = (
    build_multiply_intrinsic(rows, keep_maximum=False) for rows in (ROWS, 1)
)
pool_tile, pool_row = (build_multiply_intrinsic(rows, keep_maximum=True) for rows in (ROWS, 1))


@njit(inline="always")
def _get_row_address(array: np.ndarray, row: int) -> int:
    return int64(array.ctypes.data) + row * array.strides[0]


@njit(inline="always")
def _allocate_aligned(rows: int, columns: int, dtype: Any) -> np.ndarray:
    """Return an uninitialized 2-D array of 4-byte items that starts on a cache line."""
    memory = np.empty(rows * columns + CACHE_LINE // 4, dtype)
    start = -int64(memory.ctypes.data) % CACHE_LINE // 4
    return memory[start : start + rows * columns].reshape(rows, columns)


@njit(inline="always")
def _multiply_states(
    tile_intrinsic: Any,
    row_intrinsic: Any,
    out: np.ndarray,
    states: np.ndarray,
    state_offset: int,
    weights: np.ndarray,
    active_count: int,
) -> None:
    """Multiply each active slot's states, from byte `state_offset` on, by packed weights."""
    shape = out.strides[0], states.strides[0], weights.shape[1]
    tiled_count = active_count - active_count % ROWS
    for tile in range(len(weights)):
        column, block = tile * COLUMNS * 4, _get_row_address(weights, tile)
        for slot in range(0, tiled_count, ROWS):
            tile_intrinsic(
                _get_row_address(out, slot) + column,
                _get_row_address(states, slot) + state_offset,
                block,
                *shape,
            )
        for slot in range(tiled_count, active_count):
            row_intrinsic(
                _get_row_address(out, slot) + column,
                _get_row_address(states, slot) + state_offset,
                block,
                *shape,
            )


@njit(inline="always")
def _fill_row(array: np.ndarray, row: int, value: int) -> None:
    for column in range(array.shape[1]):
        array[row, column] = value


@njit(inline="always")
def _copy_row(array: np.ndarray, source: int, target: int) -> None:
    for column in range(array.shape[1]):
        array[target, column] = array[source, column]


@njit(inline="always")
def _write_logits(sums: np.ndarray, layers: tuple, logits: np.ndarray, scratch: tuple) -> None:
    """Compute one review's `logits` from each filter's maximum sum.

    Each logit is a serial sum in a fixed order, so skipping the zero activations saves time.
    """
    conv_zero_offsets, conv_scales, conv_bias, head, bias = layers
    activations, nonzero_filters = scratch
    for filter_index in range(len(head)):
        activations[filter_index] = max(
            (sums[filter_index] - conv_zero_offsets[filter_index]) * conv_scales[filter_index]
            + conv_bias[filter_index],
            0.0,
        )
    count = 0
    for filter_index in range(len(head)):
        nonzero_filters[count] = filter_index
        count += activations[filter_index] != 0
    for label in range(len(bias)):
        total = bias[label]
        for index in range(count):
            total += activations[nonzero_filters[index]] * head[nonzero_filters[index], label]
        logits[label] = total


@njit(cache=True, nogil=True)
def compute_head_logits(sums: np.ndarray, *layers: np.ndarray) -> np.ndarray:
    """Return logits [reviews, labels] from the GPU kernel's maxima, int32 [reviews, filters]."""
    filters, labels = layers[3].shape
    logits = np.empty((len(sums), labels))
    scratch = np.empty(filters), np.empty(filters, np.uint64)
    for review in range(len(sums)):
        _write_logits(sums[review], layers, logits[review], scratch)
    return logits


def _build_kernel(source_hash: int) -> Callable:
    # Numba's cache watches only this file and the values that a function closes over. Closing
    # over a hash of the whole directory also invalidates it when the intrinsics change.
    @njit(cache=True, nogil=True, error_model="numpy")
    def run(ids: np.ndarray, offsets: np.ndarray, logits: np.ndarray, *network: np.ndarray) -> int:
        """`network` is an unpacked PackedNetwork: Numba is slow to type a named tuple."""
        table, recurrent, scales, taps = network[:4]
        layers, filters = network[4:], len(network[4])
        hidden, window = table.shape[1] // 4, taps.shape[1] * GROUP
        products, pooled = (
            _allocate_aligned(SLOTS, 4 * GROUP, np.int32),
            _allocate_aligned(SLOTS, len(taps) * COLUMNS, np.int32),
        )
        cells, outputs = (
            _allocate_aligned(SLOTS, hidden, np.float32),
            _allocate_aligned(SLOTS, hidden, np.float32),
        )
        states = np.empty((SLOTS, window), np.uint8)  # the last few h, the newest last
        newest_offset = window - hidden
        reviews, positions = np.full(SLOTS, NO_REVIEW), np.empty(SLOTS, np.int64)
        scratch = np.empty(filters), np.empty(filters, np.uint64)
        rows, next_entries = np.empty(SLOTS, np.int64), np.empty(SLOTS, np.int64)  # in the table

        active_count = next_review = 0
        while True:
            for slot in range(SLOTS):
                while reviews[slot] == NO_REVIEW and next_review < len(logits):
                    if offsets[next_review] < offsets[next_review + 1]:
                        reviews[slot], positions[slot] = next_review, offsets[next_review]
                        _fill_row(states, slot, ZERO)
                        _fill_row(cells, slot, 0)
                        _fill_row(pooled, slot, MIN_SUM)
                        active_count = max(active_count, slot + 1)
                    next_review += 1
            for slot in range(active_count - 1, -1, -1):
                if (
                    reviews[slot] == NO_REVIEW
                ):  # none is waiting, so the last active slot moves here
                    active_count -= 1
                    reviews[slot], positions[slot] = reviews[active_count], positions[active_count]
                    _copy_row(states, active_count, slot)
                    _copy_row(cells, active_count, slot)
                    _copy_row(pooled, active_count, slot)
            if active_count == 0:
                return source_hash

            step_count = offsets[-1]
            for slot in range(active_count):
                step_count = min(step_count, offsets[reviews[slot] + 1] - positions[slot])
                next_entries[slot] = _get_row_address(table, ids[positions[slot]])
            for _ in range(step_count):
                for slot in range(active_count):
                    positions[slot] += 1
                    rows[slot] = next_entries[slot]
                    next_entries[slot] = _get_row_address(
                        table, ids[min(positions[slot], len(ids) - 1)]
                    )
                # A group of units at a time, so that its products stay in the L1 cache.
                for group in range(hidden // GROUP):
                    tiles, offset = (
                        recurrent[group * TILES : (group + 1) * TILES],
                        group * GATE_BYTES,
                    )
                    _multiply_states(
                        multiply_tile,
                        multiply_row,
                        products,
                        states,
                        newest_offset,
                        tiles,
                        active_count,
                    )
                    for slot in range(active_count):
                        cell, output = (
                            _get_row_address(cells, slot) + offset // 4,
                            _get_row_address(outputs, slot) + offset // 4,
                        )
                        row, scale = rows[slot] + offset, _get_row_address(scales, 0) + offset
                        update_cell(_get_row_address(products, slot), row, scale, cell, output)
                        for line in range(0, GATE_BYTES, CACHE_LINE):
                            prefetch(next_entries[slot] + offset + line)
                for slot in range(active_count):
                    state = _get_row_address(states, slot)
                    for unit in range(0, newest_offset, GROUP):
                        copy_state(state + hidden + unit, state + unit)
                    for unit in range(0, hidden, GROUP):
                        cell, output = (
                            _get_row_address(cells, slot) + unit * 4,
                            _get_row_address(outputs, slot) + unit * 4,
                        )
                        emit_state(cell, output, state + newest_offset + unit)
                _multiply_states(pool_tile, pool_row, pooled, states, 0, taps, active_count)

            for slot in range(active_count):
                review = reviews[slot]
                if positions[slot] < offsets[review + 1]:
                    continue
                _write_logits(pooled[slot], layers, logits[review], scratch)
                reviews[slot] = NO_REVIEW

    return run


_SOURCE = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
run = _build_kernel(zlib.crc32(_SOURCE))
