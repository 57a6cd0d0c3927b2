import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import senti_ray
from senti_ray import InputError
from senti_ray.engines.factory import softmax
from senti_ray.evaluation.ranking import ScoreHistogram
from senti_ray.model.predictions import build_predictions
from tests.reviews import TINY, make_reviews, write

TARGET = {"threshold.label": "Unhappy", "threshold.recall": 0.9}


def test_summed_histograms_give_scikit_learns_average_precision():
    random = np.random.default_rng(0)
    probabilities = softmax(random.normal([0, 0, -4, -9], 2, (4000, 4)), 1)
    classes = (probabilities[:, :3].cumsum(1) < 0.99 * random.random((4000, 1))).sum(1).clip(max=2)
    halves = (
        ScoreHistogram.from_predictions(probabilities[index::2], classes[index::2])
        for index in (0, 1)
    )
    *actual, absent = sum(halves, ScoreHistogram.empty()).compute_average_precisions()
    expected = [
        average_precision_score(classes == index, probabilities[:, index]) for index in range(3)
    ]
    assert actual == pytest.approx(expected, abs=0.005)
    assert absent is None


def make_imbalanced_reviews(rows, seed):
    """A fifth of the negative reviews are `unhappy`, so it is never the most probable label."""
    reviews = make_reviews(rows, seed)
    unhappy = (reviews.label == "negative") & (reviews.id % 5 == 0)
    return reviews.assign(label=np.where(unhappy, "unhappy", "ok"))


def test_every_interface_uses_the_threshold_of_the_model(tmp_path):
    source, reviews = (
        write(make_imbalanced_reviews(3000, 0), tmp_path / "a.csv"),
        make_imbalanced_reviews(1000, 1),
    )
    result = senti_ray.train(source, tmp_path / "run", settings=TINY | TARGET)
    assert result["threshold"]["interval"][0] >= 0.9
    assert result["threshold"]["rows"] == 72  # 8% of the input would hold out only 24
    model, held_out = senti_ray.load(tmp_path / "run"), write(reviews, tmp_path / "b.csv")
    probabilities = model.predict_proba(reviews.text)[:, 1]
    expected = np.where(
        probabilities >= result["threshold"]["probability"], "unhappy", "ok"
    ).tolist()
    assert expected.count("unhappy") > 5 * np.sum(probabilities > 0.5)

    assert model.predict(reviews.text) == expected
    assert [
        answer["label"] for answer in build_predictions(model, model.scores(reviews.text))
    ] == expected
    assert model.explain(reviews.text[expected.index("unhappy")]).label == "unhappy"
    counts = senti_ray.score(model, held_out, tmp_path / "scores")
    scored = pd.read_parquet(tmp_path / "scores")
    assert scored.predicted_label.tolist() == expected
    assert counts["labels"]["unhappy"] == expected.count("unhappy")
    flagged = scored[scored.predicted_label == "unhappy"]
    assert flagged.confidence.equals(flagged.prob_unhappy)
    metrics = senti_ray.evaluate(model, held_out, with_copies=True)
    assert metrics["accuracy"] == np.mean(reviews.label == expected)
    assert metrics["majority_accuracy"] == np.mean(reviews.label == "ok")
    assert metrics["recall"][1] > 0.75


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (TARGET | {"threshold.label": "sad"}, "the labels are ok, unhappy"),
        (TARGET | {"threshold.precision": 0.5}, "either a recall or a precision"),
        ({"threshold.recall": 0.5}, "takes a label"),
        (TARGET, "needs at least 36 held-out rows labelled 'unhappy'.* 72 distinct reviews"),
    ],
)
def test_a_threshold_that_cannot_be_fitted_is_refused_before_training(tmp_path, settings, message):
    source = write(make_imbalanced_reviews(300, 0), tmp_path / "a.csv")
    with pytest.raises(InputError, match=message):
        senti_ray.train(source, tmp_path / "run", settings=TINY | settings)
    assert not list(tmp_path.glob("run/*"))


def test_a_run_keeps_its_weights_if_its_precision_target_is_not_supported(tmp_path):
    source = write(make_imbalanced_reviews(600, 0), tmp_path / "a.csv")
    settings = TINY | {
        "threshold.label": "unhappy",
        "training.epochs": 1,
        "ngrams.baselines": False,
    }
    with pytest.raises(InputError, match=r"precision of at most .* weights are kept"):
        senti_ray.train(source, tmp_path / "run", settings=settings | {"threshold.precision": 0.7})
    assert not (tmp_path / "run/model").exists()
    assert (tmp_path / "run/checkpoint.pt").exists()
    result = senti_ray.train(
        source, tmp_path / "run", settings=settings | {"threshold.recall": 0.5}
    )
    assert (result["threshold"]["recall"], result["inputs"]) == (0.5, [str(source)])
    with pytest.raises(InputError, match=r"was made with threshold\.recall = 0\.5"):
        senti_ray.train(source, tmp_path / "run", settings=settings | {"threshold.recall": 0.6})


def test_a_stored_threshold_keeps_its_labels(model_path, tmp_path):
    data = model_path.parents[1]
    directory = shutil.copytree(data / "model-v2", tmp_path / "model")
    shutil.copy(data / "threshold-v2.json", directory / "model.json")
    stored = json.loads((data / "probabilities-v2.json").read_text())
    expected = ["negative" if row[0] >= 0.432 else "positive" for row in stored["cpu"]]
    assert senti_ray.load(directory).predict(stored["texts"]) == expected
    assert expected != senti_ray.load(data / "model-v2").predict(stored["texts"])
