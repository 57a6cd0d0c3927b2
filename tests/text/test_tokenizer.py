import re
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from senti_ray.settings.schema import TextSettings
from senti_ray.text import scanner
from senti_ray.text.alphabet import UNSPACED_SCRIPTS, get_current_alphabet
from senti_ray.text.spans import find_token_spans
from senti_ray.text.tokenizer import Tokenizer, split_tokens
from senti_ray.text.vocabulary import build_tokenizer

LINE_BREAK = re.compile("<[bB][rR] ?/?>")
OTHER_MARKUP = re.compile(r"(?s)<[/!a-zA-Z].*>|</?3|&[#a-zA-Z]|\[.*\]")  # see test_markup.py


def reference_fold(character):
    if character in "’‘ʼ´`":
        return "'"
    if character == "\u200b":
        return " "
    if unicodedata.category(character) == "Cf" or "VARIATION SEL" in unicodedata.name(
        character, ""
    ):
        return ""
    if character in "™℠":
        return character
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())


def get_reference_class(character):
    category = unicodedata.category(character)
    if category[0] == "Z" or category == "Cc":
        return " "
    if category[0] in "LN" and not unicodedata.name(character, "").startswith(UNSPACED_SCRIPTS):
        return "w"
    return "m" if category[0] == "M" else "'" if character == "'" else "s"


def reference_tokenize(text):
    """The rules of docs/model.md: w is a letter or digit, m a mark, s anything else."""
    folded = "".join(map(reference_fold, LINE_BREAK.sub(" ", text)))
    kinds = "".join(map(get_reference_class, folded))
    actual = re.finditer(r"w[wm]*(?:'w[wm]?(?![wm]))*|[s'm]m*", kinds)
    return [folded[match.start() : match.end()] for match in actual]


def tokenize(*texts):
    return split_tokens(pa.array(texts, pa.string()), get_current_alphabet())


PIECES = [*"ab'’ .<>/\n\u0301好がßİ…\ufe0f\u200dก้ﷺ", "<br>", "<BR />", "<br", "n't"]
TEXTS = (
    st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=30)
    .map("".join)
    .filter(lambda text: not OTHER_MARKUP.search(LINE_BREAK.sub(" ", text)))
)


@settings(max_examples=1000)
@given(TEXTS)
def test_tokens_match_the_reference_tokenizer(text):
    assert tokenize(text) == reference_tokenize(text)


@given(TEXTS.filter(reference_tokenize))
def test_a_tokens_span_holds_it_in_the_original_text(text):
    spans = find_token_spans(text, get_current_alphabet())
    assert spans == sorted(spans)
    for token, (start, end) in zip(reference_tokenize(text), spans, strict=True):
        assert token in "".join(map(reference_fold, text[start:end]))
        assert len("".join(map(reference_fold, text[start + 1 : end - 1]))) < len(token)


def test_every_character_matches_the_reference_tokenizer():
    assigned = [c for c in map(chr, range(0x20000)) if unicodedata.category(c) not in ("Cn", "Cs")]
    text = "a".join(assigned)
    assert tokenize(text) == reference_tokenize(text)


@given(st.lists(st.none() | TEXTS, max_size=8), st.sampled_from([pa.string(), pa.large_string()]))
def test_ids_are_indices_in_the_vocabulary_also_in_a_slice(texts, kind):
    expected = [reference_tokenize(text or "") for text in texts]
    vocabulary = sorted({token for review in expected for token in review})[::2]
    ids = {token: number for number, token in enumerate(vocabulary, 1)}
    array = pa.array(["before", None, "it", *texts, "after"], kind)[3:-1]
    encoded = Tokenizer(get_current_alphabet(), vocabulary).encode(array)
    assert encoded.ids.tolist() == [ids.get(token, 0) for review in expected for token in review]
    assert np.diff(encoded.offsets).tolist() == [len(review) for review in expected]
    unknown = [sum(t not in ids for t in review) / (len(review) or 1) for review in expected]
    np.testing.assert_allclose(encoded.unknown_share, unknown, 1e-6)


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from(b"a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xed\xf0\xf4\xf5"), max_size=5)
)
def test_bytes_are_refused_exactly_when_python_refuses_them(values):
    data = bytes(values)
    encoded = Tokenizer(get_current_alphabet(), []).encode(pa.array([data, b"\x80"]))
    assert (encoded.faults[0] != scanner.NOT_UTF8) == (
        data.decode(errors="ignore").encode() == data
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I DON’T like it.<br /><br />Never!", "i don't like it . never !"),
        ("l'amour 10/10", "l ' amour 10 / 10"),
        ("很好吃ＯＫ", "很 好 吃 ok"),
        ("good👍❤️", "good 👍 ❤"),
        ("ОЧЕНЬ Straße", "очень strasse"),
    ],
)
def test_examples(text, expected):
    assert tokenize(text) == expected.split()


def test_accents_are_kept_however_they_were_typed():
    assert tokenize("caf\u00e9") == tokenize("cafe\u0301") != tokenize("cafe")


def test_the_longest_text_of_the_longest_folding_fits():
    text = "ﷺ" * (scanner.MAX_TEXT_BYTES // 3)
    encoded = Tokenizer(get_current_alphabet(), []).encode(pa.array([text]))
    assert len(encoded.ids) == 3 * len(text) + 1


def test_no_part_of_a_long_number_enters_the_vocabulary():
    text = "Call 5558675309, 555-0142 or tel07700900123. A 10/10 1990s film of 2024, in 3d. " * 9
    tokenizer = build_tokenizer(Counter(tokenize(text)), get_current_alphabet(), TextSettings())
    with_digits = {token for token in tokenizer.vocabulary if re.search(r"\d", token)}
    assert with_digits == {"555", "10", "1990s", "2024", "3d"}


def test_the_vocabulary_is_the_most_frequent_tokens_with_ties_sorted():
    counts = Counter({"z": 2, "rare": 1, "a": 2, "the": 9, "x" * 99: 50, "m": 2})
    settings = TextSettings(vocabulary_size=3)
    assert build_tokenizer(counts, get_current_alphabet(), settings).vocabulary == ["the", "a", "m"]


def encode_to_strings(known, texts, **settings):
    tokenizer = build_tokenizer(
        Counter(tokenize(known)), get_current_alphabet(), TextSettings(**settings)
    )
    encoded, names = tokenizer.encode(pa.array(texts)), np.array(["?", *tokenizer.vocabulary])
    return [" ".join(review) for review in np.split(names[encoded.ids], encoded.offsets[1:-1])]


def test_an_unknown_word_is_read_as_its_longest_known_prefix():
    known = "хорош хорош хорошая хорошая ужасный ужасная no no"
    actual = encode_to_strings(known, ["Хорошаяя  хорошему, ужасно nobody"])
    assert actual == ["хорошая хорош ? ужас ?"]


def test_dropped_tokens_are_skipped_but_every_review_keeps_one():
    known, texts = (
        "a good bad film 10 !",
        ["A good, good film 10!", "", "?! 7", "bad new film good"],
    )
    actual = encode_to_strings(
        known, texts, drop=["punctuation", "numbers", "letters"], min_count=1, last_tokens=2
    )
    assert actual == ["good film", "", "?", "film good"]
