import json

import numpy as np
import pytest
from typer.testing import CliRunner

import senti_ray
from senti_ray import InputError
from senti_ray.cli.app import app
from senti_ray.model.calibrated import describe_threshold
from tests.reviews import make_reviews, write

TARGET = {"threshold.label": "Negative", "threshold.recall": 0.9}
REVIEWS = make_reviews(300, seed=11)


@pytest.fixture
def source(tmp_path):
    return write(REVIEWS, tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["base", "run-v1", "model-v2"])
def test_only_the_threshold_and_the_id_change(name, model_path, source, tmp_path):
    path = name if name == "base" else model_path.parents[1] / name
    result = senti_ray.calibrate(path, source, tmp_path / "flag", settings=TARGET)
    original, calibrated = senti_ray.load(path), senti_ray.load(tmp_path / "flag")
    assert calibrated.id == result["model_id"] != original.id == result["source"]["model_id"]
    probabilities = original.predict_proba(REVIEWS.text)
    np.testing.assert_array_equal(calibrated.predict_proba(REVIEWS.text), probabilities)
    is_flagged = probabilities[:, 0] >= result["threshold"]["probability"]
    assert [label == "negative" for label in calibrated.predict(REVIEWS.text)] == list(is_flagged)
    assert result["threshold"]["interval"][0] >= 0.9
    metrics = senti_ray.evaluate(calibrated, source)
    assert metrics["threshold"] == result["threshold"]
    assert metrics["confusion"] == result["validation"]["confusion"]


def test_a_threshold_is_moved_and_its_target_is_the_default(model, source, tmp_path):
    first = senti_ray.calibrate(model, source, tmp_path / "first", settings=TARGET)["threshold"]
    refitted = senti_ray.calibrate(tmp_path / "first", source, tmp_path / "refitted")
    assert refitted["threshold"] == first
    lower_target = {"threshold.recall": 0.5}
    senti_ray.calibrate(tmp_path / "first", source, tmp_path / "moved", settings=lower_target)
    moved = describe_threshold(senti_ray.load(tmp_path / "moved"))
    assert (moved["label"], moved["recall"]) == ("negative", 0.5)
    assert moved["probability"] > first["probability"]


def test_the_command_can_be_repeated_but_replaces_nothing(model_path, source, tmp_path):
    def run_calibrate(output, recall):
        options = ["--set=threshold.label=negative", f"--set=threshold.recall={recall}"]
        arguments = [model_path, source, "--output", output, *options]
        return CliRunner().invoke(app, ["calibrate", *map(str, arguments)])

    first = run_calibrate(tmp_path / "flag", 0.9)
    assert "Its recall target of 90% is met" in first.stdout
    assert run_calibrate(tmp_path / "flag", 0.9).stdout == first.stdout
    for output in tmp_path / "flag", tmp_path, source, model_path:
        result = run_calibrate(output, 0.5)
        assert (result.exit_code, "Choose an --output" in result.stderr) == (2, True)


def test_evaluate_reports_a_missed_target(model, source, tmp_path):
    senti_ray.calibrate(model, source, tmp_path / "flag", settings=TARGET)
    shifted = REVIEWS.assign(label=REVIEWS.label.where(REVIEWS.id % 2 == 0, "negative"))
    arguments = ["evaluate", str(tmp_path / "flag"), str(write(shifted, tmp_path / "b.csv"))]
    result = CliRunner().invoke(app, [*arguments, "--report", str(tmp_path / "report.html")])
    assert result.exit_code == 0
    for text in result.stdout, (tmp_path / "report.html").read_text():
        assert "recall target of 90% is missed, beyond noise" in text
    metrics = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert (metrics["threshold"]["met"], metrics["threshold"]["value"]) == (
        False,
        metrics["recall"][0],
    )


def test_training_rows_do_not_fit_a_threshold(trained, tmp_path):
    source = trained.with_name("a.csv")
    settings = TARGET | {"threshold.recall": 0.5}
    result = senti_ray.calibrate(trained, source, tmp_path / "flag", settings=settings)
    assert result["validation"]["copied_rows"] > 900
    assert senti_ray.evaluate(tmp_path / "flag", source)["rows"] == result["validation"]["rows"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (None, "no threshold to move"),
        (TARGET | {"training.epochs": 2}, "takes only threshold"),
        (TARGET | {"threshold.label": "sad"}, "the labels are negative, positive"),
        (TARGET | {"threshold.recall": 0.99}, "needs at least 368 held-out rows"),
    ],
)
def test_an_invalid_request_writes_nothing(model, source, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        senti_ray.calibrate(model, source, tmp_path / "flag", settings=settings)
    assert not (tmp_path / "flag").exists()
