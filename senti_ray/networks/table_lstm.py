"""An LSTM for training, on compiled loops. tests/networks compares them with PyTorch's LSTM.

    i, f, g, o = table[id[t]] + h[t-1] @ recurrent         sigmoid on i, f and o; tanh on g
    c[t] = f * c[t-1] + i * g          h[t] = o * tanh(c[t])

A batch uses about a fifth as many words as it has tokens, so the input product is taken once a
word, as `table`, where PyTorch's LSTM would take it once a token, in both passes.

Each device has two loops. `forward` fills the cells and states from step 1 on, and returns the
gates. `backward` adds to the table's gradient, and returns that of the gates, which it may
overwrite.
"""

from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor


def _import_loops(tensor: Tensor) -> ModuleType:
    return import_module(f"senti_ray.networks.{tensor.device.type}_loops")


class TableLstm(torch.autograd.Function):
    """table [words, 4H], ids [steps, reviews] and weight_hh [4H, H] to h [steps, reviews, H]."""

    @staticmethod
    def forward(context: Any, table: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        (steps, reviews), hidden = ids.shape, weights.shape[1]
        cells, states = (table.new_empty(steps + 1, reviews, hidden) for _ in range(2))
        cells[0].zero_()
        states[0].zero_()
        gates = _import_loops(table).forward(table, ids, weights, cells, states)
        context.save_for_backward(table, ids, weights, gates, cells, states)
        return states[1:]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, Tensor]:
        table, ids, weights, gates, cells, states = context.saved_tensors
        d_table = torch.zeros_like(table)
        d_gates = _import_loops(table).backward(gradients[0], d_table, ids, weights, gates, cells)
        return d_table, None, d_gates.flatten(0, 1).T @ states[:-1].flatten(0, 1)
