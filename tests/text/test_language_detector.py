import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import senti_ray
from senti_ray.model.base_directory import load_language_table
from senti_ray.text.language_detector import LanguageDetector, LanguageTable
from senti_ray.text.language_selection import infer_languages, select_languages
from senti_ray.text.languages import LANGUAGE_CODES, LANGUAGE_NAMES
from senti_ray.text.tokenizer import Tokenizer, build_text_array
from tests.multilingual_reviews import GERMAN, REVIEWS_BY_LANGUAGE, ZULU, make_reviews_in
from tests.reviews import make_reviews


@pytest.fixture(scope="module")
def tokenizer():
    return senti_ray.load("base").tokenizer


def detect_languages(tokenizer, texts, supported=("en",)):
    """Return a (code, is_unsupported) pair for each text."""
    detector = LanguageDetector(load_language_table(), tokenizer, supported)
    array = build_text_array([text and text.encode("utf-8", "surrogatepass") for text in texts])
    ids, is_unsupported = detector.detect_languages(array, tokenizer.encode_all_tokens(array))
    return [(LANGUAGE_CODES[i], flag) for i, flag in zip(ids, is_unsupported.tolist(), strict=True)]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        *REVIEWS_BY_LANGUAGE.items(),
        ("und", ZULU),
        ("de", "Sehr gut"),
        ("de", GERMAN.upper()),
        ("de", f"<div class='review body text'><p>{GERMAN}</p></div>"),
        ("de", "-" * 200 + GERMAN),
        ("hi", "bahut bekar app hai, koi kaam nahi karta"),
        ("tr", "urun cok kotu kesinlikle tavsiye etmiyorum"),
        ("zh", "這個產品質量很差，不要買。"),
        ("ru", "Купил Samsung Galaxy, батарея держит плохо"),
    ],
)
def test_another_language_is_named_and_unsupported(tokenizer, code, text):
    assert detect_languages(tokenizer, [text]) == [(code, True)]


@pytest.mark.parametrize(
    "text",
    [
        "ok",
        "Super",
        "no bueno lol",
        "Meh.",
        "gud app",
        "niiiiice",
        "la la la la la la",
        "Loved the crème brûlée",
        "The pollo al ajillo and the patatas bravas were both excellent.",
        "vry bad srvice plz giv my mony bak",
        "Xiaomi Redmi Note, Huawei P30",
        r"It works, I guess ¯\_(ツ)_/¯",
    ],
)
def test_short_or_irregular_english_is_supported(tokenizer, text):
    ((code, is_unsupported),) = detect_languages(tokenizer, [text])
    assert code in ("en", "")
    assert not is_unsupported


def test_a_text_without_words_has_no_language(tokenizer):
    texts = ["👍", "10/10", "★★☆☆☆", "...", "", None, "lone \ud83d", "das " * (1 << 19)]
    assert detect_languages(tokenizer, texts) == [("", False)] * len(texts)


def test_each_of_several_supported_languages_is_named(tokenizer):
    texts = [REVIEWS_BY_LANGUAGE[code] for code in ("es", "pt", "de")] + ["It broke in a week."]
    expected = [("es", False), ("pt", False), ("de", True), ("en", False)]
    assert detect_languages(tokenizer, texts, ("en", "es", "pt")) == expected


def test_the_vocabulary_does_not_change_a_clear_result(tokenizer):
    texts = [*REVIEWS_BY_LANGUAGE.values(), "It broke in a week."]
    without_vocabulary = Tokenizer(tokenizer.alphabet, [])
    assert detect_languages(without_vocabulary, texts) == detect_languages(tokenizer, texts)


WORDS = " ".join([*REVIEWS_BY_LANGUAGE.values(), ZULU, "the food was good"]).split()


@given(st.lists(st.text() | st.lists(st.sampled_from(WORDS)).map(" ".join), max_size=5))
def test_a_result_does_not_depend_on_the_batch(tokenizer, texts):
    expected = [detect_languages(tokenizer, [text])[0] for text in texts]
    assert detect_languages(tokenizer, texts) == expected


def test_the_table_has_every_named_language_and_survives_serialization():
    table = load_language_table()
    assert table.codes == tuple(LANGUAGE_NAMES)
    copy = pickle.loads(pickle.dumps(LanguageTable.from_bytes(table.to_bytes())))
    assert copy.to_bytes() == table.to_bytes()
    np.testing.assert_array_equal(copy.entries, table.entries)


@pytest.mark.parametrize(
    ("german_count", "row_count", "expected"),
    [(0, 1000, ("en",)), (3, 1000, ("en",)), (30, 1000, ("en", "de")), (3, 10**6, ("en", "de"))],
)
def test_a_language_is_supported_if_it_has_enough_rows(
    tokenizer, german_count, row_count, expected
):
    texts = [*make_reviews(1000 - german_count).text, *make_reviews_in("de", german_count).text]
    table = load_language_table()
    assert select_languages(table, tokenizer, pa.array(texts), row_count) == expected


def test_languages_are_inferred_from_a_vocabulary(tokenizer):
    table = load_language_table()
    german = replace(tokenizer, vocabulary=GERMAN.lower().rstrip(".").split())
    assert infer_languages(table, tokenizer) == ("en",)
    assert infer_languages(table, german) == ("de", "und")
