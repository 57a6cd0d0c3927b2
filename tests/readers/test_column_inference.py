import json

import pytest

import senti_ray
from senti_ray import InputError
from tests.readers.reading import read_labelled_rows, write_file

SENTENCES = ["The soup was cold again today.", "A warm welcome every time.", "We need more seats."]


@pytest.mark.parametrize("name", ["Feedback on the fair / other ideas", "Anything else?"])
@pytest.mark.parametrize("answers", [SENTENCES * 4, [*SENTENCES, *["No"] * 9]])
def test_repeated_answers_are_still_the_text(tmp_path, name, answers):
    rows = "".join(
        f"{index},Neither agree nor disagree,{text}\n" for index, text in enumerate(answers)
    )
    path = write_file(tmp_path, "a.csv", f"Guest,Was it clear?,{name}\n{rows}")
    assert senti_ray.inspect(path)["chosen"] == f"Text: {name!r}."


def write_reviews(directory, rating_key, extra_fields):
    rows = [
        {"text": text, rating_key: stars, **extra_fields}
        for stars, text in enumerate(SENTENCES, start=1)
    ]
    return write_file(directory, "a.json", json.dumps(rows))


ASPECT_RATINGS = [
    {"questions": [{"rating": 5}]},
    {"details": [{"aspect": "Parking", "rating": 5}]},
    {"subRatings": {"overall": 5}},
]


@pytest.mark.parametrize("aspects", ASPECT_RATINGS)
def test_an_aspect_rating_is_not_the_label(tmp_path, aspects):
    path = write_reviews(tmp_path, "five_star_rating_published", aspects)
    assert [label for _, label in read_labelled_rows(path)] == ["1", "2", "3"]
    with pytest.raises(InputError, match="no label column"):
        read_labelled_rows(write_reviews(tmp_path, "number", aspects))


def test_an_outer_rating_and_a_nested_one_are_ambiguous(tmp_path):
    path = write_reviews(tmp_path, "rating_given", {"parking": {"rating": 5}})
    with pytest.raises(InputError, match=r"several label columns \('rating_given', 'parking"):
        read_labelled_rows(path)
