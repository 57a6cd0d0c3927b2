"""Artifacts that are fitted before the network: word vectors, the n-gram term and the baselines.

Each is stored beside the prepared corpus under a hash of its settings, so trials share it.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from senti_ray.errors import InputError
from senti_ray.evaluation.metrics import MetricAccumulator
from senti_ray.model.trained import Model
from senti_ray.settings.schema import SCRATCH, NgramSettings, Settings
from senti_ray.storage.location import Location
from senti_ray.storage.versioned_json import hash_json
from senti_ray.text.ngrams import NgramTerm
from senti_ray.training.plan import compute_class_weights
from senti_ray.training.prepared import Reviews, TokenizedCorpus
from senti_ray.training.vector_files import read_vectors
from senti_ray.training.vectors import LEARNED_STD, standardise_vectors, train_lsa
from senti_ray.training.warm_start import starting_weights
from senti_ray.training.word2vec import train_word2vec

if TYPE_CHECKING:
    from senti_ray.model.ngram_fitting import Examples

MIN_LSA_TOKENS = 1_000_000  # with fewer, LSA vectors initialize worse than random ones
MAX_LINEAR_LABELS = 20  # the n-gram term and baselines fit one linear model per label


@dataclass(frozen=True)
class TrainingData:
    prepared: TokenizedCorpus
    settings: Settings
    start: Model | None = None  # the model of `training.start`, sent to workers with this object

    def missing(self) -> dict[Location, Callable[[], str | None]]:
        """Return a job for each missing artifact. A job writes its file, and may return a note."""
        jobs: dict[Location, Callable[[], str | None]] = {}
        if self.start:
            jobs[self._start_file] = partial(self._write_starting_weights, self.start)
        if self.has_vectors():
            jobs[self._vectors_file] = self._fit_vectors
        if len(self.prepared.summary()["labels"]) <= MAX_LINEAR_LABELS:
            if self.settings.ngrams.baselines:
                jobs[self._baselines_file] = self._fit_baselines
            elif self.settings.ngrams.order:
                jobs[self._term_file] = self._fit_ngram_term
        return {file: job for file, job in jobs.items() if not file.exists()}

    @property
    def is_warm_start(self) -> bool:
        return self.settings.training.start not in ("auto", SCRATCH)

    def starting_weights(self) -> dict[str, np.ndarray] | None:
        """Return the initial weights derived from `start`, or None when training from scratch."""
        return safetensors.numpy.load(self._start_file.read()) if self.is_warm_start else None

    def has_vectors(self) -> bool:
        """Return whether the embedding is initialized from fitted or loaded word vectors."""
        if self.is_warm_start:
            return False
        if self.settings.vectors.source != "auto":
            return self.settings.vectors.source != "learned"
        shards = self.prepared.read("training", "taught", "unlabelled")
        return sum(len(shard["ids"].values) for shard in shards) >= MIN_LSA_TOKENS

    def vectors(self) -> np.ndarray | None:
        if not self.has_vectors():
            return None
        return safetensors.numpy.load(self._vectors_file.read())["vectors"]

    def term(self) -> NgramTerm | None:
        if not self.settings.ngrams.order or not self._term_file.exists():
            return None
        return NgramTerm.from_bytes(self._term_file.read())

    def baselines(self) -> dict[str, Any]:
        return json.loads(self._baselines_file.read()) if self._baselines_file.exists() else {}

    @property
    def _start_file(self) -> Location:
        return self.prepared.folder / "start.safetensors"

    @property
    def _vectors_file(self) -> Location:
        settings = self.settings
        key = [settings.vectors.model_dump(exclude={"tuning"}), settings.network.embedding_dim]
        return self.prepared.folder / f"vectors-{hash_json(key)}.safetensors"

    @property
    def _linear_model_key(self) -> str:
        ngrams = self.settings.ngrams.model_dump(exclude={"baselines"})
        return hash_json([ngrams, self.settings.training.class_balance])

    @property
    def _term_file(self) -> Location:
        return self.prepared.folder / f"ngrams-{self._linear_model_key}.safetensors"

    @property
    def _baselines_file(self) -> Location:
        return self.prepared.folder / f"baselines-{self._linear_model_key}.json"

    def _write_starting_weights(self, start: Model) -> None:
        prepared = self.prepared
        labels = prepared.summary()["labels"]
        split = prepared.split(self.settings.training)
        weights = starting_weights(start, prepared.tokenizer(), labels, split)
        self._start_file.write(safetensors.numpy.save(weights))

    def _fit_vectors(self) -> str:
        settings, prepared = self.settings, self.prepared
        seed = settings.training.seed
        embedding_dim = settings.network.embedding_dim
        reviews = Reviews(prepared.read("training", "taught", "unlabelled"))
        vocabulary_size = prepared.summary()["ids"]
        rows = reviews.sample(np.arange(len(reviews.lengths)), settings.vectors.max_tokens, seed)
        ids, offsets = reviews.take(rows)
        if file := settings.vectors.file:
            vectors_by_id = read_vectors(Location.from_uri(file), prepared.tokenizer().vocabulary)
            vectors = np.random.default_rng(seed).normal(
                0, LEARNED_STD, (vocabulary_size, embedding_dim)
            )
            vectors[list(vectors_by_id)] = standardise_vectors(
                np.stack(list(vectors_by_id.values()))
            )
            coverage = np.isin(ids, list(vectors_by_id)).mean()
            if not coverage:
                raise InputError(f"{file} has a vector for none of the input's tokens.")
            origin = (
                f"{len(vectors_by_id):,} of {vocabulary_size - 1:,} words, "
                f"{coverage:.1%} of the text, from the file"
            )
        elif settings.vectors.source == "word2vec":
            texts = np.split(ids, offsets[1:-1])
            vectors = train_word2vec(texts, vocabulary_size, embedding_dim, settings.vectors, seed)
            origin = f"word2vec on {len(ids):,} tokens"
        else:
            vectors = train_lsa(ids, offsets, vocabulary_size, embedding_dim, seed)
            origin = f"LSA on {len(ids):,} tokens"
        self._vectors_file.write(safetensors.numpy.save({"vectors": vectors.astype(np.float32)}))
        return f"Word vectors: {origin}."

    def sample_examples(self) -> Examples:
        """Return the sample of training rows for the linear models."""
        from senti_ray.model.ngram_fitting import Examples

        split = self.prepared.split(self.settings.training)
        reviews, training = split.reviews, self.settings.training
        rows = reviews.sample(split.training, self.settings.ngrams.max_tokens, training.seed)
        # Add one row of every class, because the sample could omit a rare one.
        first_indices = np.unique(reviews.classes[split.training], return_index=True)[1]
        rows = np.union1d(rows, split.training[first_indices])
        classes = reviews.classes[rows]
        weights = compute_class_weights(classes, len(self.prepared.summary()["labels"]), training)
        return Examples(*reviews.take(rows), classes, weights[classes])

    def _fit_ngram_term(self) -> None:
        from senti_ray.model.ngram_fitting import fit_ngram_term

        ngrams = self.settings.ngrams
        label_count = len(self.prepared.summary()["labels"])
        order = ngrams.order or NgramSettings().order  # with order 0, it is only a baseline
        term = fit_ngram_term(self.sample_examples(), label_count, order, ngrams.penalty)
        self._term_file.write(term.to_bytes())

    def measure_baselines(
        self, ids: np.ndarray, offsets: np.ndarray, classes: np.ndarray
    ) -> dict[str, Any]:
        """Fit the baselines on the training rows, and return their metrics on these reviews."""
        from senti_ray.evaluation.baselines import predict_with_baselines
        from senti_ray.model.ngram_fitting import Examples

        if not self._term_file.exists():
            self._fit_ngram_term()
        term = NgramTerm.from_bytes(self._term_file.read())
        labels = self.prepared.summary()["labels"]
        held_out = Examples(ids, offsets, classes)
        metrics_by_name = {}
        for name, predicted in predict_with_baselines(self.sample_examples(), held_out, term):
            accumulator = MetricAccumulator.from_predictions(
                np.eye(len(labels))[predicted], classes
            )
            metrics = accumulator.compute_metrics(labels)
            metrics_by_name[name] = {
                key: metrics[key] for key in ("accuracy", "macro_f1", "spearman")
            }
        return metrics_by_name

    def _fit_baselines(self) -> str:
        split = self.prepared.split(self.settings.training)
        reviews, rows = split.reviews, split.validation
        metrics_by_name = self.measure_baselines(*reviews.take(rows), reviews.classes[rows])
        self._baselines_file.write(json.dumps(metrics_by_name).encode())
        accuracies = (
            f"{name} {metrics['accuracy']:.2%}" for name, metrics in metrics_by_name.items()
        )
        return f"Baselines on the validation rows: {', '.join(accuracies)}."
