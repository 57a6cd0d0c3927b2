"""Word vectors from GloVe, word2vec and fastText files."""

import io
import re
import struct
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from senti_ray.errors import InputError
from senti_ray.storage.location import Location
from senti_ray.storage.read_errors import convert_read_errors
from senti_ray.text.alphabet import fold
from senti_ray.training.word2vec import read_binary, require_gensim

HEADER = re.compile(rb"(?:\xef\xbb\xbf)?[0-9]+ ([0-9]+)\s*")  # words and width
FASTTEXT_MAGIC = struct.pack("<i", 793712314)


def _read_lines(file: Location) -> Iterator[bytes]:
    with convert_read_errors(file), file.filesystem.open_input_stream(file.path) as stream:
        yield from (line for line in io.BufferedReader(stream) if line.strip())


def _is_binary(file: Location) -> bool:
    return file.name.endswith((".bin", ".bin.gz"))


def read_vector_width(file: Location) -> int:
    if not file.info().is_file:
        raise InputError(
            f"vectors.source is auto, lsa, word2vec, learned or a file: {file} is none."
        )
    first = next(_read_lines(file), b"")
    if first.startswith(FASTTEXT_MAGIC):
        with file.filesystem.open_input_stream(file.path) as stream:
            return struct.unpack("<3i", stream.read(12))[2]
    if header := HEADER.fullmatch(first):
        return int(header[1])
    numbers = re.search(rb"([ \t]-?[0-9.]+(e[-+]?[0-9]+)?)+$", first.rstrip(), re.IGNORECASE)
    if not numbers:
        raise InputError(f"{file} is not a file of word vectors: its first line has no numbers.")
    return len(numbers[0].split())


def read_vectors(file: Location, vocabulary: list[str]) -> dict[int, np.ndarray]:
    """Return the vectors of `vocabulary` by token id. A lowercase entry overrides other cases."""
    ids = {token: token_id for token_id, token in enumerate(vocabulary, 1)}
    vectors: dict[int, np.ndarray] = {}
    width = read_vector_width(file)
    for word, values in _read_entries(file):
        token_id = ids.get(_fold_word(word))
        if token_id and (token_id not in vectors or word == word.lower()):
            try:
                vectors[token_id] = np.array(values, np.float32)
            except ValueError:
                vectors[token_id] = np.full(width, np.nan)
            if not np.isfinite(vectors[token_id]).all():
                raise InputError(f"The vector of {word!r} in {file} is not {width} numbers.")
    if not vectors:
        raise InputError(f"{file} has a vector for none of the input's tokens.")
    return vectors


def read_vector_words(file: Location) -> list[str]:
    """Return the words of `file` as tokens, in file order, which is usually by frequency."""
    return [token for word, _ in _read_entries(file) if (token := _fold_word(word)).isalpha()]


def _fold_word(word: str) -> str:
    return word.lower() if word.isascii() else fold(word)


def _read_entries(file: Location) -> Iterator[tuple[str, Any]]:
    return (
        _read_binary_entries(file)
        if _is_binary(file)
        else _read_text_entries(file, read_vector_width(file))
    )


def _read_text_entries(file: Location, width: int) -> Iterator[tuple[str, Any]]:
    """Stream (word, values). gensim's reader loads every word, and fails on one with a space."""
    lines = _read_lines(file)
    first = [line for line in islice(lines, 1) if not HEADER.fullmatch(line)]
    for line in chain(first, lines):
        word, *values = line.rsplit(maxsplit=width)
        if len(values) == width - 1 and line[:1].isspace():  # the word is a space
            continue
        if len(values) < width:
            raise InputError(
                f"{file} is damaged or truncated: {line[:40]!r} lacks {width} numbers."
            )
        yield word.decode("utf-8-sig", "replace"), values


def _read_binary_entries(file: Location) -> Iterator[tuple[str, Any]]:
    if not file.is_local:
        raise InputError(f"A binary file of vectors must be on a local path, unlike {file}.")
    require_gensim(file)
    try:
        return read_binary(file.path, next(_read_lines(file)).startswith(FASTTEXT_MAGIC))
    except (ValueError, EOFError, AssertionError, struct.error) as error:
        raise InputError(f"{file} is damaged or truncated: {error}") from None
