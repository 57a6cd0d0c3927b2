import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import senti_ray
from senti_ray import InputError
from senti_ray.model.persistence import save
from senti_ray.storage.location import Location
from tests.reviews import AWKWARD, make_reviews


@pytest.mark.parametrize("engine", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("directory", "name"),
    [("run-v1", "v1"), ("ngram-model-v1", "ngram-v1"), ("model-v2", "v2"), ("model-v3", "v3")],
)
def test_a_stored_model_gives_the_probabilities_that_it_always_gave(
    model_path, engine, directory, name
):
    stored = json.loads((model_path.parents[1] / f"probabilities-{name}.json").read_text())
    model = senti_ray.load(model_path.parents[1] / directory, engine)
    assert (model.id, model.labels) == (stored["id"], ["negative", "positive"])
    expected = np.array(stored[engine], float)  # null becomes NaN
    np.testing.assert_allclose(model.predict_proba(stored["texts"]), expected, 0, 1e-6)


@pytest.mark.parametrize("engine", ["cpu", "reference"])
def test_a_review_scores_the_same_alone_and_in_a_batch(model_path, engine):
    model, texts = senti_ray.load(model_path, engine), [*make_reviews(40).text, *AWKWARD]
    alone = np.concatenate([model.predict_proba([text]) for text in texts])
    assert alone.dtype == np.float32
    np.testing.assert_allclose(alone.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(texts), alone, 0, 1e-6)


def test_the_engines_agree_on_a_trained_model(model, model_path):
    reviews = make_reviews(2000, seed=9)
    cpu_labels = np.array(model.predict(reviews.text))
    assert (
        np.mean(cpu_labels == senti_ray.load(model_path, "reference").predict(reviews.text))
        >= 0.997
    )
    assert np.mean(cpu_labels == reviews.label) > 0.97


@pytest.mark.parametrize(
    "collection",
    [
        list,
        iter,
        np.array,
        pd.Series,
        pa.array,
        lambda texts: pd.Series(texts, dtype="category", index=[7, 7, 1]),
        lambda texts: pd.Series(texts, dtype="string[python]"),
        lambda texts: pd.Series(texts).tolist(),
        lambda texts: pa.chunked_array([texts[:1], [], texts[1:]], pa.string_view()),
        lambda texts: pa.array(texts).dictionary_encode(),
    ],
)
def test_any_collection_of_texts_is_accepted(model, collection):
    texts = collection(["the film was great", None, "the film was not great"])
    assert model.predict(texts) == ["positive", None, "negative"]


def test_only_unscorable_texts_get_null_scores(model):
    limit = "a" * 2**20
    bad = [None, "", " \t\u00a0\n", "<br />", limit + "a", "lone \ud83d", pd.NA]
    probabilities = model.predict_proba([*bad, limit, *AWKWARD])
    assert np.isnan(probabilities[: len(bad)]).all()
    assert np.isfinite(probabilities[len(bad) :]).all()
    assert model.predict([]) == []
    assert model.predict(pa.nulls(2)) == [None, None]


@pytest.mark.parametrize("texts", ["one text", [1], [["a"]], pa.array([1]), make_reviews(2)])
def test_an_input_that_is_not_a_sequence_of_texts_is_refused(model, texts):
    with pytest.raises(InputError):
        model.predict(texts)


def test_predicting_needs_neither_ray_nor_torch(model_path):
    code = "import sys, senti_ray; senti_ray.load(sys.argv[1]).predict(['a']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, model_path], text=True).split()
    assert {"numba", "ray", "torch"} & set(modules) == {"numba"}


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("weights.safetensors", lambda data: data[:-1], "weights.safetensors is truncated"),
        ("vocabulary.json", lambda data: data.replace(b"great", b"grate"), "vocabulary.json"),
        ("alphabet.safetensors", None, "alphabet.safetensors is missing"),
        ("model.json", lambda data: data[:50], "model.json is damaged"),
        ("model.json", lambda data: data.replace(b"positive", b"nice"), "model.json has changed"),
        ("model.json", lambda data: data.replace(b'version": 1', b'version": 9'), "Upgrade"),
        ("model.json", None, "holds no model.json"),
    ],
)
def test_a_corrupt_or_newer_model_directory_is_refused(model_path, tmp_path, name, damage, message):
    file = shutil.copytree(model_path, tmp_path / "model") / name
    if damage:
        file.write_bytes(damage(file.read_bytes()))
    else:
        file.unlink()
    with pytest.raises(InputError, match=message):
        senti_ray.load(tmp_path / "model")


@pytest.mark.parametrize("writes", range(8))
def test_an_interrupted_save_leaves_the_old_model_or_the_new(
    model, model_path, trained, tmp_path, monkeypatch, writes
):
    location, new, write = (
        Location.from_uri(shutil.copytree(model_path, tmp_path / "model")),
        senti_ray.load(trained),
        Location.write,
    )
    remaining_writes = iter(range(writes, -1, -1))

    def write_or_interrupt(location, content):
        if next(remaining_writes):
            write(location, content)
        if not location.exists() or location.name == "model.json":
            raise KeyboardInterrupt

    monkeypatch.setattr(Location, "write", write_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(location, new)
    assert senti_ray.load(location).id == (new if writes == 7 else model).id
