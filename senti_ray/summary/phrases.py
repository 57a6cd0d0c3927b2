"""A set of phrases, and the search for their occurrences in tokenized reviews."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.summary.words import ASPECT_WORDS, WordClass, classify_token, join_words, stem_word
from senti_ray.text.ngrams import FACTOR
from senti_ray.text.tokenizer import UNKNOWN_ID, Tokenizer

MAX_PHRASE_LENGTH = 5
CLAUSE_SEPARATORS = b"\n", b"<br", b" - "  # The tokenizer would read these as a space or a hyphen.


class TokenStream(NamedTuple):
    """The concatenated tokens of reviews, with UNKNOWN_ID before each review and after the last."""

    ids: np.ndarray  # int32 [tokens + 1]
    review_indices: np.ndarray  # int32 [tokens]
    lengths: np.ndarray  # int [reviews]
    fingerprints: np.ndarray  # uint64 [reviews]

    @classmethod
    def from_texts(cls, texts: pa.Array, tokenizer: Tokenizer) -> TokenStream:
        for separator in CLAUSE_SEPARATORS:
            texts = pc.replace_substring(texts, separator, b" . " + separator)
        encoded = tokenizer.encode(texts)
        lengths = np.diff(encoded.offsets)
        ids = np.insert(encoded.ids, encoded.offsets, UNKNOWN_ID)
        review_indices = np.arange(len(lengths), dtype=np.int32).repeat(lengths + 1)
        return cls(ids, review_indices, lengths, encoded.fingerprints)


class Occurrences(NamedTuple):
    starts: np.ndarray  # int [occurrences]: the index of the first token in the TokenStream
    phrase_indices: np.ndarray  # int [occurrences]


def extend_hashes(hashes: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return the rolling hashes of n-grams after appending the token `ids` to them."""
    return (hashes ^ hashes >> np.uint64(29)) * FACTOR + ids.astype(np.uint64)


@dataclass(frozen=True, eq=False)
class PhraseSet:
    tokenizer: Tokenizer
    ids: np.ndarray  # int32 [phrases, MAX_PHRASE_LENGTH], padded with UNKNOWN_ID
    weights: np.ndarray  # float [phrases]: how informative a phrase is, up to 1
    sentiments: np.ndarray  # float [phrases], from -1 (negative) to 1 (positive)
    is_templated: np.ndarray  # bool [phrases]: it occurs mostly inside one repeated passage

    def __len__(self) -> int:
        return len(self.ids)

    def select(self, indices: np.ndarray) -> PhraseSet:
        """Return the phrases at `indices`, with a tokenizer of only their words."""
        used_ids, ids = np.unique(np.append(UNKNOWN_ID, self.ids[indices]), return_inverse=True)
        vocabulary = [self.tokenizer.vocabulary[token_id - 1] for token_id in used_ids[1:]]
        return PhraseSet(
            Tokenizer(self.tokenizer.alphabet, vocabulary),
            ids[1:].reshape(-1, MAX_PHRASE_LENGTH),
            self.weights[indices],
            self.sentiments[indices],
            self.is_templated[indices],
        )

    @cached_property
    def lengths(self) -> np.ndarray:
        """int [phrases], in tokens"""
        return np.count_nonzero(self.ids, axis=1)

    @cached_property
    def words(self) -> list[tuple[str, ...]]:
        word_by_id = ["", *self.tokenizer.vocabulary]
        return [tuple(word_by_id[id_] for id_ in row if id_) for row in self.ids.tolist()]

    @cached_property
    def texts(self) -> list[str]:
        return list(map(join_words, self.words))

    @cached_property
    def subjects(self) -> list[frozenset[str]]:
        """The stems of each phrase's content words."""
        stem_by_word = {
            word: stem_word(word)
            for word in self.tokenizer.vocabulary
            if classify_token(word) == WordClass.CONTENT
        }
        return [frozenset(filter(None, map(stem_by_word.get, words))) for words in self.words]

    @cached_property
    def has_aspect_word(self) -> np.ndarray:
        """bool [phrases]"""
        is_aspect = np.array([False, *(word in ASPECT_WORDS for word in self.tokenizer.vocabulary)])
        return is_aspect[self.ids].any(axis=1)

    def find_occurrences(self, tokens: TokenStream) -> Occurrences:
        """Return every occurrence of a phrase in `tokens`, which `self.tokenizer` encoded."""
        starts, phrase_indices = zip(*self._match_by_length(tokens), strict=True)
        return Occurrences(np.concatenate(starts), np.concatenate(phrase_indices))

    def _match_by_length(self, tokens: TokenStream) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        is_first_word = np.zeros(self.tokenizer.size, bool)
        is_first_word[self.ids[:, 0]] = True
        starts = np.flatnonzero(is_first_word[tokens.ids])
        hashes = np.zeros(len(starts), np.uint64)
        for offset, (prefix_hashes, phrase_by_prefix) in enumerate(self._prefix_tables):
            hashes = extend_hashes(hashes, tokens.ids[starts + offset])
            prefix_indices = pc.index_in(hashes, prefix_hashes).fill_null(-1).to_numpy()
            matches = np.flatnonzero(prefix_indices >= 0)
            starts, hashes = starts[matches], hashes[matches]
            phrase_indices = phrase_by_prefix[prefix_indices[matches]]
            is_complete = phrase_indices >= 0
            yield starts[is_complete], phrase_indices[is_complete]

    @cached_property
    def _prefix_tables(self) -> list[tuple[pa.Array, np.ndarray]]:
        """For each length: the hashes of all prefixes, and the phrase that each equals, or -1."""
        tables = []
        hashes = np.zeros(len(self), np.uint64)
        for length, ids in enumerate(self.ids.T, start=1):
            hashes = extend_hashes(hashes, ids)
            prefix_hashes = np.unique(hashes[self.lengths >= length])
            phrase_indices = np.flatnonzero(self.lengths == length)
            phrase_by_prefix = np.full(len(prefix_hashes), -1)
            phrase_by_prefix[prefix_hashes.searchsorted(hashes[phrase_indices])] = phrase_indices
            tables.append((pa.array(prefix_hashes), phrase_by_prefix))
        return tables
