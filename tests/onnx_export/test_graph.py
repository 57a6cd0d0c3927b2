from dataclasses import replace

import numpy as np
import onnx
import pytest

import senti_ray
from senti_ray.model.threshold import Threshold
from senti_ray.networks.network import build_network
from senti_ray.settings.schema import NetworkSettings
from senti_ray.text.ngrams import NgramTerm
from senti_ray.text.tokenizer import Rules
from tests.onnx_export.runtime import run_export
from tests.reviews import make_reviews

TEXTS = [
    *make_reviews(30).text,
    "great",
    "zebra quux",
    "zebra greatest notable dull zebra",
    "great not great not great not great " * 10,  # repeated n-grams count once
]
SIZES = {"embedding_dim": 6, "hidden_size": 5, "filters": 4}


def make_model(model, ngram_order=0, **settings):
    """Return `model` with three labels and random weights, on the reference engine."""
    settings = NetworkSettings(**SIZES | settings)
    network = build_network(settings, model.tokenizer.size, 3, seed=0)
    weights = {name: 3 * tensor.numpy() for name, tensor in network.state_dict().items()}
    ngrams = None
    if ngram_order:
        table = np.random.default_rng(0).integers(-30_000, 30_000, (1024, 2), np.int16)
        ngrams = NgramTerm(ngram_order, table, 1e-5, np.array([0, 0.2, -0.1]))
    return replace(
        model,
        labels=[1, 2, 3],
        network=settings,
        weights=weights,
        ngrams=ngrams,
        temperature=1.7,
        languages=None,
        engine="reference",
    )


def assert_probabilities_match(model, directory, tolerance=1e-5):
    senti_ray.export(model, directory)
    onnx.checker.check_model(directory / "model.onnx", full_check=True)
    expected = model.predict_proba(TEXTS)
    assert np.ptp(expected, axis=0).max() > 0.02
    for padding_side in "right", "left":
        _, probabilities = run_export(directory, TEXTS, padding_side)
        np.testing.assert_allclose(probabilities, expected, atol=tolerance)


@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "lstm-cnn", "depth": 2, "dense_size": 7, "filter_width": [1, 3]},
        {"kind": "lstm-cnn", "activation": "elu", "filter_width": 1},
        {"kind": "cnn", "depth": 2, "filter_width": [2, 4], "activation": "tanh"},
        {"kind": "cnn-lstm"},
        {"kind": "lstm"},
        {"kind": "bilstm", "depth": 2},
        {"kind": "gru", "depth": 2},
        {"kind": "mlp", "depth": 2, "activation": "tanh"},
    ],
    ids=lambda settings: settings["kind"],
)
def test_every_network_matches_the_reference_engine(model, tmp_path, settings):
    assert_probabilities_match(make_model(model, **settings), tmp_path)


@pytest.mark.parametrize("dense_size", [0, 7])
def test_the_default_network_matches_the_cpu_engine(model, tmp_path, dense_size):
    model = replace(make_model(model, dense_size=dense_size), engine="cpu")
    assert_probabilities_match(model, tmp_path, tolerance=0.01)  # the engine rounds its states


@pytest.mark.parametrize("order", [1, 3, 8])
def test_the_ngram_term_is_included(model, tmp_path, order):
    assert_probabilities_match(make_model(model, order, kind="gru"), tmp_path)


@pytest.mark.parametrize("rules", [Rules(0), Rules(4), Rules(0, True), Rules(4, True, 3)], ids=str)
def test_the_token_rules_are_included(model, tmp_path, rules):
    model = replace(model, tokenizer=replace(model.tokenizer, rules=rules))
    assert_probabilities_match(make_model(model, 2, kind="gru"), tmp_path)


@pytest.mark.parametrize("quantile", [0.2, 0.8])
@pytest.mark.parametrize("label", [0, 1, 2])
def test_the_largest_logit_follows_the_threshold(model, tmp_path, label, quantile):
    model = make_model(model, 2, kind="gru")
    expected = model.predict_proba(TEXTS)
    threshold = Threshold(label, float(np.quantile(expected[:, label], quantile)))
    senti_ray.export(replace(model, threshold=threshold), tmp_path)
    logits, probabilities = run_export(tmp_path, TEXTS)
    assert (threshold.predicted(expected) != expected.argmax(axis=1)).any()
    np.testing.assert_array_equal(logits.argmax(axis=1), threshold.predicted(expected))
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)


def test_a_blank_text_gets_nan(model, tmp_path):
    senti_ray.export(make_model(model, 3), tmp_path)
    for output in run_export(tmp_path, ["", "great", " \n"]):
        assert np.isnan(output).all(axis=1).tolist() == [True, False, True]
    assert np.isnan(run_export(tmp_path, [""])).all()
