"""Dividing one call's texts among threads."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import pyarrow as pa

MIN_BYTES_PER_THREAD = 24 << 10  # scoring less takes about as long as starting a thread


def get_allowed_thread_count() -> int:
    """Return the usable cores. Ray, Spark and joblib set OMP_NUM_THREADS to a task's cores."""
    cores, limit = os.process_cpu_count() or 1, os.environ.get("OMP_NUM_THREADS", "")
    return min(int(limit), cores) or 1 if limit.isdecimal() else cores


def map_on_threads[Result](
    function: Callable[[pa.Array], Result], batches: Iterator[pa.Array], threads: int
) -> list[Result]:
    """Return the results of `function` for consecutive slices of `batches`."""
    if threads == 1:
        return list(map(function, batches))
    slices = (batch_slice for batch in batches for batch_slice in _split_batch(batch, threads))
    first_slices = list(islice(slices, 2))
    if len(first_slices) == 1:
        return [function(*first_slices)]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, chain(first_slices, slices), buffersize=2 * threads))


def _split_batch(batch: pa.Array, threads: int) -> list[pa.Array]:
    count = min(threads, batch.nbytes // MIN_BYTES_PER_THREAD)
    if count < 2:
        return [batch]
    rows = -(-len(batch) // count)
    return [batch.slice(start, rows) for start in range(0, len(batch), rows)]
