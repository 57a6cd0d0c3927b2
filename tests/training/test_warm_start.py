import numpy as np
import pytest

import senti_ray
from senti_ray import InputError
from senti_ray.storage.location import Location
from senti_ray.training import warm_start
from tests.reviews import OPINIONS, make_reviews, write

OPINION_WORDS = [*OPINIONS["positive"], *OPINIONS["negative"]]
FROZEN_SETTINGS = {"training.learning_rate": 1e-9, "training.epochs": 1, "ngrams.order": 0}


def test_a_warm_start_has_the_same_logits_despite_new_tokens(model, model_path, tmp_path):
    reviews = make_reviews(200)
    reviews["text"] += " greatest zebra"
    source = write(reviews, tmp_path / "a.csv")
    senti_ray.train(source, tmp_path / "run", from_model=model_path, settings=FROZEN_SETTINGS)
    warm = senti_ray.load(tmp_path / "run")
    assert "zebra" in set(warm.tokenizer.vocabulary) - set(model.tokenizer.vocabulary)
    logits = [
        (np.log(m.predict_proba(reviews.text)) @ [-1, 1]) * m.temperature for m in (warm, model)
    ]
    np.testing.assert_allclose(*logits, atol=1e-3)


def test_new_labels_begin_as_the_old_ones_that_their_reviews_get(model_path, tmp_path):
    reviews = make_reviews(200).replace({"label": {"positive": "glad", "negative": "sad"}})
    source = write(reviews, tmp_path / "a.csv")
    senti_ray.train(source, tmp_path / "run", from_model=model_path, settings=FROZEN_SETTINGS)
    assert senti_ray.evaluate(tmp_path / "run", source)["accuracy"] > 0.95


def test_a_warm_start_learns_new_words_and_a_new_label(model_path, tmp_path):
    reviews = make_reviews(600)
    reviews.loc[::3, "text"] = reviews.text.str.replace("|".join(OPINION_WORDS), "meh", regex=True)
    reviews.loc[::3, "label"] = "neutral"
    source, settings = write(reviews, tmp_path / "a.csv"), {"ngrams.order": 0}
    senti_ray.train(source, tmp_path / "run", from_model=model_path, settings=settings)
    warm, unseen = senti_ray.load(tmp_path / "run"), make_reviews(200, seed=1)
    assert warm.predict(["the plot was meh"]) == ["neutral"]
    assert np.mean(warm.predict(unseen.text) == unseen.label) > 0.95
    with pytest.raises(InputError, match="was made with"):
        senti_ray.train(source, tmp_path / "run", from_model="scratch", settings=settings)


@pytest.mark.parametrize("setting", [{"network.hidden_size": 64}, {"vectors.source": "learned"}])
def test_a_setting_that_the_model_contradicts_is_refused(model_path, tmp_path, setting):
    source = write(make_reviews(50), tmp_path / "a.csv")
    with pytest.raises(InputError, match=next(iter(setting))):
        senti_ray.train(source, tmp_path / "run", from_model=model_path, settings=setting)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "settings", "start"),
    [
        ("the room was {}", {}, "base"),
        ("pokój był {} według gościa", {}, "scratch"),
        ("the room was {}", {"network.hidden_size": 8}, "scratch"),
        ("the room was {}", {"network.hidden_size": 64}, "scratch"),
        ("the room was {}", {"training.start": "scratch"}, "scratch"),
    ],
)
def test_only_english_with_the_usual_network_starts_from_base(tmp_path, text, settings, start):
    reviews = make_reviews(40)
    reviews["text"] = [text.format(review) for review in reviews.text]
    settings = settings | {"training.epochs": 1, "ngrams.baselines": False}
    senti_ray.train(write(reviews, tmp_path / "a.csv"), tmp_path / "run", settings=settings)
    assert senti_ray.load(tmp_path / "run").training["settings"]["training"]["start"] == start


def test_the_starting_model_is_read_once(model_path, tmp_path, monkeypatch):
    read, paths = Location.read, []
    monkeypatch.setattr(Location, "read", lambda file: paths.append(file.path) or read(file))
    source = write(make_reviews(50), tmp_path / "a.csv")
    senti_ray.train(source, tmp_path / "run", from_model=model_path, settings=FROZEN_SETTINGS)
    assert paths.count(str(model_path / "weights.safetensors")) == 1


def test_unlabelled_text_is_never_left_unused(tmp_path):
    source, more = (write(make_reviews(40, seed), tmp_path / f"{seed}.csv") for seed in (0, 1))
    options = {"unlabelled": more, "settings": {"training.epochs": 1, "ngrams.baselines": False}}
    with pytest.raises(InputError, match="do not use unlabelled text"):
        senti_ray.train(source, tmp_path / "run", from_model="base", **options)
    senti_ray.train(source, tmp_path / "run", **options)
    assert senti_ray.load(tmp_path / "run").training["settings"]["training"]["start"] == "scratch"


def test_a_large_corpus_gets_its_defaults_for_unset_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(warm_start, "LARGE_CORPUS_MIN_BYTES", 100)
    settings = {"training.dropout": 0.4, "ngrams.baselines": False}
    senti_ray.train(
        write(make_reviews(20), tmp_path / "a.csv"), tmp_path / "run", settings=settings
    )
    used = senti_ray.load(tmp_path / "run").training["settings"]["training"]
    assert (used["epochs"], used["learning_rate"], used["dropout"]) == (4, 0.003, 0.4)
