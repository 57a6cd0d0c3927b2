"""Converting any collection of texts into Arrow batches of bounded size."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from senti_ray.errors import InputError
from senti_ray.text.tokenizer import build_text_array

Texts = Iterable[Any]  # a list, or a NumPy, pandas or Arrow array, of strings and missing values
BATCH_ROWS = 8192
SCANNER_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def iterate_text_batches(texts: Texts) -> Iterator[pa.Array]:
    """Yield at least one batch. Raise `InputError` unless `texts` is a sequence of strings."""
    if isinstance(texts, str | bytes | dict | set) or len(getattr(texts, "shape", [0])) != 1:
        raise InputError("Pass a list or a single column of texts. For one text, pass [text].")
    if hasattr(getattr(texts, "array", None), "__arrow_array__"):  # pandas, backed by Arrow
        texts = pa.array(texts)
    if not isinstance(texts, pa.Array | pa.ChunkedArray):
        items = list(texts)
        for start in range(0, len(items) or 1, BATCH_ROWS):
            yield _convert_objects(items[start : start + BATCH_ROWS])
        return
    array = _cast_for_scanner(texts)
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    for chunk in filter(len, chunks):
        for start in range(0, len(chunk), BATCH_ROWS):
            yield chunk.slice(start, BATCH_ROWS)
    if len(array) == 0:
        yield _convert_objects([])


def _cast_for_scanner(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    data_type = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if data_type not in (*SCANNER_TYPES, pa.string_view()) and array.null_count < len(array):
        raise InputError(f"Texts must be strings, not {data_type}.")
    return array if array.type in SCANNER_TYPES else array.cast(pa.large_string())


def _convert_objects(items: list[Any]) -> pa.Array:
    """`pyarrow.array` would import pandas, and fail at a lone surrogate."""
    encoded = [
        item.encode("utf-8", "surrogatepass")
        if isinstance(item, str)
        else _convert_non_string(item)
        for item in items
    ]
    return build_text_array(encoded)


def _convert_non_string(item: Any) -> bytes | None:
    if item is None or isinstance(item, bytes):
        return item
    import pandas

    if pandas.isna(item) is not True:
        raise InputError(f"Texts must be strings or missing, not {type(item).__name__}.")
    return None
