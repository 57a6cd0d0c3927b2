"""tokenizer.json: the rules of text/scanner.py in the format of Hugging Face's `tokenizers`.

The model is WordPiece, whose first piece of an unknown word is that word's longest known prefix.
The graph drops the continuation pieces. Ids below the padding id are the model's own.

Patterns use only syntax that Oniguruma and JavaScript share.
"""

import string
import unicodedata
from typing import Any

import numpy as np

from senti_ray.onnx_export.markup import Replacement, list_markup_replacements
from senti_ray.text.alphabet import CODE_POINT, MARK, SPACE, WORD, Alphabet
from senti_ray.text.tokenizer import Tokenizer

UNKNOWN_TOKEN = "[UNK]"
PADDING_TOKEN = "[PAD]"
CONTINUATION_PREFIX = "##"
MAX_WORD_LENGTH = 100  # WordPiece's time is quadratic in it; a longer word is unknown
FIRST_PLACEHOLDER = 0xFDD0  # noncharacters, which Unicode reserves for internal use

type Json = dict[str, Any]


def get_padding_id(tokenizer: Tokenizer) -> int:
    """Return the id of PADDING_TOKEN. Larger ids are continuation pieces."""
    return tokenizer.size


def build_tokenizer_json(tokenizer: Tokenizer) -> Json:
    """Return the content of tokenizer.json."""
    characters = set("".join(tokenizer.vocabulary) + string.ascii_lowercase + string.digits)
    tokens = [UNKNOWN_TOKEN, *tokenizer.vocabulary, PADDING_TOKEN]
    if tokenizer.rules.shortest_prefix:
        tokens += [CONTINUATION_PREFIX + character for character in sorted(characters)]
    normalizers = [
        *map(_build_replace, list_markup_replacements(tokenizer.alphabet)),
        *_build_folding_normalizers(tokenizer.alphabet, characters),
    ]
    return {
        "version": "1.0",
        "truncation": None,
        "padding": {
            "strategy": "BatchLongest",
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": get_padding_id(tokenizer),
            "pad_type_id": 0,
            "pad_token": PADDING_TOKEN,
        },
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {
            "type": "Split",
            "pattern": {"Regex": _build_token_pattern(tokenizer.alphabet)},
            "behavior": "Removed",
            "invert": True,
        },
        "post_processor": None,
        "decoder": {"type": "WordPiece", "prefix": CONTINUATION_PREFIX, "cleanup": False},
        "model": {
            "type": "WordPiece",
            "unk_token": UNKNOWN_TOKEN,
            "continuing_subword_prefix": CONTINUATION_PREFIX,
            "max_input_chars_per_word": MAX_WORD_LENGTH,
            "vocab": {token: token_id for token_id, token in enumerate(tokens)},
        },
    }


def _build_token_pattern(alphabet: Alphabet) -> str:
    flags = np.repeat(alphabet.run_flags, alphabet.run_lengths)
    word, mark, word_or_mark, non_space = (
        _build_character_class(np.flatnonzero(flags & flag), is_negated=flag == SPACE)
        for flag in (WORD, MARK, WORD | MARK, SPACE)
    )
    # An apostrophe stays in a word if one or two characters follow it.
    contraction = f"'(?={word})(?!{word_or_mark}{{3}})"
    return f"{word}{word_or_mark}*(?:{contraction}{word_or_mark}+)*|{non_space}{mark}*"


def _build_folding_normalizers(alphabet: Alphabet, vocabulary_characters: set[str]) -> list[Json]:
    """Return NFKD and Lowercase, between corrections for the characters that fold otherwise."""
    targets = np.split(alphabet.fold_targets & CODE_POINT, alphabet.fold_offsets[1:-1])
    foldings = {
        chr(source): "".join(map(chr, target))
        for source, target in zip(alphabet.fold_sources, targets, strict=True)
    }
    # Keys are replacement texts, and values are the code points that they replace.
    early_corrections: dict[str, list[int]] = {}  # for characters that NFKD would decompose: ´
    late_corrections: dict[str, list[int]] = {}  # for characters that it leaves or produces: ß
    for source, target in foldings.items():
        if not set(target) <= vocabulary_characters:
            continue  # the token is unknown either way
        normalized = _normalize(source)
        if normalized == source:
            late_corrections.setdefault(target, []).append(ord(source))
        elif target not in (normalized, _fold(normalized, foldings)):
            early_corrections.setdefault(target, []).append(ord(source))
    # The alphabet keeps a few characters that NFKD decomposes, such as ™. A placeholder hides each.
    preserved_characters = sorted(c for c in vocabulary_characters if _normalize(c) != c)
    for placeholder, character in enumerate(preserved_characters, FIRST_PLACEHOLDER):
        early_corrections[chr(placeholder)] = [ord(character)]
        late_corrections.setdefault(character, []).append(placeholder)
    return [
        *_build_corrections(early_corrections),
        {"type": "NFKD"},
        {"type": "Lowercase"},
        *_build_corrections(late_corrections),
    ]


def _build_corrections(corrections: dict[str, list[int]]) -> list[Json]:
    return [
        _build_replace((_build_character_class(np.sort(code_points)), content))
        for content, code_points in corrections.items()
    ]


def _normalize(character: str) -> str:
    return unicodedata.normalize("NFKD", character).lower()


def _fold(text: str, foldings: dict[str, str]) -> str:
    return "".join(foldings.get(character, character) for character in text)


def _build_replace(replacement: Replacement) -> Json:
    pattern, content = replacement
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _build_character_class(code_points: np.ndarray, is_negated: bool = False) -> str:
    """Return a pattern that matches one of the sorted `code_points`."""
    ranges = [
        _escape(run[0]) if len(run) == 1 else f"{_escape(run[0])}-{_escape(run[-1])}"
        for run in np.split(code_points, np.flatnonzero(np.diff(code_points) > 1) + 1)
    ]
    return f"[{'^' * is_negated}{''.join(ranges)}]"


def _escape(code_point: int) -> str:
    """The two regex dialects share an escape only for ASCII, and need none above it."""
    return f"\\x{code_point:02x}" if code_point < 0x80 else chr(code_point)
