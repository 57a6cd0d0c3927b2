"""Language detection for the texts that a tokenizer has encoded. docs/model.md has the rules."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import safetensors.numpy

from senti_ray.text import language_kernel
from senti_ray.text.languages import LANGUAGE_CODES, NO_LANGUAGE
from senti_ray.text.tokenizer import UNKNOWN_ID, Encoded, Tokenizer, get_text_buffers


class DetectionParameters(NamedTuple):
    """In units of 1/8 nat. A table stores them in this order."""

    trigram_cap: int  # the maximum score of a word that is not in the table
    unidentified_known: int  # the unidentified language's score for a word in the table
    unidentified_unknown: int  # its score for any other word
    naming_bonus: int  # for each word, when a named language competes with the unidentified one
    rejection_margin: int  # the lead that an unsupported language needs
    tolerance: int  # the largest deficit at which a supported language is reported
    unknown_penalty: int  # the margin assumed lost for each token outside the model's vocabulary


@dataclass(frozen=True, eq=False)
class LanguageTable:
    """Each language's weights for words, trigrams and scripts, as a sparse hash table.

    recipes/make_language_table.py builds it. Field names are the stored tensor names.
    """

    codes: tuple[str, ...]  # of its languages; the first is UNIDENTIFIED
    priors: np.ndarray  # int32 [languages]
    parameters: DetectionParameters
    bucket_sizes: np.ndarray  # uint16 [buckets]
    entries: np.ndarray  # uint32, by bucket; see language_kernel.Features
    attribution: str  # the sources and their licences, which must accompany every copy

    def to_bytes(self) -> bytes:
        tensors: dict[str, np.ndarray] = vars(self) | {
            "codes": np.frombuffer(json.dumps(self.codes).encode(), np.uint8),
            "parameters": np.array(self.parameters, np.int32),
            "attribution": np.frombuffer(self.attribution.encode(), np.uint8),
        }
        return safetensors.numpy.save(tensors)

    @classmethod
    def from_bytes(cls, content: bytes) -> LanguageTable:
        tensors = safetensors.numpy.load(content)
        return cls(
            codes=tuple(json.loads(tensors.pop("codes").tobytes())),
            parameters=DetectionParameters(*tensors.pop("parameters").tolist()),
            attribution=tensors.pop("attribution").tobytes().decode(),
            **tensors,
        )


class LanguageDetector:
    """Detects languages, with a bias towards the `supported` codes. Threads may share one."""

    def __init__(self, table: LanguageTable, tokenizer: Tokenizer, supported: Sequence[str]):
        self._table, self._tokenizer = table, tokenizer
        self._priors = table.priors.copy()  # writable; see `_features`
        self._supported = np.array([table.codes.index(code) for code in supported], np.int64)
        # The last element is the one that UNDETECTED selects.
        language_ids = [*map(LANGUAGE_CODES.index, table.codes), NO_LANGUAGE]
        self._language_ids = np.array(language_ids, np.int8)
        self._is_unsupported = np.array([*(code not in supported for code in table.codes), False])
        self._token_margins = np.zeros((len(supported), tokenizer.size), np.int8)
        self._token_kinds = np.full(tokenizer.size, language_kernel.UNCACHED, np.int8)
        self._token_kinds[UNKNOWN_ID] = language_kernel.NOT_A_WORD

    def detect_languages(self, texts: pa.Array, encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """Return each text's language id (int8), and whether that language is unsupported.

        `encoded` is the result of the tokenizer's `encode_all_tokens` for `texts`.
        """
        data, offsets, _ = get_text_buffers(texts)
        alphabet = self._tokenizer.alphabet
        indices = language_kernel.detect_languages(
            data,
            offsets,
            alphabet.tables,
            alphabet.longest_folding,
            encoded.ids,
            encoded.offsets,
            encoded.unknown_share,
            self._tokenizer.vocabulary_points,
            (self._token_kinds, self._token_margins),
            self._features,
            self._priors,
            self._supported,
            tuple(self._table.parameters),
        )
        return self._language_ids[indices], self._is_unsupported[indices]

    @cached_property
    def _features(self) -> language_kernel.Features:
        table = self._table
        bucket_starts = np.zeros(len(table.bucket_sizes) + 1, np.uint32)
        np.cumsum(table.bucket_sizes, out=bucket_starts[1:])
        # Numba would compile the kernel again for Ray's read-only arrays.
        return bucket_starts, np.require(table.entries, requirements="W")
