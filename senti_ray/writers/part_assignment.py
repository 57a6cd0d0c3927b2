"""Assigning input ranges to parts. Rows that have not changed never move to another part."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import accumulate, pairwise

from senti_ray.readers.protocol import MAX_RANGE_ROWS, RowRange
from senti_ray.readers.shards import pack_ranges
from senti_ray.writers.manifest import InputId, InputRange, Part

MAX_PART_SHARDS = 3  # the size to which a part may grow


def assign_ranges(
    parts: Mapping[int, Part],
    kept_ids: Container[InputId],
    new_ranges: Mapping[InputId, list[InputRange]],
    predecessors: Mapping[InputId, InputId],
    shard_bytes: int,
) -> dict[int, list[InputRange]]:
    """Return the ranges of each part, by index.

    Args:
        parts: The stored parts.
        kept_ids: The stored inputs whose rows stay.
        new_ranges: Those of each new or changed input, in input order.
        predecessors: The stored input that each changed input replaces. It takes the position of
            that input unless it has outgrown those parts. Any other input goes last.
        shard_bytes: The size of a new part.
    """
    range_counts = defaultdict[InputId, Counter[int]](Counter)  # by input, and then by part
    part_bytes = Counter[int]()
    for index, part in parts.items():
        for input_id, row_range in part.ranges:
            if input_id in kept_ids:
                part_bytes[index] += _get_weight(row_range, shard_bytes)
            else:
                range_counts[input_id][index] += 1

    replacements = dict[tuple[int, InputId], Sequence[InputRange]]()
    appended_ranges = list[InputRange]()
    for input_id, ranges in new_ranges.items():
        predecessor = predecessors.get(input_id, "")
        groups = _distribute_ranges(ranges, range_counts[predecessor])
        added_bytes = {
            index: sum(_get_weight(row_range, shard_bytes) for _, row_range in group)
            for index, group in groups.items()
        }
        sizes = [part_bytes[index] + size for index, size in added_bytes.items()]
        if sizes and max(sizes) <= MAX_PART_SHARDS * shard_bytes:
            part_bytes.update(added_bytes)
            replacements |= {(index, predecessor): group for index, group in groups.items()}
        else:
            appended_ranges += ranges

    assignment = defaultdict[int, list[InputRange]](list)
    for index, part in parts.items():
        for input_range in part.ranges:
            if input_range.input_id in kept_ids:
                assignment[index].append(input_range)
            else:
                assignment[index] += replacements.pop((index, input_range.input_id), [])
    first_new_index = max(parts, default=-1) + 1
    for index, pairs in enumerate(pack_ranges(appended_ranges, shard_bytes), first_new_index):
        assignment[index] = [InputRange(*pair) for pair in pairs]
    filled_parts = {index: ranges for index, ranges in assignment.items() if ranges}
    # With no rows there is still one part, so that the output has a schema.
    return filled_parts or {min(parts, default=0): []}


def _distribute_ranges(
    ranges: Sequence[InputRange], counts: Counter[int]
) -> dict[int, Sequence[InputRange]]:
    """Divide `ranges` among the parts, in proportion to `counts`."""
    total = counts.total()
    ends = [round(len(ranges) * count / total) for count in accumulate(counts.values())]
    bounds = zip(counts, pairwise([0, *ends]), strict=True)
    return {index: ranges[start:stop] for index, (start, stop) in bounds}


def _get_weight(row_range: RowRange, shard_bytes: int) -> int:
    """Return the size in bytes, but more for rows so short that their count limits a shard."""
    return max(row_range.size, row_range.rows * shard_bytes // MAX_RANGE_ROWS)
