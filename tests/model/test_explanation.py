import random

import numpy as np
import pytest

import senti_ray
from tests.reviews import make_reviews


def test_the_contributions_add_up_to_the_log_odds(trained):
    model = senti_ray.load(trained, "reference")
    text = "Ｔhe café…<br />it was not GREAT, and 👍 the plot"
    explanation = model.explain(text)
    negative, positive = model.predict_proba([text])[0]
    assert (explanation.label, explanation.runner_up) == ("negative", "positive")
    total = explanation.bias + sum(phrase.contribution for phrase in explanation.phrases)
    assert total == pytest.approx(np.log(negative / positive), abs=1e-4)
    assert all(text[phrase.start : phrase.end] == phrase.text for phrase in explanation.phrases)


def test_removing_the_top_phrase_moves_the_score_more_than_removing_a_random_one(trained):
    model = senti_ray.load(trained)
    generator, moves = random.Random(0), []
    for text in make_reviews(100, seed=4, longest=40).text + " the film was":
        top, words = model.explain(text).phrases[0], text.split()
        index = generator.randrange(len(words) - 2)
        cuts = [text[: top.start] + text[top.end :], " ".join(words[:index] + words[index + 3 :])]
        whole, *without = model.predict_proba([text, *cuts])[:, 0]
        moves.append(np.abs(np.array(without) - whole))
    by_top, by_random = np.mean(moves, axis=0)
    assert by_top > 2 * by_random


def test_a_blank_text_has_no_explanation(model):
    with pytest.raises(senti_ray.InputError, match="blank"):
        model.explain(" ")


def test_the_reasons_have_the_same_sum_and_each_word_has_one_sign():
    text = "The sound is great, but the battery is awful and it stopped working after a week."
    explanation = senti_ray.load("base").explain(text)
    phrases, reasons = explanation.phrases, explanation.reasons
    assert sum(r.contribution for r in reasons) == pytest.approx(
        sum(p.contribution for p in phrases)
    )
    assert explanation.label == "negative"
    for word, is_for in ("awful", True), ("great", False):
        assert [reason.contribution > 0 for reason in reasons if word in reason.text] == [is_for]
