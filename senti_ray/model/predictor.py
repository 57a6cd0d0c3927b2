"""The interface from texts to scores that Python, the command line and bulk scoring share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from senti_ray.engines.factory import Engine, EngineName
from senti_ray.model.explanation import Explanation
from senti_ray.model.tables import append_scores, convert_to_arrow
from senti_ray.model.texts import Texts, iterate_text_batches
from senti_ray.model.threads import get_allowed_thread_count, map_on_threads
from senti_ray.model.threshold import Threshold
from senti_ray.readers.table_texts import extract_texts
from senti_ray.schema.labels import Label
from senti_ray.schema.options import InputOptions, Names, parse_names
from senti_ray.schema.scores import Scores


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor(ABC):
    """A tokenizer, and an engine that computes logits from token ids. It is thread-safe."""

    id: str
    labels: list[Label]
    engine: EngineName
    threshold: Threshold | None = None
    languages: tuple[str, ...] | None = None  # supported codes; None if they are not recorded
    threads: int | None = None  # for one call; by default, all that the process is allowed
    text_columns: tuple[str, ...] = ()  # that it was trained on
    training: dict[str, Any] = field(default_factory=dict, repr=False)  # settings and metrics
    engine_override: Engine | None = field(default=None, repr=False)  # overrides `build_engine`

    shard_size_factor: ClassVar[float] = 1  # of the default shard size; a slow model uses less

    def predict(self, texts: Texts) -> list[Label | None]:
        """Return each text's label, or None if it is blank, invalid or in another language."""
        scores = self.scores(texts)
        pairs = zip(scores.predicted.tolist(), scores.faults.tolist(), strict=True)
        return [None if fault else self.labels[index] for index, fault in pairs]

    def predict_proba(self, texts: Texts) -> np.ndarray:
        """Return float32 [texts, labels], with NaN where `predict` gives None."""
        return self.scores(texts).probabilities

    def score[Table](self, table: Table, *, text_column: Names = None) -> Table:
        """Return a pandas DataFrame or an Arrow table with the columns that bulk scoring adds.

        Raise `InputError` if `text_column` is missing, or is not given and cannot be inferred.
        """
        arrow_table = convert_to_arrow(table)
        options = InputOptions(parse_names(text_column), trained_on=self.text_columns)
        scores = self.scores(extract_texts(arrow_table, options))
        return append_scores(table, arrow_table, scores, self.labels, self.id)

    def scores(self, texts: Texts, threads: int | None = None) -> Scores:
        """Return the scores of `texts`, computed on at most `threads` threads."""
        threads = threads or self.threads or get_allowed_thread_count()
        if self.engine != "cpu":  # PyTorch has threads of its own
            threads = 1
        _ = self._engine  # built once, and not by each thread
        batches = map_on_threads(self._score_batch, iterate_text_batches(texts), threads)
        columns = map(np.concatenate, zip(*batches, strict=True)) if batches[1:] else batches[0]
        probabilities, faults, unknown_share, *language_arrays = columns
        language_ids, is_unsupported = language_arrays or (None, None)
        return Scores(
            probabilities=probabilities,
            faults=faults,
            unknown_share=unknown_share,
            predicted=self.predicted(probabilities),
            language_ids=language_ids,
            is_unsupported=is_unsupported,
            has_language_column=self.languages is not None,
        )

    def predicted(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each row's label index, after any threshold."""
        if self.threshold:
            return self.threshold.predicted(probabilities)
        return probabilities.argmax(axis=1)

    @abstractmethod
    def explain(self, text: str) -> Explanation:
        """Return the phrases that contribute to the label of `text`."""

    @abstractmethod
    def build_engine(self) -> Engine: ...

    @property
    @abstractmethod
    def gpu_engine(self) -> EngineName: ...

    @property
    @abstractmethod
    def gpu_min_input_bytes(self) -> float:
        """The input size in bytes from which a job uses an available GPU by default."""

    @property
    @abstractmethod
    def description(self) -> str:
        """The kind of model, in a few words."""

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """The notes that a bulk job prints about the model."""

    @abstractmethod
    def _score_batch(self, batch: pa.Array) -> tuple[np.ndarray, ...]:
        """Return the `probabilities`, `faults` and `unknown_share` of `Scores`.

        A model that detects languages also returns `language_ids` and `is_unsupported`.
        """

    @cached_property
    def _engine(self) -> Engine:
        return self.engine_override or self.build_engine()

    def __getstate__(self) -> dict[str, object]:
        # An engine is packed for one instruction set, so each process builds its own.
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}
