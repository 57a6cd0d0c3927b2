"""A thin layer over `onnx.helper` that names tensors and collects constants."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET_VERSION = 18  # the first that has BitwiseXor
IR_VERSION = 8

type Tensor = str  # the name of a value in the graph


class GraphBuilder:
    """Accumulates the inputs, nodes, constants and outputs of one graph."""

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="senti_ray")

    def add_input(self, name: str, data_type: int, shape: list[str | int]) -> Tensor:
        """Declare an input. A string in `shape` names a dynamic dimension."""
        self._graph.input.append(helper.make_tensor_value_info(name, data_type, shape))
        return name

    def add_output(self, name: str, tensor: Tensor, data_type: int, shape: list[str | int]) -> None:
        """Declare `tensor` as the output `name`."""
        self._graph.node.append(helper.make_node("Identity", [tensor], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, data_type, shape))

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node that has one output, and return that output.

        An input that is not a Tensor becomes a constant: float32 if it is floating-point.
        """
        return self.add_node_with_outputs(operator, 1, *inputs, **attributes)[0]

    def add_node_with_outputs(
        self, operator: str, output_count: int, *inputs: Any, **attributes: Any
    ) -> list[Tensor]:
        """As `add_node`, for an operator that has `output_count` outputs."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        node_name = f"{operator}_{len(self._graph.node)}"
        outputs = [f"{node_name}_{index}" for index in range(output_count)]
        self._graph.node.append(helper.make_node(operator, names, outputs, node_name, **attributes))
        return outputs

    def add_slice(self, tensor: Tensor, axis: int, start: int, end: int | None) -> Tensor:
        """Return `tensor[start:end]` along `axis`."""
        end = np.iinfo(np.int64).max if end is None else end
        return self.add_node("Slice", tensor, [start], [end], [axis])

    def add_padding(
        self, tensor: Tensor, axis: int, before: int = 0, after: int = 0, value: Any = ""
    ) -> Tensor:
        """Return `tensor` padded along `axis` with `value`, which is zero by default."""
        return self.add_node("Pad", tensor, [before, after], value, [axis])

    def build_model(self) -> onnx.ModelProto:
        """Return the model, with only operators of the standard domain."""
        return helper.make_model(
            self._graph,
            opset_imports=[helper.make_opsetid("", OPSET_VERSION)],
            ir_version=IR_VERSION,
            producer_name="senti-ray",
        )

    def _add_constant(self, value: Any) -> Tensor:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name
