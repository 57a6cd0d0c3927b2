"""The quantised network on a GPU. The formula stands in engines/lowering.py.

It takes the steps of engines/cpu/cell.py in their order, each correctly rounded, and so gives the
CPU engine's bits. It must be compiled with `enable_fp_fusion=False`.

A program owns a tile of reviews, and keeps their states and running maxima in registers. Widths are
padded to whole tiles of units, and a state is a tuple of such tiles. Triton reads annotations
itself, so only its own are here.
"""

# mypy: ignore-errors
import triton
import triton.language as tl

from senti_ray.engines import quantising
from senti_ray.networks.tanh import TANH_LIMIT, TANH_P, TANH_Q

LIMIT, P0, P1, P2, Q0, Q1 = map(tl.constexpr, (TANH_LIMIT, *TANH_P, *TANH_Q))
STATE_LEVELS, ROUNDER = tl.constexpr(quantising.STATE_LEVELS), tl.constexpr(quantising.ROUNDER)
INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)

# The steps of `div.rn`, less its branch for extreme exponents, which tanh's divisor never has.
DIVISION = tl.constexpr("""{
    .reg .f32 minus, inverse, error, quotient;
    neg.f32 minus, $2;
    rcp.approx.ftz.f32 inverse, $2;
    fma.rn.f32 error, minus, inverse, 0f3F800000;
    fma.rn.f32 inverse, inverse, error, inverse;
    mul.rn.f32 quotient, $1, inverse;
    fma.rn.f32 error, minus, quotient, $1;
    fma.rn.f32 $0, error, inverse, quotient;
}""")


@triton.jit
def _divide(x, y):
    if INTERPRETED:
        return tl.div_rn(x, y)
    else:
        return tl.inline_asm_elementwise(DIVISION, "=f,f,f", [x, y], tl.float32, True, 1)


@triton.jit
def _tanh(x, factor: tl.constexpr):
    x = tl.clamp(x, -LIMIT, LIMIT)
    square = x * x
    numerator = tl.fma(tl.fma(square, P2 * factor, P1 * factor), square, P0 * factor) * x
    return _divide(numerator, tl.fma(square + Q1, square, Q0))


@triton.jit
def _sigmoid(half_x):
    return _tanh(half_x, 0.5) + 0.5


@triton.jit
def _load_block(weights, block_index: tl.constexpr, UNITS: tl.constexpr):
    """Load [inputs, outputs], stored with the inputs adjacent, as the 8-bit product reads them."""
    units = tl.arange(0, UNITS)
    return tl.load(weights + (block_index * UNITS + units) * UNITS + units[:, None])


@triton.jit
def _multiply_blocks(total, inputs, weights, resident, first: tl.constexpr, UNITS: tl.constexpr):
    """Return total + inputs @ weights, with one block for each input tile from index `first`."""
    for k in tl.static_range(len(inputs)):
        if first + k < len(resident):
            total = tl.dot(inputs[k], resident[first + k], total, out_dtype=tl.int32)
        else:
            total = tl.dot(
                inputs[k], _load_block(weights, first + k, UNITS), total, out_dtype=tl.int32
            )
    return total


@triton.jit
def _repeat_tile(tile, count: tl.constexpr):
    tiles = ()
    for _ in tl.static_range(count):
        tiles += (tile,)
    return tiles


@triton.jit
def pool_filters(
    ids,  # int32 [tokens]
    starts,  # int64 [reviews, padded to whole tiles]
    lengths,  # int32, the same; 0 for padding
    table,  # int32 [ids, HIDDEN, 4, UNITS]
    gate_scales,  # float32 [HIDDEN, 4, UNITS]
    weights,  # int8 tiles [UNITS, UNITS]: [HIDDEN, 4, HIDDEN], then [FILTERS, WIDTH, HIDDEN]
    pooled,  # int32 [reviews, FILTERS * UNITS], the result
    HIDDEN: tl.constexpr,  # tiles
    FILTERS: tl.constexpr,  # tiles
    WIDTH: tl.constexpr,
    RESIDENT: tl.constexpr,  # tiles of weights that are loaded once; the rest are at every step
    UNITS: tl.constexpr,
    REVIEWS: tl.constexpr,
):
    rows = tl.program_id(0).to(tl.int64) * REVIEWS + tl.arange(0, REVIEWS)
    units = tl.arange(0, UNITS)
    start, length = tl.load(starts + rows), tl.load(lengths + rows)
    resident, scales = (), ()
    for block_index in tl.static_range(RESIDENT):
        resident += (_load_block(weights, block_index, UNITS),)
    for gate in tl.static_range(4 * HIDDEN):
        scales += (tl.load(gate_scales + gate * UNITS + units),)
    zeros = tl.zeros((REVIEWS, UNITS), tl.int32)
    window = _repeat_tile(zeros.to(tl.int8), WIDTH * HIDDEN)  # the last few h, the newest last
    cells = _repeat_tile(zeros.to(tl.float32), HIDDEN)
    peaks = _repeat_tile(zeros - (2**31 - 1), FILTERS)

    next_ids = tl.load(ids + start, mask=length > 0, other=0)
    step, steps = 0, tl.max(length)
    while step < steps:  # in a `for` loop, Triton would hoist every load of weights
        entry = table + next_ids.to(tl.int64)[:, None] * (HIDDEN * 4 * UNITS) + units
        next_ids = tl.load(ids + start + step + 1, mask=step + 1 < length, other=0)
        state, window, updated_cells = window[(WIDTH - 1) * HIDDEN :], window[HIDDEN:], ()
        for j in tl.static_range(HIDDEN):
            gates = ()
            for gate in tl.static_range(4 * j, 4 * j + 4):
                token_term = tl.load(entry + gate * UNITS)
                total = _multiply_blocks(token_term, state, weights, resident, gate * HIDDEN, UNITS)
                gates += (total.to(tl.float32) * scales[gate],)
            cell = tl.fma(_sigmoid(gates[1]), cells[j], _sigmoid(gates[0]) * _tanh(gates[2], 1.0))
            rounded = tl.fma(_tanh(cell, STATE_LEVELS), _sigmoid(gates[3]), ROUNDER)
            updated_cells += (cell,)
            window += (rounded.to(tl.int32, bitcast=True).to(tl.int8),)
        cells, updated_peaks, is_active = updated_cells, (), (step < length)[:, None]
        for f in tl.static_range(FILTERS):
            scores = _multiply_blocks(
                zeros, window, weights, resident, (4 * HIDDEN + f * WIDTH) * HIDDEN, UNITS
            )
            updated_peaks += (tl.where(is_active, tl.maximum(peaks[f], scores), peaks[f]),)
        peaks, step = updated_peaks, step + 1

    for f in tl.static_range(FILTERS):
        tl.store(pooled + (rows[:, None] * FILTERS + f) * UNITS + units, peaks[f])
