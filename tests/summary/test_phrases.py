import pandas as pd
import pytest

from senti_ray.readers import shards
from senti_ray.summary import passes, phrase_counts
from senti_ray.summary.excerpts import to_plain_text
from tests.summary.products import get_phrases, make_scores

VARIED_COMPLAINTS = [
    "The zip jammed at once.",
    "Our courier left it in the rain.",
    "It smells of petrol, horrible.",
    "Nobody answered my emails.",
    "One wheel was missing.",
    "The paint came off on my hands.",
]
VARIED_PRAISE = [f"Room {number} was lovely." for number in range(30)]
FILTHY = ["The bath was filthy.", "Filthy, and no towels.", "A noisy flat and the oven is filthy!"]


@pytest.fixture
def summarize_texts(summarize):
    def get_overall(complaints, praise=VARIED_PRAISE):
        labels = ["negative"] * len(complaints) + ["positive"] * len(praise)
        frame = pd.DataFrame({"text": [*complaints, *praise], "predicted_label": labels})
        return summarize(frame, by=None, over=None)["overall"]

    return get_overall


def test_phrases_are_complete_and_exclude_words_common_to_both_polarities(summarize):
    overall = summarize(make_scores())["overall"]
    expected = {"stopped working", "handle broke", "cord is too short", "lid leaks"}
    assert set(get_phrases(overall)) == expected
    assert set(get_phrases(overall, "praise")[:2]) == {"easy to clean", "works great"}


@pytest.mark.parametrize("file_name", ["scores.parquet", "scores.csv", "scores.jsonl"])
def test_counts_are_exact_with_many_shards_and_a_small_sample(summarize, file_name, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 8000 if "parquet" in file_name else 40_000)
    monkeypatch.setattr(phrase_counts, "MERGE_BATCH_SIZE", 2)
    monkeypatch.setattr(passes, "SAMPLE_BYTES", 30_000)
    frame = make_scores()
    groups = summarize(frame, file_name)["groups"]
    assert sum(group["rows"] for group in groups) == len(frame)
    assert get_phrases(groups[0])[0] == "lid leaks"
    for group in groups:
        in_period = frame.date.str.startswith(group["period"])
        rows = frame[(frame["product"] == group["key"]) & in_period]
        for polarity, label in ("complaints", "negative"), ("praise", "positive"):
            texts = rows.text[rows.predicted_label == label].str.lower()
            for phrase in group[polarity]:
                assert phrase["rows"] == texts.str.contains(phrase["phrase"]).sum()


def test_an_input_of_only_complaints_has_phrases(summarize):
    frame = make_scores().query("predicted_label == 'negative'")
    assert "lid leaks" in get_phrases(summarize(frame, by=None, over=None)["groups"][0])


@pytest.mark.parametrize(
    "prompt", ["Value for the price:", "Was the delivery late?", "Room problems (optional):"]
)
def test_a_form_prompt_is_not_a_complaint(summarize_texts, prompt):
    complaints = [f"{prompt} {text}" for text in VARIED_COMPLAINTS + FILTHY]
    assert get_phrases(summarize_texts(complaints)) == ["filthy"]


@pytest.mark.parametrize(
    "template",
    [
        "Automatic message: the host cancelled this stay {} days before arrival. No refund is due.",
        "Order {} failed verification.",
        "Ticket for guest {1} was closed by the system because no reply arrived in time.",
    ],
)
def test_a_repeated_notice_is_listed_once_and_last(summarize_texts, template):
    notices = [template.format(number, "x" * number) for number in range(2, 22)]
    first, repeated = summarize_texts(notices + FILTHY)["complaints"]
    assert (first["phrase"], first["repeated"]) == ("filthy", False)
    assert (repeated["rows"], repeated["repeated"]) == (20, True)


def test_a_footer_on_real_reviews_is_marked_as_repeated(summarize_texts):
    footer = "This review was collected as part of a refund claim."
    complaints = [f"{text} {footer}" for text in VARIED_COMPLAINTS + FILTHY]
    phrases = summarize_texts(complaints)["complaints"]
    assert [phrase["phrase"] for phrase in phrases if not phrase["repeated"]] == ["filthy"]


def test_phrases_of_two_reviews_or_without_a_subject_are_not_listed(summarize_texts):
    complaints = [*VARIED_COMPLAINTS, *2 * ["I want my money.", "Money, gone for ever."]]
    praise = ["Good product.", "A good product!", "Yes, good product", "So far a good product."]
    overall = summarize_texts(complaints, praise)
    assert overall["complaints"] == overall["praise"] == []


def test_only_complete_character_references_are_decoded():
    url = "https://example.com/?a=1&copy=2&reg=3&notes;"
    assert to_plain_text(f"Fish &amp; chips&#33;<br />{url}") == f"Fish & chips! {url}"


def test_a_neutral_word_is_listed_only_when_it_is_new(summarize):
    frame = make_scores()
    is_wave = frame.text.str.contains("lid leaks")
    frame.loc[is_wave, "text"] = [f"Sad{'d' * index}, the thermostat." for index in range(40)]
    top = summarize(frame)["groups"][0]["complaints"][0]
    assert (top["phrase"], top["new"]) == ("thermostat", True)
    assert "thermostat" not in get_phrases(summarize(frame, over=None)["overall"])
