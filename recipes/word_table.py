"""Edits to a trained model's embedding table, which add no cost to scoring."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from senti_ray.text.alphabet import fold
from senti_ray.text.tokenizer import UNKNOWN_ID

WITHIN_A_SENTENCE = re.compile(r"(?<=[a-z,] )[^\W\d]{2,}\b")
MIN_CAPITALIZED_FRACTION = 0.7  # of a name's uses within a sentence
FOREIGN_ODDS = 20  # how many times commoner a word is in other languages
COMMON_WORDS, ELONGATED_WORDS, MISSPELLINGS = 6000, 500, 5500
MIN_MISSPELT_LENGTH, MAX_ELONGATED_LENGTH = 6, 5  # letters


def _count_words(paths):
    counts = Counter()
    for path in paths:
        counts.update(WITHIN_A_SENTENCE.findall("\n".join(pd.read_parquet(path).text)))
    return counts


def find_words_to_ignore(english_paths, foreign_paths):
    """Names of people, peoples, places and brands, and the words of other languages."""
    english, foreign = _count_words(english_paths), _count_words(foreign_paths)
    names = {
        word
        for word, count in english.items()
        if word.istitle() and count >= MIN_CAPITALIZED_FRACTION * (count + english[word.lower()])
    }
    scale = FOREIGN_ODDS * foreign.total() / english.total()
    foreign_words = {
        word
        for word, count in foreign.items()
        if word.islower() and count > max(1, scale * english[word])
    }
    return set(map(fold, names | foreign_words))


def map_to_unknown(model, words):
    """Give `words`, and words in other scripts, the unknown token's vector."""
    vectors = model.weights["embedding.weight"].copy()
    for index, word in enumerate(model.tokenizer.vocabulary, 1):
        if word in words or (word[0].isalpha() and not word[0].isascii()):
            vectors[index] = vectors[UNKNOWN_ID]
    return replace(model, weights=model.weights | {"embedding.weight": vectors})


def add_misspellings(model):
    """Add elongated forms of short frequent words, and polar words with one letter deleted."""
    vocabulary = model.tokenizer.vocabulary
    words = [word for word in vocabulary[:COMMON_WORDS] if word.isalpha()]
    polarities = np.abs(model.predict_proba(words) @ [-1, 0, 1])
    polar_words = [words[index] for index in np.argsort(-polarities, stable=True)]
    variants = [
        (variant, word)
        for word in words[:ELONGATED_WORDS]
        for variant in _generate_elongations(word)
    ]
    variants += [(variant, word) for word in polar_words for variant in _generate_deletions(word)]
    ids, source_ids = {word: index for index, word in enumerate(vocabulary, 1)}, {}
    for variant, word in variants:
        if variant not in ids and len(source_ids) < MISSPELLINGS:
            source_ids.setdefault(variant, ids[word])
    vectors = model.weights["embedding.weight"]
    vectors = np.concatenate([vectors, vectors[list(source_ids.values())]])
    return replace(
        model,
        tokenizer=replace(model.tokenizer, vocabulary=[*vocabulary, *source_ids]),
        weights=model.weights | {"embedding.weight": vectors},
    )


def _generate_elongations(word):
    """Return `word` with its first vowel, or its last letter, three or four times."""
    if len(word) > MAX_ELONGATED_LENGTH:
        return []
    return [
        re.sub(pattern, r"\1" * times, word, count=1)
        for pattern in (r"([aeiou])\1*", r"(.)\1*$")
        for times in (3, 4)
    ]


def _generate_deletions(word):
    if len(word) < MIN_MISSPELT_LENGTH:
        return []
    return [word[:index] + word[index + 1 :] for index in range(1, len(word))]
