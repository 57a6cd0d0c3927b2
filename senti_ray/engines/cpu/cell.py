"""The LSTM's element-wise steps, sixteen units at a time. Addresses are in bytes.

Only correctly rounded operations are used, in a fixed order, so every processor gets the same bits.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from senti_ray.engines.cpu.product import TARGET
from senti_ray.engines.cpu.vector import F32, I8, I32, Pointer, Vector
from senti_ray.engines.quantising import GROUP, ROUNDER, STATE_LEVELS
from senti_ray.networks.tanh import TANH_LIMIT, TANH_P, TANH_Q


def _tanh(x: Vector, factor: float = 1.0) -> Vector:
    x = x.minimum(TANH_LIMIT).maximum(-TANH_LIMIT)
    square = x * x
    p0, p1, p2 = (p * factor for p in TANH_P)
    numerator = square.fma(p2, p1).fma(square, p0) * x
    return numerator / (square + TANH_Q[1]).fma(square, TANH_Q[0])


def _sigmoid(half_x: Vector) -> Vector:
    return _tanh(half_x, 0.5) + 0.5


def _build_void_intrinsic(arguments: int, body: Any) -> tuple:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, addresses: list) -> None:
        body(*(Pointer.from_integer(builder, address) for address in addresses))

    return types.void(*[types.int64] * arguments), emit


def _update_cell(
    products: Pointer, row: Pointer, scales: Pointer, cell: Pointer, output: Pointer
) -> None:
    """The first three hold [4 gates, 16 units]. The sigmoids' scales include their half."""

    def load_gate(gate_index: int) -> Vector:
        offset = gate_index * 4 * GROUP
        total = (products + offset).load(I32, GROUP) + (row + offset).load(I32, GROUP)
        return total.convert("sitofp", F32) * (scales + offset).load(F32, GROUP)

    cell_input = _sigmoid(load_gate(0)) * _tanh(load_gate(2))
    cell.store(_sigmoid(load_gate(1)).fma(cell.load(F32, GROUP), cell_input))
    output.store(_sigmoid(load_gate(3)))


def _emit_state(cell: Pointer, output: Pointer, state: Pointer) -> None:
    levels = _tanh(cell.load(F32, GROUP), STATE_LEVELS)
    rounded = levels.fma(output.load(F32, GROUP), ROUNDER + TARGET.zero)
    state.store(rounded.view(I32, GROUP).convert("trunc", I8))


def _copy_state(source: Pointer, target: Pointer) -> None:
    target.store(source.load(I8, GROUP))


@intrinsic
def update_cell(typing, products, row, scales, cell, output):  # type: ignore[no-untyped-def]
    return _build_void_intrinsic(5, _update_cell)


@intrinsic
def emit_state(typing, cell, output, state):  # type: ignore[no-untyped-def]
    return _build_void_intrinsic(3, _emit_state)


@intrinsic
def copy_state(typing, source, target):  # type: ignore[no-untyped-def]
    return _build_void_intrinsic(2, _copy_state)


@intrinsic
def prefetch(typing, line):  # type: ignore[no-untyped-def]
    return _build_void_intrinsic(1, Pointer.prefetch)
