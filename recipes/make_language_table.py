"""Build the language detector's table, and store it in `base`. It takes under a minute.

    pip install wordfreq==3.1.1 jieba
    git clone https://github.com/unicode-org/unilex && git -C unilex checkout b3a9ae27a0c2
    python -m recipes.make_language_table unilex

No review is read. A new table gives `base` a new id, and models trained afterwards copy it.
"""

import math
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import wordfreq
from wordfreq.chinese import SIMPLIFIED_MAP

from recipes.romanized_hindi import romanize_frequencies
from senti_ray.model import persistence
from senti_ray.text import language_kernel as kernel
from senti_ray.text.alphabet import Alphabet
from senti_ray.text.language_detector import DetectionParameters, LanguageTable
from senti_ray.text.languages import LANGUAGE_NAMES, UNIDENTIFIED
from senti_ray.text.tokenizer import split_tokens

type Frequencies = dict[str, dict[str, float]]  # by language code, then by token
type Entry = tuple[int, str, float]  # a feature's hash, a language code, and a weight in nats

ATTRIBUTION = (
    "Derived from wordfreq 3.1.1 by Robyn Speer (https://github.com/rspeer/wordfreq, which credits "
    "its sources, among them the freely available SUBTLEX lists by Marc Brysbaert et al.), under "
    "CC BY-SA 4.0, and from Unilex, Copyright 2017-2024 Unicode, Inc., under the Unicode License "
    "v3 (https://www.unicode.org/license.txt). This table is under CC BY-SA 4.0 "
    "(https://creativecommons.org/licenses/by-sa/4.0/)."
)
WORDFREQ_CODES = {"fil": "tl", "nb": "no", "sh": "hr"}  # where they differ from ours
UNILEX_CODES = "az be cy et eu ga ha kk mr mt so sq sr sw".split()  # noqa: SIM905
# These get a longer word list and a higher prior.
COMMON_CODES = "ar de en es fr hi id it ja ko nl pl pt ru tr zh".split()  # noqa: SIM905
# By the first word of a letter's Unicode name.
SCRIPT_CODES = {
    "ARABIC": "ar fa ur und", "ARMENIAN": "hy", "BENGALI": "bn", "CJK": "zh ja",
    "CYRILLIC": "be bg kk mk ru sr uk und", "DEVANAGARI": "hi mr und", "ETHIOPIC": "am",
    "GEORGIAN": "ka", "GREEK": "el", "GUJARATI": "gu", "GURMUKHI": "pa", "HANGUL": "ko",
    "HEBREW": "he", "HIRAGANA": "ja", "KANNADA": "kn", "KATAKANA": "ja", "KHMER": "km",
    "LAO": "lo", "MALAYALAM": "ml", "MYANMAR": "my", "ORIYA": "or", "SINHALA": "si",
    "TAMIL": "ta", "TELUGU": "te", "THAANA": "dv", "THAI": "th", "TIBETAN": "bo",
    "CANADIAN": "und", "CHEROKEE": "und", "MONGOLIAN": "und", "NKO": "und", "SYRIAC": "und",
    "TIFINAGH": "und",
}  # fmt: skip
SINGLE_CHARACTER_SCRIPTS = "CJK", "HIRAGANA", "KATAKANA"  # a token is a character, not a word
UNACCENTED = dict.fromkeys(range(0x300, 0x370)) | str.maketrans("ıłđø", "ildo")

UNITS_PER_NAT = 8
SOURCE_WORD_COUNT = 40_000
ENGLISH_WORD_COUNT, COMMON_WORD_COUNT, OTHER_WORD_COUNT = 20_000, 4500, 1500
TRIGRAM_COUNT, TRIGRAM_SCALE = 500, 0.3  # a word's trigrams are far from independent
ABSENT_FREQUENCY = 3e-7  # assumed for a word that a language's list lacks
# By a word's length, since short words are also abbreviations, typos and names.
MAX_WORD_WEIGHTS, MIN_WORD_WEIGHT = (5.0, 5.0, 6.0, 7.0, 9.0), 1.5
ROMANIZED_FRACTION = 0.5  # of a Hindi word's occurrences, typed in Latin letters
UNACCENTED_FRACTION = 0.1  # of a word's occurrences, typed without its diacritics
SCRIPT_WEIGHT, CHARACTER_SCRIPT_WEIGHT = 10.0, 5.0
COMMON_PRIOR, UNIDENTIFIED_PRIOR = 2.0, -3.0
PARAMETERS = DetectionParameters(
    trigram_cap=28,
    unidentified_known=25,
    unidentified_unknown=40,
    naming_bonus=8,
    rejection_margin=60,
    tolerance=20,
    unknown_penalty=32,
)


def read_frequencies(unilex_directory: Path, alphabet: Alphabet) -> Frequencies:
    """Return the token frequencies of each language that its script does not identify."""
    word_lists = {
        WORDFREQ_CODES.get(code, code): wordfreq.get_frequency_dict(code, "small")
        for code in wordfreq.available_languages("small")
    }
    for code in UNILEX_CODES:
        lines = (unilex_directory / f"data/frequency/{code}.txt").read_text().splitlines()[1:]
        rows = (line.split("\t") for line in lines if "\t" in line)
        word_lists[code] = {word: int(count) / 1e9 for word, count in rows}
    identified = {codes for codes in SCRIPT_CODES.values() if " " not in codes} - {"ja"}
    frequencies = {
        code: tokenize_words(words, alphabet)
        for code, words in word_lists.items()
        if code not in identified
    }
    hindi = frequencies["hi"]
    for word, frequency in romanize_frequencies(hindi).items():
        hindi[word] = hindi.get(word, 0) + frequency * ROMANIZED_FRACTION
    chinese = frequencies["zh"]  # wordfreq lists only simplified characters
    for traditional, simplified in SIMPLIFIED_MAP.items():
        if simplified in chinese:
            chinese.setdefault(chr(traditional), chinese[simplified] / 3)
    return frequencies


def tokenize_words(words: dict[str, float], alphabet: Alphabet) -> dict[str, float]:
    """Return the frequencies of the alphabetic tokens in the most frequent `words`."""
    selected = Counter(words).most_common(SOURCE_WORD_COUNT)
    separator = "\N{SNOWMAN}"
    tokens = split_tokens(pa.array([f"{word} {separator}" for word, _ in selected]), alphabet)
    frequencies: dict[str, float] = defaultdict(float)
    groups = " ".join(tokens).split(f" {separator}")
    for (word, frequency), group in zip(selected, groups, strict=False):
        if separator in word:
            raise ValueError(f"The word {word!r} contains the separator.")
        for token in group.split():
            if token[0].isalpha() and not any(map(str.isdigit, token)):
                frequencies[token] += frequency
                if (unaccented := token.translate(UNACCENTED)) != token:
                    frequencies[unaccented] += frequency * UNACCENTED_FRACTION
    return frequencies


def hash_feature(seed: int, points: list[int]) -> int:
    """Return the hash that the kernel's `extend_hash` gives for `points`."""
    hashed = seed
    for point in points:
        hashed = (hashed ^ point << 8) * int(kernel.HASH_FACTOR) % (1 << 64)
        hashed ^= hashed >> 32
    return hashed


def generate_word_entries(frequencies: Frequencies) -> Iterator[Entry]:
    """Yield the weights, in every language, of the words that are frequent in any language."""
    selected = set()
    for code, tokens in frequencies.items():
        count = COMMON_WORD_COUNT if code in COMMON_CODES else OTHER_WORD_COUNT
        most_frequent = Counter(tokens).most_common(ENGLISH_WORD_COUNT if code == "en" else count)
        selected.update(token for token, _ in most_frequent)
    by_token = defaultdict(dict)
    for code, tokens in frequencies.items():
        for token in selected & tokens.keys():
            by_token[token][code] = tokens[token]
    for token, by_code in by_token.items():
        hashed = hash_feature(kernel.WORD_SEED, list(map(ord, token)))
        max_frequency = max(by_code.values())
        max_weight = MAX_WORD_WEIGHTS[min(len(token), len(MAX_WORD_WEIGHTS)) - 1]
        max_weight = min(max_weight, math.log(max_frequency / ABSENT_FREQUENCY))
        for code, frequency in by_code.items():
            if (weight := max_weight + math.log(frequency / max_frequency)) >= MIN_WORD_WEIGHT:
                yield hashed, code, weight


def generate_trigram_entries(frequencies: Frequencies) -> Iterator[Entry]:
    """Yield the weights of each language's most frequent trigrams."""
    for code, tokens in frequencies.items():
        if code in ("ja", "zh"):
            continue
        counts: Counter[str] = Counter()
        for token, frequency in tokens.items():
            padded = f"\0{token}\0"
            weight = min(frequency, 1e-5)  # trigrams serve rare words
            for start in range(len(token)):
                counts[padded[start : start + 3]] += weight
        floor = counts.total() / 8000
        for trigram, count in counts.most_common(TRIGRAM_COUNT):
            hashed = hash_feature(kernel.TRIGRAM_SEED, list(map(ord, trigram)))
            yield hashed, code, TRIGRAM_SCALE * math.log(count / floor)


def generate_script_entries() -> Iterator[Entry]:
    """Yield weights for each block of code points in which a non-Latin script has letters."""
    block_size = 1 << kernel.SCRIPT_BLOCK_BITS
    for start in range(kernel.FIRST_NON_LATIN, 0xA000, block_size):
        letters = filter(str.isalpha, map(chr, range(start, start + block_size)))
        scripts = Counter(unicodedata.name(letter, "?").split()[0] for letter in letters)
        for script, _ in scripts.most_common(1):
            hashed = hash_feature(kernel.SCRIPT_SEED, [start >> kernel.SCRIPT_BLOCK_BITS])
            is_character = script in SINGLE_CHARACTER_SCRIPTS
            for code in SCRIPT_CODES.get(script, "").split():
                yield hashed, code, CHARACTER_SCRIPT_WEIGHT if is_character else SCRIPT_WEIGHT


def build_table(frequencies: Frequencies) -> LanguageTable:
    """Return the table for these token frequencies."""
    codes = tuple(LANGUAGE_NAMES)
    entries = [
        *generate_word_entries(frequencies),
        *generate_trigram_entries(frequencies),
        *generate_script_entries(),
    ]
    hashes, entry_codes, weights = zip(*sorted(entries), strict=True)
    hashes = np.array(hashes, np.uint64)
    buckets = (hashes >> (64 - kernel.BUCKET_BITS)).astype(int)
    language_indices = np.array(list(map(codes.index, entry_codes)), np.uint32)
    weights = np.rint(np.array(weights).clip(min=0) * UNITS_PER_NAT).astype(np.uint32)
    priors = dict.fromkeys(COMMON_CODES, COMMON_PRIOR) | {UNIDENTIFIED: UNIDENTIFIED_PRIOR}
    return LanguageTable(
        codes=codes,
        priors=np.array([priors.get(code, 0) * UNITS_PER_NAT for code in codes], np.int32),
        parameters=PARAMETERS,
        bucket_sizes=np.bincount(buckets, minlength=1 << kernel.BUCKET_BITS).astype(np.uint16),
        entries=(hashes & 0xFFFF).astype(np.uint32) << 16 | language_indices << 8 | weights,
        attribution=ATTRIBUTION,
    )


def main(unilex_directory: Path) -> None:
    base = persistence.load(persistence.BASE_DIRECTORY)
    table = build_table(read_frequencies(unilex_directory, base.tokenizer.alphabet))
    persistence.save(
        persistence.BASE_DIRECTORY,
        replace(base, languages=base.languages or ("en",), language_table=table),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
