"""Converting text to token ids. docs/model.md states the rules."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
import pyarrow as pa

from senti_ray.text import scanner
from senti_ray.text.alphabet import Alphabet
from senti_ray.text.languages import UNSUPPORTED_MESSAGES

UNKNOWN_ID = 0
LANGUAGE_FAULT_OFFSET = scanner.NOT_UTF8  # plus a language's id: the fault of a rejected row
FAULT_MESSAGES = {
    scanner.SCORABLE: None,
    scanner.NULL: "text is null",
    scanner.BLANK: "text is blank",
    scanner.TOO_LONG: "text is over 1 MB",
    scanner.NOT_UTF8: "text is not valid Unicode",
    **dict(enumerate(UNSUPPORTED_MESSAGES.values(), LANGUAGE_FAULT_OFFSET + 1)),
}


@dataclass(frozen=True)
class Encoded:
    """A ragged array of token ids. A review has no tokens if and only if it has a fault."""

    ids: np.ndarray  # int32 [tokens]
    offsets: np.ndarray  # int64 [reviews + 1]
    faults: np.ndarray  # int8 [reviews], keys of FAULT_MESSAGES
    unknown_share: np.ndarray  # float32 [reviews], of tokens outside the vocabulary
    fingerprints: np.ndarray  # uint64 [reviews], the same for texts with the same tokens

    def reject_rows(self, is_rejected: np.ndarray, faults: np.ndarray) -> Encoded:
        """Return a copy in which the rows of `is_rejected` have `faults`, and no tokens."""
        lengths, is_kept = np.diff(self.offsets), ~is_rejected
        return replace(
            self,
            ids=self.ids[is_kept.repeat(lengths)],
            offsets=np.append(0, np.cumsum(lengths * is_kept)),
            faults=np.where(is_rejected, faults, self.faults),
            unknown_share=self.unknown_share * is_kept,
        )


@dataclass(frozen=True)
class Rules:
    shortest_prefix: int = 0  # of a prefix that may replace an unknown token; 0 disables this
    skip_unknown: bool = False
    last_tokens: int | None = None  # the network reads only this many tokens, from the end


@dataclass(frozen=True, eq=False)
class Tokenizer:
    alphabet: Alphabet
    vocabulary: list[str]  # the n-th token has id n + 1
    rules: Rules = Rules()

    @property
    def size(self) -> int:
        """The number of ids, the unknown one included."""
        return len(self.vocabulary) + 1

    def encode(self, texts: pa.Array) -> Encoded:
        """Return the token ids that the network reads."""
        return self.apply_rules(self.encode_all_tokens(texts))

    def apply_rules(self, encoded: Encoded) -> Encoded:
        """Return `encoded` without the tokens that `skip_unknown` and `last_tokens` exclude."""
        if not (self.rules.skip_unknown or self.rules.last_tokens):
            return encoded
        indices = self._find_input_indices(encoded)
        return replace(
            encoded, ids=encoded.ids[indices], offsets=indices.searchsorted(encoded.offsets)
        )

    def places(self, texts: pa.Array) -> np.ndarray:
        """Return the index of each token of `encode` among those of `encode_all_tokens`."""
        return self._find_input_indices(self.encode_all_tokens(texts))

    def encode_all_tokens(self, texts: pa.Array) -> Encoded:
        """Return the id of every token, before `apply_rules`."""
        source, prefix = _build_scanner_input(texts, self.alphabet), self.rules.shortest_prefix
        return Encoded(*scanner.encode(*source, *self._index, prefix))

    def _find_input_indices(self, encoded: Encoded) -> np.ndarray:
        """A review with only unknown tokens keeps one, so that it gets a score."""
        is_kept = np.ones(len(encoded.ids), bool)
        if self.rules.skip_unknown:
            is_kept, starts = encoded.ids != UNKNOWN_ID, encoded.offsets[:-1][encoded.faults == 0]
            is_kept[starts] |= ~np.logical_or.reduceat(is_kept, starts)
        indices = np.flatnonzero(is_kept)
        if self.rules.last_tokens:
            offsets = indices.searchsorted(encoded.offsets)
            distance_to_end = offsets[1:].repeat(np.diff(offsets)) - np.arange(len(indices))
            indices = indices[distance_to_end <= self.rules.last_tokens]
        return indices

    @cached_property
    def vocabulary_points(self) -> tuple[np.ndarray, np.ndarray]:
        """The code points of all the tokens, int32, and each token's offset, int32 [size]."""
        points = np.frombuffer(bytearray("".join(self.vocabulary), "utf-32-le"), np.int32)
        offsets = np.zeros(self.size, np.int32)
        np.cumsum(np.fromiter(map(len, self.vocabulary), np.int32), out=offsets[1:])
        return points, offsets

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        return scanner.index_tokens(*self.vocabulary_points, 2 << self.size.bit_length())

    def __reduce__(self) -> tuple[type, tuple]:
        # Cached arrays would reach a Ray worker read-only, and Numba would compile again for them.
        return Tokenizer, (self.alphabet, self.vocabulary, self.rules)


def split_tokens(texts: pa.Array, alphabet: Alphabet) -> list[str]:
    """Return the tokens of all the texts, in order."""
    points = scanner.extract_token_points(*_build_scanner_input(texts, alphabet))
    return points.tobytes().decode("utf-32-le").split(" ")[:-1]


def _build_scanner_input(texts: pa.Array, alphabet: Alphabet) -> tuple:
    return *get_text_buffers(texts), alphabet.tables, alphabet.longest_folding


def build_text_array(texts: list[bytes | None]) -> pa.Array:
    """Return a large_binary array of `texts`. `pyarrow.array` would import pandas."""
    validity = None
    if None in texts:
        is_present = [text is not None for text in texts]
        validity = pa.py_buffer(np.packbits(is_present, bitorder="little"))
    values = [text or b"" for text in texts]
    offsets = np.array([0, *accumulate(map(len, values))], np.int64)
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.large_binary(), len(texts), buffers)


def get_text_buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the UTF-8 bytes of `texts`, their int64 offsets, and uint8 flags of non-null rows."""
    validity, offset_buffer, data = texts.buffers()
    is_large = texts.type in (pa.large_string(), pa.large_binary())
    offsets = np.frombuffer(offset_buffer, np.int64 if is_large else np.int32)
    rows = slice(texts.offset, texts.offset + len(texts))
    if validity is None:
        present = np.ones(len(texts), np.uint8)
    else:
        present = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
    utf8 = np.frombuffer(data or b"", np.uint8)
    utf8.flags.writeable = False  # Numba would compile again for a writable buffer
    offsets = offsets[rows.start : rows.stop + 1].astype(np.int64)
    return utf8, offsets, present
