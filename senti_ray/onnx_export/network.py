"""The networks of networks/network.py in ONNX. Sequences are [steps, reviews, width]."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import TensorProto

from senti_ray.onnx_export.builder import GraphBuilder, Tensor
from senti_ray.settings.schema import NetworkSettings

# PyTorch stores the gates as (i, f, g, o) and (r, z, n), and ONNX as (i, o, f, g) and (z, r, n).
GATE_ORDERS = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2]}


def add_network(
    graph: GraphBuilder,
    settings: NetworkSettings,
    weights: Mapping[str, np.ndarray],
    ids: Tensor,
    padding: Tensor,
) -> Tensor:
    """Add the network to `graph`, and return its logits: float32 [reviews, labels].

    `ids` is int64 [steps, reviews], padded at the end. `padding` is float32 [steps, reviews, 1]:
    0 at a token, and a large negative number past the end. Every review has at least one token.
    """
    layers = _Layers(graph, settings, weights, padding)
    embedded = graph.add_node("Gather", weights["embedding.weight"], ids)
    return layers.add_linear("head", layers.add_encoder(embedded))


@dataclass(frozen=True)
class _Layers:
    graph: GraphBuilder
    settings: NetworkSettings
    weights: Mapping[str, np.ndarray]
    padding: Tensor

    def add_encoder(self, sequence: Tensor) -> Tensor:
        """Return one vector for each review: [reviews, width]."""
        match self.settings.kind:
            case "lstm-cnn":
                states = self._add_recurrence("lstm", sequence, returns_last_state=False)
                features = self._add_causal_padding(states)
                if self.settings.dense_size:
                    features = self.add_linear("dense", features)
                return self._add_pooled_convolution(features)
            case "cnn":
                for index in range(self.settings.depth - 1):
                    sequence = self._add_convolution(f"lower.{index}", sequence)
                return self._add_pooled_convolution(self._add_causal_padding(sequence))
            case "cnn-lstm":
                return self._add_recurrence("lstm", self._add_convolution("conv", sequence))
            case "lstm" | "gru":
                return self._add_recurrence("onward", sequence)
            case "bilstm":
                forward_state = self._add_recurrence("onward", sequence)
                backward_state = self._add_recurrence("back", sequence, direction="reverse")
                return self.graph.add_node("Concat", forward_state, backward_state, axis=1)
            case "mlp":
                vector = self._add_mean(sequence)
                for index in range(self.settings.depth):
                    vector = self._add_activation(self.add_linear(f"layers.{index}", vector))
                return vector

    def add_linear(self, name: str, values: Tensor) -> Tensor:
        product = self.graph.add_node("MatMul", values, self.weights[f"{name}.weight"].T)
        return self.graph.add_node("Add", product, self.weights[f"{name}.bias"])

    def _add_activation(self, values: Tensor) -> Tensor:
        return self.graph.add_node(self.settings.activation.capitalize(), values)

    def _add_mean(self, sequence: Tensor) -> Tensor:
        add = self.graph.add_node
        total = add("ReduceSum", add("Mul", sequence, self._token_mask), [0], keepdims=0)
        return add("Div", total, add("ReduceSum", self._token_mask, [0], keepdims=0))

    def _add_causal_padding(self, sequence: Tensor) -> Tensor:
        return self.graph.add_padding(sequence, axis=0, before=max(self.settings.widths) - 1)

    def _add_filter_product(self, name: str, padded: Tensor) -> Tensor:
        """A convolution without its bias, as a MatMul: runtimes have fast int8 kernels for that."""
        weight = self.weights[f"{name}.weight"]  # [filters, inputs, width]
        width = weight.shape[2]
        shifted = [
            self.graph.add_slice(padded, 0, tap, tap - width + 1 or None) for tap in range(width)
        ]
        windows = self.graph.add_node("Concat", *shifted, axis=2)
        return self.graph.add_node("MatMul", windows, weight.T.reshape(-1, len(weight)))

    def _add_convolution(self, name: str, sequence: Tensor) -> Tensor:
        product = self._add_filter_product(name, self._add_causal_padding(sequence))
        scores = self.graph.add_node("Add", product, self.weights[f"{name}.bias"])
        return self._add_activation(scores)

    def _add_pooled_convolution(self, padded: Tensor) -> Tensor:
        add = self.graph.add_node
        scores = add("Add", self._add_filter_product("conv", padded), self.padding)
        maxima = add("ReduceMax", scores, [0], keepdims=0)
        return self._add_activation(add("Add", maxima, self.weights["conv.bias"]))

    def _add_recurrence(
        self,
        name: str,
        sequence: Tensor,
        direction: str = "forward",
        returns_last_state: bool = True,
    ) -> Tensor:
        """Return the top layer's last state [reviews, hidden], or its states at every step."""
        operator = "GRU" if self.settings.kind == "gru" else "LSTM"
        attributes = {"hidden_size": self.settings.hidden_size, "direction": direction}
        if operator == "GRU":
            attributes["linear_before_reset"] = 1
        lengths = [self._lengths] if returns_last_state else []
        for layer in range(self.settings.depth):
            input_weight, recurrent_weight, *biases = (
                _reorder_gates(self.weights[f"{name}.{parameter}_l{layer}"], operator)
                for parameter in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            )
            parameters = input_weight, recurrent_weight, np.concatenate(biases, axis=1)
            states, last_state = self.graph.add_node_with_outputs(
                operator, 2, sequence, *parameters, *lengths, **attributes
            )
            if returns_last_state and layer == self.settings.depth - 1:
                return self.graph.add_node("Squeeze", last_state, [0])
            sequence = self.graph.add_node("Squeeze", states, [1])
        return sequence

    @cached_property
    def _token_mask(self) -> Tensor:
        """float32 [steps, reviews, 1]: 1 at a token and 0 past the end."""
        is_token = self.graph.add_node("Equal", self.padding, 0.0)
        return self.graph.add_node("Cast", is_token, to=TensorProto.FLOAT)

    @cached_property
    def _lengths(self) -> Tensor:
        """int32 [reviews]."""
        counts = self.graph.add_node("ReduceSum", self._token_mask, [0, 2], keepdims=0)
        return self.graph.add_node("Cast", counts, to=TensorProto.INT32)


def _reorder_gates(parameter: np.ndarray, operator: str) -> np.ndarray:
    """Return `parameter` in ONNX's gate order, with a leading axis for the direction."""
    order = GATE_ORDERS[operator]
    gates = np.split(parameter, len(order))
    return np.concatenate([gates[index] for index in order])[None]
