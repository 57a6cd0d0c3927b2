"""Linear n-gram baselines from scikit-learn, which a trained model should outperform."""

from collections.abc import Iterator

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from senti_ray.model.ngram_fitting import Examples, build_presence_matrix, features, fit_quietly
from senti_ray.text.ngrams import NgramTerm

NGRAM_ORDER = 2


def predict_with_baselines(
    examples: Examples, held_out: Examples, ngram_term: NgramTerm
) -> Iterator[tuple[str, np.ndarray]]:
    """Fit each baseline on `examples`, and yield its name and its predictions for `held_out`.

    `ngram_term` is already fitted.
    """
    training_matrix, used_columns, hash_bits = features(examples, NGRAM_ORDER, len(ngram_term.bias))
    binary_matrices = (
        training_matrix,
        build_presence_matrix(held_out, NGRAM_ORDER, hash_bits)[:, used_columns],
    )
    tfidf_matrices = list(map(TfidfTransformer().fit(training_matrix).transform, binary_matrices))
    baselines = {
        "naive Bayes": (MultinomialNB(), binary_matrices),
        "linear SVM": (LinearSVC(C=0.5, tol=0.01, random_state=0), tfidf_matrices),
        "logistic regression": (
            LogisticRegression(alpha=0.1, solver="saga", tol=0.01, random_state=0),
            tfidf_matrices,
        ),
    }
    for name, (estimator, (training_features, held_out_features)) in baselines.items():
        fitted = fit_quietly(estimator, training_features, examples.classes)
        yield name, fitted.predict(held_out_features)
    logits = ngram_term.logits(held_out.ids, held_out.offsets)
    yield "NB-weighted logistic regression", logits.argmax(axis=1)
