import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import senti_ray
from tests.reviews import TINY, make_reviews

REVIEWS = make_reviews(200, longest=4)
FAST_SETTINGS = TINY | {"training.epochs": 1, "ngrams.baselines": False}


@pytest.mark.parametrize("classes", [["None", "NA", "10"], ["b", "B", "a"], [1, -1, 0]])
def test_classes_come_back_as_they_were_given(classes):
    texts = np.array(["great", "awful", "the film"] * 40, object)
    labels = np.array(classes * 40)
    texts += [f" {number}" for number in range(len(texts))]
    fitted = senti_ray.Classifier(settings=FAST_SETTINGS | {"training.epochs": 9}).fit(
        texts, labels
    )
    fitted = pickle.loads(pickle.dumps(fitted))
    assert fitted.predict(texts[:3, None]).tolist() == classes
    probabilities = fitted.predict_proba([*texts[:3], None])
    assert fitted.classes_[probabilities[:3].argmax(axis=1)].tolist() == classes
    np.testing.assert_allclose(probabilities[3], 1 / 3, atol=0.05)
    with pytest.raises(NotFittedError):
        clone(fitted).predict(["great"])


def test_a_search_over_a_pipeline_finds_the_settings_that_learn():
    columns = make_column_transformer(("passthrough", ["text"]))
    frozen_settings = FAST_SETTINGS | {"training.learning_rate": 1e-9, "ngrams.order": 0}
    grid = {"classifier__settings": [frozen_settings, FAST_SETTINGS | {"training.epochs": 9}]}
    search = GridSearchCV(make_pipeline(columns, senti_ray.Classifier()), grid, cv=2, refit=False)
    search.set_params(scoring="roc_auc", error_score="raise").fit(REVIEWS, REVIEWS.label)
    assert search.best_index_ == 1
