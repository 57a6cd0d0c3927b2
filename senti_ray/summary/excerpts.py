"""Plain-text excerpts of reviews."""

import html
import re
from functools import lru_cache
from html.entities import html5

LINE_BREAK_TAG = re.compile(r"</?(br|p)\s?/?>", re.IGNORECASE)
CHARACTER_REFERENCE = re.compile(r"&(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[a-zA-Z0-9]{1,32};)")
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1b\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
EXCERPT_LENGTH = 240


def to_plain_text(text: str) -> str:
    """Return `text` on one line, without line break tags, HTML entities or control characters."""
    if "<" in text:
        text = LINE_BREAK_TAG.sub(" ", text)
    if "&" in text:
        text = CHARACTER_REFERENCE.sub(_decode_reference, text)
    if not text.isprintable():
        text = CONTROL_CHARACTER.sub("", text)
    return " ".join(text.split())


def _decode_reference(match: re.Match[str]) -> str:
    """Decode a complete reference only. `html.unescape` would also decode "&copy=2" in a URL."""
    is_numeric = match[1].startswith("#")
    return html.unescape(match[0]) if is_numeric else html5.get(match[1], match[0])


def extract_excerpt(text: str, phrase: str) -> str:
    """Return the plain `text`, cut to about EXCERPT_LENGTH characters around `phrase`."""
    if len(text) <= EXCERPT_LENGTH:
        return text
    phrase_start = text.lower().find(f" {phrase} ")  # This is far faster than the pattern.
    if phrase_start < 0:
        match = compile_phrase_pattern(phrase).search(text)
        phrase_start = match.start() if match else 0
    start = min(max(0, phrase_start - EXCERPT_LENGTH // 3), len(text) - EXCERPT_LENGTH)
    excerpt = text[start : start + EXCERPT_LENGTH]
    if start:
        excerpt = "…" + excerpt.split(" ", 1)[-1]
    if start + EXCERPT_LENGTH < len(text):
        excerpt = excerpt.rsplit(" ", 1)[0] + "…"
    return excerpt


@lru_cache(maxsize=1 << 14)
def compile_phrase_pattern(phrase: str) -> re.Pattern[str]:
    """Return a pattern that matches the words of `phrase` in any case, with any separators."""
    words = map(re.escape, re.split("[ '-]", phrase))
    return re.compile(rf"\b{r'\W+'.join(words)}\b", re.IGNORECASE)
