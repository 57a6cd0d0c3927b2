"""The input and output of `predict`: one review in and one line out."""

import codecs
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain

import numpy as np

from senti_ray.cli.display import escape_control_characters
from senti_ray.model.explanation import Explanation
from senti_ray.model.predictions import build_predictions
from senti_ray.model.predictor import Predictor
from senti_ray.readers.text_file import has_cr_line_endings
from senti_ray.text.scanner import MAX_TEXT_BYTES
from senti_ray.text.tokenizer import FAULT_MESSAGES

CHUNK_BYTES = 1 << 22
MAX_SHOWN_PHRASES = 5


def read_line_batches(stream: io.BufferedReader) -> Iterator[list[str]]:
    """Yield the complete lines that have arrived: many from a file, one from a terminal."""
    chunks = iter(partial(stream.read1, CHUNK_BYTES), b"")
    first_chunk = next(chunks, b"")
    encoding = json.detect_encoding(first_chunk)
    line_ending = "\r" if has_cr_line_endings(first_chunk) else "\n"
    remainder = ""
    for text in codecs.iterdecode(chain([first_chunk], chunks), encoding, "surrogateescape"):
        *lines, remainder = (remainder + text).split(line_ending)
        remainder = remainder[: MAX_TEXT_BYTES + 1]  # enough to be rejected as too long
        yield lines
    if remainder:
        yield [remainder]


def format_predictions(
    model: Predictor, texts: Sequence[str], as_json: bool, explain: bool
) -> list[str]:
    """Return the output for each of `texts`, which with `explain` has a line for each phrase."""
    scores = model.scores(texts)
    explained_rows = np.flatnonzero(scores.faults == 0).tolist() if explain else []
    explanations = {row: model.explain(texts[row]) for row in explained_rows}
    if as_json:
        predictions = build_predictions(model, scores)
        for row, prediction in enumerate(predictions if explain else []):
            prediction["explanation"] = asdict(explanations[row]) if row in explanations else None
        return list(map(json.dumps, predictions))
    labels = [escape_control_characters(str(label)) for label in model.labels]
    pairs = zip(scores.predicted.tolist(), scores.confidence.tolist(), strict=True)
    lines = [f"{labels[label_index]}\t{confidence:.4f}" for label_index, confidence in pairs]
    for row in np.flatnonzero(scores.faults).tolist():
        lines[row] = f"\t\t{FAULT_MESSAGES[scores.faults[row]]}"
    for row, explanation in explanations.items():
        lines[row] = "\n  ".join([lines[row], *_format_explanation(explanation)])
    return lines


def _format_explanation(explanation: Explanation) -> list[str]:
    shown_phrases = explanation.reasons[:MAX_SHOWN_PHRASES]
    other_phrases = explanation.reasons[MAX_SHOWN_PHRASES:]
    remainder = explanation.bias + sum(phrase.contribution for phrase in other_phrases)
    lines = [f"{phrase.contribution:+.2f}  {phrase.text!r}" for phrase in shown_phrases]
    return [*lines, f"{remainder:+.2f}  the rest, and the model's starting point"]
