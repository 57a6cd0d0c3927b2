"""The tokenizer's class and case folding for each Unicode character.

Unicode grows with each Python release, so a model stores the alphabet that it was trained with.
"""

import sys
import unicodedata
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from senti_ray.text import markup

# A code is a code point in the low 21 bits, and flags above them.
CODE_POINT = (1 << 21) - 1
WORD = 1 << 21  # a letter or digit, which forms a token with adjacent ones
SPACE = 1 << 22
MARK = 1 << 23  # stays with the character before it
FOLDS = 1 << 24  # maps to zero or several codes; the low bits are the folding's index
OPENS = 1 << 25  # may start markup

APOSTROPHES = "’‘ʼ´`"
ZERO_WIDTH_SPACE = "\u200b"
UNSPACED_SCRIPTS = (
    *("CJK ", "IDEOGRAPHIC ", "HIRAGANA", "KATAKANA", "BOPOMOFO", "YI "),
    *("THAI ", "LAO ", "KHMER ", "MYANMAR ", "TIBETAN "),
)


@dataclass(frozen=True, eq=False)
class Alphabet:
    run_lengths: np.ndarray  # int32 [runs], of consecutive code points with the same flags
    run_flags: np.ndarray  # int32 [runs]
    fold_sources: np.ndarray  # int32 [foldings], code points
    fold_offsets: np.ndarray  # int32 [foldings + 1], into fold_targets
    fold_targets: np.ndarray  # int32, codes
    # markup.Names. A model of format 1 has none, and knows no markup but a line break.
    markup_names: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    markup_meanings: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))

    @cached_property
    def tables(self) -> tuple[np.ndarray, ...]:
        """Each code point's code, the foldings, and markup. A folding to one code is that code."""
        codes = np.repeat(self.run_flags, self.run_lengths)
        codes |= np.arange(len(codes), dtype=np.int32)
        codes[self.fold_sources] = FOLDS | np.arange(len(self.fold_sources))
        is_single = np.diff(self.fold_offsets) == 1
        codes[self.fold_sources[is_single]] = self.fold_targets[self.fold_offsets[:-1][is_single]]
        openers = markup.OPENERS if len(self.markup_names) else "<"
        codes[list(map(ord, openers))] |= OPENS
        arrays = self.fold_offsets, self.fold_targets, self.markup_names, self.markup_meanings
        # Copies are always writable; Numba would compile again for Ray's read-only arrays.
        return codes, *(array.copy() for array in arrays)

    @cached_property
    def longest_folding(self) -> int:
        return int(np.diff(self.fold_offsets).max())

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ...]]:
        # Leaves the 4 MB of cached tables out of what is sent to workers.
        return Alphabet, tuple(getattr(self, name) for name in self.__dataclass_fields__)


@cache
def get_current_alphabet() -> Alphabet:
    """Return the alphabet for this Python's Unicode tables."""
    flags = np.zeros(sys.maxunicode + 1, np.int32)
    foldings = {}
    for point in range(len(flags)):
        character = chr(point)
        category = unicodedata.category(character)
        if category not in ("Cn", "Co", "Cs"):
            flags[point] = _get_flags(character, category)
            if (folded := _fold(character, category)) != character:
                foldings[point] = folded
    starts = np.flatnonzero(np.diff(flags, prepend=-1))
    targets = np.array([ord(c) for folded in foldings.values() for c in folded], np.int32)
    names, meanings = markup.current_names()
    return Alphabet(
        run_lengths=np.diff(starts, append=len(flags)).astype(np.int32),
        run_flags=flags[starts],
        fold_sources=np.array(list(foldings), np.int32),
        fold_offsets=np.cumsum([0, *map(len, foldings.values())], dtype=np.int32),
        fold_targets=targets | flags[targets],
        markup_names=names,
        markup_meanings=meanings,
    )


def fold(text: str) -> str:
    return "".join(_fold(character, unicodedata.category(character)) for character in text)


def _get_flags(character: str, category: str) -> int:
    if category[0] == "Z" or category == "Cc" or character == ZERO_WIDTH_SPACE:
        return SPACE
    if category[0] == "M":
        return MARK
    if category[0] in "LN" and not unicodedata.name(character, "").startswith(UNSPACED_SCRIPTS):
        return WORD
    return 0


def _fold(character: str, category: str) -> str:
    if character in APOSTROPHES:
        return "'"
    is_invisible = category == "Cf" and character != ZERO_WIDTH_SPACE
    if is_invisible or "VARIATION SELECTOR" in unicodedata.name(character, ""):
        return ""
    if character in "™℠":  # NFKD would glue "tm" to the brand's name
        return character
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
