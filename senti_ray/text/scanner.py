"""The compiled loops that split UTF-8 bytes into tokens, and look tokens up by their hash.

Numba renews its cache only when this file changes, so the flags imported here must keep their
values. Model directories store them too.
"""

import numpy as np
from numba import int64, njit, uint64

from senti_ray.text.alphabet import CODE_POINT, FOLDS, MARK, OPENS, SPACE, WORD
from senti_ray.text.markup import NOTHING, parse_markup

MAX_TEXT_BYTES = 1 << 20
MAX_TOKEN_LENGTH = 50  # characters, in a vocabulary; longer ones are links and noise
SCORABLE, NULL, BLANK, TOO_LONG, NOT_UTF8 = range(5)

APOSTROPHE = ord("'")
HASH_SEED = np.uint64(0xCBF29CE484222325)
HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)

# An Alphabet's codes, fold_offsets, fold_targets, markup_names and markup_meanings
Tables = tuple[np.ndarray, ...]

# Indices are cast to uint64 in the hot loops, which spares Numba's test for a negative index.
compiled = njit(cache=True, nogil=True)


@compiled
def _match_line_break(text: np.ndarray, index: int) -> int:
    """Return the length of a <br>, <br/> or <br /> at `index`, in either case, or 0."""
    if (
        index + 3 >= len(text)
        or text[index + 1] | 32 != ord("b")
        or text[index + 2] | 32 != ord("r")
    ):
        return 0
    end = index + 3
    for optional in (ord(" "), ord("/")):
        if end < len(text) and text[end] == optional:
            end += 1
    return end + 1 - index if end < len(text) and text[end] == ord(">") else 0


@compiled
def _decode_utf8(text: np.ndarray, index: int) -> tuple[int, int]:
    """Return the code point and the length of a multibyte sequence. The length is 0 if invalid."""
    lead = int64(text[index])
    length = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if not 0xC2 <= lead <= 0xF4 or index + length > len(text):
        return 0, 0
    point = lead & (0x7F >> length)
    for byte in text[index + 1 : index + length]:
        if byte & 0xC0 != 0x80:
            return 0, 0
        point = point << 6 | byte & 0x3F
    min_point = 0x80 if length == 2 else 0x800 if length == 3 else 0x10000
    if not min_point <= point <= 0x10FFFF or 0xD800 <= point <= 0xDFFF:
        return 0, 0
    return point, length


@compiled
def _decode_markup(text: np.ndarray, index: int, tables: Tables) -> tuple[int, int]:
    """Return the code point, or NOTHING, that the markup at `index` renders as, and its length."""
    if text[index] == ord("<"):
        length = _match_line_break(text, index)
        if length:
            return ord(" "), length
    if len(tables[3]) == 0:
        return int64(text[index]), 1
    point, end = parse_markup(text, index, (tables[3], tables[4]))
    return point, end - index


@compiled
def decode_visible_characters(text: np.ndarray, tables: Tables) -> np.ndarray:
    """Return int64 [characters, 3]: each one's code point, start and end. `text` must be valid."""
    visible_characters, count, index = np.empty((len(text), 3), np.int64), 0, int64(0)
    while index < len(text):
        point, length = int64(text[index]), 1
        if point >= 0x80:
            point, length = _decode_utf8(text, index)
        elif tables[0][point] & OPENS:
            point, length = _decode_markup(text, index, tables)
        visible_characters[count, 0], visible_characters[count, 1], visible_characters[count, 2] = (
            point,
            index,
            index + length,
        )
        count, index = count + (point != NOTHING), index + length
    return visible_characters[:count]


@compiled
def _fold_text(text: np.ndarray, tables: Tables, folded: np.ndarray) -> int:
    """Write the text's codes to `folded`. Return their number, or -1 if it is not UTF-8."""
    codes, fold_offsets, fold_targets, _, _ = tables
    index, count = int64(0), int64(0)
    while index < len(text):
        point = int64(text[uint64(index)])
        code = codes[uint64(point)]
        if point & 0x80 | code & OPENS == 0:
            folded[uint64(count)] = code
            index += 1
            count += 1
            continue
        point, length = (
            _decode_utf8(text, index) if point >= 0x80 else _decode_markup(text, index, tables)
        )
        if length == 0:
            return -1
        index += length
        if point == NOTHING:
            continue
        code = codes[point]
        if code & FOLDS:
            folding = code & CODE_POINT
            for target in range(fold_offsets[folding], fold_offsets[folding + 1]):
                folded[count] = fold_targets[target]
                count += 1
        else:
            folded[count] = code
            count += 1
    folded[count : count + 3] = SPACE  # _split_tokens looks this far ahead
    return count


@compiled
def _extend_hash(hashed: int, code: int) -> int:
    return (hashed ^ uint64(code & CODE_POINT)) * HASH_FACTOR


@compiled
def _split_tokens(folded: np.ndarray, length: int, hashes: np.ndarray, ends: np.ndarray) -> int:
    """Write each token's hash, and its end in `folded`, from index 1 on. Return their number.

    Word ends are unpredictable, so they are found with masks and not with branches: every code
    updates the current token, and spaces update the unused index 0.
    """
    count, previous, hashed = 0, SPACE, uint64(0)
    for index in range(length):
        code = int64(folded[uint64(index)])
        starts = int64((code & SPACE | code & previous & WORD) == 0)
        if code & MARK:
            starts = int64(previous & SPACE != 0)
            code |= previous & WORD
        elif code == APOSTROPHE and previous & WORD and folded[index + 1] & WORD:  # noqa: SIM102
            if not (folded[index + 2] & (WORD | MARK) and folded[index + 3] & (WORD | MARK)):
                starts = int64(0)
                code |= WORD
        count += starts
        hashed = _extend_hash(hashed & uint64(starts - 1) | HASH_SEED & uint64(-starts), code)
        slot = uint64(count & (code // SPACE & 1) - 1)
        hashes[slot] = hashed
        ends[slot] = index + 1
        previous = code
    return count


@compiled
def allocate_scratch(offsets: np.ndarray, longest_folding: int) -> tuple[np.ndarray, ...]:
    longest = 0
    for row in range(len(offsets) - 1):
        longest = max(longest, offsets[row + 1] - offsets[row])
    size = min(longest, MAX_TEXT_BYTES) * longest_folding + 4  # only what is used gets paged in
    return np.empty(size, np.int32), np.empty(size, np.uint64), np.empty(size, np.int32)


@compiled
def scan_text(text: np.ndarray, tables: Tables, scratch: tuple[np.ndarray, ...]) -> tuple[int, int]:
    """Tokenize one text into `scratch`. Return its token count and its fault code."""
    folded, hashes, ends = scratch
    if len(text) > MAX_TEXT_BYTES:
        return 0, TOO_LONG
    length = _fold_text(text, tables, folded)
    if length < 0:
        return 0, NOT_UTF8
    count = _split_tokens(folded, length, hashes, ends)
    return count, SCORABLE if count else BLANK


@compiled
def _ensure_capacity(array: np.ndarray, size: int) -> np.ndarray:
    if size <= len(array):
        return array
    resized = np.empty(2 * size, array.dtype)
    for index in range(len(array)):
        resized[index] = array[index]
    return resized


@compiled
def _find_slot(keys: np.ndarray, hashed: int) -> int:
    """Return the slot of `hashed`, or the first empty one. The table's size is a power of two."""
    mask = uint64(len(keys) - 1)
    slot = hashed >> uint64(36) & mask
    while keys[slot] != hashed and keys[slot] != 0:
        slot = slot + uint64(1) & mask
    return slot


@compiled
def index_tokens(points: np.ndarray, offsets: np.ndarray, slots: int) -> tuple[np.ndarray, ...]:
    """Return the hash table that maps the n-th token to id n + 1. An empty slot has id 0."""
    keys, ids = np.zeros(slots, np.uint64), np.zeros(slots, np.int32)
    for token in range(len(offsets) - 1):
        hashed = uint64(HASH_SEED)
        for index in range(offsets[token], offsets[token + 1]):
            hashed = _extend_hash(hashed, int64(points[index]))
        slot = _find_slot(keys, hashed)
        keys[slot], ids[slot] = hashed, token + 1
    return keys, ids


@compiled
def _find_known_prefix(
    codes: np.ndarray, keys: np.ndarray, key_ids: np.ndarray, shortest: int
) -> int:
    """Return the id of the longest token that `codes` starts with, ignoring spaces, or 0."""
    hashed, length, token_id = uint64(HASH_SEED), 0, 0
    for code in codes:
        if not code & SPACE:
            hashed, length = _extend_hash(hashed, int64(code)), length + 1
            if length > MAX_TOKEN_LENGTH:
                break
            if length >= shortest:
                token_id = key_ids[_find_slot(keys, hashed)] or token_id
    return token_id


@compiled
def encode(
    data: np.ndarray,
    offsets: np.ndarray,
    present: np.ndarray,
    tables: Tables,
    longest_folding: int,
    keys: np.ndarray,
    key_ids: np.ndarray,
    shortest_prefix: int,
) -> tuple[np.ndarray, ...]:
    """Return the fields of `tokenizer.Encoded`."""
    rows = len(present)
    scratch = allocate_scratch(offsets, longest_folding)
    folded, hashes, ends = scratch
    ids = np.empty((offsets[rows] - offsets[0]) // 4, np.int32)
    id_offsets = np.zeros(rows + 1, np.int64)
    faults, unknown = np.zeros(rows, np.int8), np.zeros(rows, np.float32)
    fingerprints = np.zeros(rows, np.uint64)
    for row in range(rows):
        count, fault_code = 0, NULL
        if present[row]:
            count, fault_code = scan_text(data[offsets[row] : offsets[row + 1]], tables, scratch)
        first = id_offsets[row]
        ids = _ensure_capacity(ids, first + count)
        unknown_count, fingerprint = 0, uint64(0)
        for token in range(count):
            hashed = hashes[uint64(token + 1)]
            token_id = key_ids[_find_slot(keys, hashed)]
            if token_id == 0:
                unknown_count += 1
                if shortest_prefix:
                    codes = folded[ends[token] if token else 0 : ends[token + 1]]
                    token_id = _find_known_prefix(codes, keys, key_ids, shortest_prefix)
            ids[uint64(first + token)] = token_id
            fingerprint = (fingerprint ^ fingerprint >> uint64(29) ^ hashed) * HASH_FACTOR
        id_offsets[row + 1], faults[row] = first + count, fault_code
        unknown[row], fingerprints[row] = unknown_count / max(count, 1), fingerprint
    return ids[: id_offsets[rows]], id_offsets, faults, unknown, fingerprints


@compiled
def extract_token_points(
    data: np.ndarray, offsets: np.ndarray, present: np.ndarray, tables: Tables, longest_folding: int
) -> np.ndarray:
    """Return the code points of all the texts' tokens, each token followed by a space."""
    scratch = allocate_scratch(offsets, longest_folding)
    folded, _, ends = scratch
    points, size = np.empty(0, np.int32), 0
    for row in np.flatnonzero(present):
        count, _ = scan_text(data[offsets[row] : offsets[row + 1]], tables, scratch)
        start = 0
        for end in ends[1 : count + 1]:
            points = _ensure_capacity(points, size + end - start + 1)
            for code in folded[start:end]:
                points[size] = code & CODE_POINT
                size += code & SPACE == 0
            points[size] = ord(" ")
            size, start = size + 1, end
    return points[:size]


@compiled
def find_token_ends(
    text: np.ndarray, tables: Tables, longest_folding: int
) -> tuple[np.ndarray, ...]:
    """Return one text's folded codes, and the index at which each token ends."""
    scratch = allocate_scratch(np.array([0, len(text)]), longest_folding)
    count, _ = scan_text(text, tables, scratch)
    return scratch[0], scratch[2][1 : count + 1]
