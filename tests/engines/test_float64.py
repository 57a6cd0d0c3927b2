import numpy as np
import pandas as pd
import pytest

import senti_ray
from senti_ray.engines.factory import build_engine, select_cpu_engine
from senti_ray.networks.network import build_network
from senti_ray.settings.schema import NetworkSettings
from tests.engines.samples import make_token_ids
from tests.reviews import make_reviews, write

SHAPES = [
    {"kind": "lstm"},
    {"kind": "gru"},
    {"kind": "bilstm"},
    {"kind": "cnn", "filter_width": [1, 2, 5], "activation": "elu"},
    {"kind": "cnn", "activation": "sigmoid"},
    {"kind": "mlp"},
    {"kind": "mlp", "depth": 3, "activation": "tanh"},
]


@pytest.mark.parametrize("gain", [1, 30])  # the second drives the gates to their ends
@pytest.mark.parametrize("settings", SHAPES, ids=str)
def test_the_loops_give_the_references_logits(settings, gain):
    shape = NetworkSettings(embedding_dim=5, hidden_size=19, filters=7, **settings)
    weights = {name: w.numpy() for name, w in build_network(shape, 50, 3, 0).state_dict().items()}
    weights["embedding.weight"] *= gain
    actual, reference = (build_engine(name, shape, weights) for name in ("cpu", "reference"))
    for lengths in [0, 300, 0, 0, *range(60), 0], [0], []:
        reviews = make_token_ids(lengths)
        expected = reference.logits(*reviews)
        np.testing.assert_allclose(actual.logits(*reviews), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "settings",
    [{"kind": "lstm", "depth": 2}, {"kind": "cnn", "filters": 4096}, {"activation": "tanh"}],
)
def test_deep_or_wide_networks_stay_on_the_reference(settings):
    assert select_cpu_engine(NetworkSettings(**settings)) == "reference"


def test_an_output_that_the_reference_began_continues_with_it(model_path, tmp_path):
    for name, engine in {"a": "reference", "b": None}.items():
        write(make_reviews(20), tmp_path / f"in/{name}.csv")
        senti_ray.score(model_path, tmp_path / "in", tmp_path / "out", engine=engine)
    senti_ray.score(model_path, tmp_path / "in", tmp_path / "expected", engine="reference")
    assert pd.read_parquet(tmp_path / "out").equals(pd.read_parquet(tmp_path / "expected"))
