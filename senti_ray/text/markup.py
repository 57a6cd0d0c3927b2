"""Parsing HTML, BBCode and typed hearts into the characters that they render as.

Numba renews the scanner's cache only when scanner.py changes, so an edit here needs one there.
"""

import html
from html.entities import html5

import numpy as np
from numba import int64, njit

OPENERS = "<&["
NOTHING, NO_MARKUP, HIDES_CONTENT = -1, -2, -3  # meanings, beside the code points
BLANK, HEART, BROKEN_HEART = map(ord, " ❤💔")
LONGEST_NAME = 32
NAME_MASK = (1 << 55) - 1

# A name's key starts with what stands before it: a tag's bracket, & or, for a unit, a space.
NAMES = {
    ("<", NOTHING): """a abbr b bdi bdo big cite code del dfn em font i ins kbd mark nobr q s samp
        small span strike strong sub sup time tt u var wbr""",
    ("<", BLANK): """address article aside audio blockquote body br button caption center col dd
        details div dl dt figcaption figure footer h1 h2 h3 h4 h5 h6 head header hr html iframe img
        input label li link main meta nav ol p picture pre section source summary table tbody td
        tfoot th thead title tr ul video""",
    ("<", HIDES_CONTENT): "script style",
    ("[", NOTHING): "b color i s size spoiler strike u url",
    ("[", BLANK): "center code h1 h2 h3 hr img list olist quote table td th tr",
    (" ", NO_MARKUP): """day days hour hours hr hrs min mins minute minutes month months sec
        seconds star stars times week weeks year years""",
}

# The hashes of the names in ascending order, and their meanings.
Names = tuple[np.ndarray, np.ndarray]

compiled = njit(cache=True, nogil=True)


def current_names() -> Names:
    """Return the markup names. A model stores them, so that new names cannot change its scores."""
    meanings = {
        opener + name: meaning
        for (opener, meaning), names in NAMES.items()
        for name in names.split()
    }
    for name, characters in html5.items():
        if name.endswith(";") and len(characters) == 1:
            meanings[f"&{name[:-1]}"] = ord(characters)
    for number in range(0x80, 0xA0):  # browsers read these as Windows-1252
        meanings[f"#{chr(number)}"] = ord(html.unescape(f"&#{number};"))
    hashed = sorted((_hash_name(name), meaning) for name, meaning in meanings.items())
    keys, values = zip(*hashed, strict=True)
    return np.array(keys, np.int64), np.array(values, np.int32)


def _hash_name(name: str) -> int:
    hashed = 0
    for letter in name:
        hashed = _extend_hash.py_func(hashed, ord(letter))
    return hashed


@compiled
def _extend_hash(hashed: int, letter: int) -> int:
    return (hashed * 251 + letter) & NAME_MASK


@compiled
def _find_name(names: Names, hashed: int) -> int:
    """Return the index of the name with this hash, or -1."""
    keys, _ = names
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < hashed else (low, middle)
    return low if keys[low] == hashed else -1


@compiled
def _get_byte(text: np.ndarray, offset: int) -> int:
    return int64(text[offset]) if 0 <= offset < len(text) else 0


@compiled
def _is_digit(byte: int) -> bool:
    return ord("0") <= byte <= ord("9")


@compiled
def _is_alphanumeric(byte: int) -> bool:
    return _is_digit(byte) or ord("a") <= byte | 32 <= ord("z")


@compiled
def _parse_name(text: np.ndarray, offset: int, opener: int) -> tuple[int, int]:
    """Return the hash and end of the name at `offset`. Only a reference is case-sensitive."""
    lower = 0 if opener == ord("&") else 32
    hashed, end = opener, offset
    while end - offset < LONGEST_NAME and _is_alphanumeric(_get_byte(text, end)):
        hashed, end = _extend_hash(hashed, _get_byte(text, end) | lower), end + 1
    return hashed, end


@compiled
def _parse_numeric_reference(text: np.ndarray, offset: int, names: Names) -> tuple[int, int]:
    """Return the code point that follows a reference's #, and its end."""
    base = 16 if _get_byte(text, offset) | 32 == ord("x") else 10
    point, end = 0, offset + (base == 16)
    while end - offset < 9 and _is_alphanumeric(_get_byte(text, end)):
        byte = _get_byte(text, end)
        digit = byte - ord("0") if _is_digit(byte) else (byte | 32) - ord("a") + 10
        if digit >= base:
            break
        point, end = point * base + digit, end + 1
    if 0x80 <= point < 0xA0:
        return int64(names[1][_find_name(names, _extend_hash(ord("#"), point))]), end
    is_valid = 0 < point <= 0x10FFFF and not 0xD800 <= point <= 0xDFFF
    if not is_valid:
        return NO_MARKUP, end
    return point, end


@compiled
def _parse_character(text: np.ndarray, offset: int, names: Names) -> tuple[int, int]:
    """Return the byte or the reference at `offset`, even if escaped twice, and its end."""
    point, offset = _get_byte(text, offset), offset + 1
    while point == ord("&"):
        if _get_byte(text, offset) == ord("#"):
            referenced_point, end = _parse_numeric_reference(text, offset + 1, names)
        else:
            hashed, end = _parse_name(text, offset, point)
            index = _find_name(names, hashed)
            referenced_point = int64(names[1][index]) if index >= 0 else NO_MARKUP
        if referenced_point == NO_MARKUP or _get_byte(text, end) != ord(";"):
            break
        point, offset = referenced_point, end + 1
    return point, offset


@compiled
def _find_tag_end(text: np.ndarray, offset: int, opener: int, names: Names) -> int:
    """Return the end of the tag whose name ends at `offset`, or 0. "a<b and c>d" is no tag."""
    if opener == ord("<") and _get_byte(text, offset) == ord(
        "="
    ):  # only BBCode gives a name a value
        return 0
    has_words, has_values, quote, previous = False, False, 0, 0
    while offset < len(text):
        point, offset = _parse_character(text, offset, names)
        if point == opener:
            break
        if quote:
            quote *= point != quote
        elif point == opener + 2:  # its closing bracket
            return offset if has_values or not has_words else 0
        elif previous == ord("=") and point in (ord('"'), ord("'")):
            quote = point
        has_values |= point == ord("=")
        has_words |= point > BLANK and point != ord("/")
        previous = point
    return 0


@compiled
def _find_hidden_element_end(text: np.ndarray, offset: int, element: int, names: Names) -> int:
    """Return the end of the tag that closes a script or style, or `offset` if there is none."""
    for index in range(offset, len(text)):
        if text[index] == ord("<"):
            is_closing = _get_byte(text, index + 1) == ord("/")
            hashed, end = _parse_name(text, index + 1 + is_closing, ord("<"))
            if hashed == element:
                return max(offset, _find_tag_end(text, end, ord("<"), names) * is_closing)
    return offset


@compiled
def _find_declaration_end(text: np.ndarray, offset: int) -> int:
    """Return the end of the comment or doctype that follows a <!, or 0."""
    is_comment = _get_byte(text, offset) == ord("-") and _get_byte(text, offset + 1) == ord("-")
    if is_comment or (
        _get_byte(text, offset) | 32 == ord("d") and _get_byte(text, offset + 2) | 32 == ord("c")
    ):
        for index in range(offset + 2, len(text)):
            if text[index] == ord("!") and text[index - 1] in (ord("<"), ord(";")):
                break
            has_dashes = text[index - 1] == ord("-") and text[index - 2] == ord("-")
            if text[index] == ord(">") and (has_dashes or not is_comment):
                return index + 1
    return 0


@compiled
def _find_heart_end(text: np.ndarray, offset: int, names: Names) -> int:
    """Return the end of the threes at `offset`, or 0 if they are a number: <30, <3.5, <3 days."""
    while _get_byte(text, offset) == ord("3"):
        offset += 1
    next_byte = _get_byte(text, offset)
    is_fraction = next_byte in (ord("."), ord(",")) and _is_digit(_get_byte(text, offset + 1))
    has_unit = (
        next_byte == BLANK and _find_name(names, _parse_name(text, offset + 1, BLANK)[0]) >= 0
    )
    return (
        0
        if _is_alphanumeric(next_byte) or next_byte == ord("%") or is_fraction or has_unit
        else offset
    )


@compiled
def _parse_tag(text: np.ndarray, offset: int, opener: int, names: Names) -> tuple[int, int]:
    """Return what the tag after a bracket renders as, and its end, which is 0 if it is no tag."""
    is_closing = _get_byte(text, offset) == ord("/")
    element, name_end = _parse_name(text, offset + is_closing, opener)
    index = _find_name(names, element)
    if index < 0:
        return NO_MARKUP, 0
    meaning = int64(names[1][index])
    end = _find_tag_end(text, name_end, opener, names)
    if meaning != HIDES_CONTENT:
        return meaning, end
    is_escaped = _get_byte(text, offset - 1) != opener
    if end and not is_closing and not is_escaped:
        end = _find_hidden_element_end(text, end, element, names)
    return BLANK, end


@compiled
def parse_markup(text: np.ndarray, start: int, names: Names) -> tuple[int, int]:
    """Return the code point, or NOTHING, that the markup at `start` renders as, and its end."""
    opener, offset = _parse_character(text, start, names)
    next_byte = _get_byte(text, offset)
    if opener == ord("<") and next_byte == ord("3"):
        meaning, end = HEART, _find_heart_end(text, offset, names)
    elif opener == ord("<") and next_byte == ord("/") and _get_byte(text, offset + 1) == ord("3"):
        meaning, end = BROKEN_HEART, _find_heart_end(text, offset + 1, names)
    elif opener == ord("<") and next_byte == ord("!"):
        meaning, end = NOTHING, _find_declaration_end(text, offset + 1)
    elif opener == ord("<") or opener == ord("["):
        meaning, end = _parse_tag(text, offset, opener, names)
    else:
        meaning, end = NO_MARKUP, 0
    if end:
        return meaning, end
    return opener, offset
