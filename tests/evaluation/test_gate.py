"""The conditions under which `evaluate` exits with 3."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import f1_score
from typer.testing import CliRunner

import senti_ray
from senti_ray import InputError
from senti_ray.cli.app import app
from senti_ray.evaluation.comparison import ContingencyTable
from senti_ray.model.persistence import save
from senti_ray.model.threshold import Threshold
from senti_ray.storage.location import Location
from tests.reviews import make_reviews, write


def compare_predictions(classes, candidate, baseline, label_count):
    table = ContingencyTable.from_predictions(classes, candidate, baseline, label_count)
    return table.compare_models(list(range(label_count)))


def sample_predictions(random, classes, label_count, error_rate):
    random_labels = random.integers(label_count, size=len(classes))
    return np.where(random.random(len(classes)) < error_rate, random_labels, classes)


def run_evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)])


def test_f1_differences_match_scikit_learn_and_the_bootstrap():
    random = np.random.default_rng(0)
    classes = random.choice(3, 4000, p=[0.7, 0.2, 0.1])
    candidate, baseline = (sample_predictions(random, classes, 3, rate) for rate in (0.3, 0.2))
    results = compare_predictions(classes, candidate, baseline, 3)["f1"].values()

    def compute_differences(rows):
        candidate_f1 = f1_score(classes[rows], candidate[rows], average=None)
        return candidate_f1 - f1_score(classes[rows], baseline[rows], average=None)

    assert [result["difference"] for result in results] == pytest.approx(compute_differences(...))
    samples = [compute_differences(random.integers(4000, size=4000)) for _ in range(150)]
    margins = [np.ptp(result["interval"]) / 2 for result in results]
    critical_value = 2.394  # for a tail probability of 2.5% / 3
    assert margins == pytest.approx(critical_value * np.std(samples, axis=0), rel=0.15)


@pytest.mark.parametrize("row_count", [40, 400, 3000])
@pytest.mark.parametrize("priors", [[0.5, 0.5], [0.95, 0.05], [0.04, 0.07, 0.12, 0.22, 0.55]])
def test_equal_models_fail_at_most_once_in_twenty(row_count, priors):
    random, label_count, failures = np.random.default_rng(0), len(priors), []
    for _ in range(500):
        classes = random.choice(label_count, row_count, p=priors)
        predictions = [sample_predictions(random, classes, label_count, 0.3) for _ in range(2)]
        failures.append(compare_predictions(classes, *predictions, label_count)["worse"])
    assert np.mean(failures) <= 0.05


def test_a_model_that_loses_a_rare_label_is_worse_despite_higher_accuracy():
    classes = np.repeat([0, 1], [527, 9473])
    candidate = np.repeat([0, 1], [1, 9999])
    baseline = np.repeat([0, 1, 0, 1], [415, 112, 600, 8873])
    result = compare_predictions(classes, candidate, baseline, 2)
    assert result["interval"][0] > 0
    assert (result["worse"], result["better"], result["worse_labels"]) == (True, False, ["0"])


def test_the_command_fails_on_f1_and_names_its_arguments(model, model_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reviews = make_reviews(1500, seed=5)
    # One in four negative reviews keeps its label, so that never predicting it is more accurate.
    reviews.loc[reviews.id % 4 > 0, "label"] = "positive"
    write(reviews, tmp_path / "held-out.csv")
    save(Location.from_uri("candidate"), replace(model, threshold=Threshold(0, 1.1)))
    arguments = "./candidate", "held-*.csv", "--against", model_path
    result = run_evaluate(*arguments, "--report", "report.html")
    assert result.exit_code == 3
    assert "Its F1 is lower for: negative. This model is worse" in result.stdout
    assert "Its accuracy is lower" not in result.stdout
    for text in result.stdout, (tmp_path / "report.html").read_text():
        assert all(name in text for name in ("./candidate", "held-*.csv", str(model_path)))
    metrics = json.loads(run_evaluate(*arguments, "--json").stdout)
    assert (metrics["model"], metrics["inputs"]) == ("./candidate", ["held-*.csv"])
    assert (metrics["against"]["model"], metrics["passed"]) == (str(model_path), False)


@pytest.fixture
def shop_reviews(tmp_path):
    """The labels of the shops `large` (40 rows) and `small` (5 rows) are inverted."""
    reviews = make_reviews(1000, seed=5).assign(
        shop=["large"] * 40 + ["small"] * 5 + ["rest"] * 955
    )
    inverted = reviews.label.map({"negative": "positive", "positive": "negative"})
    reviews["label"] = reviews.label.where(reviews.shop == "rest", inverted)
    return write(reviews, tmp_path / "a.csv")


def test_a_minimum_applies_overall_and_to_each_large_group(model_path, shop_reviews):
    arguments = model_path, shop_reviews, "--min", "accuracy=0.8"
    assert run_evaluate(*arguments, "--min", "recall.Negative=80%").exit_code == 0
    assert run_evaluate(*arguments, "--min", "f1.negative=0.99").exit_code == 3
    result = run_evaluate(*arguments, "--by", "shop")
    assert result.exit_code == 3
    assert "below the minimum in: large (" in result.stdout
    assert "too few rows: small." in result.stdout


def test_a_group_needs_enough_rows_of_the_label(model, shop_reviews):
    metrics = senti_ray.evaluate(model, shop_reviews, by="shop", min={"recall.negative": 0.8})
    [check] = metrics["minimums"]
    assert (metrics["passed"], check["skipped_groups"]) == (True, ["large", "small"])
    assert check["value"] == metrics["recall"][0]


def test_an_undefined_metric_does_not_meet_a_minimum(model, shop_reviews):
    never_negative = replace(model, threshold=Threshold(0, 1.1))
    metrics = senti_ray.evaluate(never_negative, shop_reviews, min="precision.negative=0.1")
    assert (metrics["passed"], metrics["minimums"][0]["value"]) == (False, None)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("accuracy", "METRIC=VALUE"),
        ("recall=0.5", r"recall\.LABEL"),
        ("recall.sad=0.5", "the labels are 'negative', 'positive'"),
        ("accuracy=85", "from 0 to 1"),
        ("accuracy=nan", "from 0 to 1"),
    ],
)
def test_an_invalid_minimum_is_refused_before_the_input_is_read(model, rule, message):
    with pytest.raises(InputError, match=message):
        senti_ray.evaluate(model, "missing.csv", min=[rule])


def test_a_model_that_lacks_a_language_of_the_baseline_is_worse():
    reviews = make_reviews(50).assign(text="I love this jacket and I wear it every day")
    reviews.loc[:4, "text"] = "Die Jacke ist sehr schön und ich trage sie jeden Tag"
    english_model = replace(senti_ray.load("base"), languages=("en",))
    bilingual_model = replace(english_model, languages=("en", "de"))
    metrics = senti_ray.evaluate(english_model, reviews, against=bilingual_model)
    assert (metrics["rows"], metrics["unsupported_languages"]) == (45, {"de": 5})
    assert (metrics["against"]["rejected_rows"], metrics["passed"]) == (5, False)
    assert senti_ray.evaluate(bilingual_model, reviews, against=english_model)["passed"]
    with pytest.raises(InputError, match="German"):
        senti_ray.evaluate(english_model, reviews[:5])
