"""Translating a baseline model's predictions to the candidate's labels."""

import shlex
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import numpy as np

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.schema.columns import format_names
from senti_ray.schema.labels import Label, LabelMap, get_label_key
from senti_ray.schema.options import LabelRules
from senti_ray.schema.scores import Scores

UNMAPPED = -1
MIN_PROBABILITY = 1e-30  # keeps the sum over the mapped labels above zero


@dataclass(frozen=True)
class LabelTranslation:
    candidate_indices: np.ndarray  # int [baseline labels], or UNMAPPED
    candidate_label_count: int

    @classmethod
    def from_rules(
        cls,
        baseline_labels: Sequence[Label],
        candidate_labels: Sequence[Label],
        rules: LabelRules | None,
    ) -> LabelTranslation:
        """Raise InputError unless the labels are equal by key, or `rules` translate them."""
        indices_by_key = {
            get_label_key(label): index for index, label in enumerate(candidate_labels)
        }
        context = Message(
            "The model has the labels {}, and {against} has {}.",
            format_names(candidate_labels),
            format_names(baseline_labels),
        )
        if rules is None and indices_by_key.keys() != set(map(get_label_key, baseline_labels)):
            example = Parameter("against_map", _suggest_rules(baseline_labels, indices_by_key))
            raise InputError(
                Message(
                    "{} Translate its labels, as in {}. It never predicts an unmapped label.",
                    context,
                    example,
                )
            )
        label_map = LabelMap.parse(rules, "against_map").keeping(candidate_labels)
        targets = [label_map.map_value(str(label)) for label in baseline_labels]
        target_keys = {get_label_key(label) for label in targets if label is not None}
        if len(target_keys) < 2 or not target_keys <= indices_by_key.keys():
            raise InputError(
                Message("{} {against_map} must map to two or more of the model's labels.", context)
            )
        indices = [
            UNMAPPED if label is None else indices_by_key[get_label_key(label)] for label in targets
        ]
        return cls(np.array(indices), len(candidate_labels))

    def translate_scores(self, scores: Scores) -> Scores:
        """Sum the probabilities. An unmapped prediction becomes the most probable mapped label."""
        membership = self.candidate_indices[:, None] == np.arange(self.candidate_label_count)
        sums = scores.probabilities.clip(min=MIN_PROBABILITY) @ membership
        probabilities = sums / sums.sum(axis=1, keepdims=True)
        translated = self.candidate_indices[scores.predicted]
        predicted = np.where(translated == UNMAPPED, probabilities.argmax(axis=1), translated)
        return replace(scores, probabilities=probabilities, predicted=predicted)


def _suggest_rules(baseline_labels: Sequence[Label], candidate_keys: Container[str]) -> str:
    rules = [
        f"{label}={label}" for label in baseline_labels if get_label_key(label) in candidate_keys
    ]
    return shlex.join(rules) if len(rules) > 1 else "1,2=negative 4,5=positive"
