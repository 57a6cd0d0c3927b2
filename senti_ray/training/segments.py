"""The texts that a teacher labels: reviews, and sentences, clauses and phrases cut from them.

A network that is trained only on complete reviews does not learn to score "Not good."
"""

import random
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

SENTENCE_END = re.compile(r"(?<=[.!?…])\s+|(?<=[a-z]{2}[.!?])(?=[A-Z])|\n|<br ?/?>|</?p>")
CLAUSE_END = re.compile(r"[,;:()]\s| [-–—]+ | (?:but|although|however|because|and then) ")
FULL_REVIEW_FRACTION = 0.25  # of the budget; a review costs the teacher as much as its sentences
MAX_SEGMENTS_PER_REVIEW = 24  # on average; more would mostly overlap
PHRASE_LENGTHS = 1, 2, 3, 4, 6, 9

type Segment = tuple[int, str]  # the review's index, and the text


def select_segments(reviews: Sequence[str], budget: int, seed: int) -> list[Segment]:
    """Return up to `budget` distinct segments, in the order of their reviews."""
    generator = random.Random(seed)
    budget = min(budget, MAX_SEGMENTS_PER_REVIEW * len(reviews))
    full_reviews = generator.sample(list(enumerate(reviews)), min(len(reviews), budget))
    sentences = _split_texts(full_reviews, SENTENCE_END, generator)
    clauses = _split_texts(sentences[:budget], CLAUSE_END, generator)
    phrases = _sample_phrases(sentences or full_reviews, 2 * budget, generator)
    candidates = chain(
        full_reviews[: round(budget * FULL_REVIEW_FRACTION)],
        sentences[: budget // 2],
        clauses[: budget // 6],
        islice(phrases, budget // 12),
        sentences,
        full_reviews,
        clauses,
        phrases,
    )
    selected: dict[str, int] = {}
    for review_index, text in candidates:
        if len(selected) == budget:
            break
        selected.setdefault(text, review_index)
    return sorted((review_index, text) for text, review_index in selected.items())


def _split_texts(
    texts: Sequence[Segment], boundary: re.Pattern[str], generator: random.Random
) -> list[Segment]:
    """Split each text at `boundary`, and return the shuffled parts of those that have several."""
    segments = []
    for review_index, text in texts:
        parts = [part for part in map(str.strip, boundary.split(text)) if part]
        if len(parts) > 1:
            segments += [(review_index, part) for part in parts]
    generator.shuffle(segments)
    return segments


def _sample_phrases(
    texts: Sequence[Segment], count: int, generator: random.Random
) -> Iterator[Segment]:
    """Yield short sequences of words, from which the student learns each word's own weight."""
    for review_index, text in generator.choices(texts, k=count):
        words, length = text.split(), generator.choice(PHRASE_LENGTHS)
        start = generator.randint(0, max(0, len(words) - length))
        yield review_index, " ".join(words[start : start + length])
