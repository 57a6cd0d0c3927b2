"""The n-gram term on a GPU: the sums of text/ngrams.py, with a sort in place of its set."""

import numpy as np
import torch
from torch import Tensor

from senti_ray.text.ngrams import FACTOR, NgramTerm

SIGNED_FACTOR = int(FACTOR.view(np.int64))  # signed and unsigned products have equal bits


def _shift_unsigned(hashes: Tensor, bits: int) -> Tensor:
    """Shift `hashes` right by `bits`, as if they were unsigned."""
    return hashes >> bits & (1 << 64 - bits) - 1


class CudaNgrams:
    def __init__(self, term: NgramTerm, device: torch.device) -> None:
        self._term, self._weights = term, torch.tensor(term.weights.T.copy(), device=device)

    def logits(self, ids: Tensor, offsets: Tensor) -> np.ndarray:
        term = self._term
        keys = self._compute_keys(ids, offsets).sort().values
        buckets = keys & (1 << term.bits) - 1
        is_first = keys.diff(prepend=keys.new_full([1], -1)) != 0
        sums = offsets.new_zeros(len(offsets) - 1, len(term.bias))
        prefix_sums = keys.new_zeros(len(keys) + 1)
        for label, weights in enumerate(self._weights, 1):
            torch.cumsum(weights[buckets] * is_first, 0, dtype=torch.int64, out=prefix_sums[1:])
            sums[:, label] = prefix_sums[offsets * term.order].diff()
        return sums.cpu().numpy() * term.unit + term.bias

    def _compute_keys(self, ids: Tensor, offsets: Tensor) -> Tensor:
        """Return the review index and the bucket, packed, of each n-gram that ends at each token.

        Near a review's start a shorter n-gram repeats, so every token has `order` of them.
        """
        bits = self._term.bits
        review_indices = torch.repeat_interleave(offsets.diff(), output_size=len(ids))
        positions = torch.arange(len(ids), device=ids.device) - offsets[review_indices]
        tokens, hashes, keys = ids + 1, torch.zeros_like(review_indices), []
        for distance in range(self._term.order):
            extended_hashes = (
                (hashes ^ _shift_unsigned(hashes, 29)) + tokens.roll(distance)
            ) * SIGNED_FACTOR
            hashes = extended_hashes.where(positions >= distance, hashes)
            keys.append(review_indices << bits | _shift_unsigned(hashes, 64 - bits))
        return torch.cat(keys)
