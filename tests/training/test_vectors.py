import sys

import numpy as np
import pytest

import senti_ray
from senti_ray.settings.schema import VectorSettings
from senti_ray.training.vectors import train_lsa
from senti_ray.training.word2vec import train_word2vec
from tests.reviews import TINY, make_reviews, write


def lsa(reviews, words, width):
    offsets = np.cumsum([0, *map(len, reviews)])
    return train_lsa(np.concatenate(reviews), offsets, words, width, seed=1)


def word2vec(reviews, words, width):
    return train_word2vec(reviews, words, width, VectorSettings(), seed=1)


@pytest.mark.parametrize(("train", "least"), [(word2vec, 0.5), (lsa, 0.1)])
def test_words_of_one_topic_end_up_close_and_the_seed_fixes_the_vectors(train, least):
    random = np.random.default_rng(0)
    reviews = [random.integers(200, size=50) + 200 * (row % 2) for row in range(2000)]
    vectors, again = (train(reviews, 401, 16) for _ in range(2))
    assert vectors.shape == (401, 16)
    assert np.array_equal(vectors, again)
    similarity = np.corrcoef(vectors)
    assert similarity[:200, :200].mean() > least > 0 > similarity[:200, 200:400].mean()


@pytest.mark.parametrize("reviews", [[[1], [1]], [[1, 2], [3], [3, 3]], [[0, 1], [2, 3]] * 9])
def test_a_corpus_with_fewer_words_than_the_width_has_vectors(reviews):
    vectors = lsa(reviews, np.concatenate(reviews).max() + 1, 16)
    assert vectors.shape[1] == 16
    assert np.isfinite(vectors).all()


@pytest.mark.parametrize("source", ["word2vec", "a.bin"])
def test_without_gensim_lsa_trains_and_what_needs_it_says_how(tmp_path, monkeypatch, source):
    monkeypatch.setitem(sys.modules, "gensim", None)
    monkeypatch.chdir(tmp_path)
    reviews = write(make_reviews(1500), tmp_path / "a.csv")
    (tmp_path / "a.bin").write_bytes(b"1 2\ngreat " + bytes(8))
    with pytest.raises(senti_ray.InputError, match=r"^\S+ needs gensim.*install-gensim"):
        senti_ray.train(reviews, "run", settings={"vectors.source": source})
    run = senti_ray.train(reviews, "run", settings=TINY | {"vectors.source": "lsa"})
    assert run["validation"]["network_accuracy"] > 0.8
