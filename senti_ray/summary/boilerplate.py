"""Detection of phrases that belong to a form's prompt or to a repeated passage."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.summary.phrases import Occurrences, PhraseSet, TokenStream, extend_hashes
from senti_ray.text.tokenizer import UNKNOWN_ID

PROMPT_MARKS, SENTENCE_MARKS = {":", "?"}, {".", "!"}
MAX_PROMPT_LENGTH = 12  # in tokens, from a phrase's start to the prompt mark
MIN_PROMPT_FRACTION = 0.5  # of a phrase's occurrences

WINDOW_LENGTH = 7  # in tokens, punctuation included
MIN_REVIEW_LENGTH = 4  # Different people write identical reviews that are shorter than this.
MIN_REPEATS = 5
MIN_WINDOW_FRACTION = 1 / 3  # of a phrase's occurrences, for one window to count as a template
MIN_TEMPLATED_FRACTION = 0.6  # of a phrase's occurrences, in such windows


def detect_prompts(phrases: PhraseSet, tokens: TokenStream, occurrences: Occurrences) -> np.ndarray:
    """Return bool [phrases]: whether a phrase's sentence usually ends in one of PROMPT_MARKS."""
    vocabulary = phrases.tokenizer.vocabulary
    is_prompt_mark = np.array([False, *(token in PROMPT_MARKS for token in vocabulary)])
    is_terminator = np.array([True, *(token in SENTENCE_MARKS for token in vocabulary)])
    terminator_indices = np.flatnonzero((is_terminator | is_prompt_mark)[tokens.ids])
    ends = terminator_indices[terminator_indices.searchsorted(occurrences.starts)]
    is_near = ends - occurrences.starts <= MAX_PROMPT_LENGTH
    is_in_prompt = is_prompt_mark[tokens.ids[ends]] & is_near
    return _average_by_phrase(is_in_prompt, occurrences, len(phrases)) >= MIN_PROMPT_FRACTION


def detect_templates(
    phrases: PhraseSet, tokens: TokenStream, occurrences: Occurrences
) -> np.ndarray:
    """Return bool [phrases]: whether a phrase usually occurs inside the same longer passage.

    Customers put a phrase in many contexts, whereas a notice or a footer has few. Numbers are
    masked, because they vary between copies of a notice.
    """
    is_number = [any(map(str.isdigit, token)) for token in phrases.tokenizer.vocabulary]
    masked_ids = np.where([False, *is_number], phrases.tokenizer.size, range(len(is_number) + 1))
    window_repeats = _count_window_repeats(masked_ids.astype(np.uint64)[tokens.ids], tokens)

    starts, phrase_indices = occurrences
    repeats = np.zeros(len(starts), np.int32)
    slack = WINDOW_LENGTH - phrases.lengths[phrase_indices]
    for offset in range(WINDOW_LENGTH):
        window_starts = np.maximum(starts - np.minimum(offset, slack), 0)
        is_same_review = tokens.review_indices[window_starts] == tokens.review_indices[starts]
        repeats = np.maximum(repeats, window_repeats[window_starts] * is_same_review)
    occurrence_counts = np.bincount(phrase_indices, minlength=len(phrases))
    min_repeats = np.maximum(MIN_REPEATS, MIN_WINDOW_FRACTION * occurrence_counts)
    is_in_template = repeats >= min_repeats[phrase_indices]
    return _average_by_phrase(is_in_template, occurrences, len(phrases)) >= MIN_TEMPLATED_FRACTION


def _count_window_repeats(ids: np.ndarray, tokens: TokenStream) -> np.ndarray:
    """Return int32 [tokens]: how often the window at each token occurs, or 0 if under MIN_REPEATS.

    A window lies within one review. A review that is shorter than WINDOW_LENGTH is one window.
    """
    token_count = len(tokens.review_indices)
    padded_ids = np.pad(ids, (0, WINDOW_LENGTH))
    review_ends = (tokens.lengths + 1).cumsum()
    remaining_lengths = review_ends[tokens.review_indices] - np.arange(token_count)
    is_window = (remaining_lengths >= WINDOW_LENGTH) & (ids[:token_count] != UNKNOWN_ID)
    is_window[(review_ends - tokens.lengths)[tokens.lengths >= MIN_REVIEW_LENGTH]] = True
    hashes = np.zeros(token_count, np.uint64)
    for offset in range(WINDOW_LENGTH):
        window_ids = padded_ids[offset : offset + token_count]
        hashes = extend_hashes(hashes, window_ids * (remaining_lengths > offset))

    window_hashes = hashes[is_window]
    distinct_hashes, counts = np.unique(window_hashes, return_counts=True)
    is_repeated = counts >= MIN_REPEATS
    indices = pc.index_in(window_hashes, pa.array(distinct_hashes[is_repeated])).fill_null(-1)
    repeats = np.zeros(token_count, np.int32)
    repeats[is_window] = np.append(counts[is_repeated], 0)[indices.to_numpy()]
    return repeats


def _average_by_phrase(
    values: np.ndarray, occurrences: Occurrences, phrase_count: int
) -> np.ndarray:
    totals = np.bincount(occurrences.phrase_indices, values, phrase_count)
    return totals / np.maximum(np.bincount(occurrences.phrase_indices, minlength=phrase_count), 1)
