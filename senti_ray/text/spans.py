"""The position of each token in the original text."""

import numpy as np

from senti_ray.text import scanner
from senti_ray.text.alphabet import CODE_POINT, FOLDS, SPACE, Alphabet


def find_token_spans(text: str, alphabet: Alphabet) -> list[tuple[int, int]]:
    """Return each token's start and end in characters. Tokens from one character share its span."""
    utf8 = np.frombuffer(text.encode(), np.uint8)
    characters_before = np.append(0, np.cumsum(utf8 & 0xC0 != 0x80))  # each byte
    codes, fold_offsets, *_ = alphabet.tables
    points, byte_starts, byte_ends = scanner.decode_visible_characters(utf8, alphabet.tables).T
    codes_by_character = codes[points]
    widths, folds = np.ones(len(codes_by_character), int), codes_by_character & FOLDS != 0
    widths[folds] = np.diff(fold_offsets)[codes_by_character[folds] & CODE_POINT]
    origins = np.repeat(np.arange(len(codes_by_character)), widths)  # of each folded code

    folded, ends = scanner.find_token_ends(utf8, alphabet.tables, alphabet.longest_folding)
    visible = np.flatnonzero(folded[: ends[-1]] & SPACE == 0)
    starts = visible[visible.searchsorted(np.append(0, ends[:-1]))]
    firsts = characters_before[byte_starts[origins[starts]]]
    lasts = characters_before[byte_ends[origins[ends - 1]]]
    return list(zip(firsts.tolist(), lasts.tolist(), strict=True))
