"""Hindi words as reviewers type them in Latin letters, by rule from Devanagari."""

import re
from collections import defaultdict

# "A", "I" and "U" are long vowels, "." is the inherent vowel, and "N" is a nasal mark.
# fmt: off
CONSONANTS = dict(zip(
    "कखगघचछजझटठडढणतथदधनपफबभमयरलवशषसह",
    "k kh g gh ch ch j jh t th d dh n t th d dh n p f b bh m y r l v sh sh s h".split(),  # noqa: SIM905
    strict=True,
))
# fmt: on
VOWEL_SOUNDS = ["A", "i", "I", "u", "U", "e", "ai", "o", "au", "o"]
VOWELS = dict(zip("आइईउऊएऐओऔऑ", VOWEL_SOUNDS, strict=True)) | {"अ": "a"}
VOWEL_SIGNS = dict(zip("ािीुूेैोौॉ", VOWEL_SOUNDS, strict=True)) | {"्": "", "ृ": "ri"}
MARKS = {"ं": "N", "ँ": "N", "़": ""}
VOWEL, CONSONANT = "[aeiouAIU.]", "[^aeiouAIU.N]h?"
SPELLINGS = (
    str.maketrans({"A": "a", "I": "i", "U": "u", ".": "a", "N": "n"}),
    str.maketrans({"A": "aa", "I": "i", "U": "oo", ".": "a", "N": "", "v": "w"}),
)


def romanize_frequencies(frequencies: dict[str, float]) -> dict[str, float]:
    """Return the frequencies of two common spellings of each Devanagari word."""
    romanized: dict[str, float] = defaultdict(float)
    for word, frequency in frequencies.items():
        if sounds := transcribe_word(word):
            for spelling in SPELLINGS:
                romanized[re.sub("aa$", "a", sounds.translate(spelling))] += frequency / 2
    return romanized


def transcribe_word(word: str) -> str:
    """Return the sounds of `word`, or "" if it has a character that is not listed."""
    sounds = ""
    for character in word:
        if character in CONSONANTS:
            sounds += CONSONANTS[character] + "."
        elif character in VOWEL_SIGNS:
            sounds = sounds.removesuffix(".") + VOWEL_SIGNS[character]
        elif character in VOWELS or character in MARKS:
            sounds += (VOWELS | MARKS)[character]
        else:
            return ""
    # The inherent vowel is silent at the end of a word, and between two open syllables.
    sounds = re.sub(rf"({VOWEL}.*)\.$", r"\1", sounds)
    return re.sub(rf"({VOWEL}N?{CONSONANT})\.(?={CONSONANT}{VOWEL})", r"\1", sounds)
