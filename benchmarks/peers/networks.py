"""The same network as other people would run it: in plain PyTorch, and in ONNX Runtime int8."""

import logging
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from senti_ray.settings.schema import NetworkSettings

WIDE = NetworkSettings(hidden_size=64, filter_width=3)  # before `base` is narrowed


def with_random_weights(model, network_settings):
    """Return `model` with another network. No peer's time depends on the weights' values."""
    from senti_ray.networks.network import build_network

    network = build_network(network_settings, model.tokenizer.size, len(model.labels), seed=0)
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    return replace(model, network=network_settings, weights=weights, temperature=1)


def build_module(model):
    """Return the network of `model` as a plain PyTorch module, without the n-gram term."""
    import torch

    from senti_ray.networks.network import load_network

    network = load_network(model.network, model.weights)

    class Plain(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network
            self.width = network.conv.kernel_size[0]
            # As a matrix product the convolution gets ONNX Runtime's fast int8 kernel.
            self.taps = torch.nn.Parameter(network.conv.weight.permute(2, 1, 0).flatten(0, 1))

        def forward(self, ids, padding):
            """ids [steps, reviews]; padding [steps, reviews, 1] is 0, or very low past the end."""
            states, _ = network.lstm(network.embedding(ids))
            states = network.dense(torch.nn.functional.pad(states, (0, 0, 0, 0, self.width - 1, 0)))
            ends = [tap - self.width + 1 or None for tap in range(self.width)]
            windows = torch.cat([states[tap:end] for tap, end in enumerate(ends)], dim=2)
            peaks = (windows @ self.taps + padding).amax(dim=0) + network.conv.bias
            return (network.head(peaks.relu()) / model.temperature).softmax(dim=1)

    return Plain().eval()


def export_onnx_int8(model):
    """Return the network of `model` as `senti-ray export` writes it, quantized to int8.

    The peer is spared the rest of that graph: the token rules and the n-gram term.
    """
    from onnx import TensorProto
    from onnxruntime.quantization import QuantType, quantize_dynamic

    from senti_ray.onnx_export.builder import GraphBuilder
    from senti_ray.onnx_export.network import add_network

    graph = GraphBuilder()
    ids = graph.add_input("ids", TensorProto.INT64, ["steps", "reviews"])
    padding = graph.add_input("padding", TensorProto.FLOAT, ["steps", "reviews", 1])
    logits = add_network(graph, model.network, model.weights, ids, padding)
    logits = graph.add_node("Div", logits, float(model.temperature))
    shape = ["reviews", len(model.labels)]
    graph.add_output("probabilities", graph.add_node("Softmax", logits), TensorProto.FLOAT, shape)
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        path = Path(directory, "int8.onnx")
        logging.disable(logging.WARNING)
        # Without VNNI, full-range weights overflow. The embedding is faster left in floats.
        quantize_dynamic(
            graph.build_model(),
            path,
            weight_type=QuantType.QInt8,
            reduce_range=True,
            op_types_to_quantize=["LSTM", "MatMul"],
        )
        logging.disable(logging.NOTSET)
        return path.read_bytes()


def make_onnx_runner(model_bytes, threads=1):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model_bytes, options)
    return lambda ids, padding: session.run(None, {"ids": ids, "padding": padding})[0]


def make_torch_runner(module, dtype, threads=1):
    import torch

    torch.set_num_threads(threads)
    module = module.to(dtype)

    @torch.inference_mode()
    def run(ids, padding):
        return module(torch.from_numpy(ids), torch.from_numpy(padding).to(dtype)).float().numpy()

    return run


def pad_batch(reviews, steps=1):
    """Return a runner's arguments for `reviews`, a list of id arrays."""
    lengths = np.array([len(review) for review in reviews])
    ids = np.zeros((max(lengths.max(), steps), len(reviews)), np.int64)
    for column, review in enumerate(reviews):
        ids[: len(review), column] = review
    past_end = np.arange(len(ids))[:, None, None] >= lengths[:, None]
    return ids, past_end * np.float32(-1e4)


def make_sorted_batches(encoded, size):
    """Return batches of reviews of similar length, and the order of the reviews in them."""
    reviews = np.split(encoded.ids, encoded.offsets[1:-1])
    order = np.argsort(np.diff(encoded.offsets))
    starts = range(0, len(order), size)
    return [
        pad_batch([reviews[row] for row in order[start : start + size]]) for start in starts
    ], order


def load_onnx_runner(model):
    """Return an ONNX Runtime int8 runner of the network of `model`, on one thread."""
    return make_onnx_runner(export_onnx_int8(model))
