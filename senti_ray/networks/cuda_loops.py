"""Triton loops for training on a GPU. table_lstm.py has the formula.

A program takes a few reviews through all their steps, with the weights in its registers. Each step
prefetches the next one's inputs, to hide the load latency. Products are in TF32, which
has float32's range, so no loss needs scaling. Triton reads annotations itself, so the kernels have
only its own.
"""

# mypy: ignore-errors
import triton
import triton.language as tl
from torch import Tensor

REVIEWS, WARPS = 16, 8


@triton.jit
def _tanh(x):
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _load_gates(pointers, stride, mask):
    """Load one tile for each of the four gates."""
    return (
        tl.load(pointers, mask, 0.0),
        tl.load(pointers + stride, mask, 0.0),
        tl.load(pointers + 2 * stride, mask, 0.0),
        tl.load(pointers + 3 * stride, mask, 0.0),
    )


@triton.jit
def _compute_tile_offsets(
    reviews, HIDDEN: tl.constexpr, UNITS: tl.constexpr, REVIEWS: tl.constexpr
):
    """Return this program's offsets in a step's states and gates, and their bounds mask."""
    rows = (tl.program_id(0) * REVIEWS + tl.arange(0, REVIEWS))[:, None]
    units = tl.arange(0, UNITS)
    return rows * HIDDEN + units, rows * 4 * HIDDEN + units, (rows < reviews) & (units < HIDDEN)


@triton.jit(do_not_specialize=["steps", "reviews"])
def _forward(
    inputs,  # float32 [steps, reviews, 4 * HIDDEN]
    weights,  # float32 [4 * HIDDEN, HIDDEN]
    gates,  # as inputs
    cells,  # float32 [steps + 1, reviews, HIDDEN]
    states,  # the same
    steps,
    reviews,
    HIDDEN: tl.constexpr,
    UNITS: tl.constexpr,  # HIDDEN, up to a power of two
    REVIEWS: tl.constexpr,
):
    state_offsets, gate_offsets, is_valid = _compute_tile_offsets(reviews, HIDDEN, UNITS, REVIEWS)
    lengths = tl.where(is_valid, steps, 0)
    units = tl.arange(0, UNITS)
    weight_mask = (units[:, None] < HIDDEN) & (units < HIDDEN)
    w = _load_gates(weights + units * HIDDEN + units[:, None], HIDDEN * HIDDEN, weight_mask)
    h = tl.zeros((REVIEWS, UNITS), tl.float32)
    c = tl.zeros((REVIEWS, UNITS), tl.float32)
    prefetched = _load_gates(inputs + gate_offsets, HIDDEN, is_valid)
    for step in range(steps):
        step_inputs = prefetched
        inputs += reviews * 4 * HIDDEN
        prefetched = _load_gates(inputs + gate_offsets, HIDDEN, step + 1 < lengths)
        i = tl.sigmoid(tl.dot(h, w[0]) + step_inputs[0])
        f = tl.sigmoid(tl.dot(h, w[1]) + step_inputs[1])
        g = _tanh(tl.dot(h, w[2]) + step_inputs[2])
        o = tl.sigmoid(tl.dot(h, w[3]) + step_inputs[3])
        c = f * c + i * g
        h = o * _tanh(c)
        for gate in tl.static_range(4):
            tl.store(gates + gate_offsets + gate * HIDDEN, (i, f, g, o)[gate], is_valid)
        gates += reviews * 4 * HIDDEN
        cells += reviews * HIDDEN
        states += reviews * HIDDEN
        tl.store(cells + state_offsets, c, is_valid)
        tl.store(states + state_offsets, h, is_valid)


@triton.jit(do_not_specialize=["steps", "reviews"])
def _backward(
    d_states,  # each of these four points at its last step
    gates,
    cells,
    d_gates,
    weights,
    steps,
    reviews,
    HIDDEN: tl.constexpr,
    UNITS: tl.constexpr,
    REVIEWS: tl.constexpr,
):
    state_offsets, gate_offsets, is_valid = _compute_tile_offsets(reviews, HIDDEN, UNITS, REVIEWS)
    lengths = tl.where(is_valid, steps, 0)
    units = tl.arange(0, UNITS)
    weight_mask = (units[:, None] < HIDDEN) & (units < HIDDEN)
    w = _load_gates(weights + units[:, None] * HIDDEN + units, HIDDEN * HIDDEN, weight_mask)
    d_h = tl.zeros((REVIEWS, UNITS), tl.float32)
    d_c = tl.zeros((REVIEWS, UNITS), tl.float32)
    c = tl.load(cells + state_offsets, is_valid, 0.0)
    cells -= reviews * HIDDEN
    prefetched = (
        tl.load(d_states + state_offsets, is_valid, 0.0),
        tl.load(cells + state_offsets, is_valid, 0.0),
    )
    prefetched += _load_gates(gates + gate_offsets, HIDDEN, is_valid)
    for step in range(steps):
        d_state, previous_cell, i, f, g, o = prefetched
        d_states -= reviews * HIDDEN
        cells -= reviews * HIDDEN
        gates -= reviews * 4 * HIDDEN
        has_next_step = step + 1 < lengths
        prefetched = (
            tl.load(d_states + state_offsets, has_next_step, 0.0),
            tl.load(cells + state_offsets, has_next_step, 0.0),
        )
        prefetched += _load_gates(gates + gate_offsets, HIDDEN, has_next_step)
        tanh_cell = _tanh(c)
        d_h += d_state
        d_c += d_h * o * (1 - tanh_cell * tanh_cell)
        d = (
            d_c * g * i * (1 - i),
            d_c * previous_cell * f * (1 - f),
            d_c * i * (1 - g * g),
            d_h * tanh_cell * o * (1 - o),
        )
        d_h = tl.dot(d[0], w[0]) + tl.dot(d[1], w[1]) + tl.dot(d[2], w[2]) + tl.dot(d[3], w[3])
        d_c *= f
        c = previous_cell
        for gate in tl.static_range(4):
            tl.store(d_gates + gate_offsets + gate * HIDDEN, d[gate], is_valid)
        d_gates -= reviews * 4 * HIDDEN


def _launch_kernel(kernel: triton.JITFunction, ids: Tensor, hidden: int, *tensors: Tensor) -> None:
    steps, reviews = ids.shape
    units = max(16, triton.next_power_of_2(hidden))
    programs = triton.cdiv(reviews, REVIEWS)
    kernel[(programs,)](
        *tensors, steps, reviews, hidden, units, REVIEWS, num_warps=WARPS, num_stages=1
    )


def forward(table: Tensor, ids: Tensor, weights: Tensor, cells: Tensor, states: Tensor) -> Tensor:
    inputs = table[ids]
    gates = inputs.new_empty(inputs.shape)
    _launch_kernel(_forward, ids, weights.shape[1], inputs, weights, gates, cells, states)
    return gates


def backward(
    d_states: Tensor, d_table: Tensor, ids: Tensor, weights: Tensor, gates: Tensor, cells: Tensor
) -> Tensor:
    d_gates = gates.new_empty(gates.shape)
    last_steps = (steps[-1] for steps in (d_states.contiguous(), gates, cells, d_gates))
    _launch_kernel(_backward, ids, weights.shape[1], *last_steps, weights)
    d_table.index_add_(0, ids.flatten(), d_gates.flatten(0, 1))
    return d_gates
