import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn import metrics as sklearn

import senti_ray
from senti_ray.engines.factory import softmax
from senti_ray.evaluation.calibration import fit_blend
from senti_ray.evaluation.metrics import MetricAccumulator
from tests.reviews import make_reviews, write


def sample_logits(rows):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (rows, 4))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def test_summed_accumulators_give_the_metrics_of_scikit_learn_and_scipy():
    logits, classes = sample_logits(1000)
    probabilities, labels = softmax(logits, 0.5), np.array([1, 2, 4, 10])
    halves = (
        MetricAccumulator.from_predictions(probabilities[offset::2], classes[offset::2])
        for offset in (0, 1)
    )
    metrics = (next(halves) + next(halves)).compute_metrics(labels.tolist())
    true, predicted = labels[classes], labels[probabilities.argmax(axis=1)]
    rows = pd.DataFrame({"confidence": probabilities.max(axis=1), "is_correct": true == predicted})
    bins = rows.groupby(pd.cut(rows.confidence, np.linspace(0, 1, 16)), observed=True).sum()
    expected = {
        "accuracy": sklearn.accuracy_score(true, predicted),
        "macro_f1": sklearn.f1_score(true, predicted, average="macro"),
        "spearman": spearmanr(true, predicted).statistic,
        "mean_absolute_error": sklearn.mean_absolute_error(true, predicted),
        "calibration_error": (bins.confidence - bins.is_correct).abs().sum() / 1000,
        "loss": sklearn.log_loss(true, probabilities),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    per_label = sklearn.precision_recall_fscore_support(true, predicted, average=None)[:3]
    np.testing.assert_allclose([metrics[name] for name in ("precision", "recall", "f1")], per_label)


def test_labels_with_no_order_have_no_rank_metrics():
    logits, classes = sample_logits(50)
    metrics = MetricAccumulator.from_predictions(softmax(logits, 1), classes).compute_metrics(
        ["anger", "fear", "joy", "pity"]
    )
    assert metrics["spearman"] is metrics["mean_absolute_error"] is None


def test_the_temperature_undoes_overconfidence():
    logits, classes = sample_logits(20_000)
    assert fit_blend([3 * logits], np.eye(logits.shape[1])[classes])[0] == pytest.approx(
        [1 / 3], rel=0.03
    )


def test_a_term_that_is_uninformative_gets_the_minimum_factor():
    logits, classes = sample_logits(5000)
    assert fit_blend([logits, logits[::-1]], np.eye(logits.shape[1])[classes])[0] == pytest.approx(
        [1, 0.05], abs=0.05
    )


def test_evaluating_counts_the_rows_that_it_skips(model, tmp_path):
    reviews = make_reviews(200, seed=5)
    reviews.loc[:2, "label"], reviews.loc[10:11, "text"] = None, " "
    metrics = senti_ray.evaluate(model, write(reviews, tmp_path / "a.csv"))
    assert (metrics["rows"], metrics["unlabelled_rows"], metrics["unscorable_rows"]) == (195, 3, 2)
    assert metrics["accuracy"] == (reviews.label == model.predict(reviews.text)).sum() / 195


def test_unknown_labels_are_named_and_can_be_mapped(model, tmp_path):
    reviews = make_reviews(50).replace({"positive": "5", "negative": "1"})
    path = write(reviews, tmp_path / "a.csv")
    with pytest.raises(senti_ray.InputError, match=r"does not know.*'1', '5'"):
        senti_ray.evaluate(model, path)
    assert senti_ray.evaluate(model, path, label_map="1=Negative 5=positive")["accuracy"] > 0.9


def test_each_value_of_a_column_gets_the_metrics_of_its_own_rows(model, tmp_path, small_shards):
    reviews = make_reviews(300).assign(shop=["de", "fr", None] * 100)
    reviews.loc[reviews.shop == "fr", "label"] = "positive"
    metrics = senti_ray.evaluate(model, write(reviews, tmp_path / "a.parquet"), by="Shop")
    alone = senti_ray.evaluate(model, write(reviews[reviews.shop == "fr"], tmp_path / "b.parquet"))
    assert {value: group["rows"] for value, group in metrics["by"].items()} == dict.fromkeys(
        ["", "de", "fr"], 100
    )
    assert metrics["by"]["fr"]["confusion"] == alone["confusion"]
    assert metrics["by"]["fr"]["recall"] == [None, alone["accuracy"]]
    assert metrics["rows"] == 300
