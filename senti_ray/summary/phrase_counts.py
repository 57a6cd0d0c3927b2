"""The number of reviews that contain each phrase, by cell and polarity, with the best examples."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched

import numpy as np
import pyarrow as pa

from senti_ray.summary.aggregation import GroupPeriodCounts
from senti_ray.summary.phrases import Occurrences, TokenStream
from senti_ray.summary.polarity import POLARITY_NAMES

EXAMPLE_COUNT = 3
IDEAL_EXAMPLE_LENGTH = 20  # in tokens
# An example is packed into one integer, and the smallest is the best. From the highest bits down,
# it holds a penalty for its length and low confidence, a hash of its text, its shard and its row.
MAX_PENALTY, HASH_BITS, SHARD_BITS, ROW_BITS = 30, 12, 22, 24
LOCATION_BITS = SHARD_BITS + ROW_BITS
NO_EXAMPLE = np.iinfo(np.int64).max
MERGE_BATCH_SIZE = 16
POLARITY_COUNT = len(POLARITY_NAMES)

type RowLocation = tuple[int, int]  # a shard's index, and a row's index in that shard


@dataclass(frozen=True)
class PhraseCounts:
    """A sparse array with one entry for each cell, polarity and phrase that occur together."""

    phrase_count: int
    ids: np.ndarray  # int64 [entries], ascending: the flat index of (cell, polarity, phrase)
    row_counts: np.ndarray  # int64 [entries]
    examples: np.ndarray  # int64 [EXAMPLE_COUNT, entries], of distinct texts

    @classmethod
    def from_occurrences(
        cls,
        occurrences: Occurrences,
        phrase_count: int,
        tokens: TokenStream,
        reviews: pa.Table,
        counts: GroupPeriodCounts,
        locations: np.ndarray,
    ) -> PhraseCounts:
        """Count the `occurrences` in `tokens`, which are those of `reviews`.

        Every review must be a complaint or praise. `locations` is from `pack_locations`.
        """
        phrase_count = max(phrase_count, 1)
        occurrence_reviews = tokens.review_indices[occurrences.starts].astype(np.int64)
        pairs = np.sort(occurrence_reviews * phrase_count + occurrences.phrase_indices)
        review_indices, phrase_indices = np.divmod(pairs[_find_run_starts(pairs)], phrase_count)

        length_penalties = 3 * np.abs(np.log2((tokens.lengths + 1) / IDEAL_EXAMPLE_LENGTH))
        confidence_penalties = 15 * (1 - reviews["confidence"].fill_null(1).to_numpy())
        penalties = np.clip(length_penalties + confidence_penalties, 0, MAX_PENALTY)
        text_hashes = (tokens.fingerprints >> np.uint64(64 - HASH_BITS)).astype(np.int64)
        ranks = penalties.astype(np.int64) << HASH_BITS | text_hashes
        examples = (ranks << LOCATION_BITS | locations)[None, review_indices]

        cell_indices, polarities = counts.locate_reviews(reviews)
        id_offsets = (cell_indices * POLARITY_COUNT + polarities) * phrase_count
        ids = id_offsets[review_indices] + phrase_indices
        return _sum_by_id(phrase_count, ids, np.ones(len(ids), np.int64), examples)

    def unravel_ids(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each entry's cell index, polarity and phrase index."""
        quotients, phrase_indices = np.divmod(self.ids, self.phrase_count)
        return *np.divmod(quotients, POLARITY_COUNT), phrase_indices

    def pool(self, pooled_cell_indices: np.ndarray) -> PhraseCounts:
        """Sum the cells that have the same value in `pooled_cell_indices` [cells]."""
        stride = POLARITY_COUNT * self.phrase_count
        cell_indices, remainders = np.divmod(self.ids, stride)
        ids = pooled_cell_indices[cell_indices] * stride + remainders
        return _sum_by_id(self.phrase_count, ids, self.row_counts, self.examples)


def merge_phrase_counts(shard_counts: Iterable[PhraseCounts]) -> PhraseCounts:
    """Return the sum of `shard_counts`, holding at most MERGE_BATCH_SIZE of them at once."""
    totals: list[PhraseCounts] = []
    for batch in batched(shard_counts, MERGE_BATCH_SIZE, strict=False):
        parts = [*totals, *batch]
        ids = np.concatenate([part.ids for part in parts])
        row_counts = np.concatenate([part.row_counts for part in parts])
        examples = np.hstack([part.examples for part in parts])
        totals = [_sum_by_id(parts[0].phrase_count, ids, row_counts, examples)]
    return totals[0]


def pack_locations(shard_index: int, row_indices: np.ndarray) -> np.ndarray:
    return shard_index << ROW_BITS | row_indices


def unpack_location(example: int) -> RowLocation:
    return divmod(example % (1 << LOCATION_BITS), 1 << ROW_BITS)


def _find_run_starts(sorted_values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(sorted_values, prepend=-1))


def _sum_by_id(
    phrase_count: int, ids: np.ndarray, row_counts: np.ndarray, examples: np.ndarray
) -> PhraseCounts:
    order = np.argsort(ids)
    starts = _find_run_starts(ids[order])
    run_lengths = np.diff(starts, append=len(ids))
    candidates = examples.take(order, axis=1)
    best_examples = np.empty((EXAMPLE_COUNT, len(starts)), np.int64)
    for best in best_examples:
        best[:] = np.minimum.reduceat(candidates.min(axis=0), starts)
        is_same_text = candidates >> LOCATION_BITS == (best >> LOCATION_BITS).repeat(run_lengths)
        candidates[is_same_text] = NO_EXAMPLE
    totals = np.add.reduceat(row_counts[order], starts)
    return PhraseCounts(phrase_count, ids[order[starts]], totals, best_examples)
