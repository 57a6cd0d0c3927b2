"""Ragged reviews to the padded batches that the modules take."""

import numpy as np


def split_into_batches(
    order: np.ndarray, lengths: np.ndarray, max_rows: int, max_tokens: int
) -> list[np.ndarray]:
    """Split `order` into non-empty batches within `max_rows` and `max_tokens`, with padding."""
    batches, start = [], 0
    while start < len(order):
        longest = np.maximum.accumulate(lengths[order[start : start + max_rows]])
        size = max(1, int(np.sum(longest * np.arange(1, len(longest) + 1) <= max_tokens)))
        batches.append(order[start : start + size])
        start += size
    return batches


def pad_reviews(ids: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return int64 [steps, reviews] for the reviews at the offsets `starts` in `ids`."""
    steps = np.arange(lengths.max())[:, None]
    return ids[starts + np.minimum(steps, lengths - 1)].astype(np.int64)
