"""Building a vocabulary from token counts."""

import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from senti_ray.settings.schema import TextSettings
from senti_ray.text.alphabet import Alphabet
from senti_ray.text.scanner import MAX_TOKEN_LENGTH
from senti_ray.text.tokenizer import Rules, Tokenizer, split_tokens

BATCH_ROWS = 2048
# Four digits or more may be part of a phone, card or order number, unless they are a year.
PRIVATE_NUMBER_PATTERN = re.compile(r"(?!(19|20)\d\ds?$)(\D*\d){4}")
DROPPABLE = {
    "punctuation": lambda token: not token[0].isalnum(),
    "numbers": str.isnumeric,
    "letters": lambda token: len(token) == 1 and token.isalpha(),
}


def count_tokens(texts: pa.Array, alphabet: Alphabet) -> Counter[str]:
    counts: Counter[str] = Counter()
    for start in range(0, len(texts), BATCH_ROWS):
        counts.update(split_tokens(texts.slice(start, BATCH_ROWS), alphabet))
    return counts


def build_tokenizer(
    counts: Counter[str],
    alphabet: Alphabet,
    settings: TextSettings,
    vector_vocabulary: Sequence[str] = (),
) -> Tokenizer:
    """Return a tokenizer for the most frequent tokens in `counts`.

    `vector_vocabulary` lists tokens with pretrained vectors. They fill the remaining capacity,
    those in `counts` first.
    """
    counts = Counter(
        {t: count for t, count in counts.items() if not PRIVATE_NUMBER_PATTERN.match(t)}
    )
    for kind in settings.drop:
        counts = Counter({t: count for t, count in counts.items() if not DROPPABLE[kind](t)})
    vocabulary = _select_most_frequent(counts, settings)
    if settings.drop:
        return Tokenizer(alphabet, vocabulary, Rules(0, True, settings.last_tokens))
    if vector_vocabulary:
        words = dict.fromkeys(
            [*vocabulary, *filter(counts.get, vector_vocabulary), *vector_vocabulary]
        )
        vocabulary = list(words)[: settings.vocabulary_size]
    elif settings.prefix_length:  # rare inflections of a word then share an id
        counts = counts.copy()
        for token in counts.keys() - set(vocabulary):
            if settings.prefix_length < len(token) <= MAX_TOKEN_LENGTH:
                counts[token[: settings.prefix_length]] += counts.pop(token)
        vocabulary = _select_most_frequent(counts, settings)
    return Tokenizer(
        alphabet, vocabulary, Rules(settings.prefix_length, False, settings.last_tokens)
    )


def _select_most_frequent(counts: Counter[str], settings: TextSettings) -> list[str]:
    """Ties are sorted alphabetically, so the order of counting does not matter."""
    tokens = [
        t for t, n in counts.items() if n >= settings.min_count and len(t) <= MAX_TOKEN_LENGTH
    ]
    return sorted(tokens, key=lambda token: (-counts[token], token))[: settings.vocabulary_size]
