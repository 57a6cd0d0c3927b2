import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import senti_ray
from senti_ray.model import persistence
from senti_ray.model.predictions import build_predictions
from senti_ray.model.threshold import Threshold
from senti_ray.storage.location import Location
from tests.multilingual_reviews import GERMAN, GERMAN_ERROR, ZULU

TEXTS = ["Loved it", GERMAN, "👍", ZULU, None, "It broke after a week."]


@pytest.fixture(scope="module")
def base():
    return senti_ray.load("base")


def test_an_unsupported_row_has_null_scores_and_an_error(base):
    scored = base.score(pd.DataFrame({"text": TEXTS, "language": "xx"}))
    assert base.languages == ("en",)
    assert scored.input_language.tolist() == ["xx"] * len(TEXTS)
    assert scored.language.fillna("").tolist() == ["en", "de", "", "", "", "en"]
    unidentified = "text is in an unsupported language: unidentified"
    expected_errors = ["", GERMAN_ERROR, "", unidentified, "text is null", ""]
    assert scored.error.fillna("").tolist() == expected_errors
    for name in "predicted_label", "confidence", "prob_negative", "unknown_share":
        assert scored[name].isna().tolist() == scored.error.notna().tolist()


def test_every_method_rejects_an_unsupported_text(base):
    assert base.predict(["Loved it", GERMAN]) == ["positive", None]
    assert np.isnan(base.predict_proba([GERMAN])).all()
    (prediction,) = build_predictions(base, base.scores([GERMAN]))
    assert {key: value for key, value in prediction.items() if value is not None} == {
        "language": "de",
        "error": GERMAN_ERROR,
    }
    with pytest.raises(senti_ray.InputError, match=r"German \(de\)"):
        base.explain(GERMAN)


@pytest.mark.parametrize("engine", ["cpu", "reference"])
def test_rejecting_a_row_does_not_change_the_others(engine):
    model = senti_ray.load("base", engine)
    probabilities = model.predict_proba(TEXTS)
    expected = replace(model, languages=None).predict_proba(TEXTS)
    expected[[1, 3]] = np.nan
    np.testing.assert_allclose(probabilities, expected, atol=1e-6)


def test_threads_and_pickling_do_not_change_the_result(base):
    texts = TEXTS * 3000
    expected = base.scores(texts, threads=1)
    scores = pickle.loads(pickle.dumps(base)).scores(texts, threads=4)
    np.testing.assert_array_equal(scores.language_ids, expected.language_ids)
    np.testing.assert_array_equal(scores.probabilities, expected.probabilities)


def test_a_model_without_languages_scores_and_counts_unsupported_rows(model):
    texts = ["the film was great", GERMAN, GERMAN]
    scored = model.score(pd.DataFrame({"text": texts}))
    assert model.languages is None
    assert "language" not in scored
    assert scored.predicted_label.notna().all()
    assert model.scores(texts).count_unsupported_languages() == {"de": 2}


@pytest.mark.parametrize("has_languages", [True, False])
def test_a_copy_keeps_the_languages_or_their_absence(base, model, tmp_path, has_languages):
    original = base if has_languages else model
    changed = replace(original, threshold=Threshold(0, 0.25))
    copy = persistence.save_copy(Location.from_uri(tmp_path), changed)
    assert copy.id != original.id
    assert (copy.languages, copy.threshold) == (original.languages, changed.threshold)
    np.testing.assert_array_equal(copy.predict_proba(TEXTS), original.predict_proba(TEXTS))


def test_a_stored_model_detects_the_languages_that_it_always_did(model_path):
    data_directory = model_path.parents[1]
    stored = json.loads((data_directory / "probabilities-v3.json").read_text())
    scored = senti_ray.load(data_directory / "model-v3").score(pa.table({"text": stored["texts"]}))
    assert scored["language"].to_pylist() == stored["languages"]
