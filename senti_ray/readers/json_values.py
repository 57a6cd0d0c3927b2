"""Decoded JSON values as Arrow arrays. A field that fits no single type exactly is a string."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from senti_ray.readers.json_offsets import JsonStructureError

MAX_DEPTH = 32
MAX_KEYS = 1000
MAX_EXACT_FLOAT = 2**53
MAX_FLOAT_DIGITS = 17  # No program prints a float with more significant digits.
TOO_DEEP = f"values are nested over {MAX_DEPTH} levels deep"
TOO_MANY_KEYS = f"the rows have over {MAX_KEYS:,} different keys"
SURROGATE = re.compile("[\ud800-\udfff]")


def parse_float(text: str) -> float | str:
    """Return the number in `text`, or `text` itself if a float would lose some of its digits."""
    number = float(text)
    if repr(number) == text:
        return number
    exact = Decimal(text)
    digit_count = min(len(exact.as_tuple().digits), MAX_FLOAT_DIGITS)
    is_exact = exact in (Decimal(repr(number)), Decimal(f"{number:.{digit_count}g}"))
    return number if is_exact else text


DECODER = json.JSONDecoder(parse_float=parse_float, parse_constant=lambda _: None)


def decode_json(data: bytes) -> Any:
    """Decode one value, with NaN as None and an unpaired surrogate as U+FFFD.

    Raises:
        ValueError: `data` is not JSON, or (as UnicodeError) not UTF-8.
        JsonStructureError: The value is nested too deeply to decode.
    """
    text = data.decode().rstrip(", \t\r\n")
    try:
        value = DECODER.decode(text)
        if "\\ud" in text or "\\uD" in text:
            value = json.loads(SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    except RecursionError:
        raise JsonStructureError(TOO_DEEP) from None
    return value


def group_by_key(objects: Iterable[dict[str, Any]]) -> dict[str, list[Any]]:
    """Return the values that each key has in `objects`, with keys in order of first appearance."""
    values_by_key = defaultdict(list)
    for json_object in objects:
        for key, value in json_object.items():
            values_by_key[key].append(value)
    return values_by_key


def widen_type(data_type: pa.DataType, values: Sequence[Any], depth: int = 0) -> pa.DataType:
    """Return the narrowest type that holds both the values of `data_type` and `values`."""
    value_types = {*map(type, values)} - {NoneType}
    if not value_types:
        return data_type
    if depth >= MAX_DEPTH and value_types & {dict, list}:
        raise JsonStructureError(TOO_DEEP)
    is_new = data_type == pa.null()
    if value_types == {dict} and (is_new or pa.types.is_struct(data_type)):
        types = {} if is_new else {field.name: field.type for field in data_type}
        for key, members in group_by_key(filter(None, values)).items():
            types[key] = widen_type(types.get(key, pa.null()), members, depth + 1)
            if len(types) > MAX_KEYS:
                raise JsonStructureError(TOO_MANY_KEYS)
        return pa.struct(types)
    if value_types == {list} and (is_new or pa.types.is_list(data_type)):
        items = [item for value in values for item in value or ()]
        return pa.list_(widen_type(data_type if is_new else data_type.value_type, items, depth + 1))
    if value_types == {bool} and (is_new or data_type == pa.bool_()):
        return pa.bool_()
    if value_types <= {int, float} and (is_new or data_type in (pa.int64(), pa.float64())):
        is_float = float in value_types or data_type == pa.float64()
        limit = MAX_EXACT_FLOAT + 1 if is_float else 2**63
        if all(-limit <= value < limit for value in values if type(value) is int):
            return pa.float64() if is_float else pa.int64()
    return pa.string()


def create_array(values: Sequence[Any], data_type: pa.DataType) -> pa.Array:
    """Convert `values` to `data_type`, which `widen_type` returned for them."""
    if data_type == pa.string() and not {*map(type, values)} <= {str, NoneType}:
        values = [
            value if isinstance(value, str | NoneType) else json.dumps(value, ensure_ascii=False)
            for value in values
        ]
    if not pa.types.is_nested(data_type) or not any(values):
        return pa.array(values, data_type)
    is_null = pa.array([value is None for value in values])
    if pa.types.is_list(data_type):
        items = [item for value in values for item in value or ()]
        offsets = np.cumsum([0, *(len(value or ()) for value in values)], dtype=np.int32)
        item_array = create_array(items, data_type.value_type)
        return pa.ListArray.from_arrays(offsets, item_array, mask=is_null)
    children = [
        create_array([value.get(name) if value else None for value in values], field.type)
        for name, field in zip(data_type.names, data_type, strict=True)
    ]
    return pa.StructArray.from_arrays(children, data_type.names, mask=is_null)
