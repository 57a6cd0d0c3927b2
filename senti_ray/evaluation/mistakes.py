"""Example rows for a report: a model's most confident mistakes, and two models' disagreements."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from senti_ray.schema.labels import UNLABELLED, Label
from senti_ray.schema.scores import Scores, get_confidence

MAX_EXAMPLES, EXCERPT_CHARACTERS = 20, 400


class Mistake(NamedTuple):
    confidence: float
    excerpt: str
    true_class: int
    predicted_class: int


class Disagreement(NamedTuple):
    confidence: float  # the lower of the two models' confidences
    excerpt: str
    true_class: int
    candidate_class: int
    baseline_class: int

    def to_record(self, labels: Sequence[Label]) -> dict[str, Any]:
        return {
            "text": self.excerpt,
            "label": labels[self.true_class],
            "predicted": labels[self.candidate_class],
            "other": labels[self.baseline_class],
        }


def truncate_texts(texts: pa.Array) -> pa.Array:
    """Return the first EXCERPT_CHARACTERS of each text, which must be valid UTF-8."""
    return pc.utf8_slice_codeunits(texts.cast(pa.string()), 0, EXCERPT_CHARACTERS)


def find_mistakes(
    probabilities: np.ndarray,
    classes: np.ndarray,
    get_texts: Callable[[np.ndarray], pa.Array],
    predicted: np.ndarray,
) -> list[Mistake]:
    """Return the most confident mistakes. `get_texts` takes row indices."""
    confidence = get_confidence(predicted, probabilities)
    rows = np.flatnonzero((predicted != classes) & (classes != UNLABELLED) & (confidence > 0))
    rows = rows[np.argsort(-confidence[rows], stable=True)[:MAX_EXAMPLES]]
    return [
        Mistake(float(confidence[row]), excerpt, int(classes[row]), int(predicted[row]))
        for row, excerpt in zip(rows, truncate_texts(get_texts(rows)).to_pylist(), strict=True)
    ]


def select_top_mistakes(mistakes: Iterable[Mistake]) -> list[Mistake]:
    """Return the most confident of several shards' mistakes."""
    return sorted(set(mistakes), reverse=True)[:MAX_EXAMPLES]


def find_disagreements(
    classes: np.ndarray, candidate: Scores, baseline: Scores, texts: pa.Array
) -> list[Disagreement]:
    """Return the most confident disagreements on the labelled rows that `candidate` scored."""
    confidence = np.minimum(candidate.confidence, baseline.confidence)
    is_counted = (classes != UNLABELLED) & (candidate.faults == 0)
    rows = np.flatnonzero(is_counted & (candidate.predicted != baseline.predicted))
    rows = rows[np.argsort(-confidence[rows], stable=True)]
    is_correct = candidate.predicted[rows] == classes[rows]
    rows = np.append(rows[~is_correct][:MAX_EXAMPLES], rows[is_correct][:MAX_EXAMPLES])
    return [
        Disagreement(
            float(confidence[row]),
            excerpt,
            int(classes[row]),
            int(candidate.predicted[row]),
            int(baseline.predicted[row]),
        )
        for row, excerpt in zip(rows, truncate_texts(texts.take(rows)).to_pylist(), strict=True)
    ]


def select_top_disagreements(disagreements: Iterable[Disagreement]) -> list[Disagreement]:
    """Return the most confident ones where the candidate is wrong, then where it is correct."""
    ranked = sorted(set(disagreements), reverse=True)
    incorrect = [example for example in ranked if example.candidate_class != example.true_class]
    correct = [example for example in ranked if example.candidate_class == example.true_class]
    return incorrect[:MAX_EXAMPLES] + correct[:MAX_EXAMPLES]
