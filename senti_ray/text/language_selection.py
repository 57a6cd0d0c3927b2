"""Choosing the languages that a model supports."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from senti_ray.text.language_detector import LanguageDetector, LanguageTable
from senti_ray.text.languages import LANGUAGE_CODES, UNIDENTIFIED
from senti_ray.text.tokenizer import Encoded, Tokenizer, build_text_array

# A language is supported if the model would otherwise reject this many of its training rows.
MIN_FRACTION, MIN_ROW_COUNT, SUFFICIENT_ROW_COUNT = 0.01, 2, 500
# The detector's word lists are short for every language but English, so text in another language
# is sometimes unidentified. Such a model rejects unidentified rows only if they are this rare.
MAX_UNIDENTIFIED_FRACTION = 0.0025

HEAD_TOKEN_COUNT, MIN_HEAD_MATCHES = 600, 5
CHUNK_TOKEN_COUNT, CHUNK_COUNT, MIN_CHUNK_MATCHES = 24, 150, 4


def select_languages(
    table: LanguageTable,
    tokenizer: Tokenizer,
    texts: pa.Array,
    row_count: int,
    inherited: Sequence[str] = (),
) -> tuple[str, ...]:
    """Return the language codes that a model supports after training on `row_count` rows.

    `texts` is a sample of those rows, and `inherited` has the starting model's languages.
    """
    encoded = tokenizer.encode_all_tokens(texts)

    def find_most_rejected(supported: Sequence[str]) -> list[tuple[str, int]]:
        detector = LanguageDetector(table, tokenizer, supported)
        return _count_unsupported(detector, texts, encoded).most_common()

    def is_frequent(count: int) -> bool:
        fraction = count / len(texts)
        if supported[0] == UNIDENTIFIED:  # then any name is likely to be a misdetection
            return fraction >= MAX_UNIDENTIFIED_FRACTION / 2
        is_large_fraction = fraction >= MIN_FRACTION and count >= MIN_ROW_COUNT
        return is_large_fraction or fraction * row_count >= SUFFICIENT_ROW_COUNT

    counts = find_most_rejected(())
    supported = [counts[0][0] if counts else UNIDENTIFIED]
    supported += [code for code in inherited if code in table.codes and code not in supported]
    # One language at a time, since each also takes in the ambiguous rows of its relatives.
    while True:
        counts = find_most_rejected(supported)
        frequent = [code for code, count in counts if is_frequent(count)]
        if not frequent:
            break
        supported.append(frequent[0])
    unidentified_fraction = (dict(counts).get(UNIDENTIFIED, 0) + 1) / len(texts)
    if supported[0] != "en" and unidentified_fraction > MAX_UNIDENTIFIED_FRACTION:
        supported.append(UNIDENTIFIED)
    return tuple(dict.fromkeys(supported))


def infer_languages(table: LanguageTable, tokenizer: Tokenizer) -> tuple[str, ...]:
    """Estimate the training languages of a model that records none, from its vocabulary.

    A vocabulary lists tokens by frequency, after those of any starting model. So its first tokens
    show the languages of a mixed corpus, and its later chunks show those of a later corpus.
    """

    def count_languages(texts: list[str], supported: Sequence[str]) -> Counter[str]:
        array = build_text_array([text.encode() for text in texts])
        detector = LanguageDetector(table, tokenizer, supported)
        return _count_unsupported(detector, array, tokenizer.encode_all_tokens(array))

    vocabulary = tokenizer.vocabulary
    head = vocabulary[:HEAD_TOKEN_COUNT]
    supported = list(count_languages([" ".join(head)], ())) or [UNIDENTIFIED]
    head_counts = count_languages(head, supported)
    supported += [code for code, count in head_counts.items() if count >= MIN_HEAD_MATCHES]

    starts = range(0, len(vocabulary), max(CHUNK_TOKEN_COUNT, len(vocabulary) // CHUNK_COUNT))
    chunks = [" ".join(vocabulary[start : start + CHUNK_TOKEN_COUNT]) for start in starts]
    chunk_counts = count_languages(chunks, supported)
    del chunk_counts[UNIDENTIFIED]  # the rare words of any language
    supported += [code for code, count in chunk_counts.items() if count >= MIN_CHUNK_MATCHES]
    if supported != ["en"]:
        supported.append(UNIDENTIFIED)
    return tuple(dict.fromkeys(supported))


def _count_unsupported(
    detector: LanguageDetector, texts: pa.Array, encoded: Encoded
) -> Counter[str]:
    language_ids, is_unsupported = detector.detect_languages(texts, encoded)
    return Counter(LANGUAGE_CODES[index] for index in language_ids[is_unsupported].tolist())
