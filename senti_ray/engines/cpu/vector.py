"""A thin layer over LLVM's vector instructions, so that code which emits them reads as formulas."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils

I8, I16, I32, I64, F32 = *map(ir.IntType, (8, 16, 32, 64)), ir.FloatType()


@dataclass(frozen=True)
class Vector:
    builder: ir.IRBuilder
    value: ir.Value

    @property
    def lanes(self) -> int:
        return self.value.type.count

    @property
    def is_float(self) -> bool:
        return not isinstance(self.value.type.element, ir.IntType)

    def _to_ir_value(self, other: Vector | float) -> ir.Value:
        if isinstance(other, Vector):
            return other.value
        return ir.Constant(self.value.type, [other] * self.lanes)

    def _emit(self, instruction: str, *operands: Any) -> Vector:
        return Vector(self.builder, getattr(self.builder, instruction)(*operands))

    def __add__(self, other: Vector | float) -> Vector:
        return self._emit("fadd" if self.is_float else "add", self.value, self._to_ir_value(other))

    def __mul__(self, other: Vector | float) -> Vector:
        return self._emit("fmul" if self.is_float else "mul", self.value, self._to_ir_value(other))

    def __truediv__(self, other: Vector) -> Vector:
        return self._emit("fdiv", self.value, other.value)

    def fma(self, factor: Vector | float, term: Vector | float) -> Vector:
        """self * factor + term, rounded once."""
        return self.call(f"llvm.fma.v{self.lanes}f32", self.value.type, factor, term)

    def maximum(self, other: Vector | float) -> Vector:
        return self._select_where(">", other)

    def minimum(self, other: Vector | float) -> Vector:
        return self._select_where("<", other)

    def _select_where(self, relation: str, other: Vector | float) -> Vector:
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        keep = compare(relation, self.value, self._to_ir_value(other))
        return self._emit("select", keep, self.value, self._to_ir_value(other))

    def convert(self, instruction: str, element: ir.Type) -> Vector:
        return self._emit(instruction, self.value, ir.VectorType(element, self.lanes))

    def view(self, element: ir.Type, lanes: int) -> Vector:
        return self._emit("bitcast", self.value, ir.VectorType(element, lanes))

    def shuffle(self, lanes: Sequence[int]) -> Vector:
        mask = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return self._emit("shuffle_vector", self.value, self.value, mask)

    def call(self, name: str, return_type: ir.Type, *others: Vector | float) -> Vector:
        arguments = [self.value, *map(self._to_ir_value, others)]
        function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, function_type, name)
        return self._emit("call", function, arguments)


@dataclass(frozen=True)
class Pointer:
    """An address. Adding to it moves by bytes."""

    builder: ir.IRBuilder
    address: ir.Value  # i8*

    @classmethod
    def from_integer(cls, builder: ir.IRBuilder, address: ir.Value) -> Pointer:
        return cls(builder, builder.inttoptr(address, I8.as_pointer()))

    def __add__(self, offset: ir.Value | int) -> Pointer:
        offset = I64(offset) if isinstance(offset, int) else offset
        return Pointer(self.builder, self.builder.gep(self.address, [offset]))

    def advance(self, count: ir.Value | int, stride: ir.Value | int) -> Pointer:
        factors = [I64(n) if isinstance(n, int) else n for n in (count, stride)]
        return self + self.builder.mul(*factors)

    def load(self, element: ir.Type, lanes: int) -> Vector:
        typed_pointer = self.builder.bitcast(
            self.address, ir.VectorType(element, lanes).as_pointer()
        )
        return Vector(self.builder, self.builder.load(typed_pointer, align=1))

    def store(self, vector: Vector) -> None:
        typed_pointer = self.builder.bitcast(self.address, vector.value.type.as_pointer())
        self.builder.store(vector.value, typed_pointer, align=1)

    def prefetch(self) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [self.address.type, I32, I32, I32])
        function = self.builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=function_type)
        self.builder.call(function, [self.address, I32(0), I32(2), I32(1)])  # read, to L2, data
