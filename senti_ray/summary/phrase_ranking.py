"""Selection of the phrases that best characterize each cell's complaints and praise."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from senti_ray.model.persistence import BASE_DIRECTORY, load
from senti_ray.summary.aggregation import GroupPeriodCounts, count_reviews
from senti_ray.summary.boilerplate import MIN_REPEATS
from senti_ray.summary.changes import detect_new_model
from senti_ray.summary.phrase_counts import (
    EXAMPLE_COUNT,
    LOCATION_BITS,
    NO_EXAMPLE,
    POLARITY_COUNT,
    PhraseCounts,
    RowLocation,
    unpack_location,
)
from senti_ray.summary.phrase_mining import mine_phrases
from senti_ray.summary.phrase_statistics import compute_phrase_statistics
from senti_ray.summary.phrases import PhraseSet
from senti_ray.summary.polarity import NEITHER, PRAISE

MAX_SELECTED, MAX_CANDIDATES, MAX_REPEATED = 10, 40, 3  # for each cell and polarity
MIN_DISTINCT_TEXTS = EXAMPLE_COUNT
MIN_SAMPLE_ROWS = 2  # for a phrase to be counted in all reviews
MIN_REPEATED_FRACTION = 0.05  # of the cell's reviews of that polarity
MIN_RELATIVE_SCORE = 0.02  # of the best phrase's score
MIN_LIFT = 1.25  # Lift is a phrase's rate in its polarity divided by its rate in the other.
MIN_ASPECT_LIFT, ASPECT_LIFT = 0.4, 3  # "sound quality" may characterize both polarities.
MIN_CLEAR_AGREEMENT = 0.5  # of a phrase's own sentiment with its polarity


class SelectedPhrase(NamedTuple):
    phrase_index: int
    row_count: int
    is_new: bool
    is_repeated: bool
    examples: list[int]


class Candidates(NamedTuple):
    entry_indices: np.ndarray  # into PhraseCounts, by cell and polarity, and then best first
    is_new: np.ndarray
    is_repeated: np.ndarray


type Selection = dict[tuple[int, int], list[SelectedPhrase]]  # by cell index and polarity


@dataclass(frozen=True)
class SummaryLevel:
    """The counts and selected phrases at one level of pooling."""

    counts: GroupPeriodCounts
    selection: Selection

    def iterate_example_locations(self) -> Iterator[RowLocation]:
        for phrases in self.selection.values():
            for phrase in phrases:
                yield from map(unpack_location, phrase.examples)


def _iterate_pooling_levels(
    counts: GroupPeriodCounts, phrase_counts: PhraseCounts
) -> Iterator[tuple[GroupPeriodCounts, PhraseCounts]]:
    """Yield the counts by group and period, then by period, and then in total."""
    yield counts, phrase_counts
    for pools_periods in False, True:
        pooled, cell_indices = counts.pool(keys=True, periods=pools_periods)
        if len(pooled) < len(counts):
            phrase_counts = phrase_counts.pool(cell_indices)
        counts = pooled
        yield counts, phrase_counts


def select_candidate_phrases(sample: pa.Table, counts: GroupPeriodCounts) -> PhraseSet:
    """Return the phrases that rank high in any cell of `sample`, to be counted in all reviews."""
    sample = sample.filter(counts.locate_reviews(sample)[1] != NEITHER)
    phrases, tokens, occurrences = mine_phrases(
        sample["text"].combine_chunks(), load(BASE_DIRECTORY)
    )
    if not phrases:
        return phrases.select(np.arange(0))
    count_table = count_reviews(sample)
    counts = GroupPeriodCounts.from_table(count_table, counts.labels, counts.label_polarities)
    counts, _ = counts.pool(models=True)
    phrase_counts = PhraseCounts.from_occurrences(
        occurrences, len(phrases), tokens, sample, counts, np.arange(len(sample))
    )
    is_candidate = np.zeros(len(phrases), bool)
    for level_counts, level_phrase_counts in _iterate_pooling_levels(counts, phrase_counts):
        candidates = _rank_entries(level_counts, level_phrase_counts, phrases, is_sample=True)
        is_candidate[level_phrase_counts.ids[candidates.entry_indices] % len(phrases)] = True
    return phrases.select(np.flatnonzero(is_candidate))


def select_phrases_by_level(
    counts: GroupPeriodCounts, phrase_counts: PhraseCounts, phrases: PhraseSet
) -> Iterator[SummaryLevel]:
    """Yield the selected phrases by group and period, then by period, and then in total.

    `counts` must be by model, and `phrase_counts` must have the models pooled.
    """
    counts_by_model = counts, counts.pool(keys=True)[0], counts.pool(keys=True, periods=True)[0]
    levels = _iterate_pooling_levels(counts.pool(models=True)[0], phrase_counts)
    for by_model, (pooled, pooled_phrase_counts) in zip(counts_by_model, levels, strict=True):
        has_new_model = detect_new_model(by_model)
        selection = _select_phrases(pooled, pooled_phrase_counts, phrases, has_new_model)
        yield SummaryLevel(pooled, selection)


def _select_phrases(
    counts: GroupPeriodCounts,
    phrase_counts: PhraseCounts,
    phrases: PhraseSet,
    has_new_model: np.ndarray,
) -> Selection:
    """Return the best non-redundant phrases of each cell and polarity, with repeated texts last."""
    candidates = _rank_entries(counts, phrase_counts, phrases, is_sample=False)
    indices = candidates.entry_indices
    cells, polarities, phrase_indices = (values[indices] for values in phrase_counts.unravel_ids())
    columns = (
        cells,
        polarities,
        phrase_indices,
        phrase_counts.row_counts[indices],
        candidates.is_new & ~has_new_model[cells],  # The old model may have missed the phrase.
        candidates.is_repeated,
        phrase_counts.examples[:, indices].T,
    )
    ordinary: Selection = defaultdict(list)
    repeated: Selection = defaultdict(list)
    for cell_index, polarity, phrase_index, row_count, is_new, is_repeated, examples in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        selected = (repeated if is_repeated else ordinary)[cell_index, polarity]
        if len(selected) == (MAX_REPEATED if is_repeated else MAX_SELECTED):
            continue
        examples = [example for example in examples if example != NO_EXAMPLE]
        if is_repeated:
            is_redundant = any(_share_example(examples, other.examples) for other in selected)
        else:
            is_redundant = _is_redundant(phrases, phrase_index, selected)
        if not is_redundant:
            selected.append(SelectedPhrase(phrase_index, row_count, is_new, is_repeated, examples))
    for key, selected in repeated.items():
        ordinary[key] = ordinary[key][: MAX_SELECTED - len(selected)] + selected
    return dict(ordinary)


def _share_example(examples: list[int], other_examples: list[int]) -> bool:
    ranks = {example >> LOCATION_BITS for example in examples}
    return any(example >> LOCATION_BITS in ranks for example in other_examples)


def _is_redundant(phrases: PhraseSet, phrase_index: int, selected: list[SelectedPhrase]) -> bool:
    subject = phrases.subjects[phrase_index]
    for other in selected:
        other_subject = phrases.subjects[other.phrase_index]
        if subject.isdisjoint(other_subject):
            continue
        if subject == other_subject or len(subject & other_subject) > 1:
            return True
        texts = (f" {phrases.texts[index]} " for index in (phrase_index, other.phrase_index))
        shorter, longer = sorted(texts, key=len)
        if shorter in longer or len(phrases.words[phrase_index]) == 1:
            return True
    return False


def _rank_entries(
    counts: GroupPeriodCounts, phrase_counts: PhraseCounts, phrases: PhraseSet, is_sample: bool
) -> Candidates:
    """In a sample, a phrase needs fewer reviews, since all reviews may hold more."""
    min_distinct_texts = MIN_SAMPLE_ROWS if is_sample else MIN_DISTINCT_TEXTS
    cells, polarities, phrase_indices = phrase_counts.unravel_ids()
    row_counts = phrase_counts.row_counts
    distinct_counts = (phrase_counts.examples != NO_EXAMPLE).sum(axis=0)
    is_repeated = phrases.is_templated[phrase_indices] | (distinct_counts < min_distinct_texts)
    min_repeats = MIN_REPEATED_FRACTION * counts.polarity_counts[cells, polarities]
    is_eligible = ~is_repeated | (row_counts >= np.maximum(MIN_REPEATS, min_repeats))
    entries = np.flatnonzero(is_eligible & (phrases.weights[phrase_indices] > 0))

    lifts, is_distinctive, is_new = compute_phrase_statistics(counts, phrase_counts, entries)
    cells, polarities, phrase_indices, row_counts, is_repeated = (
        values[entries] for values in (cells, polarities, phrase_indices, row_counts, is_repeated)
    )
    is_aspect = phrases.has_aspect_word[phrase_indices] & (lifts >= MIN_ASPECT_LIFT) & ~is_repeated
    lifts[is_aspect] = np.maximum(lifts[is_aspect], ASPECT_LIFT)
    agreements = phrases.sentiments[phrase_indices] * np.where(polarities == PRAISE, 1, -1)
    scores = row_counts * (1 - 1 / lifts) ** 2 * phrases.weights[phrase_indices]
    scores *= _weight_by_sentiment(agreements, phrases.lengths[phrase_indices], is_new)
    scores[is_new] *= 2
    # A neutral phrase, such as a place name, needs more evidence than a high lift.
    has_evidence = is_distinctive | is_aspect | is_new | (agreements >= MIN_CLEAR_AGREEMENT)

    # Repeated texts are ranked in lists of their own, so that they displace no other phrase.
    list_ids = (cells * POLARITY_COUNT + polarities) * 2 + is_repeated
    order = np.flatnonzero(has_evidence & (lifts >= MIN_LIFT) & (scores > 0))
    order = order[np.lexsort([-scores[order], list_ids[order]])]
    list_starts = list_ids[order].searchsorted(list_ids[order])
    is_strong = scores[order] >= MIN_RELATIVE_SCORE * scores[order[list_starts]]
    order = order[is_strong & (np.arange(len(order)) - list_starts < MAX_CANDIDATES)]
    return Candidates(entries[order], is_new[order], is_repeated[order])


def _weight_by_sentiment(
    agreements: np.ndarray, lengths: np.ndarray, is_new: np.ndarray
) -> np.ndarray:
    """Weight phrases by the agreement, from -1 to 1, of their sentiment with their polarity.

    A single word must clearly agree, unless it is new.
    """
    weights = np.clip(0.6 + 0.6 * agreements, 0.02, 1)
    word_weights = np.where(is_new, weights, agreements**2 * (agreements >= MIN_CLEAR_AGREEMENT))
    return np.where(lengths == 1, word_weights, weights)
