"""The trained LSTM-CNN, rewritten so that a token costs one look-up and two small products.

    gates[t]  = table[id[t]] + recurrent @ h[t-1]          rows: input, forget, cell, output
    conv[t]   = taps @ (h[t-width+1], ..., h[t])           h is 0 before the review starts
    logits    = head @ relu(max over t of conv[t] + conv_bias) + head_bias

Everything is float64, so that the quantised weights do not depend on the BLAS library.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LoweredNetwork:
    table: np.ndarray  # [ids, 4, hidden]
    recurrent: np.ndarray  # [4, hidden, hidden]
    taps: np.ndarray  # [filters, width, hidden]
    conv_bias: np.ndarray  # [filters]
    head: np.ndarray  # [labels, filters]
    head_bias: np.ndarray  # [labels]


def lower_network(weights: Mapping[str, np.ndarray]) -> LoweredNetwork:
    """Fold the linear layers of `weights`, the state dict of a networks.network.LstmCnn."""
    w = {name: array.astype(np.float64) for name, array in weights.items()}
    hidden = w["lstm.weight_hh_l0"].shape[1]
    table = w["embedding.weight"] @ w["lstm.weight_ih_l0"].T
    table += w["lstm.bias_ih_l0"] + w["lstm.bias_hh_l0"]
    taps, conv_bias = w["conv.weight"].transpose(0, 2, 1), w["conv.bias"]
    if "dense.weight" in w:
        conv_bias = conv_bias + taps.sum(axis=1) @ w["dense.bias"]
        taps = taps @ w["dense.weight"]
    return LoweredNetwork(
        table=table.reshape(-1, 4, hidden),
        recurrent=w["lstm.weight_hh_l0"].reshape(4, hidden, hidden),
        taps=taps,
        conv_bias=conv_bias,
        head=w["head.weight"],
        head_bias=w["head.bias"],
    )
