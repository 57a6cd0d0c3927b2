import json
from dataclasses import replace

import pyarrow as pa
import pytest
import tokenizers
from hypothesis import given, strategies

from senti_ray.onnx_export.tokenizer import build_tokenizer_json
from senti_ray.text.alphabet import get_current_alphabet
from senti_ray.text.tokenizer import Tokenizer, split_tokens
from tests.onnx_export.texts import TOKENIZER_CASES

CHARACTERS = "abZ19 \n\t'’´`.!-_éÉßẞΣςİıЯё中あｶก่한ﬁ½™…❤😡\u0301\ufe0f\u200b\u200d\xa0\xad"


def load_exported(tokenizer):
    return tokenizers.Tokenizer.from_str(json.dumps(build_tokenizer_json(tokenizer)))


def split_exported(exported, text):
    normalized = exported.normalizer.normalize_str(text)
    return [token for token, _ in exported.pre_tokenizer.pre_tokenize_str(normalized)]


@pytest.fixture(scope="module")
def exported():
    tokens = split_tokens(pa.array([*TOKENIZER_CASES, *CHARACTERS]), get_current_alphabet())
    return load_exported(Tokenizer(get_current_alphabet(), sorted(set(tokens))))


@pytest.mark.parametrize("text", TOKENIZER_CASES)
def test_tokens_match(exported, text):
    assert split_exported(exported, text) == split_tokens(pa.array([text]), get_current_alphabet())


# NFKD orders adjacent combining marks, and senti-ray keeps them in the order typed.
@given(strategies.text(CHARACTERS.replace("่", ""), max_size=20))
def test_tokens_of_random_texts_match(exported, text):
    assert split_exported(exported, text) == split_tokens(pa.array([text]), get_current_alphabet())


def test_a_model_of_format_1_removes_only_line_breaks(model):
    exported = load_exported(replace(model.tokenizer, vocabulary=["a"]))
    text = "a<BR />b <i>c</i> &amp;"
    assert split_exported(exported, text) == split_tokens(
        pa.array([text]), model.tokenizer.alphabet
    )
