"""Serializing a tokenizer."""

import json
from collections.abc import Mapping
from dataclasses import asdict

import safetensors.numpy

from senti_ray.text.alphabet import Alphabet
from senti_ray.text.tokenizer import Rules, Tokenizer

TOKENIZER_FILES = "alphabet.safetensors", "vocabulary.json", "rules.json"
ALPHABET, VOCABULARY, RULES = TOKENIZER_FILES


def tokenizer_to_files(tokenizer: Tokenizer) -> dict[str, bytes]:
    return {
        ALPHABET: safetensors.numpy.save(asdict(tokenizer.alphabet)),
        VOCABULARY: json.dumps(tokenizer.vocabulary, ensure_ascii=False).encode(),
        RULES: json.dumps(asdict(tokenizer.rules)).encode(),
    }


def tokenizer_from_files(files: Mapping[str, bytes]) -> Tokenizer:
    alphabet = Alphabet(**safetensors.numpy.load(files[ALPHABET]))
    return Tokenizer(
        alphabet, json.loads(files[VOCABULARY]), Rules(**json.loads(files.get(RULES, "{}")))
    )
