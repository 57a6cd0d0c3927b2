"""The lowered network in integers. The CPU's kernel and the GPU's both compute exactly this."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from senti_ray.engines.lowering import lower_network

GROUP = 16  # hidden units are padded to a multiple of this
STATE_LEVELS = 127  # h = 1 is stored as this
ROUNDER = 1.5 * 2**23  # adding this leaves the nearest integer in a float32's low bits
GATE_FACTORS = np.array([[0.5], [0.5], [1], [0.5]])  # sigmoid(x) is computed from tanh(x / 2)


@dataclass(frozen=True)
class QuantisedNetwork:
    table: np.ndarray  # int32 [ids, 4, hidden], in the units of the recurrent product
    recurrent: np.ndarray  # int8 [4, hidden, hidden]
    gate_scales: np.ndarray  # float32 [4, hidden]
    taps: np.ndarray  # int8 [filters, width, hidden]
    conv_scales: np.ndarray  # float32 [filters]
    conv_bias: np.ndarray  # float32 [filters]
    head: np.ndarray  # float64 [filters, labels]
    head_bias: np.ndarray  # float64 [labels]


def quantise_network(weights: Mapping[str, np.ndarray]) -> QuantisedNetwork:
    lowered = lower_network(weights)
    table = pad_to_multiple(lowered.table, GROUP, 2)
    # The minimum scale keeps the table within int32 where a gate's recurrent weights are near 0.
    min_scale = np.maximum(table.max(axis=0), -table.min(axis=0)) * STATE_LEVELS / 2**29
    recurrent, gate_units = _round_to_int8(
        pad_to_multiple(lowered.recurrent, GROUP, 1, 2), min_scale
    )
    table /= gate_units
    taps = pad_to_multiple(lowered.taps, GROUP, 2)
    flat_taps, conv_units = _round_to_int8(taps.reshape(len(taps), -1), 0.0)
    return QuantisedNetwork(
        table=np.rint(table, out=table).astype(np.int32),
        recurrent=recurrent,
        gate_scales=(gate_units * GATE_FACTORS).astype(np.float32),
        taps=flat_taps.reshape(taps.shape),
        conv_scales=conv_units.astype(np.float32),
        conv_bias=lowered.conv_bias.astype(np.float32),
        head=lowered.head.T.copy(),
        head_bias=lowered.head_bias,
    )


def pad_to_multiple(array: np.ndarray, multiple: int, *axes: int) -> np.ndarray:
    """Append zeros along each of `axes` until its length is a multiple of `multiple`."""
    pad_counts = [-size % multiple if axis in axes else 0 for axis, size in enumerate(array.shape)]
    return np.pad(array, [(0, count) for count in pad_counts]) if any(pad_counts) else array


def _round_to_int8(
    weights: np.ndarray, min_scale: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Round [..., inputs] with the finest scale per column that every processor can sum.

    Also return the value of one unit of each column's product with a stored state.
    """
    scales = np.maximum(np.abs(weights).max(axis=-1) / 127, np.maximum(min_scale, 1e-30))
    may_overflow = np.ones(scales.shape, bool)
    while may_overflow.any():
        rounded = np.rint(weights[may_overflow] / scales[may_overflow, None])
        may_overflow[may_overflow] = ~_fits_16_bits(rounded)
        scales[may_overflow] *= 1.02
    return np.rint(weights / scales[..., None]).astype(np.int8), scales / STATE_LEVELS


def _fits_16_bits(weights: np.ndarray) -> np.ndarray:
    """Return a mask of the columns of `weights` [columns, inputs] that fit AVX2's 16-bit sums.

    Each half of a lane adds up eight products of a group, with states of up to 255. Widening once
    a group, and not once a quad, saves 3 multiplications in 8 for about a bit of precision.
    """
    halves = weights.reshape(len(weights), -1, 4, 2, 2)  # column, group, quad, half, input
    above, below = (side.clip(min=0).sum(axis=(2, 4)) for side in (halves, -halves))
    return np.maximum(above, below).max(axis=(1, 2)) * 255 <= np.iinfo(np.int16).max
