"""Uncertainty sampling: the sentences on which a first model has low confidence."""

import numpy as np
import pandas as pd

from senti_ray.training.segments import SENTENCE_END

MIN_LENGTH, MAX_LENGTH = 12, 110  # characters; a teacher's cost grows with the length
CONTRAST_PATTERN = (
    r"(?i)n't|\b(?:not|no|never|nothing|but|though|however|except|only|would|if|too|than)\b"
)
MAX_UNKNOWN_FRACTION = 0.15  # the teacher reads no emoji and no other language


def select_hard_sentences(paths, model, count):
    """Return `count` sentences. A file's weight is the square root of its sentence count."""
    parts = []
    for path in paths:
        reviews = pd.read_parquet(path).text
        sentences = pd.Series(
            [part.strip() for text in reviews for part in SENTENCE_END.split(text)]
        )
        sentences = sentences[
            sentences.str.len().between(MIN_LENGTH, MAX_LENGTH) & sentences.str.isascii()
        ]
        parts.append(pd.DataFrame({"text": sentences, "file_weight": len(sentences) ** -0.5}))
    table = pd.concat(parts, ignore_index=True).drop_duplicates("text")
    scores = model.scores(table.text)
    uncertainty = 1.1 - scores.probabilities.max(axis=1)
    weights = table.file_weight * uncertainty * (1 + table.text.str.contains(CONTRAST_PATTERN))
    weights = weights.where(scores.unknown_share <= MAX_UNKNOWN_FRACTION, 0).to_numpy()
    draws = np.random.default_rng(0).exponential(size=len(table)) / weights.clip(min=1e-12)
    return table[["text"]].iloc[np.argsort(draws)[:count]].sample(frac=1, random_state=0)
