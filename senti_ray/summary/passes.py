"""The functions that workers run on their shards, one for each pass over the scores."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.readers.shards import Shard
from senti_ray.summary.aggregation import GroupPeriodCounts, count_reviews
from senti_ray.summary.excerpts import to_plain_text
from senti_ray.summary.periods import DateProfile
from senti_ray.summary.phrase_counts import PhraseCounts, RowLocation, pack_locations
from senti_ray.summary.phrases import PhraseSet, TokenStream
from senti_ray.summary.polarity import NEITHER
from senti_ray.summary.scored import ScoredInput

SAMPLE_BYTES = 12 << 20  # of text, over all shards
ROW_OVERHEAD_BYTES = 120  # added to each review's size, which bounds the number of short ones
STRATUM_COLUMNS = "key", "period", "label"


class ShardCounts(NamedTuple):
    shard_index: int
    count_table: pa.Table
    sample: pa.Table


def profile_dates(scored: ScoredInput, shards: Sequence[Shard]) -> Iterator[DateProfile]:
    """Yield the profile of each shard's date column."""
    assert scored.date_column
    for table in scored.read_columns(shards, [scored.date_column]):
        yield DateProfile.from_column(table[scored.date_column])


def count_labels(
    scored: ScoredInput, total_row_count: int, shards: Sequence[Shard]
) -> Iterator[ShardCounts]:
    """Yield each shard's count table, and its part of the sample of all `total_row_count` rows."""
    for shard, reviews in zip(shards, scored.read_reviews(shards), strict=True):
        sample_bytes = SAMPLE_BYTES * len(reviews) / max(total_row_count, 1)
        sample = _draw_sample(reviews, sample_bytes, seed=shard.number)
        yield ShardCounts(shard.number, count_reviews(reviews), sample)


def _draw_sample(reviews: pa.Table, max_bytes: float, seed: int) -> pa.Table:
    """Return a sample that is stratified as evenly as possible by STRATUM_COLUMNS."""
    stratum_ids = np.zeros(len(reviews), np.int64)
    for name in STRATUM_COLUMNS:
        encoded = reviews[name].combine_chunks().dictionary_encode(null_encoding="encode")
        stratum_ids = stratum_ids * len(encoded.dictionary) + encoded.indices.to_numpy()
    _, strata, stratum_sizes = np.unique(stratum_ids, return_inverse=True, return_counts=True)
    order = np.argsort(stratum_sizes[strata] * np.random.default_rng(seed).random(len(reviews)))
    text_bytes = pc.binary_length(reviews["text"]).fill_null(0).to_numpy()
    is_usable = (text_bytes > 0) & reviews["label"].is_valid().to_numpy()
    order = order[is_usable[order]]
    selected = order[(text_bytes[order] + ROW_OVERHEAD_BYTES).cumsum() <= max_bytes]
    return reviews.take(np.sort(selected))


def count_phrases(
    scored: ScoredInput, counts: GroupPeriodCounts, phrases: PhraseSet, shards: Sequence[Shard]
) -> Iterator[PhraseCounts]:
    """Yield the counts of `phrases` in each shard's complaints and praise."""
    for shard, reviews in zip(shards, scored.read_reviews(shards), strict=True):
        row_indices = np.flatnonzero(counts.locate_reviews(reviews)[1] != NEITHER)
        reviews = reviews.take(row_indices)
        tokens = TokenStream.from_texts(reviews["text"].combine_chunks(), phrases.tokenizer)
        occurrences = phrases.find_occurrences(tokens)
        locations = pack_locations(shard.number, row_indices)
        yield PhraseCounts.from_occurrences(
            occurrences, len(phrases), tokens, reviews, counts, locations
        )


def fetch_texts(
    scored: ScoredInput, rows_by_shard: Mapping[int, list[int]], shards: Sequence[Shard]
) -> Iterator[dict[RowLocation, str]]:
    """Yield the plain text of each shard's rows in `rows_by_shard`."""
    for shard, table in zip(shards, scored.read_columns(shards, scored.columns.text), strict=True):
        row_indices = rows_by_shard[shard.number]
        texts = scored.get_texts(table).take(row_indices).to_pylist()
        yield {
            (shard.number, row_index): to_plain_text(text.decode())
            for row_index, text in zip(row_indices, texts, strict=True)
        }
