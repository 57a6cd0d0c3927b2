"""The byte offsets of the JSON values at the end of a path, found with the standard decoder.

Every `text` here is UTF-8 decoded as Latin-1, so that a string index is a byte offset.
"""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

type JsonPath = tuple[str | None, ...]  # None matches every member of an array or an object.

STRING = r'"(?:[^"\\\r\n]++|\\.)*+"'
MEMBER_PREFIX = re.compile(rf"[\x00- ,]*+(?:(?P<close>[\]}}])|(?P<key>{STRING})\s*+:\s*+)?")
NON_BLANK = re.compile(rb"[^\x00- ]")
TOKEN = re.compile(rf'{STRING}|["\[\]{{}},\r\n]')
# This decoder only finds where a value ends, so its hook frees each object at once.
SKIPPING_DECODER = json.JSONDecoder(object_hook=bool)
UNCLOSED = "a string or a bracket never closes, so the file is corrupt or truncated"


class JsonStructureError(Exception):
    """The file is unreadable from `offset` on."""

    def __init__(self, reason: str, offset: int = 0) -> None:
        super().__init__(reason)
        self.offset = offset


class ValueRange(NamedTuple):
    start: int
    stop: int
    key: str | None = None  # the last key that a None of the path matched, as JSON text


class FoundValues(NamedTuple):
    ranges: list[ValueRange]
    error: JsonStructureError | None = None  # what follows the last range, if it is invalid


def find_values(
    text: str, path: JsonPath, depth: int, is_final: bool, max_count: int
) -> FoundValues:
    """Find up to `max_count` complete values at the end of `path`.

    Args:
        text: A part of a file that starts between two values.
        path: The keys that lead to the values.
        depth: The number of the path's brackets that are open at the start of `text`.
        is_final: Whether the file ends where `text` does.
        max_count: The maximum number of values.
    """
    ranges: list[ValueRange] = []
    offset = 0
    key = None
    while len(ranges) < max_count:
        prefix = MEMBER_PREFIX.match(text, offset)
        assert prefix
        offset = prefix.end()
        if prefix["close"] and depth > 0:
            depth -= 1
            continue
        if offset == len(text) and not prefix["close"] and not (is_final and depth):
            break
        if offset == len(text) or prefix["close"]:
            return FoundValues(ranges, JsonStructureError(UNCLOSED, offset))
        step = path[depth - 1] if depth else None
        is_on_path = step is None or step == _decode_key(prefix["key"])
        if step is None:
            key = prefix["key"] or key
        if is_on_path and depth < len(path) and text[offset] in "[{":
            depth += 1
            offset += 1
            continue
        try:
            stop = _find_value_end(text, offset, is_final)
        except JsonStructureError as error:
            return FoundValues(ranges, error)
        if stop is None:
            break
        if is_on_path and depth == len(path):
            ranges.append(ValueRange(offset, stop, key))
        offset = stop
    return FoundValues(ranges)


def find_nonblank_lines(data: bytes, offsets: np.ndarray) -> Iterator[ValueRange]:
    """Yield the lines between `offsets`, from their first non-blank byte."""
    for start, stop in pairwise(offsets.tolist()):
        if match := NON_BLANK.search(data, start, stop):
            yield ValueRange(match.start(), stop)


def _decode_key(key: str | None) -> str | None:
    try:
        return key and json.loads(key.encode("latin-1"))
    except ValueError:
        return None


def _find_value_end(text: str, start: int, is_final: bool) -> int | None:
    """Return the end of the value at `start`, or None if it continues after `text`."""
    if text[start] in "[{":
        try:
            return SKIPPING_DECODER.raw_decode(text, start)[1]
        except json.JSONDecodeError as error:
            if not is_final and (error.pos == len(text) or error.msg.startswith("Unterminated")):
                return None
        except ValueError, RecursionError:
            pass  # Decoding the row reports a number that is too long, or nesting that is too deep.
    # The end of a scalar or of a malformed row is the next separator outside its brackets.
    depth = 0
    for token in TOKEN.finditer(text, start):
        if depth == 0 and token[0] in ",]}\r\n":
            return token.start()
        if token[0] == '"':
            if is_final or text.find("\n", token.end()) >= 0:
                raise JsonStructureError(UNCLOSED, start)
            return None
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth == 0 and token[0] in "]}":
            return token.end()
    if is_final and depth:
        raise JsonStructureError(UNCLOSED, start)
    return len(text) if is_final else None
