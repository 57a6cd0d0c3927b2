"""A review's distinct n-grams of token ids, each hashed to a bucket.

Stored models' scores depend on the hash, so it must never change.
"""

from dataclasses import dataclass

import numpy as np
import safetensors.numpy
from numba import njit, uint64

FACTOR = np.uint64(0x9E3779B97F4A7C15)
SLOTS_PER_NGRAM = 4  # so few n-grams collide in the set that its branch is predictable

compiled = njit(cache=True, nogil=True)


@compiled
def _allocate_scratch(offsets: np.ndarray, order: int) -> tuple[np.ndarray, ...]:
    capacity = 1
    for row in range(len(offsets) - 1):
        capacity = max(capacity, (offsets[row + 1] - offsets[row]) * order)
    seen = np.empty(2 * SLOTS_PER_NGRAM * capacity, np.int32)
    hashes, buckets_by_length = (
        np.empty(capacity // order, np.uint64),
        np.empty((order, capacity // order), np.int32),
    )
    return (
        seen,
        np.empty(capacity, np.int32),
        np.empty(capacity, np.int32),
        hashes,
        buckets_by_length,
    )


@compiled
def _find_distinct_buckets(
    ids: np.ndarray, order: int, bits: int, scratch: tuple[np.ndarray, ...]
) -> int:
    """Write one review's buckets, and the token at which each first ends. Return their count."""
    seen, buckets, ends, hashes, buckets_by_length = scratch
    length = len(ids)
    hashes[:length] = 0
    for shift in range(min(order, length)):  # a separate loop, so that it is vectorized
        ngram_hashes, shifted_buckets = hashes[shift:length], buckets_by_length[shift, shift:length]
        for index in range(length - shift):
            ngram_hashes[index] = (
                (ngram_hashes[index] ^ ngram_hashes[index] >> uint64(29)) + uint64(ids[index] + 1)
            ) * FACTOR
            shifted_buckets[index] = ngram_hashes[index] >> uint64(64 - bits)
    slots = 1
    while slots < SLOTS_PER_NGRAM * order * len(ids):
        slots *= 2
    seen[:slots] = -1
    count, mask = uint64(0), uint64(slots - 1)
    for end in range(len(ids)):
        for shift in range(min(order, end + 1)):
            bucket = buckets_by_length[uint64(shift), uint64(end)]
            slot = uint64(bucket) & mask
            while (seen[slot] != bucket) & (seen[slot] >= 0):
                slot = slot + uint64(1) & mask
            buckets[count], ends[count] = bucket, end
            count += uint64(seen[slot] < 0)
            seen[slot] = bucket
    return count


@compiled
def ngram_buckets(
    ids: np.ndarray, offsets: np.ndarray, order: int, bits: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and row pointers of a sparse matrix [reviews, 2**bits]."""
    scratch = _allocate_scratch(offsets, order)
    indices, pointers = np.empty(len(ids) * order, np.int32), np.zeros(len(offsets), np.int64)
    for row in range(len(offsets) - 1):
        count = _find_distinct_buckets(ids[offsets[row] : offsets[row + 1]], order, bits, scratch)
        for index in range(count):
            indices[pointers[row] + index] = scratch[1][index]
        pointers[row + 1] = pointers[row] + count
    return indices[: pointers[-1]], pointers


@compiled
def _sum_weights(
    ids: np.ndarray, offsets: np.ndarray, order: int, bits: int, weights: np.ndarray
) -> np.ndarray:
    scratch = _allocate_scratch(offsets, order)
    buckets, sums = scratch[1], np.zeros((len(offsets) - 1, weights.shape[1] + 1), np.int64)
    for row in range(len(sums)):
        count = _find_distinct_buckets(ids[offsets[row] : offsets[row + 1]], order, bits, scratch)
        for label in range(weights.shape[1]):
            total = 0
            for index in range(count):
                total += weights[uint64(buckets[index]), label]
            sums[row, label + 1] = total
    return sums


@dataclass(frozen=True, eq=False)
class NgramTerm:
    """A linear model, whose logits are added to the network's. The first label's logit is 0."""

    order: int
    weights: np.ndarray  # int16 [a power of two buckets, labels - 1]
    unit: float  # of a weight
    bias: np.ndarray  # float64 [labels]

    @property
    def bits(self) -> int:
        return len(self.weights).bit_length() - 1

    def times(self, factor: float) -> NgramTerm:
        return NgramTerm(self.order, self.weights, self.unit * factor, self.bias * factor)

    def logits(self, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        weights = self.weights.view()
        weights.flags.writeable = False  # as in Ray, so that Numba compiles only one version
        return _sum_weights(ids, offsets, self.order, self.bits, weights) * self.unit + self.bias

    def by_token(self, ids: np.ndarray) -> np.ndarray:
        """Return float64 [tokens, labels]: the logits of the n-grams that end at each token."""
        _, buckets, ends, *_ = scratch = _allocate_scratch(np.array([0, len(ids)]), self.order)
        count = _find_distinct_buckets(ids, self.order, self.bits, scratch)
        contributions = np.zeros((len(ids), len(self.bias)))
        np.add.at(contributions[:, 1:], ends[:count], self.weights[buckets[:count]] * self.unit)
        return contributions

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({name: np.array(value) for name, value in vars(self).items()})

    @classmethod
    def from_bytes(cls, content: bytes) -> NgramTerm:
        stored = safetensors.numpy.load(content)
        return cls(stored["order"].item(), stored["weights"], stored["unit"].item(), stored["bias"])
