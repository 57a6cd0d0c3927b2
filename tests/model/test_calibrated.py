"""A Hugging Face model with a threshold."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import senti_ray
from senti_ray import InputError
from senti_ray.model.calibrated import describe_threshold, load_calibrated_reference
from tests.model.tiny_transformer import save_transformer
from tests.reviews import make_reviews

TARGET = {"threshold.label": "negative", "threshold.recall": 0.8}


def test_a_calibrated_transformer_refers_to_its_unchanged_source(tmp_path):
    source, reviews = save_transformer(tmp_path / "source"), make_reviews(100)
    result = senti_ray.calibrate(source, reviews, tmp_path / "flag", settings=TARGET)
    model = senti_ray.load(tmp_path / "flag")
    assert model.id == result["model_id"] != result["source"]["model_id"]
    assert senti_ray.evaluate(model, reviews)["threshold"] == result["threshold"]
    assert result["threshold"]["interval"][0] >= 0.8

    senti_ray.calibrate(model, reviews, tmp_path / "moved", settings={"threshold.recall": 0.4})
    shutil.rmtree(tmp_path / "flag")
    assert senti_ray.load(tmp_path / "moved").threshold.probability > model.threshold.probability
    save_transformer(source, seed=1)
    with pytest.raises(InputError, match="has changed since the threshold"):
        senti_ray.load(tmp_path / "moved")


def test_a_stored_reference_keeps_its_id_and_threshold(model):
    sources = {"hf:example/classifier@0123abcd": replace(model, id="0123456789abcdef")}
    directory = Path(__file__).parents[1] / "data/calibrated-v1"
    calibrated = load_calibrated_reference(directory, sources.__getitem__)
    assert calibrated.id == "fd4b8215ad7ad6a6"
    expected = {"label": "negative", "probability": 0.25, "recall": 0.9, "precision": None}
    assert describe_threshold(calibrated) == expected
