"""A model that senti-ray trained: a network, and optionally an n-gram term."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from senti_ray.engines.factory import (
    Engine,
    EngineName,
    build_engine,
    check_engine,
    get_engine_notes,
    gpu_engine,
    softmax,
)
from senti_ray.errors import InputError
from senti_ray.model.base_directory import load_language_table
from senti_ray.model.explanation import Explanation, merge_overlapping_phrases, rank_phrases
from senti_ray.model.predictor import Predictor
from senti_ray.model.texts import iterate_text_batches
from senti_ray.settings.schema import NetworkSettings
from senti_ray.storage.location import Location
from senti_ray.text.language_detector import LanguageDetector, LanguageTable
from senti_ray.text.language_selection import infer_languages
from senti_ray.text.ngrams import NgramTerm
from senti_ray.text.spans import find_token_spans
from senti_ray.text.tokenizer import FAULT_MESSAGES, LANGUAGE_FAULT_OFFSET, Tokenizer

if TYPE_CHECKING:
    from senti_ray.engines.reference import ReferenceEngine


GPU_BYTES = math.inf  # of input, from which a GPU is faster; none has been measured


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(Predictor):
    """A trained model. Get one from `senti_ray.load`; threads may share it."""

    network: NetworkSettings
    temperature: float
    tokenizer: Tokenizer = field(repr=False)
    weights: dict[str, np.ndarray] = field(repr=False)
    ngrams: NgramTerm | None = field(repr=False)
    language_table: LanguageTable | None = field(default=None, repr=False)  # with `languages`
    folder: Location | None = field(default=None, repr=False)  # that it was loaded from

    def __post_init__(self) -> None:
        check_engine(self.engine, self.network)
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads must be at least 1, not {self.threads}.")

    @property
    def gpu_engine(self) -> EngineName:
        return gpu_engine(self.network)

    @property
    def gpu_min_input_bytes(self) -> float:
        """Only the `cuda` engine gives the same scores as the `cpu` engine."""
        return GPU_BYTES if (self.engine, self.gpu_engine) == ("cpu", "cuda") else math.inf

    @property
    def description(self) -> str:
        return f"{self.network.kind} with n-grams" if self.ngrams else self.network.kind

    @property
    def notes(self) -> list[str]:
        return get_engine_notes(self.network)

    def _score_batch(self, batch: pa.Array) -> tuple[np.ndarray, ...]:
        encoded = self.tokenizer.encode_all_tokens(batch)
        language_ids, is_unsupported = self._language_detector.detect_languages(batch, encoded)
        if self.languages is not None and is_unsupported.any():
            encoded = encoded.reject_rows(is_unsupported, LANGUAGE_FAULT_OFFSET + language_ids)
        encoded = self.tokenizer.apply_rules(encoded)
        probabilities = self.probabilities(encoded.ids, encoded.offsets)
        return probabilities, encoded.faults, encoded.unknown_share, language_ids, is_unsupported

    def detect_languages(self, texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Return the `language_ids` and `is_unsupported` of `Scores`, without scoring."""
        encoded = self.tokenizer.encode_all_tokens(texts)
        return self._language_detector.detect_languages(texts, encoded)

    def get_training_languages(self) -> tuple[str, ...]:
        """Return `languages`, or an estimate from the vocabulary if the model records none."""
        if self.languages is not None:
            return self.languages
        return infer_languages(load_language_table(), self.tokenizer)

    @cached_property
    def _language_detector(self) -> LanguageDetector:
        table = self.language_table or load_language_table()
        return LanguageDetector(table, self.tokenizer, self.get_training_languages())

    def probabilities(self, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return float32 [reviews, labels] for encoded reviews, regardless of their language."""
        return softmax(self._engine.logits(ids, offsets), self.temperature)

    def explain(self, text: str) -> Explanation:
        """Return the phrases that contribute to the label that `predict` gives `text`.

        Raise `InputError` if the network has no max pooling, or `text` cannot be scored.
        """
        if not self.network.pools:
            raise InputError(
                f"Only lstm-cnn and cnn models explain, and this is {self.network.kind}."
            )
        scores, batch = self.scores([text]), next(iterate_text_batches([text]))
        if fault := scores.faults[0]:
            raise InputError(f"There is nothing to explain: the {FAULT_MESSAGES[fault]}.")
        label_index, ranked = scores.predicted[0], np.argsort(-scores.probabilities[0], stable=True)
        runner_up_index = ranked[ranked != label_index][0]
        contrast = np.zeros(len(self.labels))
        contrast[[label_index, runner_up_index]] = 1 / self.temperature, -1 / self.temperature

        ids, bias = self.tokenizer.encode(batch).ids, contrast @ self.weights["head.bias"]
        values, peak_tokens = self._reference.pooled(ids)
        totals = np.bincount(
            peak_tokens, values * (contrast @ self.weights["head.weight"]), len(ids)
        )
        if self.ngrams:
            totals, bias = (
                totals + self.ngrams.by_token(ids) @ contrast,
                bias + self.ngrams.bias @ contrast,
            )
        spans = find_token_spans(text, self.tokenizer.alphabet)
        input_spans = [spans[index] for index in self.tokenizer.places(batch)]
        width = max(*self.network.widths, self.ngrams.order if self.ngrams else 1)
        phrases = rank_phrases(text, input_spans, width, totals)
        return Explanation(
            label=self.labels[label_index],
            confidence=float(scores.probabilities[0, label_index]),
            runner_up=self.labels[runner_up_index],
            bias=float(bias),
            phrases=phrases,
            reasons=merge_overlapping_phrases(text, phrases),
        )

    def build_engine(self) -> Engine:
        return build_engine(self.engine, self.network, self.weights, self.ngrams)

    @cached_property
    def _reference(self) -> ReferenceEngine:
        from senti_ray.engines.reference import ReferenceEngine

        return ReferenceEngine(self.network, self.weights, "cpu")
