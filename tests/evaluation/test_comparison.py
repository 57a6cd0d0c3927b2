import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import senti_ray
from senti_ray import InputError
from senti_ray.cli import job
from senti_ray.cli.app import app
from senti_ray.evaluation.comparison import compare_proportions
from senti_ray.evaluation.groups import get_group_sort_key
from senti_ray.model.persistence import save
from senti_ray.model.threshold import Threshold
from senti_ray.storage.location import Location
from tests.reviews import make_reviews, write


@pytest.fixture(scope="module")
def strict_model(model):
    """The same model, with a threshold that predicts positive for only 30% of reviews."""
    probabilities = model.predict_proba(make_reviews(200, seed=7).text)[:, 1]
    return replace(model, threshold=Threshold(1, float(np.quantile(probabilities, 0.7))))


@pytest.fixture
def reviews():
    frame = make_reviews(400, seed=5)
    frame.loc[::7, "label"] = "negative"  # so that each model has rows that only it gets correct
    return frame.assign(shop=frame.id % 3 * 9 + 1)


def test_the_comparison_matches_the_predictions_of_both_models(
    model, strict_model, reviews, tmp_path, small_shards
):
    reviews.loc[3, "text"], reviews.loc[4, "label"] = None, None
    metrics = senti_ray.evaluate(
        strict_model, write(reviews, tmp_path / "a.csv"), against=model, by="shop"
    )
    rows, against = reviews.dropna(), metrics["against"]
    rows = rows.assign(candidate=strict_model.predict(rows.text), baseline=model.predict(rows.text))
    gain = (rows.candidate == rows.label).astype(int) - (rows.baseline == rows.label)
    assert against["difference"] == pytest.approx(gain.mean())
    assert against["accuracy"] == pytest.approx(metrics["accuracy"] - gain.mean())
    margin = 1.96 * gain.sem()
    assert against["interval"] == pytest.approx(gain.mean() + [-1, 1] * margin[None], abs=0.003)
    for key, column in ("classes", rows.label), ("by", rows.shop.astype(str)):
        result = {name: entry["difference"] for name, entry in against[key].items()}
        assert result == pytest.approx(gain.groupby(column).mean().to_dict())
    assert (against["worse"], against["classes"]["negative"]["better"]) == (True, True)

    differing = rows[rows.candidate != rows.baseline][["text", "label", "candidate", "baseline"]]
    examples = {tuple(result.values()) for result in against["disagreements"]}
    assert against["disagreeing_rows"] == len(differing) > len(examples) > 20
    assert examples <= set(differing.itertuples(index=False, name=None))


@pytest.mark.parametrize("rows", [20, 200, 5000])
@pytest.mark.parametrize(("gains", "losses"), [(0.01, 0.01), (0.1, 0.1), (0.02, 0.15)])
def test_the_interval_covers_the_true_difference_and_rarely_excludes_zero_for_equal_models(
    rows, gains, losses
):
    probabilities = [0.1, losses, gains, 0.9 - gains - losses]
    samples = np.random.default_rng(0).multinomial(rows, probabilities, 3000).reshape(-1, 2, 2)
    result = [compare_proportions(counts) for counts in samples]
    low, high = np.array([entry["interval"] for entry in result]).T
    assert np.mean((low <= gains - losses) & (gains - losses <= high)) > 0.935
    if gains == losses:
        assert np.mean([entry["worse"] for entry in result]) < 0.033


def test_only_a_worse_model_exits_with_3(
    model_path, strict_model, reviews, tmp_path, monkeypatch, capsys
):
    source, worse = str(write(reviews, tmp_path / "a.csv")), str(tmp_path / "worse")
    save(Location.from_uri(worse), strict_model)
    good = str(model_path)
    for new, old, status in (good, worse, 0), (good, good, 0), (worse, good, 3):
        result = CliRunner().invoke(app, ["evaluate", new, source, "--against", old, "--by=shop"])
        assert result.exit_code == status
    assert "shop: 19" in result.stdout
    assert result.stdout.endswith("This model is worse beyond noise.\n")

    monkeypatch.setattr(sys, "argv", ["job", worse, source, "--against", good])
    with pytest.raises(SystemExit, match="3"):
        job.main("evaluate")
    summary = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (summary["exit"], summary["against"]["worse"]) == (3, True)


def test_rows_that_the_other_was_trained_on_count_for_neither(model, trained):
    source = trained.with_name("a.csv")
    metrics = senti_ray.evaluate(model, source, against=trained)
    assert metrics["against"]["rows"] == senti_ray.evaluate(trained, source)["rows"] < 200


def test_labels_are_matched_by_name_or_by_a_map(model, reviews, tmp_path):
    source = write(reviews, tmp_path / "a.csv")

    def measure_accuracy(other, **options):
        return senti_ray.evaluate(model, source, against=other, **options)["against"]["accuracy"]

    baseline_accuracy = measure_accuracy(model)
    assert measure_accuracy(replace(model, labels=["POSITIVE", "NEGATIVE"])) == pytest.approx(
        1 - baseline_accuracy
    )
    stars = replace(model, labels=[1, 5])
    assert measure_accuracy(stars, against_map="1,2=negative 4,5=positive") == baseline_accuracy
    for rules in None, "1=bad 5=good", "1=negative", "1":
        with pytest.raises(InputError, match="against_map"):
            measure_accuracy(stars, against_map=rules)

    base = senti_ray.load("base")
    with pytest.raises(InputError, match="'negative=negative positive=positive'"):
        measure_accuracy(base)
    negative, _, positive = base.predict_proba(reviews.text).T
    expected = np.mean((positive > negative) == (reviews.label == "positive"))
    assert measure_accuracy(base, against_map="negative=negative positive=positive") == expected


def test_each_model_reads_the_columns_that_it_was_trained_on(model, reviews, tmp_path):
    reviews = reviews.assign(title="the film")
    reviews.loc[0, "text"] = None
    source, titles = write(reviews, tmp_path / "a.csv"), replace(model, text_columns=("title",))
    metrics = senti_ray.evaluate(titles, source, against=model)
    assert metrics["against"]["accuracy"] == senti_ray.evaluate(model, source)["accuracy"]
    assert (metrics["rows"], metrics["against"]["worse"]) == (399, True)


def test_groups_sort_in_natural_order():
    values = ["", "-1", "0.25", "0.5", "1", "2", "10", "de / 9", "de / 10", "shop 2", "Shop 10"]
    assert sorted(set(values), key=get_group_sort_key) == values
