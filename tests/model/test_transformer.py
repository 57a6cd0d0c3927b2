import json
import pickle

import huggingface_hub.constants
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from transformers import BertForMaskedLM, BertTokenizer, pipeline

import senti_ray
from senti_ray import InputError
from senti_ray.integrations import hugging_face
from tests.model.tiny_transformer import VOCABULARY, WINDOW_SIZE, save_transformer
from tests.reviews import make_reviews, write


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return save_transformer(tmp_path_factory.mktemp("bert"))


@pytest.mark.parametrize(
    ("engine", "tolerance"),
    [("reference", 1e-5), pytest.param("reference-cuda", 2e-2, marks=pytest.mark.gpu)],
)
def test_probabilities_match_the_pipeline(directory, engine, tolerance):
    texts = make_reviews(200).text.tolist()
    predictions = pipeline("text-classification", str(directory), device="cpu")(texts, top_k=None)
    expected = [[a["score"] for a in sorted(row, key=lambda a: a["label"])] for row in predictions]
    model = pickle.loads(pickle.dumps(senti_ray.load(directory, engine)))
    assert model.labels == ["NEGATIVE", "POSITIVE"]
    assert np.ptp(expected, axis=0)[0] > 0.2
    np.testing.assert_allclose(model.predict_proba(texts), expected, atol=tolerance)


def test_a_long_review_gets_the_mean_logits_of_its_windows(directory):
    model, windows = (
        senti_ray.load(directory),
        [f"{word} " * (WINDOW_SIZE - 2) for word in ("great", "dull")],
    )
    first, second, combined = np.log(model.predict_proba([*windows, "".join(windows)])) @ [-1, 1]
    assert abs(first - second) > 0.1
    assert combined == pytest.approx((first + second) / 2, abs=1e-4)


def test_bulk_scoring_has_the_same_order_error_rows_and_reruns(
    directory, model, tmp_path, small_shards
):
    reviews = make_reviews(60)
    reviews.loc[[3, 4, 5], "text"] = [None, " ", "great zebra"]
    write(reviews, tmp_path / "in/a.parquet")
    senti_ray.score(model, tmp_path / "in", tmp_path / "baseline")
    counts = senti_ray.score(directory, tmp_path / "in", tmp_path / "out")
    baseline, scored = (pd.read_parquet(tmp_path / name) for name in ("baseline", "out"))
    pd.testing.assert_frame_equal(
        scored[["id", "text", "error"]], baseline[["id", "text", "error"]]
    )
    assert list(scored) == list(baseline)
    assert scored.unknown_share[5] == 0.25  # one of two words and two special tokens
    assert counts["parts"] > 4

    write(make_reviews(7), tmp_path / "in/b.parquet")
    assert senti_ray.score(directory, tmp_path / "in", tmp_path / "out")["rows_this_run"] == 7
    with pytest.raises(InputError, match="was scored with the model"):
        senti_ray.score(save_transformer(tmp_path / "b", seed=1), tmp_path / "in", tmp_path / "out")


def test_evaluate_ignores_the_case_of_labels(directory, tmp_path):
    reviews = make_reviews(50)
    is_correct = np.char.lower(senti_ray.load(directory).predict(reviews.text)) == reviews.label
    source, page = write(reviews, tmp_path / "a.csv"), tmp_path / "report.html"
    assert senti_ray.evaluate(directory, source, report=page)["accuracy"] == is_correct.mean()
    assert "transformer" in page.read_text()


def test_a_name_is_pinned_to_the_commit_at_load_time(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    repository, commits = tmp_path / "models--shop--mood", ["a" * 40, "b" * 40]
    directories = [save_transformer(repository / f"snapshots/{c}", seed=ord(c[0])) for c in commits]
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commits[0])
    pinned = senti_ray.load("hf:shop/mood")
    (repository / "refs/main").write_text(commits[1])
    expected = senti_ray.load(directories[0]).predict_proba(["great"])
    np.testing.assert_array_equal(pinned.predict_proba(["great"]), expected)
    assert senti_ray.load(pinned.description).id == pinned.id != senti_ray.load("hf:shop/mood").id
    with pytest.raises(InputError, match="shop/other cannot be loaded"):
        senti_ray.load("hf:shop/other")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_class": BertForMaskedLM}, "not a text classifier"),
        ({"problem_type": "multi_label_classification"}, "one label from several"),
        ({"id2label": {0: "score"}}, "one label from several"),
    ],
)
def test_a_model_that_is_not_a_single_label_classifier_is_rejected(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        senti_ray.load(save_transformer(tmp_path, **options))


def test_custom_code_is_never_run(tmp_path):
    config = save_transformer(tmp_path) / "config.json"
    auto_map = {"auto_map": {"AutoConfig": "own.Config"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | auto_map))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="its own code"):
        senti_ray.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_the_error_for_a_missing_extra_names_it(directory, monkeypatch):
    monkeypatch.setattr(hugging_face, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install 'senti-ray\[hf\]'"):
        senti_ray.load(directory)


def test_a_directory_without_a_tokenizer_is_rejected(tmp_path):
    for path in save_transformer(tmp_path).glob("tokenizer*"):
        path.unlink()
    with pytest.raises(InputError, match="no tokenizer files"):
        senti_ray.load(tmp_path)


def test_a_tokenizer_with_more_ids_than_the_embedding_is_rejected(tmp_path):
    save_transformer(tmp_path)
    tokens = [*VOCABULARY, "zebra"]
    BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="belongs to another model"):
        senti_ray.load(tmp_path)


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        ({}, "no weights for 1 parameter.*classifier.weight"),
        ({"classifier.weight": np.zeros((3, 16), np.float32)}, "cannot be loaded"),
        ({"classifier.weight": np.full((2, 16), np.nan, np.float32)}, "not finite"),
    ],
)
def test_missing_or_invalid_head_weights_are_rejected(tmp_path, replacement, message):
    path = save_transformer(tmp_path) / "model.safetensors"
    weights = safetensors.numpy.load(path.read_bytes())
    del weights["classifier.weight"]
    safetensors.numpy.save_file(weights | replacement, path, {"format": "pt"})
    with pytest.raises(InputError, match=message):
        senti_ray.load(tmp_path)
