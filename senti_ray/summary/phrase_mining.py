"""Extraction of candidate phrases from a sample of reviews.

A phrase is an n-gram that recurs, lies within a clause, has a content word, and is complete: it
often ends its clause, as "stopped working" does and "app keeps" does not, and it does not occur
mostly inside one longer phrase.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from senti_ray.model.trained import Model
from senti_ray.summary.boilerplate import detect_prompts, detect_templates
from senti_ray.summary.phrases import (
    MAX_PHRASE_LENGTH,
    Occurrences,
    PhraseSet,
    TokenStream,
    extend_hashes,
)
from senti_ray.summary.words import WordClass, classify_token
from senti_ray.text.alphabet import Alphabet
from senti_ray.text.tokenizer import Tokenizer, split_tokens

MAX_PHRASES = 40_000
MIN_SUPPORT = 2  # occurrences, where n copies of one review count as sqrt(n)
MIN_SUBSUMED_FRACTION = 0.7  # of a phrase's occurrences that lie in one longer phrase
FIRST_WORD_CLASSES = [
    WordClass.AUXILIARY,
    WordClass.NEGATION,
    WordClass.MODIFIER,
    WordClass.GENERIC,
    WordClass.CONTENT,
]
LAST_WORD_CLASSES = [WordClass.PARTICLE, WordClass.GENERIC, WordClass.CONTENT]
# By WordClass: the evidence that a phrase ends before such a word, or starts after one.
END_EVIDENCE = np.array([1, 0.15, 0.3, 0.3, 0.1, 0.3, 0, 0])
START_EVIDENCE = np.array([1, 1, 0.5, 0, 0.3, 0.7, 0.5, 0.4])
COMPLETE_EVIDENCE = 0.45  # the mean evidence at which a phrase has its full weight
MIN_COMPLETENESS = 0.3


class Ngrams(NamedTuple):
    ids: np.ndarray  # int32 [ngrams, MAX_PHRASE_LENGTH]
    support: np.ndarray  # float [ngrams]
    completeness: np.ndarray  # float [ngrams], up to 1

    def filter(self, mask: np.ndarray) -> Ngrams:
        return Ngrams(*(column[mask] for column in self))


def mine_phrases(
    texts: pa.Array, sentiment_model: Model
) -> tuple[PhraseSet, TokenStream, Occurrences]:
    """Return the candidate phrases of `texts`, their tokens, and the phrases' occurrences.

    `sentiment_model` predicts the sentiment of each phrase by itself.
    """
    with ThreadPoolExecutor(1) as pool:
        pool.submit(_predict_sentiment, sentiment_model, ["good"])  # Build its engine meanwhile.
        phrases, tokens = _extract_phrases(texts, sentiment_model.tokenizer.alphabet)
        occurrences = phrases.find_occurrences(tokens)
        is_prompt = detect_prompts(phrases, tokens, occurrences)
        is_templated = detect_templates(phrases, tokens, occurrences)
    if not phrases:
        return phrases, tokens, occurrences
    phrases = replace(
        phrases,
        weights=np.where(is_prompt, 0, phrases.weights),
        sentiments=_predict_sentiment(sentiment_model, phrases.texts),
        is_templated=is_templated,
    )
    return phrases, tokens, occurrences


def _predict_sentiment(model: Model, texts: list[str]) -> np.ndarray:
    """Return float [texts], from -1 (negative) to 1. The language check is bypassed."""
    encoded = model.tokenizer.encode(pa.array(texts, pa.string()))
    probabilities = model.probabilities(encoded.ids, encoded.offsets)
    return np.nan_to_num(probabilities[:, -1] - probabilities[:, 0])


def _extract_phrases(texts: pa.Array, alphabet: Alphabet) -> tuple[PhraseSet, TokenStream]:
    vocabulary = sorted({".", *split_tokens(texts.unique(), alphabet)})
    tokenizer = Tokenizer(alphabet, vocabulary)
    class_by_id = np.array([WordClass.BOUNDARY, *map(classify_token, vocabulary)], np.int8)
    tokens = TokenStream.from_texts(texts, tokenizer)

    ngrams = _find_recurring_ngrams(tokens, class_by_id)
    is_complete = ngrams.completeness > MIN_COMPLETENESS
    ngrams = ngrams.filter(is_complete & _check_word_positions(class_by_id[ngrams.ids]))
    ngrams = ngrams.filter(~_detect_subsumed(ngrams))
    weights = ngrams.completeness * _weight_by_specificity(class_by_id[ngrams.ids])
    order = np.argsort(-ngrams.support * weights, stable=True)
    selected = order[: min(MAX_PHRASES, np.count_nonzero(weights))]
    phrases = PhraseSet(
        tokenizer,
        ngrams.ids[selected],
        weights[selected],
        sentiments=np.zeros(len(selected)),
        is_templated=np.zeros(len(selected), bool),
    )
    return phrases, tokens


def _find_recurring_ngrams(tokens: TokenStream, class_by_id: np.ndarray) -> Ngrams:
    _, text_indices, copy_counts = np.unique(
        tokens.fingerprints, return_inverse=True, return_counts=True
    )
    review_weights = 1 / np.sqrt(copy_counts[text_indices])
    classes = class_by_id[tokens.ids]
    start_evidence = np.roll(START_EVIDENCE[classes], 1)
    is_split_negation = (classes[:-1] == WordClass.AUXILIARY) & (classes[1:] == WordClass.NEGATION)
    start_evidence[1:][is_split_negation] = 0

    ngrams_by_length = []
    starts = np.flatnonzero(np.isin(classes, FIRST_WORD_CLASSES))
    hashes = np.zeros(len(starts), np.uint64)
    for length in range(1, MAX_PHRASE_LENGTH + 1):
        is_in_clause = classes[starts + length - 1] != WordClass.BOUNDARY
        starts = starts[is_in_clause]
        hashes = extend_hashes(hashes[is_in_clause], tokens.ids[starts + length - 1])
        ngram_indices = pa.array(hashes).dictionary_encode().indices.to_numpy()
        weights = review_weights[tokens.review_indices[starts]]
        support = np.bincount(ngram_indices, weights)
        is_recurring = support >= MIN_SUPPORT - 1e-6
        end_totals = np.bincount(ngram_indices, weights * END_EVIDENCE[classes[starts + length]])
        start_totals = np.bincount(ngram_indices, weights * start_evidence[starts])
        evidence = np.minimum(end_totals, start_totals) / support
        completeness = np.minimum(evidence / COMPLETE_EVIDENCE, 1) ** 2

        example_starts = np.zeros(len(support), np.int64)
        example_starts[ngram_indices] = starts
        ids = np.zeros((is_recurring.sum(), MAX_PHRASE_LENGTH), np.int32)
        ids[:, :length] = tokens.ids[example_starts[is_recurring, None] + np.arange(length)]
        ngrams_by_length.append(Ngrams(ids, support[is_recurring], completeness[is_recurring]))
        is_extended = is_recurring[ngram_indices]
        starts, hashes = starts[is_extended], hashes[is_extended]
    return Ngrams(*map(np.concatenate, zip(*ngrams_by_length, strict=True)))


def _check_word_positions(classes: np.ndarray) -> np.ndarray:
    """Return bool [ngrams]: whether the first and last of `classes` [ngrams, length] are valid."""
    last_classes = classes[np.arange(len(classes)), np.count_nonzero(classes, axis=1) - 1]
    has_valid_start = (classes[:, 0] != WordClass.AUXILIARY) | (classes[:, 1] == WordClass.NEGATION)
    return has_valid_start & np.isin(last_classes, LAST_WORD_CLASSES)


def _detect_subsumed(ngrams: Ngrams) -> np.ndarray:
    """Return bool [ngrams]: whether each occurs mostly as a prefix or suffix of a longer one."""
    index_by_ids = {
        tuple(filter(None, ids)): index for index, ids in enumerate(ngrams.ids.tolist())
    }
    support = ngrams.support.tolist()
    is_subsumed = np.zeros(len(support), bool)
    for ids, longer_index in index_by_ids.items():
        if support[longer_index] <= MIN_SUPPORT + 1e-6 and len(ids) != 2:
            continue
        max_support = support[longer_index] / MIN_SUBSUMED_FRACTION
        for split in range(1, len(ids)):
            for index in map(index_by_ids.get, (ids[:split], ids[split:])):
                if index is not None and support[index] <= max_support:
                    is_subsumed[index] = True
    return is_subsumed


def _weight_by_specificity(classes: np.ndarray) -> np.ndarray:
    """Weight "sound quality" over "great sound" over "sound". "great product" gets 0."""
    content_counts = (classes == WordClass.CONTENT).sum(axis=1)
    lengths = np.count_nonzero(classes, axis=1)
    is_qualified = np.isin(classes, [WordClass.NEGATION, WordClass.MODIFIER]).any(axis=1)
    # As in "love this dress".
    is_opinion = (classes[:, 0] == WordClass.GENERIC) & (classes[:, 1] == WordClass.FUNCTION)
    condition_by_weight = {
        0.0: content_counts == 0,
        1.0: (content_counts >= 2) | is_qualified,
        0.4: lengths == 1,
        0.6: ~is_opinion,
    }
    return np.select(list(condition_by_weight.values()), list(condition_by_weight), 0.1)
