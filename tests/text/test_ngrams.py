import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from senti_ray.text.ngrams import NgramTerm, ngram_buckets

REVIEWS = st.lists(st.lists(st.integers(0, 5), max_size=40), min_size=1, max_size=5)


def build_ragged_array(reviews):
    ids = np.array([token for review in reviews for token in review], np.int32)
    return ids, np.cumsum([0, *map(len, reviews)])


@given(REVIEWS, st.integers(1, 4))
def test_each_distinct_ngram_has_one_bucket(reviews, order):
    indices, pointers = ngram_buckets(*build_ragged_array(reviews), order, 30)
    ngrams = [
        dict.fromkeys(
            (*r[end - n : end],) for end in range(len(r) + 1) for n in range(1, min(order, end) + 1)
        )
        for r in reviews
    ]
    assert np.diff(pointers).tolist() == [len(actual) for actual in ngrams]
    pairs = set(zip((ngram for actual in ngrams for ngram in actual), indices, strict=True))
    assert len(pairs) == len(dict(pairs)) == len(set(indices))


@given(REVIEWS)
def test_a_stored_term_sums_its_buckets_even_when_they_collide(reviews):
    weights = np.random.default_rng(0).integers(-99, 99, (16, 2), np.int16)
    term = NgramTerm.from_bytes(NgramTerm(3, weights, 0.5, np.array([0.0, 1, 2])).to_bytes())
    for review, logits in zip(reviews, term.logits(*build_ragged_array(reviews)), strict=True):
        ids, offsets = build_ragged_array([review])
        sums = weights[list(set(ngram_buckets(ids, offsets, 3, 4)[0]))].sum(axis=0)
        np.testing.assert_array_equal(logits, [0, *(sums / 2 + [1, 2])])
        np.testing.assert_array_equal(logits, term.by_token(ids).sum(axis=0) + term.bias)
