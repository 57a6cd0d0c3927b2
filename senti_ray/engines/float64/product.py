"""A tile of a matrix product, summed in registers. BLAS would bring threads of its own."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from senti_ray.engines.cpu.packing import CACHE_LINE
from senti_ray.engines.cpu.product import TARGET
from senti_ray.engines.cpu.vector import I64, Pointer, Vector

F64 = ir.DoubleType()
ROWS, COLUMNS = 6, TARGET.lanes  # two registers across
ROW = ir.VectorType(F64, COLUMNS)


def _emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list) -> None:
    out, states, weights, entries = (
        Pointer.from_integer(builder, argument) for argument in arguments[:4]
    )
    offset, stride, inputs = arguments[4:]
    addresses = entries.load(I64, ROWS).value
    entry_pointers = [
        Pointer.from_integer(builder, builder.extract_element(addresses, I64(row))) + offset
        for row in range(ROWS)
    ]
    for entry, line in product(entry_pointers, range(0, 8 * COLUMNS, CACHE_LINE)):
        (entry + line).prefetch()
    totals = [cgutils.alloca_once_value(builder, ir.Constant(ROW, None)) for _ in range(ROWS)]
    with cgutils.for_range(builder, inputs) as loop:
        weight = weights.advance(loop.index, 8 * COLUMNS).load(F64, COLUMNS)
        for row, total in enumerate(totals):
            state = states.advance(row, stride).advance(loop.index, 8).load(F64, 1)
            operands = state.shuffle([0] * COLUMNS), Vector(builder, builder.load(total))
            builder.store(weight.call(f"llvm.fmuladd.v{COLUMNS}f64", ROW, *operands).value, total)
    for row, (total, entry) in enumerate(zip(totals, entry_pointers, strict=True)):
        out.advance(row, stride).store(
            Vector(builder, builder.load(total)) + entry.load(F64, COLUMNS)
        )


@intrinsic
def multiply_tile(typing, out, states, weights, entries, offset, stride, inputs):  # type: ignore[no-untyped-def]
    """out = states [ROWS, inputs] @ weights [inputs, COLUMNS] + what the rows' tokens add.

    A token's term is at `offset` from its address in `entries`. Offsets and strides are in bytes.
    """
    return types.void(*[types.int64] * 7), _emit
