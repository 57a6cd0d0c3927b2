"""Scores as JSON-compatible dicts, for the command line and HTTP."""

from typing import Any

from senti_ray.model.predictor import Predictor
from senti_ray.schema.scores import LANGUAGE_VALUES, Scores
from senti_ray.text.tokenizer import FAULT_MESSAGES

NULL_SCORES = dict.fromkeys(["label", "confidence", "probabilities", "unknown_share"])


def build_predictions(model: Predictor, scores: Scores) -> list[dict[str, Any]]:
    """Return a dict for each row of `scores`. A row with an `error` has null scores.

    `language` is null if the text shows none, or if `model` records no languages.
    """
    label_names = [str(label) for label in model.labels]
    languages: list[str | None] = [None] * len(scores.faults)
    if scores.has_language_column and scores.language_ids is not None:
        languages = [LANGUAGE_VALUES[index] for index in scores.language_ids.tolist()]
    columns = scores.probabilities, scores.predicted, scores.unknown_share
    rows = zip(*(column.tolist() for column in columns), languages, strict=True)
    predictions: list[dict[str, Any]] = [
        {
            "label": model.labels[label_index],
            "confidence": probabilities[label_index],
            "probabilities": dict(zip(label_names, probabilities)),  # noqa: B905 (doubles its cost)
            "unknown_share": unknown_share,
            "language": language,
            "error": None,
        }
        for probabilities, label_index, unknown_share, language in rows
    ]
    for row in scores.faults.nonzero()[0]:
        predictions[row] |= NULL_SCORES | {"error": FAULT_MESSAGES[scores.faults[row]]}
    return predictions
