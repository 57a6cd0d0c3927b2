"""Fitting the n-gram term, with scikit-learn."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from senti_ray.text.ngrams import NgramTerm, ngram_buckets

MAX_WEIGHTS = 1 << 22


class Examples(NamedTuple):
    ids: np.ndarray  # int32 [tokens]
    offsets: np.ndarray  # int64 [reviews + 1]
    classes: np.ndarray  # int [reviews]
    weights: np.ndarray | None = None  # float [reviews]


def fit_quietly(model: Any, *arguments: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(*arguments)


def build_presence_matrix(examples: Examples, order: int, bits: int) -> sparse.csr_matrix:
    indices, pointers = ngram_buckets(examples.ids, examples.offsets, order, bits)
    shape = len(examples.classes), 1 << bits
    return sparse.csr_matrix((np.ones(len(indices), np.float32), indices, pointers), shape)


def features(
    examples: Examples, order: int, labels: int
) -> tuple[sparse.csr_matrix, np.ndarray, int]:
    """Return the matrix of the buckets that occur, their indices, and the bits of an index."""
    bits = min(8 * order * len(examples.ids), MAX_WEIGHTS // (labels - 1)).bit_length() - 1
    matrix = build_presence_matrix(examples, order, bits)
    used = np.flatnonzero(np.bincount(matrix.indices))
    return matrix[:, used], used, bits


def fit_ngram_term(examples: Examples, labels: int, order: int, penalty: float) -> NgramTerm:
    """Logistic regression on n-grams weighted by their naive Bayes log-odds (Wang and Manning,
    2012), each label against the rest.
    """
    matrix, used, bits = features(examples, order, labels)
    weights, bias = np.zeros((len(used), labels)), np.zeros(labels)
    for label in [1] if labels == 2 else range(labels):
        members = examples.classes == label
        if members.all() or not members.any():  # a sample can miss a rare class
            bias[label] = np.log((members.sum() + 1) / (len(members) - members.sum() + 1))
            continue
        inside, outside = (1 + matrix.T @ side.astype(np.float32) for side in (members, ~members))
        odds = np.log(inside / inside.sum() / (outside / outside.sum()))
        model = LogisticRegression(alpha=penalty, solver="newton-cg", max_iter=30)
        fit_quietly(model, matrix @ sparse.diags_array(odds), members, examples.weights)
        weights[:, label], bias[label] = model.coef_[0] * odds, model.intercept_[0]
    weights = weights[:, 1:] - weights[:, :1]
    unit = max(np.abs(weights).max(), 1e-12) / np.iinfo(np.int16).max
    table = np.zeros((1 << bits, labels - 1), np.int16)
    table[used] = np.rint(weights / unit)
    return NgramTerm(order, table, float(unit), bias - bias[0])
