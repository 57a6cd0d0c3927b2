"""All that needs gensim, which is optional: word2vec, and binary files of vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from senti_ray.errors import InputError
from senti_ray.settings.schema import VectorSettings
from senti_ray.training.vectors import standardise_vectors

MAX_SENTENCE_TOKENS = 10_000  # gensim truncates longer sentences


def require_gensim(source: object) -> None:
    if not find_spec("gensim"):
        raise InputError(
            f"vectors.source={source} needs gensim. In a clone of senti-ray, with this "
            "environment active, run tools/install-gensim.sh."
        )


@dataclass(frozen=True)
class _Sentences:
    reviews: Sequence[np.ndarray]

    def __iter__(self) -> Iterator[list[int]]:
        for review in self.reviews:
            for start in range(0, len(review), MAX_SENTENCE_TOKENS):
                yield review[start : start + MAX_SENTENCE_TOKENS].tolist()


def train_word2vec(
    reviews: Sequence[np.ndarray], id_count: int, width: int, settings: VectorSettings, seed: int
) -> np.ndarray:
    """Return centred float32 [id_count, width]. One thread keeps the result reproducible."""
    require_gensim("word2vec")
    from gensim.models import Word2Vec

    counts = np.bincount(np.concatenate(reviews), minlength=id_count)
    model = Word2Vec(
        vector_size=width,
        sg=int(settings.method == "skip-gram"),
        window=settings.window,
        sample=1e-4,
        alpha=0.05,
        min_count=1,
        seed=seed,
        workers=1,
    )
    model.build_vocab_from_freq(dict(enumerate(counts.clip(min=1).tolist())))
    model.train(_Sentences(reviews), total_words=int(counts.sum()), epochs=settings.epochs)
    return standardise_vectors(model.wv[range(id_count)])


def read_binary(path: str, is_fasttext: bool) -> Iterator[tuple[str, Any]]:
    """Return (word, vector) for each entry of the word2vec or fastText file at `path`."""
    from gensim.models import KeyedVectors, fasttext

    if is_fasttext:
        vectors = fasttext.load_facebook_vectors(path)
    else:
        vectors = KeyedVectors.load_word2vec_format(path, binary=True, unicode_errors="replace")
    return zip(vectors.index_to_key, vectors.vectors, strict=True)
