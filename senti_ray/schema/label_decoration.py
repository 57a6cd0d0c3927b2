"""Removing the formatting that a language model or an annotator puts around a label."""

import re
import unicodedata

MAX_DECORATED_LENGTH = 200
# Signs such as + - < > ? are not listed, because they distinguish labels: A+, -1, <3.
WRAPPER_CHARACTERS = "*_`~\"'“”‘’„«»()[]{}「」 \u200b\ufeff"
TRAILING_PUNCTUATION = ".,;:!。"
MARKUP_TAG = re.compile(r"</?[a-z_]+>")
LIST_MARKER = re.compile(r"^([-•>]|#+) (?![0-9])")
FIELD_PREFIX = re.compile(
    r"^((overall|final|predicted) )?"
    r"(sentiment|label|answer|class|classification|category|rating|output|result|prediction)"
    r"[*\"' ]*:|^(the )?(overall )?(sentiment|label|answer) is "
)
WORD_SEPARATOR = re.compile(r"(?<=[^\W\d_])[_-](?=[^\W\d_])")
RATING_SYMBOLS = "★☆⭐"


def strip_decoration(key: str) -> str:
    """Return a case-folded label without markup, quotes, final punctuation or a `label:` prefix.

    A value with no letter or digit, such as `***` or `:(`, is returned unchanged.
    """
    if key.isalnum() or len(key) > MAX_DECORATED_LENGTH or not any(map(str.isalnum, key)):
        return key
    text, previous = MARKUP_TAG.sub("", key), None
    while text != previous:
        previous = text
        text = text.lstrip(WRAPPER_CHARACTERS).rstrip(WRAPPER_CHARACTERS + TRAILING_PUNCTUATION)
        text = FIELD_PREFIX.sub("", LIST_MARKER.sub("", text))
    return WORD_SEPARATOR.sub(" ", text) or key


def strip_emoji(key: str) -> str:
    """Return `key` without pictographs. Stars stay, because their count is a rating."""
    if key.isascii() or len(key) > MAX_DECORATED_LENGTH:
        return key
    return "".join(character for character in key if not _is_emoji(character)).strip()


def _is_emoji(character: str) -> bool:
    is_symbol = unicodedata.category(character) == "So" or character == "\ufe0f"
    return is_symbol and character not in RATING_SYMBOLS
