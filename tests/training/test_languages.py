from dataclasses import replace

import pandas as pd
import pytest

import senti_ray
from senti_ray import InputError
from senti_ray.model import persistence
from tests.multilingual_reviews import GERMAN, REVIEWS_BY_LANGUAGE, make_reviews_in
from tests.reviews import TINY, make_reviews, write

ONE_EPOCH = {"training.epochs": 1, "ngrams.baselines": False}
ENGLISH, RUSSIAN = "The room was dirty and the staff were rude.", REVIEWS_BY_LANGUAGE["ru"]


def find_scored(model, texts):
    return [label is not None for label in model.predict(texts)]


def test_a_model_trained_on_english_supports_only_english(trained):
    model = senti_ray.load(trained)
    assert model.languages == ("en",)
    assert find_scored(model, [ENGLISH, GERMAN]) == [True, False]


@pytest.mark.parametrize(("language", "expected_code"), [("de", "de"), ("zu", "und")])
def test_a_model_scores_reviews_like_its_training_rows(language, expected_code):
    reviews = make_reviews_in(language, 60)
    classifier = senti_ray.Classifier(settings=TINY | ONE_EPOCH).fit(reviews.text, reviews.label)
    model = classifier.model_
    assert model.languages[0] == expected_code
    assert all(find_scored(model, make_reviews_in(language, 100, seed=1).text))
    assert find_scored(model, [ENGLISH, RUSSIAN]) == [False, False]


def test_a_warm_start_adds_to_the_languages_of_its_starting_model(tmp_path):
    source = write(make_reviews_in("de", 40), tmp_path / "a.csv")
    result = senti_ray.train(source, tmp_path / "run", from_model="base", settings=ONE_EPOCH)
    assert result["languages"][:2] == ["de", "en"]
    model = senti_ray.load(tmp_path / "run")
    assert find_scored(model, [GERMAN, ENGLISH, RUSSIAN]) == [True, True, False]


def test_distill_skips_the_reviews_that_the_teacher_rejects(tmp_path):
    german = make_reviews_in("de", 250)
    options = {"budget": 600, "settings": TINY | ONE_EPOCH}
    with pytest.raises(InputError, match=r"has 0\. .* German \(de\) 250"):
        senti_ray.distill("base", write(german, tmp_path / "de.csv"), tmp_path / "run", **options)

    source = write(pd.concat([make_reviews(250), german]), tmp_path / "mixed.csv")
    senti_ray.distill("base", source, tmp_path / "run", teaching=tmp_path / "cache", **options)
    assert senti_ray.load(tmp_path / "run").languages == ("en",)
    assert not pd.read_parquet(tmp_path / "cache/pieces").text.str.contains("Zimmer").any()


@pytest.mark.parametrize("command", ["train", pytest.param("distill", marks=pytest.mark.long)])
def test_a_run_that_began_with_base_before_it_had_languages_resumes(tmp_path, monkeypatch, command):
    source, run = write(make_reviews(200, longest=3), tmp_path / "a.csv"), tmp_path / "run"
    previous_id = persistence.BASE_ID_WITHOUT_LANGUAGES
    previous_base = replace(senti_ray.load("base"), id=previous_id, languages=None)

    def run_command():
        if command == "train":
            return senti_ray.train(source, run, settings=ONE_EPOCH)
        return senti_ray.distill("base", source, run, budget=200, settings=ONE_EPOCH)

    with monkeypatch.context() as previous_release:
        previous_release.setattr(persistence, "load", lambda *_: previous_base)
        previous_release.setattr(persistence, "save", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run_command()
    assert previous_id in (run / "run.json").read_text()
    assert run_command()["languages"] == ["en"]
