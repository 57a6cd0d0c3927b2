"""Warm starts: a model's vocabulary and weights, extended with new tokens and labels."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from senti_ray.errors import InputError, Message, Parameter
from senti_ray.integrations.registry import find_version, is_registry_uri
from senti_ray.model import persistence
from senti_ray.model.loading import load_trained
from senti_ray.model.trained import Model
from senti_ray.model.transformer import is_transformer
from senti_ray.readers.shards import read_shards
from senti_ray.readers.source import Source
from senti_ray.schema.columns import join_text_columns
from senti_ray.schema.labels import Label, get_label_key
from senti_ray.settings.loading import flatten, with_values
from senti_ray.settings.schema import SCRATCH, Settings
from senti_ray.storage.location import get_storable_name
from senti_ray.text.tokenizer import UNKNOWN_ID, Tokenizer
from senti_ray.training.prepared import Role, Split

type Sources = Callable[[], Mapping[Role, Source]]  # opened only if they are needed

# Not measured: with more input, word vectors trained on it are assumed to be as good as `base`.
MAX_BASE_INPUT_BYTES = 64 << 20
SMALL_CORPUS_DEFAULTS = {  # limit forgetting
    "training.learning_rate": 0.001,
    "training.word_dropout": 0.05,
}
LARGE_CORPUS_MIN_BYTES = (
    4 << 20
)  # of labelled input, from which these defaults are better for `base`
LARGE_CORPUS_DEFAULTS = {
    "training.epochs": 4,
    "training.learning_rate_decay": 0.8,
    "training.word_dropout": 0.3,
    "training.dropout": 0.1,
    "vectors.tuning": 0.3,
}
SAMPLE_ROWS = 2000
MAX_UNKNOWN_FRACTION = 0.15  # of the tokens


def load_initial_model(name: str, model_id: str | None, server: str | None) -> tuple[str, Model]:
    """Return a stable name for the model `name`, and the model.

    A resumed run passes the `model_id` that it began with. `server` is MLflow's tracking URI.
    """
    if is_transformer(name):
        raise InputError(
            Message("{from_model} cannot be {}, a Hugging Face model. Distill it.", name)
        )
    if not is_registry_uri(name):
        start = persistence.restore_base(persistence.load(name), model_id)
        is_base = (name, start.folder) == (persistence.BASE, persistence.BASE_DIRECTORY)
        return name if is_base else get_storable_name(name), start
    if not model_id:
        version = find_version(name, server)
        name, model_id = version.uri, version.model_id
    return name, load_trained(name, model_id, server)


def apply_initial_model(
    name: str, start: Model | None, settings: Settings, sources: Sources
) -> Settings:
    """Return `settings` with the network of `start`, and fine-tuning defaults for unset keys.

    Raise `InputError` if a setting contradicts `start`.
    """
    if not start:
        return with_values(settings, {"training.start": SCRATCH})
    network = start.network
    for key, value in settings.network:
        if key in settings.network.model_fields_set and value != getattr(network, key):
            raise InputError(
                Message(
                    "network.{} cannot be {!r}, since {} has {!r}. Leave one of the two out.",
                    key,
                    value,
                    Parameter("from_model", name),
                    getattr(network, key),
                )
            )
    if settings.vectors.source != "auto":
        raise InputError(
            Message("{from_model} has its own word vectors. Leave vectors.source out.")
        )
    defaults = (
        LARGE_CORPUS_DEFAULTS
        if _is_large_corpus(start, settings, sources)
        else SMALL_CORPUS_DEFAULTS
    )
    explicit_values = dict(flatten(settings.model_dump(exclude_unset=True)))
    unset_defaults = {key: value for key, value in defaults.items() if key not in explicit_values}
    return with_values(
        settings, {"network": network.model_dump(), "training.start": name, **unset_defaults}
    )


def _is_large_corpus(start: Model, settings: Settings, sources: Sources) -> bool:
    is_base = start.folder == persistence.BASE_DIRECTORY
    if not is_base or settings.training.self_training or "training" not in sources():
        return False
    return sum(shard.size for shard in sources()["training"].shards) > LARGE_CORPUS_MIN_BYTES


def select_initial_model(settings: Settings, sources: Sources) -> Model | None:
    """Return `base` if the input is small and in English, and `settings` name no network."""
    default_settings = Settings()
    if settings.network.model_fields_set or settings.text != default_settings.text:
        return None
    if settings.vectors.source != default_settings.vectors.source:
        return None
    if (
        persistence.resolve_location(persistence.BASE) != persistence.BASE_DIRECTORY
    ):  # shadowed by a directory
        return None
    if "unlabelled" in sources() and not settings.training.self_training:  # trains word vectors
        return None
    input_sources = sources().values()
    if (
        sum(shard.size for source in input_sources for shard in source.shards)
        > MAX_BASE_INPUT_BYTES
    ):
        return None
    first_source = next(iter(input_sources))
    _, table = next(read_shards(first_source.shards[:1], first_source.columns.schema))
    sample = table.take(np.arange(0, len(table), len(table) // SAMPLE_ROWS + 1))
    texts = join_text_columns(sample, first_source.columns.text).combine_chunks()
    base = persistence.load(persistence.BASE)
    return base if _compute_unknown_fraction(base, texts) < MAX_UNKNOWN_FRACTION else None


def _compute_unknown_fraction(model: Model, texts: pa.Array) -> float:
    """Names and foreign words are in base's vocabulary, but have the unknown token's vector."""
    ids, vectors = model.tokenizer.encode(texts).ids, model.weights["embedding.weight"]
    is_unknown = (vectors == vectors[UNKNOWN_ID]).all(axis=1)
    return float(is_unknown[ids].mean()) if len(ids) else 1


def merge_vocabulary(start: Model, tokenizer: Tokenizer) -> Tokenizer:
    """Return `tokenizer` with the tokens of `start` at their ids, followed by its own new ones."""
    words = dict.fromkeys([*start.tokenizer.vocabulary, *tokenizer.vocabulary])
    return replace(tokenizer, vocabulary=list(words))


def starting_weights(
    start: Model, tokenizer: Tokenizer, labels: list[Label], split: Split
) -> dict[str, np.ndarray]:
    """Return the weights of `start`, resized for `tokenizer` and `labels`.

    A new token gets the vector that `start` uses for it: its prefix's, or the unknown token's.
    """
    weights = {name: array.astype(np.float32) for name, array in start.weights.items()}
    new_words = pa.array(tokenizer.vocabulary[len(start.tokenizer.vocabulary) :], pa.string())
    encoded = start.tokenizer.encode(new_words)
    initial_ids = np.where(encoded.faults == 0, np.append(encoded.ids, 0)[encoded.offsets[:-1]], 0)
    old_ids = np.append(np.arange(start.tokenizer.size), initial_ids)
    weights["embedding.weight"] = weights["embedding.weight"][old_ids]

    mixture = _compute_label_mixture(start, labels, split, old_ids)
    for name in "head.weight", "head.bias":
        weights[name] = (mixture @ weights[name]).astype(np.float32)
    return weights


def _compute_label_mixture(
    start: Model, labels: list[Label], split: Split, old_ids: np.ndarray
) -> np.ndarray:
    """Return [labels, start.labels]: for a new label, the mean prediction for its reviews."""
    keys = [get_label_key(label) for label in start.labels]
    mixture = np.full((len(labels), len(keys)), 1 / len(keys))
    for label_index, label in enumerate(labels):
        members = split.training[split.reviews.classes[split.training] == label_index]
        if get_label_key(label) in keys:
            mixture[label_index] = np.eye(len(keys))[keys.index(get_label_key(label))]
        elif len(members):
            ids, offsets = split.reviews.take(members[:: len(members) // SAMPLE_ROWS + 1])
            mixture[label_index] = start.probabilities(old_ids[ids].astype(np.int32), offsets).mean(
                0
            )
    return mixture
