from hypothesis import given
from hypothesis import strategies as st

from senti_ray.readers.protocol import RowRange
from senti_ray.writers.manifest import InputRange, Part
from senti_ray.writers.part_assignment import assign_ranges

SHARD_BYTES = 100
RANGE_SIZES = st.lists(st.integers(1, SHARD_BYTES), max_size=6)
# A run adds a file, or corrects or deletes the file at some position.
RUNS = st.lists(
    st.tuples(st.sampled_from(["add", "correct", "delete"]), st.integers(0), RANGE_SIZES)
)


@given(RUNS)
def test_every_range_is_in_one_part_in_order_and_unchanged_ranges_never_move(runs):
    parts, files = {}, {}
    for run_index, (action, position, sizes) in enumerate(runs):
        input_id, new_ranges, predecessors = f"file {run_index}", {}, {}
        if action != "add" and files:
            predecessors[input_id] = list(files)[position % len(files)]
            del files[predecessors[input_id]]
        if action != "delete":
            ranges = (RowRange(index, index + 1, 1, size, True) for index, size in enumerate(sizes))
            new_ranges[input_id] = [InputRange(input_id, row_range) for row_range in ranges]
        assignment = assign_ranges(parts, files, new_ranges, predecessors, SHARD_BYTES)
        for index, part in parts.items():
            assert {r for r in part.ranges if r.input_id in files} <= set(assignment.get(index, ()))
        files |= new_ranges
        ordered_ranges = [r for index in sorted(assignment) for r in assignment[index]]
        assert len(ordered_ranges) == sum(map(len, files.values()))
        for key, expected in files.items():
            assert [r for r in ordered_ranges if r.input_id == key] == expected
        assert list(assignment) == sorted(assignment)
        parts = {index: Part("version", ranges) for index, ranges in assignment.items()}
