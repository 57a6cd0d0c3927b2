"""The quantised network, laid out for this processor."""

from typing import NamedTuple

import numpy as np

from senti_ray.engines.cpu.product import pack_weights
from senti_ray.engines.quantising import GROUP, QuantisedNetwork

CACHE_LINE = 64


class PackedNetwork(NamedTuple):
    """The gate axis is ordered [group of units, gate, unit]."""

    table: np.ndarray  # int32 [ids, gates]
    recurrent: np.ndarray  # packed int8
    gate_scales: np.ndarray  # float32 [gates]
    taps: np.ndarray  # packed int8
    conv_zero_offsets: np.ndarray  # int32 [filters]
    conv_scales: np.ndarray  # this and the remaining fields are as in QuantisedNetwork
    conv_bias: np.ndarray
    head: np.ndarray
    head_bias: np.ndarray


def pack_network(network: QuantisedNetwork) -> PackedNetwork:
    recurrent, gate_zero_offsets = pack_weights(
        _interleave_gates(network.recurrent.transpose(2, 0, 1)).T
    )
    taps, conv_zero_offsets = pack_weights(network.taps.reshape(len(network.taps), -1))
    table = copy_aligned(_interleave_gates(network.table))
    table -= gate_zero_offsets
    return PackedNetwork(
        table=table,
        recurrent=copy_aligned(recurrent),
        gate_scales=copy_aligned(_interleave_gates(network.gate_scales[None])[0]),
        taps=copy_aligned(taps),
        conv_zero_offsets=conv_zero_offsets,
        conv_scales=network.conv_scales,
        conv_bias=network.conv_bias,
        head=network.head,
        head_bias=network.head_bias,
    )


def _interleave_gates(array: np.ndarray) -> np.ndarray:
    """Reorder [rows, 4, hidden] to [rows, gates], with gates as [group of units, gate, unit]."""
    groups = array.reshape(len(array), 4, -1, GROUP)
    return groups.transpose(0, 2, 1, 3).reshape(len(array), -1)


def copy_aligned(array: np.ndarray) -> np.ndarray:
    """Return a copy that starts on a cache line, so that no vector load straddles two."""
    memory = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
