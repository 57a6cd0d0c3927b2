"""From an output's state and the input's changes to the next manifest and its work. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from senti_ray.errors import InputError, Message
from senti_ray.readers.input_metadata import InputMetadata
from senti_ray.readers.listing import InputItem, PlainFile, TableDataFile
from senti_ray.readers.protocol import RowRange
from senti_ray.storage.versioned_json import hash_json
from senti_ray.writers.changes import DROP, InputChanges
from senti_ray.writers.manifest import (
    OVERWRITE_ADVICE,
    InputEntry,
    InputId,
    InputRange,
    Manifest,
    OnModelChange,
    OutputSchema,
    Part,
    Removed,
    ScoringConfig,
    TableEntry,
    decode_range,
    encode_range,
    encode_schema,
)
from senti_ray.writers.migrations import UNKNOWN_RANGE_ID
from senti_ray.writers.part_assignment import assign_ranges
from senti_ray.writers.part_metadata import Segment, select_complete_files
from senti_ray.writers.part_writer import PartWritePlan, PendingRange
from senti_ray.writers.state import OutputState


@dataclass(frozen=True)
class Target:
    """What the output is to be, beside its rows."""

    config: ScoringConfig
    output_schema: OutputSchema
    removed: Removed | None
    on_model_change: OnModelChange | None
    tables: Mapping[str, TableEntry]  # those in the input
    mounts: Mapping[str, str]  # of the input
    shard_bytes: int


class Plan(NamedTuple):
    manifest: Manifest  # the stored one, if nothing in it changes
    part_plans: dict[int, PartWritePlan]  # for the parts that must be written
    pending_ranges: dict[int, list[tuple[InputItem, RowRange]]]  # to be scored for each of those
    notes: list[str]


def plan_update(
    state: OutputState, changes: InputChanges, metadata: InputMetadata, target: Target
) -> Plan:
    """Plan the job. `metadata` has the readable files of `changes.new_files`.

    Raises:
        InputError: The job would empty the output, or lose retained rows that it may still hold.
    """
    stored = state.manifest
    sequence = stored.sequence + 1 if stored else 0
    # Ids and versions are the same for identical jobs, and never recur in an output's history.
    salt = hash_json([target.config.to_record(), sequence, state.table_version])
    new_files: dict[InputId, InputItem] = {
        hash_json([salt, file.fingerprint]): file for file in metadata.readable
    }
    files = {**changes.unchanged_files, **new_files}
    retained_entries, lost_count = _select_retained_entries(state, changes)
    entries = retained_entries | {key: _build_entry(file) for key, file in files.items()}

    new_ranges: dict[InputId, list[InputRange]] = {
        # Decoding drops the rows that a range of a table in memory holds.
        key: [InputRange(key, decode_range(*encode_range(r))) for r in metadata.readable[file][1]]
        for key, file in new_files.items()
    }
    predecessors: dict[InputId, InputId] = {
        key: changes.replaced_ids[file.name]
        for key, file in new_files.items()
        if file.name in changes.replaced_ids
    }
    stored_parts = stored.parts if stored else {}
    assignment = assign_ranges(stored_parts, entries, new_ranges, predecessors, target.shard_bytes)
    if stored and not any(assignment.values()):
        _check_may_become_empty(state, stored, target)

    first_ranges = dict[InputId, InputRange]()
    for ranges in assignment.values():
        for input_range in ranges:
            first_ranges.setdefault(input_range.input_id, input_range)
    planner = _PartPlanner(state, target, files, entries, first_ranges, salt)
    parts, part_plans, pending_ranges = {}, {}, {}
    for index, ranges in assignment.items():
        version, is_current = planner.get_version(index, ranges)
        parts[index] = Part(version, ranges)
        if not is_current:
            part_plans[index], pending_ranges[index] = planner.plan_part(index, parts[index])
    manifest = _build_manifest(state, target, entries, parts, sequence)
    if stored and stored.stored_name and manifest == stored:
        manifest = stored
    return Plan(manifest, part_plans, pending_ranges, _describe_changes(changes, lost_count))


def _build_entry(file: InputItem) -> InputEntry:
    table = file.log_entry.snapshot.table if isinstance(file, TableDataFile) else None
    return InputEntry(file.fingerprint, table)


def _select_retained_entries(
    state: OutputState, changes: InputChanges
) -> tuple[dict[InputId, InputEntry], int]:
    """Return the retained inputs that may have rows, and the number that lack some of theirs."""
    unreadable_ids = {
        input_range.input_id
        for index, part in (state.manifest.parts.items() if state.manifest else ())
        if state.get_unreadable_cause(index)
        for input_range in part.ranges
    }
    entries, lost_count = {}, 0
    for input_id, entry in changes.retained_entries.items():
        segments = state.input_segments.get(input_id, [])
        if any(segments) or input_id in unreadable_ids:
            entries[input_id] = entry
        if input_id not in unreadable_ids:
            lost_count += not all(segment and segment.is_complete for segment in segments)
    return entries, lost_count


def _check_may_become_empty(state: OutputState, stored: Manifest, target: Target) -> None:
    """Only a table's log, or the withdrawal of a corrupt file, may delete all the rows."""
    for input_id in state.input_segments:
        fingerprint, table, _ = stored.inputs[input_id]
        if table not in target.tables and not state.get_corruption_reason(fingerprint):
            template = "The input now has no rows, which would empty {}. {}"
            raise InputError(Message(template, state.name, OVERWRITE_ADVICE))


@dataclass(frozen=True)
class _PartPlanner:
    state: OutputState
    target: Target
    files: Mapping[InputId, InputItem]  # the inputs that can be scored
    entries: Mapping[InputId, InputEntry]
    first_ranges: Mapping[InputId, InputRange]
    salt: str

    def get_version(self, index: int, ranges: list[InputRange]) -> tuple[str, bool]:
        """Return the version that a part is to have, and whether its files are already right."""
        stored, target = self.state.manifest, self.target
        schema = target.output_schema.schema
        part = stored.parts.get(index) if stored else None
        if stored and part and (part.ranges, stored.output_schema.schema) == (ranges, schema):
            files = self.state.parts.files.get(index, [])
            complete_files = select_complete_files(files, part.version)
            # A table never takes a file name that it may have committed before.
            is_live = any(file.is_live and part.version in file.location.name for file in files)
            is_uncommitted = stored.table_version == self.state.table_version and not is_live
            is_usable = is_uncommitted or all(file.is_live for file in complete_files)
            if complete_files and is_usable and self._needs_no_scoring(index, ranges):
                return part.version, True
            has_same_choice = stored.on_model_change == target.on_model_change
            is_resumed = is_uncommitted and stored.config == target.config and has_same_choice
            if is_resumed and not complete_files:
                return part.version, False
        range_values = [[input_id, *encode_range(rows)] for input_id, rows in ranges]
        return hash_json([self.salt, encode_schema(schema), range_values]), False

    def _needs_no_scoring(self, index: int, ranges: list[InputRange]) -> bool:
        opaque_segment = self.state.segments_by_part[index].get(UNKNOWN_RANGE_ID)
        return all(
            self._can_copy(r, opaque_segment or self._get_segment(index, r))
            for r in ranges
            if r.input_id in self.files
        )

    def _get_segment(self, index: int, input_range: InputRange) -> Segment | None:
        return self.state.segments_by_part.get(index, {}).get(input_range.id)

    def _can_copy(self, input_range: InputRange, segment: Segment | None) -> bool:
        if not segment or input_range.input_id not in self.files:
            return bool(segment)  # of a retained input, whatever rows are left
        is_rescored = self.target.on_model_change == "rescore"
        return segment.is_complete and not (
            is_rescored and segment.model_id != self.target.config.model
        )

    def plan_part(
        self, index: int, part: Part
    ) -> tuple[PartWritePlan, list[tuple[InputItem, RowRange]]]:
        range_ids, pending_ranges, pairs, copied_segments = [], [], [], {}
        for input_range in part.ranges:
            input_id, range_id = input_range.input_id, input_range.id
            segment = self._get_segment(index, input_range)
            if input_id not in self.files and not (segment and segment.is_complete):
                self._check_rows_are_lost(index, input_id)
            if segment and self._can_copy(input_range, segment):
                copied_segments[range_id] = segment
            elif file := self.files.get(input_id):
                plain_file = file if isinstance(file, PlainFile) else None
                is_first = self.first_ranges[input_id] == input_range
                pending_ranges.append(PendingRange(range_id, plain_file, is_first))
                pairs.append((file, input_range.row_range))
            else:
                continue
            range_ids.append(range_id)
        plan = PartWritePlan(part.version, range_ids, pending_ranges, copied_segments, [], [], [])
        stored_segments = self.state.segments_by_part.get(index, {})
        rescored_ids = {pending.range_id for pending in pending_ranges}
        rescored_keys = {
            (key, stored_segments[key].model_id) for key in rescored_ids & stored_segments.keys()
        }
        for part_file in self.state.parts.files.get(index, []):
            if metadata := part_file.metadata:
                if any(segment.range_id in copied_segments for segment in metadata.segments):
                    plan.source_files.append(part_file)
                if any((s.range_id, s.model_id) in rescored_keys for s in metadata.segments):
                    plan.rescored_files.append(part_file)
                if metadata.version == part.version:
                    plan.earlier_files.append(part_file)
        return plan, pairs

    def _check_rows_are_lost(self, index: int, input_id: InputId) -> None:
        """Raise InputError if the part may hold rows of a retained input that cannot be copied."""
        if cause := self.state.get_unreadable_cause(index):
            template = (
                "{}, so the scores of {}, which is gone, cannot be copied. Put that file back, or "
                "give up the retained scores with {}."
            )
            raise InputError(
                Message(template, cause, self.entries[input_id].fingerprint.name, DROP)
            )


def _build_manifest(
    state: OutputState,
    target: Target,
    entries: dict[InputId, InputEntry],
    parts: dict[int, Part],
    sequence: int,
) -> Manifest:
    stored = state.manifest
    table_names = {entry.table for entry in entries.values()}
    tables = (
        {name: table for name, table in stored.tables.items() if name in table_names}
        if stored
        else {}
    )
    mounts = {
        directory: path
        for directory, path in {**(stored.mounts if stored else {}), **target.mounts}.items()
        if any(entry.fingerprint.name.startswith(f"{directory}/") for entry in entries.values())
    }
    return Manifest(
        config=target.config,
        output_schema=target.output_schema,
        inputs=entries,
        parts=parts,
        tables=tables | dict(target.tables),
        removed=target.removed,
        on_model_change=target.on_model_change,
        legacy=stored.legacy if stored else None,
        sequence=sequence,
        mounts=mounts,
        table_version=state.table_version,
    )


def _describe_changes(changes: InputChanges, lost_count: int) -> list[str]:
    counts = {
        "file(s) have changed, and their rows are replaced": len(changes.replaced_ids),
        "file(s) are gone, and their rows are deleted": changes.dropped_count,
        "file(s) are gone, and their scores are kept": len(changes.retained_entries),
        "of those lack scores, which were never written or were deleted": lost_count,
    }
    return [f"{count:,} {description}." for description, count in counts.items() if count]
