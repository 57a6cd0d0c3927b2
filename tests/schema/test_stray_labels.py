import shlex
from collections import Counter

import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import senti_ray
from senti_ray.cli.app import app
from senti_ray.schema.labels import LabelMap, choose_class_names
from senti_ray.schema.stray_labels import find_stray_labels
from tests.reviews import TINY, make_reviews, write

SENTIMENTS = {"negative": 400, "positive": 600}
STARS = {"3": 100, "4": 300, "5": 600}


@pytest.mark.parametrize(
    "value",
    [
        "**negative**",
        "Negative.",
        '"negative"',
        "“Negative.”",
        "`negative`",
        "['negative']",
        "- negative",
        "Sentiment: Negative",
        "**Label:** negative!",
        '{"sentiment": "negative"}',
        "<label>negative</label>",
        "The sentiment is negative.",
        "negative 😞",
    ],
)
def test_a_decorated_value_is_the_plain_label(value):
    assert set(choose_class_names(Counter({value: 9, "negative": 1})).values()) == {"negative"}
    column = pa.chunked_array([[value, "**N/A**"]])
    assert LabelMap().encode_classes(column, ["positive", "negative"]).tolist() == [1, -1]
    assert LabelMap.parse("negative=bad").map_value(value) == "bad"


@pytest.mark.parametrize(
    "values",
    [
        ["A+", "A", "A-"],
        ["-1", "1", "0.5", "5"],
        ["*", "**", "***"],
        [":)", ":("],
        ["food 👍", "food 👎"],
        ["★ rating", "★★ rating"],
        ["< 3", "> 3", "3"],
        ["C", "C#", "C++"],
    ],
)
def test_meaningful_symbols_distinguish_labels(values):
    assert sorted(choose_class_names(Counter(values)).values()) == sorted(values)


def test_a_stored_model_keeps_its_decorated_classes_apart():
    labels = ["**negative**", "negative", "negative."]
    column = pa.chunked_array([[*labels, "`negative`"]])
    assert LabelMap().keeping(labels).encode_classes(column, labels).tolist() == [0, 1, 2, 1]


@pytest.mark.parametrize(
    ("common_counts", "value", "count", "target"),
    [
        (SENTIMENTS, "I cannot determine the sentiment", 100, None),
        (SENTIMENTS, "This text is not a product review", 15, None),
        (SENTIMENTS, "postive", 15, "positive"),
        (SENTIMENTS, "neg", 15, "negative"),
        (SENTIMENTS, "mostly negative", 15, "negative"),
        (SENTIMENTS, "positive/negative", 15, None),
        (SENTIMENTS, "unclear", 15, None),
        (SENTIMENTS, "3", 15, None),
        (SENTIMENTS, "banana", 2, None),
        (STARS, "4/5", 15, "4"),
        (STARS, "five", 15, "5"),
        (STARS, "good", 15, None),
        (STARS, "99", 15, None),
    ],
)
def test_a_stray_value_is_found(common_counts, value, count, target):
    assert find_stray_labels(Counter(common_counts | {value: count})) == {value: target}


@pytest.mark.parametrize(
    ("common_counts", "value", "count"),
    [
        (SENTIMENTS, "neutral", 2),
        (SENTIMENTS, "very negative", 8),
        (SENTIMENTS, "mixed", 6),
        (SENTIMENTS, "needs urgent attention", 8),
        (STARS, "1", 1),
        ({"4 stars": 300, "5 stars": 600}, "1 star", 2),
        ({"happy": 900, "neutral": 300}, "unhappy", 12),
        ({"spam": 900, "abuse": 300}, "not spam", 12),
        ({"class a": 500, "class b": 500}, "class c", 10),
        ({"ok": 1000}, "fraud", 3),
        ({f"topic {name}": 50 for name in "abcdefghijkl"}, "returns", 1),
    ],
)
def test_a_rare_class_is_accepted(common_counts, value, count):
    assert find_stray_labels(Counter(common_counts | {value: count})) == {}


def test_training_stops_with_a_label_map_that_resolves_the_stray_values(tmp_path):
    reviews = make_reviews(600)
    noise = ["**negative**", "Negative.", "postive", "I cannot determine the sentiment, sorry"]
    reviews.loc[: len(noise) + 6, "label"] = [*noise, *["spam"] * 7]
    settings = TINY | {"training.epochs": 1, "ngrams.order": 0, "ngrams.baselines": False}
    arguments = ["train", str(write(reviews, tmp_path / "a.csv")), "--output", f"{tmp_path}/run"]
    arguments += [f"--set={key}={value}" for key, value in settings.items()]
    refusal = CliRunner().invoke(app, arguments)
    assert refusal.exit_code == 2
    assert "2 of 600 rows" in refusal.stderr
    suggestion = shlex.split(refusal.stderr.rpartition(" pass ")[2])
    result = CliRunner().invoke(app, arguments + suggestion)
    assert "599 rows with labels negative, positive, spam." in result.stderr

    held_out = pd.DataFrame({"text": "a new awful film", "label": noise})
    metrics = senti_ray.evaluate(tmp_path / "run", held_out)
    assert (list(map(sum, metrics["confusion"])), metrics["dropped_rows"]) == ([2, 1, 0], 1)
