"""The exact 8-bit matrix product, in the best instructions that this processor has.

Every instruction set reads weights the same way: a 32-bit lane holds one column's weights for four
consecutive inputs (a quad), and four quads make a group. All of them give the same integers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from senti_ray.engines.cpu.vector import I8, I16, I32, Pointer, Vector
from senti_ray.engines.quantising import GROUP

# Multiply and add adjacent pairs, by the bits of a register: 8 to 16 bits, and 16 to 32.
PMADDUBSW = {256: "llvm.x86.avx2.pmadd.ub.sw", 512: "llvm.x86.avx512.pmaddubs.w.512"}
PMADDWD = {256: "llvm.x86.avx2.pmadd.wd", 512: "llvm.x86.avx512.pmaddw.d.512"}


def _dot_vnni(total: Vector, states: Vector, weights: Vector) -> Vector:
    name = f"llvm.x86.avx512.vpdpbusd.{total.lanes * 32}"
    return total.call(name, total.value.type, states, weights)


def _dot_16_bits(total: Vector, states: Vector, weights: Vector) -> Vector:
    return total + states.call(PMADDUBSW[total.lanes * 16], total.value.type, weights)


def _dot_arm(total: Vector, states: Vector, weights: Vector) -> Vector:
    return total.call("llvm.aarch64.neon.sdot.v4i32.v16i8", total.value.type, states, weights)


def _dot_portable(total: Vector, states: Vector, weights: Vector) -> Vector:
    products = states.convert("zext", I32) * weights.convert("sext", I32)
    for position in range(4):
        total += products.shuffle(range(position, products.lanes, 4))
    return total


@dataclass(frozen=True)
class InstructionSet:
    name: str
    dot: Callable[[Vector, Vector, Vector], Vector]  # total + each lane's four products
    lanes: int  # 32-bit lanes of a register
    rows: int  # reviews in a tile
    vectors: int  # registers across a tile
    zero: int = 128  # the byte for h = 0, since x86 wants one side unsigned
    sums_in_16_bits: bool = False  # `dot` sums in 16 bits

    @property
    def columns(self) -> int:
        return self.lanes * self.vectors


INSTRUCTION_SETS = {  # by the processor features that they need, best first
    ("+avx512vnni", "+avx512bw"): InstructionSet("avx512-vnni", _dot_vnni, 16, 6, 4),
    ("+avxvnni", "+avx2"): InstructionSet("avx-vnni", _dot_vnni, 8, 6, 2),
    ("+avx512bw",): InstructionSet("avx512", _dot_16_bits, 16, 3, 4, sums_in_16_bits=True),
    ("+avx2",): InstructionSet("avx2", _dot_16_bits, 8, 1, 4, sums_in_16_bits=True),
    ("+dotprod",): InstructionSet("arm-dotprod", _dot_arm, 4, 4, 4, zero=0),
    (): InstructionSet("portable", _dot_portable, 4, 2, 2),
}
FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
TARGET = next(
    instruction_set
    for features, instruction_set in INSTRUCTION_SETS.items()
    if FEATURES.issuperset(features)
)


def pack_weights(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay out int8 weights [columns, inputs] as `multiply` reads them: [tiles, groups, bytes].

    Also return the offset that the states' zero point adds to each column's product.
    """
    padded = np.pad(weights, [(0, -len(weights) % TARGET.columns), (0, 0)])
    tiles, groups = len(padded) // TARGET.columns, weights.shape[1] // GROUP
    quads = padded.reshape(tiles, TARGET.columns, groups, 4, 4).transpose(0, 2, 3, 1, 4)
    return quads.reshape(tiles, groups, -1), TARGET.zero * weights.sum(axis=1, dtype=np.int32)


def _multiply_group(totals: list[list[Vector]], states: list[Pointer], weights: Pointer) -> None:
    lanes, width = TARGET.lanes, 4 * TARGET.lanes
    vectors = range(TARGET.vectors)
    sums = totals
    if TARGET.sums_in_16_bits:
        zeros = Vector(weights.builder, ir.Constant(ir.VectorType(I16, 2 * lanes), None))
        sums = [[zeros for _ in vectors] for _ in totals]
    for quad in range(4):
        columns = [(weights + (quad * len(vectors) + v) * width).load(I8, width) for v in vectors]
        for row, state in zip(sums, states, strict=True):
            repeated = (state + 4 * quad).load(I32, 1).shuffle([0] * lanes).view(I8, width)
            row[:] = [TARGET.dot(row[v], repeated, columns[v]) for v in vectors]
    if TARGET.sums_in_16_bits:
        for total, row in zip(totals, sums, strict=True):
            for v in vectors:
                total[v] += row[v].call(PMADDWD[32 * lanes], total[v].value.type, 1)


def build_multiply_intrinsic(rows: int, keep_maximum: bool) -> Any:
    """Return an intrinsic for `rows` reviews and one tile of columns. Strides are in bytes.

    out[row] = states[row] @ weights, or the larger of that and what `out` holds.
    """
    lanes = TARGET.lanes
    group_bytes = TARGET.columns * GROUP
    zeros = ir.Constant(ir.VectorType(I32, lanes), None)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> None:
        out, states, weights = (Pointer.from_integer(builder, a) for a in arguments[:3])
        out_stride, state_stride, groups = arguments[3:]
        registers = [
            [cgutils.alloca_once_value(builder, zeros) for _ in range(TARGET.vectors)]
            for _ in range(rows)
        ]

        def load_totals() -> list[list[Vector]]:
            return [[Vector(builder, builder.load(r)) for r in row] for row in registers]

        with cgutils.for_range(builder, groups) as loop:
            totals = load_totals()
            inputs = [
                states.advance(r, state_stride).advance(loop.index, GROUP) for r in range(rows)
            ]
            _multiply_group(totals, inputs, weights.advance(loop.index, group_bytes))
            for r, v in np.ndindex(rows, TARGET.vectors):
                builder.store(totals[r][v].value, registers[r][v])
        totals = load_totals()
        for r, v in np.ndindex(rows, TARGET.vectors):
            target, total = out.advance(r, out_stride) + 4 * lanes * v, totals[r][v]
            target.store(total.maximum(target.load(I32, lanes)) if keep_maximum else total)

    @intrinsic
    def multiply(typing, out, states, weights, out_stride, state_stride, groups):  # type: ignore[no-untyped-def]
        return types.void(*[types.int64] * 6), emit

    return multiply
